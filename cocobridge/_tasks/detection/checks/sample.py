"""A few of the images, on which another reading of the input is tried."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run, offsets
from cocobridge._core.columns import Classes, Detections, GroundTruth
from cocobridge._core.errors import InputError, counted
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import ANY_SIZE, Rules
from cocobridge._tasks.detection.checks.inputs import Inputs

_MASK_PIXELS = 10**8
"""The most mask pixels that one repair may have to draw."""
_LOOSEST = 0.45
_AT_HALF = Rules(iou_thresholds=(0.5,), size_ranges=(ANY_SIZE,))


@dataclass(frozen=True, eq=False)
class Trial:
    """How one reading of a sample does at IoU 0.5."""

    matches: Matches | None
    iou: Floats
    """Per object: the overlap with the detection that found it, or 0."""

    @staticmethod
    def run(matcher: Matcher) -> "Trial":
        iou = np.zeros(len(matcher.gt))
        try:
            matches = matcher.match(_AT_HALF)
        except InputError:  # A reading that piles boxes up past the limit is not the right one.
            return Trial(None, iou)
        iou[matches.pairs.object] = matches.pairs.iou
        return Trial(matches, iou * matches.countable[0])

    @cached_property
    def ap50(self) -> float:
        if self.matches is None or not self.matches.countable.any():
            return 0
        return float(np.nanmean(Curves(self.matches).precision(0, None)))

    @property
    def found(self) -> int:
        return int(np.count_nonzero(self.iou))

    @property
    def fit(self) -> float:
        """Reward tight matches, as AP over all thresholds does."""
        return float(np.maximum(self.iou - _LOOSEST, 0).sum())

    @property
    def best_possible(self) -> float:
        return (1 - _LOOSEST) * len(self.iou)


class Sample:
    """Evenly spread images with about `objects` objects in all, and the most confident predictions on each."""

    def __init__(self, inputs: Inputs, objects: int, *, among: Bools | bool = True, most: int | None = None) -> None:
        self.inputs = inputs
        gt, reader = inputs.gt, inputs.reader
        per_image = np.bincount(gt.image, minlength=len(gt.images))
        scored = True if inputs.images is None else inputs.images
        usable = np.flatnonzero((per_image > 0) & inputs.detections.seen & among & scored)
        chosen: Bools = np.zeros(len(gt.images), dtype=bool)
        chosen[usable[:: max(1, per_image[usable].sum() // objects)]] = True
        self.images = np.flatnonzero(chosen)
        self.gt = gt.take(np.flatnonzero(chosen[gt.image]))
        records = np.flatnonzero(chosen[reader.image])
        records = records[np.lexsort((-reader.score[records], reader.image[records]))]
        image = reader.image[records]
        first = first_of_run(image)
        rank = np.arange(len(records)) - np.flatnonzero(first)[offsets(first)[1:] - 1]
        records = records[rank < 3 * per_image[image] + 3]
        self.records = np.sort(records[np.argsort(-reader.score[records], kind="stable")[:most]])
        self.is_whole = len(self.images) == np.count_nonzero(per_image * inputs.detections.seen)
        self._as_given: dict[str, Trial] = {}

    @cached_property
    def given(self) -> Detections | None:
        """The sample as it is read now, as one class."""
        return self.repaired(None)[1]

    def repaired(self, repair: Candidate | None, labels: Ints | None = None) -> tuple[GroundTruth, Detections | None]:
        """Read the sample with a repair.

        Without `labels` it has one class, so that wrong classes cannot hide a fault.
        """
        reader, repair = self.inputs.reader, repair or Candidate("", "")
        gt = self.gt if repair.truth is None else repair.truth
        labels = np.zeros_like(reader.mapped.labels) if labels is None else labels
        found = reader.read(self.records, gt, repair.fix, labels)
        return gt, repair.alter(found) if repair.alter and found is not None else found

    def luck(self, found: Detections, gt: GroundTruth, geometry: Geometry) -> int:
        """Count the objects that the detections of other images find. In a video, those must be far away."""
        other = np.arange(len(gt.images))
        other[self.images] = np.roll(self.images, len(self.images) // 2)
        return self.locate(replace(found, image=other[found.image]), gt, geometry).found

    def locate(self, detections: Detections, gt: GroundTruth, geometry: Geometry) -> Trial:
        """Match the detections with the objects, regardless of class.

        Every check starts from the sample as it is given, and many a repair changes nothing, so that trial is kept.
        """
        is_as_given = gt is self.gt and self.given is not None and detections.has_rows_of(self.given)
        trials = self._as_given if is_as_given else {}
        if geometry.name not in trials:
            one_class = replace(gt, classes=Classes.unnamed(1), label=np.zeros_like(gt.label))
            trials[geometry.name] = Trial.run(Matcher(one_class, detections, geometry))
        return trials[geometry.name]

    def scored(self, repair: Candidate | None = None, labels: Ints | None = None) -> Trial:
        """Score the sample as the command would."""
        gt, found = self.repaired(repair, self.inputs.reader.mapped.labels if labels is None else labels)
        return Trial(None, np.zeros(len(gt))) if found is None else Trial.run(self.inputs.matcher.on(gt, found))

    def effect(self, before: Trial, after: Trial, how: str = "With that corrected") -> str:
        """Describe the evidence with counts, so that it cannot be mistaken for a metric."""
        among = (
            f"the {counted(len(after.iou), 'object')}" if self.is_whole else f"a sample of {len(after.iou):,} objects"
        )
        return (
            f"{how}, they find {np.count_nonzero(after.iou):,} of {among} instead of {np.count_nonzero(before.iou):,}."
        )


def mask_sample(inputs: Inputs) -> Sample:
    """Take few enough masks to draw them all, from the images with one of the wrong size if there are any."""
    sizes = inputs.gt.images.sizes_wh
    odd = np.zeros(len(sizes), dtype=bool)
    for side in (inputs.gt, inputs.detections):
        if side.masks is not None:
            odd[side.image[side.masks.misfits(sizes[side.image])]] = True
    most = int(np.clip(_MASK_PIXELS / (sizes.prod(axis=1).mean() + 1), 30, 400))
    return Sample(inputs, most // 4, among=odd if odd.any() else True, most=most)
