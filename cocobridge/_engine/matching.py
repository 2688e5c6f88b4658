"""Match detections to objects under any `Rules`, greedily, for every size range and IoU threshold at once.

A cell is one size range at one threshold. Each cell is a bit, so that one integer operation serves 64 of them.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.ranking import Ranking, among_best, rank_detections
from cocobridge._engine.rules import Preparation, Rules, Scope

_HIGHEST_THRESHOLD = 1 - 1e-10
"""With this, a threshold of 1 accepts a perfect overlap despite rounding errors, as in pycocotools."""

Cells = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Matches:
    """Which detection matched which object.

    No cap is applied here. A detection never affects a better one, so a cap or a score threshold is only a filter.
    """

    gt: GroundTruth
    detections: Detections
    geometry: Geometry
    rules: Rules
    ranking: Ranking
    pairs: Pairs
    """The pairs that match in some cell, by position."""
    matched: Bools
    """By size range, IoU threshold and pair."""
    countable: Bools
    """By size range and object: whether it has to be found. A match with any other object is ignored."""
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
        self._applied: tuple[Preparation, ...] = ()
        self._prepared: dict[Preparation, Matcher] = {}
        self._unprepared: Matcher | None = None

    @property
    def given(self) -> "Matcher":
        """This matcher as it was before `prepared`."""
        return self._unprepared or self

    def prepared(self, rules: Rules) -> "Matcher":
        """Return the matcher of the shapes as these rules compare them. No preparation is made twice."""
        step = next((each for each in rules.preparations if each not in self._applied), None)
        if step is None:
            return self
        if step not in self._prepared:
            twin = self._prepared[step] = self.on(*step.apply(self.gt, self.detections), self.floor)
            twin._applied, twin._unprepared = (*self._applied, step), self.given
            if twin.detections.label is self.detections.label:
                twin.ranking = self.ranking
            if twin.gt is self.gt and twin.detections is self.detections:
                twin._pairs, twin.judged = self._pairs, self.judged
        return self._prepared[step].prepared(rules)

    def on(self, gt: GroundTruth | None = None, detections: Detections | None = None, floor: float = 0.5) -> "Matcher":
        """Make a matcher with the same geometry for altered data."""
        columns = (self.gt if gt is None else gt, self.detections if detections is None else detections)
        twin = Matcher(*columns, self.geometry, floor)
        twin._applied = self._applied
        return twin

    def narrowed(self, objects: Bools, detections: Bools | None) -> "Matcher":
        """Return a matcher in which the unmarked rows are outside the slice. It shares this matcher's overlaps."""

        def outside(before: Bools | None, inside: Bools | None) -> Bools | None:
            return before if inside is None else ~inside if before is None else before | ~inside

        gt = replace(self.gt, outside=outside(self.gt.outside, objects))
        twin = self.on(gt, replace(self.detections, outside=outside(self.detections.outside, detections)), self.floor)
        twin.ranking, twin._pairs = self.ranking, self._pairs
        return twin

    @cached_property
    def ranking(self) -> Ranking:
        return rank_detections(self.gt, self.detections)

    def over_caps(self, rules: Rules) -> Bools:
        """Mark the detections that a cap per image, or per class, leaves out."""
        found, over = self.detections, np.zeros(len(self.detections), dtype=bool)
        for keys, cap in ((found.image, rules.max_dets_per_image), (found.label, rules.max_dets_per_class)):
            if cap is not None:
                over |= ~among_best(found, keys, cap)
        return over

    def scope(self, rules: Rules) -> Scope:
        gt, nobody = self.gt, np.zeros(len(self.detections), dtype=bool)
        absent = (gt.crowd & (rules.crowds == "drop")) | (gt.difficult & (rules.difficult == "drop"))
        ignored = self.geometry.unscorable(gt) & (rules.unlabelled == "ignore")
        ignored = ignored if gt.outside is None else ignored | gt.outside
        found = self.detections
        scope = Scope(absent, ignored, self.over_caps(rules), nobody if found.outside is None else found.outside)
        for selection in rules.selections:
            scope = selection.apply(scope, gt, found)
        return scope

    def match(self, rules: Rules) -> Matches:
        if (prepared := self.prepared(rules)) is not self:
            return prepared.match(rules)
        if rules.own_matcher is not None:
            own: Matches = rules.own_matcher.match(self, rules)
            return own
        gt, scope = self.gt, self.scope(rules)
        thresholds = np.minimum(rules.iou_thresholds, _HIGHEST_THRESHOLD)
        if rules.strict_iou:
            thresholds = np.nextafter(thresholds, np.inf)
        reusable = (gt.crowd & (rules.crowds != "count")) | (gt.difficult & (rules.difficult == "ignore"))
        counts = ~(reusable | scope.absent | scope.ignored)
        countable = np.array([counts & (gt.area >= size.low) & (gt.area <= size.high) for size in rules.size_ranges])
        pairs = self._choices(rules, float(thresholds.min()), scope)
        matched = assign(pairs, thresholds, countable, reusable)
        never_false = scope.dropped | scope.ignored_if_unmatched
        if rules.crowds == "group":
            groups = gt.crowd & ~(scope.absent | scope.ignored)
            countable |= groups
            never_false[self._absorb(pairs, matched, groups)] = True
        used = np.flatnonzero(matched.any(axis=(0, 1)))
        area = self.geometry.detection_area(self.detections, rules)
        if never_false.any():
            area = np.where(never_false, np.nan, area)
        pairs, matched = pairs.take(used), matched.take(used, axis=2)
        return Matches(gt, self.detections, self.geometry, rules, self.ranking, pairs, matched, countable, area)

    def overlaps(self, rules: Rules, floor: float) -> Pairs:
        """Return the pairs of one image and class that overlap by `floor` or more, and perhaps some below it."""
        crowd = self.gt.crowd & (rules.crowds in ("absorb", "group", "drop"))  # Dropped pairs may be those at hand.
        floor = min(floor, self.floor)
        key = (floor, bool(crowd.any()), *(getattr(rules, name) for name in self.geometry.measured_by))
        if key not in self._pairs:
            groups = Groups(self.gt, self.detections, self.ranking, floor - 1e-7)  # Room for float32 rounding.
            pairs = partial(self.geometry.pairs, rules=rules, crowd=crowd)
            self._pairs[key] = groups.measured(pairs, self.geometry.seconds_a_detection)
        return self._pairs[key]

    def _absorb(self, pairs: Pairs, matched: Bools, groups: Bools) -> Ints:
        """Keep only the best detection of each group matched, if it scores above 0. Return the rows of the others."""
        [[cell]] = matched
        inside = np.flatnonzero(cell & groups[pairs.object])
        rows = self.ranking.rows[pairs.position[inside]]
        best = np.zeros(len(inside), dtype=bool)
        best[np.unique(pairs.object[inside], return_index=True)[1]] = True
        best &= self.detections.score[rows] > 0
        cell[inside[~best]] = False
        return rows[~best]

    def _choices(self, rules: Rules, floor: float, scope: Scope) -> Pairs:
        """List the objects that each detection may take, its favourite first."""
        pairs = self.overlaps(rules, floor)
        if rules.float32_iou:
            pairs = pairs._replace(iou=pairs.iou.astype(np.float32).astype(np.float64))
        allowed = pairs.iou >= floor
        unreachable = scope.absent | (self.geometry.unscorable(self.gt) & (rules.unlabelled == "count"))
        if unreachable.any():
            allowed &= ~unreachable[pairs.object]
        if scope.dropped.any():
            allowed &= ~scope.dropped[self.ranking.rows[pairs.position]]
        order = np.flatnonzero(allowed)
        first = first_of_run(pairs.position[order])
        contested = np.flatnonzero(~(first & np.roll(first, -1)))
        rivals = order[contested][:: -1 if rules.equal_iou == "last" else 1]
        order[contested] = rivals[np.lexsort((-pairs.iou[rivals], pairs.position[rivals]))]
        if rules.second_choice:
            return pairs.take(order)
        if rules.crowds == "group":  # A group is still open to a detection whose one ordinary choice is taken.
            first = self.gt.crowd[pairs.object[order]]
            ordinary = np.flatnonzero(~first)
            first[ordinary] = first_of_run(pairs.position[order[ordinary]])
        return pairs.take(order[first])


