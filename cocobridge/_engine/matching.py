"""Match detections to objects under any `Rules`."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cocobridge._engine.assignment import assign
from cocobridge._engine.omissions import omitted_objects, skipped_images
from cocobridge._engine.overlap import COCO_SIGMAS
from cocobridge._engine.pairs import PairFinder, Pairs
from cocobridge._engine.ranking import Ranking, rank_detections
from cocobridge._engine.rules import Rules
from cocobridge._model.arrays import Bools, Floats, first_of_run
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.options import IouType

_HIGHEST_THRESHOLD = 1 - 1e-10
"""A threshold of 1 still accepts a perfect overlap that rounding has spoilt, as in pycocotools."""


@dataclass(frozen=True, eq=False)
class Matches:
    """Which detection took which object.

    No cap is applied here. A detection never affects a better one, so a cap or a score threshold is only a filter.
    """

    gt: GroundTruth
    detections: Detections
    rules: Rules
    ranking: Ranking
    pairs: Pairs
    """The pairs that match in some lane, by position."""
    matched: Bools
    """By size range, IoU threshold and pair."""
    countable: Bools
    """By size range and object: whether it has to be found. A match with any other object counts neither way."""
    detection_area: Floats
    """By detection row. An unmatched detection outside a size range is not held against it; NaN is in no range."""


class Matcher:
    """One set of detections against one ground truth. Order and overlaps are kept from one `match` to the next.

    Overlaps are found down to `floor` at least: give the lowest threshold that any later call will use.
    """

    def __init__(
        self,
        gt: GroundTruth,
        detections: Detections,
        iou_type: IouType = "bbox",
        sigmas: Floats = COCO_SIGMAS,
        floor: float = 0.5,
    ) -> None:
        self.gt, self.detections, self.iou_type, self.sigmas, self.floor = gt, detections, iou_type, sigmas, floor
        self._pairs: dict[tuple[float, bool, bool, float | None], Pairs] = {}

    @cached_property
    def ranking(self) -> Ranking:
        return rank_detections(self.gt, self.detections)

    def match(self, rules: Rules) -> Matches:
        gt = self.gt
        thresholds = np.minimum(rules.iou_thresholds, _HIGHEST_THRESHOLD)
        reusable = (gt.crowd & (rules.crowds != "count")) | (gt.difficult & (rules.difficult == "ignore"))
        unlabelled = gt.unlabelled & (self.iou_type == "keypoints")
        omitted = omitted_objects(gt, rules) | (unlabelled & (rules.unlabelled == "drop"))
        ignored = reusable | omitted | unlabelled
        countable = np.array([~ignored & (gt.area >= size.low) & (gt.area <= size.high) for size in rules.size_ranges])
        pairs = self._choices(rules, float(thresholds.min()), omitted)
        matched = assign(pairs, thresholds, countable, reusable)
        used = np.flatnonzero(matched.any(axis=(0, 1)))
        area = self.detections.area
        if rules.detection_area == "mask" and self.iou_type == "segm" and self.detections.masks is not None:
            area = self.detections.masks.areas
        if (skipped := skipped_images(gt, rules)).any():
            area = np.where(skipped[self.detections.image], np.nan, area)
        return Matches(
            gt, self.detections, rules, self.ranking, pairs.take(used), matched.take(used, axis=2), countable, area
        )

    def overlaps(self, rules: Rules, floor: float) -> Pairs:
        """Return the pairs of one image and class that overlap by `floor` or more, and perhaps some below it."""
        crowd = self.gt.crowd & (rules.crowds in ("absorb", "drop"))  # Dropped pairs may as well be those at hand.
        share = rules.keypoint_box_share if self.iou_type == "keypoints" else None
        key = (min(floor, self.floor), bool(crowd.any()), rules.plus_one_pixel and self.iou_type == "bbox", share)
        if key not in self._pairs:
            gt = self.gt if share is None else replace(self.gt, area=share * self.gt.boxes_xywh[:, 2:].prod(axis=1))
            finder = PairFinder(gt, self.detections, self.ranking, key[0] - 1e-7)  # Room for float32 rounding.
            if self.iou_type == "bbox":
                self._pairs[key] = finder.boxes(crowd, plus_one_pixel=rules.plus_one_pixel)
            else:
                self._pairs[key] = finder.masks(crowd) if self.iou_type == "segm" else finder.keypoints(self.sigmas)
        return self._pairs[key]

    def _choices(self, rules: Rules, floor: float, omitted: Bools) -> Pairs:
        """List the objects that each detection may take, its favourite first."""
        pairs = self.overlaps(rules, floor)
        if rules.float32_iou:
            pairs = pairs._replace(iou=pairs.iou.astype(np.float32).astype(np.float64))
        allowed = pairs.iou >= floor
        if omitted.any():
            allowed &= ~omitted[pairs.object]
        order = np.flatnonzero(allowed)
        first = first_of_run(pairs.position[order])
        contested = np.flatnonzero(~(first & np.roll(first, -1)))
        rivals = order[contested][:: -1 if rules.equal_iou == "last" else 1]
        order[contested] = rivals[np.lexsort((-pairs.iou[rivals], pairs.position[rivals]))]
        return pairs.take(order if rules.second_choice else order[first])
