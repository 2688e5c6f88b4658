"""Match detections to objects under any `Rules`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cocobridge._engine.assignment import assign
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.ranking import Ranking, rank_detections
from cocobridge._engine.rules import Rules
from cocobridge._engine.scope import Scope
from cocobridge._model.arrays import Bools, Floats, first_of_run
from cocobridge._model.columns import Detections, GroundTruth

_HIGHEST_THRESHOLD = 1 - 1e-10
"""A threshold of 1 still accepts a perfect overlap that rounding has spoilt, as in pycocotools."""


@dataclass(frozen=True, eq=False)
class Matches:
    """Which detection took which object.

    No cap is applied here. A detection never affects a better one, so a cap or a score threshold is only a filter.
    """

    gt: GroundTruth
    detections: Detections
    geometry: Geometry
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

    def __init__(self, gt: GroundTruth, detections: Detections, geometry: Geometry, floor: float = 0.5) -> None:
        self.gt, self.detections, self.geometry, self.floor = gt, detections, geometry, floor
        self.judged: dict[Rules, Any] = {}
        """The verdicts so far, since the checks and the metrics ask for the same."""
        self._pairs: dict[tuple[object, ...], Pairs] = {}

    def on(self, gt: GroundTruth | None = None, detections: Detections | None = None, floor: float = 0.5) -> "Matcher":
        """Make a matcher with the same geometry for altered data."""
        columns = (self.gt if gt is None else gt, self.detections if detections is None else detections)
        return Matcher(*columns, self.geometry, floor)

    def narrowed(self, objects: Bools, detections: Bools | None) -> "Matcher":
        """Put all but the marked rows outside, as COCO does with those of other sizes. The overlaps are shared."""

        def outside(before: Bools | None, inside: Bools | None) -> Bools | None:
            return before if inside is None else ~inside if before is None else before | ~inside

        gt = replace(self.gt, outside=outside(self.gt.outside, objects))
        twin = self.on(gt, replace(self.detections, outside=outside(self.detections.outside, detections)), self.floor)
        twin.ranking, twin._pairs = self.ranking, self._pairs
        return twin

    @cached_property
    def ranking(self) -> Ranking:
        return rank_detections(self.gt, self.detections)

    def scope(self, rules: Rules) -> Scope:
        gt, nobody = self.gt, np.zeros(len(self.detections), dtype=bool)
        absent = (gt.crowd & (rules.crowds == "drop")) | (gt.difficult & (rules.difficult == "drop"))
        ignored = self.geometry.unscorable(gt) if gt.outside is None else self.geometry.unscorable(gt) | gt.outside
        scope = Scope(absent, ignored, nobody, nobody if self.detections.outside is None else self.detections.outside)
        for selection in rules.selections:
            scope = selection.apply(scope, gt, self.detections)
        if rules.unlabelled == "drop":
            return scope._replace(absent=scope.absent | self.geometry.unscorable(gt))
        return scope

    def match(self, rules: Rules) -> Matches:
        gt, scope = self.gt, self.scope(rules)
        thresholds = np.minimum(rules.iou_thresholds, _HIGHEST_THRESHOLD)
        reusable = (gt.crowd & (rules.crowds != "count")) | (gt.difficult & (rules.difficult == "ignore"))
        counts = ~(reusable | scope.absent | scope.ignored)
        countable = np.array([counts & (gt.area >= size.low) & (gt.area <= size.high) for size in rules.size_ranges])
        pairs = self._choices(rules, float(thresholds.min()), scope)
        matched = assign(pairs, thresholds, countable, reusable)
        used = np.flatnonzero(matched.any(axis=(0, 1)))
        area = self.geometry.detection_area(self.detections, rules)
        if (blameless := scope.dropped | scope.excused).any():
            area = np.where(blameless, np.nan, area)
        pairs, matched = pairs.take(used), matched.take(used, axis=2)
        return Matches(gt, self.detections, self.geometry, rules, self.ranking, pairs, matched, countable, area)

    def overlaps(self, rules: Rules, floor: float) -> Pairs:
        """Return the pairs of one image and class that overlap by `floor` or more, and perhaps some below it."""
        crowd = self.gt.crowd & (rules.crowds in ("absorb", "drop"))  # Dropped pairs may as well be those at hand.
        floor = min(floor, self.floor)
        key = (floor, bool(crowd.any()), *(getattr(rules, name) for name in self.geometry.measured_by))
        if key not in self._pairs:
            groups = Groups(self.gt, self.detections, self.ranking, floor - 1e-7)  # Room for float32 rounding.
            self._pairs[key] = groups.collect(self.geometry.pairs(groups, rules, crowd))
        return self._pairs[key]

    def _choices(self, rules: Rules, floor: float, scope: Scope) -> Pairs:
        """List the objects that each detection may take, its favourite first."""
        pairs = self.overlaps(rules, floor)
        if rules.float32_iou:
            pairs = pairs._replace(iou=pairs.iou.astype(np.float32).astype(np.float64))
        allowed = pairs.iou >= floor
        if scope.absent.any():
            allowed &= ~scope.absent[pairs.object]
        if scope.dropped.any():
            allowed &= ~scope.dropped[self.ranking.rows[pairs.position]]
        order = np.flatnonzero(allowed)
        first = first_of_run(pairs.position[order])
        contested = np.flatnonzero(~(first & np.roll(first, -1)))
        rivals = order[contested][:: -1 if rules.equal_iou == "last" else 1]
        order[contested] = rivals[np.lexsort((-pairs.iou[rivals], pairs.position[rivals]))]
        return pairs.take(order if rules.second_choice else order[first])
