"""Read a finished evaluation of faster-coco-eval, which D-FINE and RT-DETRv2 use in place of pycocotools."""

import copy
from typing import Any

import numpy as np

from cocobridge._compat.arrays import shape_of
from cocobridge._compat.cocoeval import COCOeval


def follows_coco(theirs: Any) -> bool:
    return bool(shape_of(theirs.params) and theirs.use_area and not theirs.lvis_style)


def as_ours(theirs: Any, **thresholds: Any) -> COCOeval:
    """Return a `COCOeval` with its arrays, for the sake of `result`."""
    ours = COCOeval(None, None, theirs.params.iouType, **thresholds)
    given = vars(theirs._paramsEval)
    vars(ours.params).update(copy.deepcopy({name: given[name] for name in vars(ours.params) if name in given}))
    ours.cocoGt, ours.cocoDt, ours.eval, ours._paramsEval = theirs.cocoGt, theirs.cocoDt, theirs.eval, ours.params
    if theirs.separate_eval:
        ours._last_images = {image for image, _ in theirs.ious}
        ours.evalImgs = [_record(each, len(ours.params.iouThrs)) for each in theirs._evalImgs_cpp]
    return ours


def _record(evaluation: Any, thresholds: int) -> dict[str, Any] | None:
    """Its record of one class, size range and image is compiled, and shows its fields only to `pickle`."""
    matches, *_, scores, objects_ignored, detections_ignored, _ = evaluation.__getstate__()
    if not (len(scores) or len(objects_ignored)):
        return None
    return {
        "dtIds": np.zeros(len(scores)),
        "dtMatches": np.reshape(matches, (thresholds, -1)),
        "gtMatches": np.zeros((thresholds, 0)),
        "dtScores": scores,
        "gtIgnore": objects_ignored,
        "dtIgnore": np.reshape(detections_ignored, (thresholds, -1)),
    }
