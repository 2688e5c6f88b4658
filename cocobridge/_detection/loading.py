"""Read and check the two inputs that every function starts from."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cocobridge._checks.case import Case
from cocobridge._checks.diagnosis import diagnose
from cocobridge._engine.matching import Matcher
from cocobridge._engine.overlap import COCO_SIGMAS, check_skeleton
from cocobridge._engine.verdicts import check_iou_threshold
from cocobridge._formats.detections import describe, read_predictions, resolve
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.lists import read_sigmas
from cocobridge._formats.mapping.choice import map_predictions
from cocobridge._formats.rereading import Rereader
from cocobridge._model.collector import collector_paused
from cocobridge._model.columns import GroundTruth
from cocobridge._model.errors import InputError, InputWarning
from cocobridge._model.options import InputOptions
from cocobridge._runs.paths import sidecar_beside


@dataclass(frozen=True, eq=False)
class Inputs:
    """One run, ready to score. `matcher.gt` and `matcher.detections` are its columns."""

    matcher: Matcher
    description: str
    """One line: what was recognised, and how it was mapped."""
    warnings: tuple[InputWarning, ...]


@collector_paused()
def load(ground_truth: Any, predictions: Any, options: InputOptions, *, iou_threshold: float = 0.5) -> Inputs:
    """Read, map and diagnose. To score several runs, call `read_ground_truth` once and pass its result each time."""
    check_iou_threshold(iou_threshold)
    gt = read_ground_truth(ground_truth, options)
    raw = read_predictions(predictions, options)
    mapped = map_predictions(raw, gt, options)
    detections = resolve(raw, gt, options, mapped)
    sigmas = COCO_SIGMAS if options.sigmas is None else read_sigmas(options.sigmas)
    if options.iou_type == "keypoints":
        check_skeleton(gt, detections, sigmas, "pass --sigmas")
    scored = (gt, detections)
    if options.images == "predicted":
        scored = (gt.on_images(detections.seen), detections.on_images(detections.seen))
    matcher = Matcher(*scored, options.iou_type or "bbox", sigmas, floor=min(iou_threshold, 0.5))
    found = diagnose(Case(gt, detections, matcher, options, Rereader(raw, gt, options, mapped)))
    return Inputs(matcher, describe(*scored), (*check_sidecar(predictions, gt, options), *found))


def check_sidecar(predictions: Any, gt: GroundTruth, options: InputOptions) -> list[InputWarning]:
    """Saved results hold ids alone, and do not show how those were numbered or which images the model saw."""
    if (path := sidecar_beside(predictions)) is None:
        return []
    from cocobridge._runs.references import numbering_hash
    from cocobridge._runs.sidecar import read_sidecar

    try:
        sidecar = read_sidecar(path)[0]
    except InputError:  # The results do not depend on it, and the commands that do will say what is wrong.
        return []
    recorded, covered = sidecar.ground_truth, sidecar.image_ids
    if recorded.numbering not in (None, numbering_hash(gt)):
        message = (
            f"{predictions} was saved for {recorded.path or 'a ground truth'}, whose images or classes are not those "
            f"of {gt.source}, id for id. Score it against that, or convert the framework's output again for this one."
        )
        return [InputWarning("other-numbering", message)]
    if covered is not None and len(covered) < len(gt.images) and options.images != "predicted":
        message = (
            f"{predictions} was saved for {len(covered):,} of the {len(gt.images):,} images, and the objects in the "
            "others count as missed. `cocobridge runs` scores it on its own images."
        )
        return [InputWarning("partial-run", message)]
    return []


def announce(found: Iterable[InputWarning]) -> None:
    """Issue Python warnings, at the line that called the public function which calls this."""
    for warning in found:
        warnings.warn(warning, stacklevel=3)
