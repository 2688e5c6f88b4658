"""Read a finished evaluation of faster-coco-eval, which D-FINE and RT-DETRv2 use in place of pycocotools."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core.findings import Finding
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.compat import traps
from cocobridge._tasks.detection.compat.arrays import shape_of
from cocobridge._tasks.detection.compat.cocoeval import COCOeval
from cocobridge._tasks.detection.compat.ids import ID_ZERO, IDS_REPEAT


class _Finished(COCOeval):
    """A finished evaluation of faster-coco-eval.

    Its summary always uses the largest cap, and its records do not show which detection matched the object with the id
    0.
    """

    _faults_of_records = (ID_ZERO, IDS_REPEAT)

    def _rules(self) -> Rules:
        return replace(super()._rules(), headline_max_dets=None)

    def _on_caps(self) -> list[Finding]:
        return []


def follows_coco(theirs: Any) -> bool:
    return bool(shape_of(theirs.params) and theirs.use_area and not theirs.lvis_style)


def on_ids(theirs: Any) -> list[Finding]:
    return traps.on_ids(theirs.cocoGt, theirs.cocoDt, _faults_of(theirs))


def as_ours(theirs: Any, **thresholds: Any) -> COCOeval:
    """Return a `COCOeval` that holds the other evaluator's arrays, so that its `result` can be read."""
    ours = _Finished(None, None, theirs.params.iouType, **thresholds)
    ours._kept_faults = _faults_of(theirs)
    given = vars(theirs._paramsEval)
    vars(ours.params).update(copy.deepcopy({name: given[name] for name in vars(ours.params) if name in given}))
    ours.cocoGt, ours.cocoDt, ours.eval, ours._paramsEval = theirs.cocoGt, theirs.cocoDt, theirs.eval, ours.params
    if theirs.separate_eval:
        ours._last_images = {image for image, _ in theirs.ious}
        ours.evalImgs = [_record(each, len(ours.params.iouThrs)) for each in theirs._evalImgs_cpp]
    return ours


def _faults_of(theirs: Any) -> tuple[str, ...]:
    """Return the bugs that this release has. Since 1.8.1, it no longer loads annotations by their ids."""
    return (ID_ZERO,) if hasattr(theirs.cocoGt, "getAnns") else (ID_ZERO, IDS_REPEAT)


def _record(evaluation: Any, thresholds: int) -> dict[str, Any] | None:
    """Convert one of its compiled records, whose fields are visible only to `pickle`."""
    matches, *_, scores, objects_ignored, detections_ignored, _ = evaluation.__getstate__()
    if not (len(scores) or len(objects_ignored)):
        return None
    return {
        "dtMatches": np.reshape(matches, (thresholds, -1)),
        "dtScores": scores,
        "gtIgnore": objects_ignored,
        "dtIgnore": np.reshape(detections_ignored, (thresholds, -1)),
    }
