"""Precision, recall and F1 at a fixed score and IoU threshold, counted from matches."""

import math
import os
from collections.abc import Mapping

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Classes, Detections, GroundTruth
from cocobridge._core.counts import Counts, ImageCounts, OperatingPoint, Rates, share
from cocobridge._core.errors import OptionError, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.options import ScoreThreshold
from cocobridge._engine.verdicts import Verdicts


def thresholds_by_label(score_threshold: ScoreThreshold, classes: Classes) -> Floats:
    """Return each class's score threshold."""
    given = score_threshold if isinstance(score_threshold, Mapping) else {"*": score_threshold}
    if (unused := _unused(given, classes)) and ("*" not in given or len(unused) == len(given) - 1):
        raise OptionError(
            f"A score threshold is given for {unused[0]!r}, but the ground truth has no such class. Correct the name, "
            "or remove it."
        )
    for value in given.values():
        if isinstance(value, str | os.PathLike) or not math.isfinite(value):
            raise OptionError(f"The score threshold is {value!r}; give a finite number, such as 0.5.")
    if "*" not in given and (missing := [name for name in classes.own_names if name not in given]):
        raise OptionError(f"No score threshold is given for {missing[0]!r}. Name it, or add '*=0.5' for all others.")
    return np.array([given.get(name, given.get("*", max(given.values()))) for name in classes.names], dtype=np.float64)


def unused_thresholds(score_threshold: ScoreThreshold, classes: Classes) -> list[Finding]:
    """Warn about thresholds for unknown classes. They may have been tuned on another split, or be misspelt."""
    if not isinstance(score_threshold, Mapping) or not (unused := _unused(score_threshold, classes)):
        return []
    message = (
        f"The ground truth has no class {first_few([repr(name) for name in unused])}, so that score threshold is not "
        "used. If the name is misspelt, correct it."
    )
    return [Finding("threshold-unused", message)]


def _unused(given: Mapping[str, float], classes: Classes) -> list[str]:
    known = {*classes.names, "*"}
    return [name for name in given if name not in known]


def count_by_image(gt: GroundTruth, detections: Detections, verdicts: Verdicts, thresholds: Floats) -> ImageCounts:
    """Count each class at its own score threshold."""
    kept = np.flatnonzero(detections.reaching(thresholds))
    objects = (gt.image[verdicts.countable], gt.label[verdicts.countable], 1, 0, 0)
    found = (detections.image[kept], detections.label[kept], 0, verdicts.true[kept], verdicts.false[kept])
    return ImageCounts.summed(len(gt.images), len(gt.classes), [objects, found])


def operating_point(by_class: list[Counts], score_threshold: ScoreThreshold, iou_threshold: float) -> OperatingPoint:
    present = [counts for counts in by_class if counts.objects]
    means = (share(sum(getattr(c, rate) or 0 for c in present), len(present)) for rate in ("precision", "recall", "f1"))
    threshold = (
        {name: float(value) for name, value in score_threshold.items()}
        if isinstance(score_threshold, Mapping)
        else float(score_threshold)
    )
    return OperatingPoint(threshold, float(iou_threshold), Counts.pooled(by_class), Rates.of(*means))
