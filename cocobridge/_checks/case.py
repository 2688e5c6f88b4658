"""What the checks look at, and how they try another reading of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import ANY_SIZE, Rules
from cocobridge._engine.verdicts import verdicts_of
from cocobridge._formats.rereading import Rereader
from cocobridge._geometry.bbox import Boxes
from cocobridge._model.arrays import Bools, Floats, Ints, first_of_run, offsets
from cocobridge._model.columns import Classes, Detections, GroundTruth
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions

Fix = Mapping[str, Any]
"""Input options to change."""

_AT_HALF = Rules(iou_thresholds=(0.5,), size_ranges=(ANY_SIZE,))


@dataclass(frozen=True, eq=False)
class Case:
    """`gt` and `detections` cover every image, and `matcher` those that are scored."""

    gt: GroundTruth
    detections: Detections
    matcher: Matcher
    options: InputOptions
    reader: Rereader


@dataclass(frozen=True, eq=False)
class Trial:
    """How one reading of a sample does at IoU 0.5."""

    ap50: float
    iou: Floats
    """Per object: the overlap with the detection that found it, or 0."""
    finder: Ints
    """Per object: that detection's row, or -1."""

    @staticmethod
    def run(matcher: Matcher) -> "Trial":
        iou, finder = np.zeros(len(matcher.gt)), np.full(len(matcher.gt), -1)
        try:
            matches = matcher.match(_AT_HALF)
        except InputError:  # A reading that piles boxes up past the limit is not the right one.
            return Trial(0, iou, finder)
        verdicts = verdicts_of(matches)
        iou[matches.pairs.object] = matches.pairs.iou
        finder[verdicts.object[verdicts.true]] = np.flatnonzero(verdicts.true)
        samples = Curves(matches).precision(0, None)
        return Trial(float(np.nanmean(samples)) if verdicts.countable.any() else 0, iou * (finder >= 0), finder)


class Sample:
    """Evenly spread images with about `objects` objects in all, and the most confident predictions on each."""

    def __init__(self, case: Case, objects: int) -> None:
        self.case = case
        gt, reader = case.gt, case.reader
        per_image = np.bincount(gt.image, minlength=len(gt.images))
        usable = np.flatnonzero((per_image > 0) & case.detections.seen)
        chosen: Bools = np.zeros(len(gt.images), dtype=bool)
        chosen[usable[:: max(1, per_image[usable].sum() // objects)]] = True
        self.images = np.flatnonzero(chosen)
        self.gt = gt.take(np.flatnonzero(chosen[gt.image]))
        records = np.flatnonzero(chosen[reader.image])
        records = records[np.lexsort((-reader.score[records], reader.image[records]))]
        image = reader.image[records]
        first = first_of_run(image)
        rank = np.arange(len(records)) - np.flatnonzero(first)[offsets(first)[1:] - 1]
        self.records = np.sort(records[rank < 3 * per_image[image] + 3])
        self.is_whole = len(self.images) == np.count_nonzero(per_image * case.detections.seen)

    def read(self, fix: Fix) -> Detections | None:
        """Read the sample as one class, so that a fault in the classes cannot hide one in the boxes."""
        reader = self.case.reader
        return reader.read(self.records, fix, np.zeros_like(reader.mapped.labels))

    def locate(self, detections: Detections, gt: GroundTruth | None = None) -> Trial:
        """Match boxes whatever their class."""
        gt = self.gt if gt is None else gt
        return Trial.run(
            Matcher(replace(gt, classes=Classes.unnamed(1), label=np.zeros_like(gt.label)), detections, Boxes())
        )

    def ap50(self, fix: Fix, gt: GroundTruth | None = None, labels: Ints | None = None) -> float:
        """Score the sample as the command would."""
        detections = self.case.reader.read(self.records, fix, labels)
        matcher = self.case.matcher
        gt = self.gt if gt is None else gt
        return 0 if detections is None else Trial.run(matcher.on(gt, detections)).ap50

    def effect(self, before: float, after: float) -> str:
        scope = "" if self.is_whole else f" on a sample of {len(self.images)} images"
        return f"Read so, AP50 goes from {before:.2f} to {after:.2f}{scope}."