def assign(pairs: Pairs, thresholds: Floats, countable: Bools, reusable: Bools) -> Bools:
    """Return, by size range, threshold and pair, whether the pair is a match.

    `pairs` are by position, each detection's favourite object first. `countable` is by size range and object.
    A `reusable` object takes any number of detections.
    """
    size_of, threshold_of = np.divmod(np.arange(len(countable) * len(thresholds)), len(thresholds))
    detection = np.cumsum(first_of_run(pairs.position)) - 1
    levels = np.sort(thresholds)
    level = np.searchsorted(levels, pairs.iou, side="right")
    matched = np.empty((len(size_of), len(detection)), dtype=bool)
    for start in range(0, len(size_of), 64):
        word = slice(start, start + 64)
        reached = _pack(thresholds[threshold_of[word], None] <= np.append(-np.inf, levels))[level]
        counts = _pack(countable[size_of[word]])[pairs.object]
        # A detection prefers any countable object to any ignored one, so the ignored only get what is left.
        busy = np.zeros(len(detection), dtype=np.uint64)
        won = _greedy(detection, pairs.object, reached & counts, reusable, busy)
        won |= _greedy(detection, pairs.object, reached & ~counts & ~busy[detection], reusable, busy)
        _unpack(won, out=matched[word])
    return matched.reshape(len(countable), len(thresholds), len(detection))


def _greedy(detection: Ints, objects: Ints, wanted: Cells, reusable: Bools, busy: Cells) -> Cells:
    """Give each pair, in order, the wanted cells in which both sides are free, and mark them in `busy`.

    A pair depends only on earlier pairs that share its detection or its object. Each round settles all the pairs that
    have none of those left, so the number of rounds is the longest chain of rivals, however many detections there are.
    """
    won = np.zeros_like(wanted)
    taken = np.zeros(len(reusable), dtype=np.uint64)
    earliest = np.empty(len(reusable), dtype=np.int64)
    pending = np.flatnonzero(wanted != 0)
    cells = wanted[pending]
    while len(pending):
        who, what = detection[pending], objects[pending]
        earliest[what] = len(wanted)
        np.minimum.at(earliest, what, pending)
        ready = np.flatnonzero(first_of_run(who) & ((earliest[what] == pending) | reusable[what]))
        settled = cells[ready]
        won[pending[ready]] = settled
        busy[who[ready]] |= settled
        taken[what[ready]] |= settled * ~reusable[what[ready]]
        cells &= ~(busy[who] | taken[what])
        left = np.flatnonzero(cells != 0)
        pending, cells = pending[left], cells[left]
    return won


def _pack(flags: Bools) -> Cells:
    """Turn up to 64 rows of flags into one integer a column."""
    words = np.zeros(flags.shape[1], dtype=np.uint64)
    for bit, row in enumerate(flags):
        words |= row * np.uint64(1 << bit)
    return words


def _unpack(words: Cells, out: Bools) -> None:
    octets = np.ascontiguousarray(words.astype("<u8").view(np.uint8).reshape(-1, 8).T)
    for bit, row in enumerate(out):
        np.not_equal(octets[bit // 8] & (1 << bit % 8), 0, out=row)
