"""Precision-recall curves, for all classes and IoU thresholds at once.

Only a true positive can raise a curve's envelope, so a curve is stored as its true positives alone.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, expand_ranges, offsets
from cocobridge._engine.distinct_scores import Outcomes
from cocobridge._engine.matching import Matches
from cocobridge._engine.rules import Rules, always_averaged


@dataclass(frozen=True, eq=False)
class Points:
    """The true positives of one size range under one cap. Curve `threshold * classes + label` is one slice of them."""

    starts: Ints
    curve: Ints
    position: Ints
    false_positives: Ints
    """How many come before each point."""
    all_false_positives: Ints
    """Per curve."""
    own_heights: Floats | None = None
    """Given where they depend on more than the order of the points."""

    @cached_property
    def envelope(self) -> Floats:
        """The best precision at or after each point, within its curve; then a 0, for looking past the end."""
        found = np.arange(1, len(self.curve) + 1) - self.starts[self.curve]
        return np.append(envelope(self.curve, found / (self.false_positives + found + np.spacing(1))), 0)

    def heights(self, rules: Rules) -> Floats:
        """Return the precision that each point's step in recall is multiplied by."""
        if self.own_heights is not None:
            return self.own_heights
        if rules.integration != "raw":
            return self.envelope[:-1]
        found = np.arange(1, len(self.curve) + 1) - self.starts[self.curve]
        before = found - 1 + self.false_positives
        return np.where(before > 0, (found / (before + 1) + (found - 1) / np.maximum(before, 1)) / 2, 0)


def envelope(curve: Ints, precision: Floats) -> Floats:
    """Return the best precision at or after each point within its curve. `curve` does not fall."""
    # Complex numbers compare by their real part first, which restarts the running maximum at each curve.
    keyed = np.empty(len(curve), dtype=np.complex128)
    keyed.real, keyed.imag = -curve, precision
    return np.maximum.accumulate(keyed[::-1])[::-1].imag


def needed_for(recall: Floats, objects: Ints, *, just_after: bool) -> Ints:
    """Return how many of the objects have to be found to reach, or to pass, each recall."""
    short_of = np.less_equal if just_after else np.less
    needed = np.floor(recall * objects).astype(np.int64) - 1
    for _ in range(3):  # The product may be off by one, and only the quotient decides.
        needed += short_of(needed / objects, recall)
    return needed


class Curves:
    """Reads precision and recall off `Matches`. `size` indexes the size ranges, and a class without objects is NaN."""

    def __init__(self, matches: Matches) -> None:
        self.matches = matches
        gt, ranking = matches.gt, matches.ranking
        self.objects = np.array([np.bincount(gt.label[row], minlength=len(gt.classes)) for row in matches.countable])
        """Countable objects, by size range and class."""
        self._shape = (len(matches.rules.iou_thresholds), len(gt.classes))
        self._label = gt.label[matches.pairs.object]
        self._rank = ranking.rank[matches.pairs.position]
        self._largest_group = int(ranking.rank.max(initial=0)) + 1
        self._points: dict[tuple[int, int], Points] = {}
        self._precision: dict[tuple[int, int], Floats] = {}
        self._recall: dict[tuple[int, int], Floats] = {}

    def precision(self, size: int, cap: int | None) -> Floats:
        """Return `find_precision`, and cache it."""
        if (key := (size, self._cap(cap))) not in self._precision:
            self._precision[key] = self.find_precision(*key)
        return self._precision[key]

    def recall(self, size: int, cap: int | None) -> Floats:
        """Return the final recall, by threshold and class."""
        if (key := (size, self._cap(cap))) not in self._recall:
            self._recall[key] = self._find_recall(*key)
        return self._recall[key]

    def _find_recall(self, size: int, cap: int) -> Floats:
        eligible = self.matches.countable[size, self.matches.pairs.object] & (self._rank < cap)
        starts = np.searchsorted(self._label, np.arange(self._shape[1]))
        hits = np.zeros((self._shape[0], len(eligible) + 1), dtype=bool)
        np.logical_and(self.matches.matched[size], eligible, out=hits[:, :-1])
        found = np.add.reduceat(hits, starts, axis=1, dtype=np.int32) * (np.diff(starts, append=len(eligible)) > 0)
        return np.asarray(found / self._objects_or_nan(size))

    def find_precision(self, size: int, cap: int | None) -> Floats:
        """Return values by threshold, sample and class, whose mean over the samples is AP.

        - "samples": the envelope where recall first reaches each value of the grid, and 0 past the end.
        - "area": the exact area under the envelope, as one sample.
        - "trapezoids": the envelope just after each value of the grid, integrated by trapezoids, as one sample.
        - "trapezoids-with-ramp": the same, but past its end the curve slopes down to recall 1 instead of dropping.
        - "raw": the trapezoids under the curve itself, not its envelope, from its first point on, as one sample.
        - "distinct-scores": the same from precision 1 at recall 0, with one point for each distinct score.
        """
        points, rules = self.points(size, cap), self.matches.rules
        objects = self._objects_or_nan(size)
        if rules.is_exact:
            sums = np.bincount(points.curve, points.heights(rules), minlength=len(points.starts) - 1)
            return np.asarray(sums.reshape(self._shape) / objects)[:, None]
        index = self._sample(points, size, just_after=rules.integration != "samples")
        values = points.envelope[index] + objects * 0
        if rules.integration == "samples":
            return values
        grid = np.array(rules.recall_grid)[:, None]
        if rules.integration == "trapezoids-with-ramp":
            found = np.diff(points.starts).reshape(self._shape)[:, None]
            last = found / np.maximum(found + points.all_false_positives.reshape(found.shape), 1)
            values += (index < 0) * last * (1 - grid) / np.maximum(1 - found / objects, np.spacing(1))
        return np.asarray(((values[:, 1:] + values[:, :-1]) / 2 * np.diff(grid, axis=0)).sum(axis=1, keepdims=True))

    def scores(self, size: int, cap: int | None) -> Floats:
        """Return the score at which recall first reaches each value of the grid, and 0 where it never does."""
        ranking, score = self.matches.ranking, self.matches.detections.score
        points = self.points(size, cap)
        values = np.append(score[ranking.rows[points.position]], 0)[self._sample(points, size, just_after=False)]
        # Recall 0 is reached by the best detection of a class, whatever its verdict.
        best = np.zeros(self._shape[1])
        predicted = np.flatnonzero(np.diff(ranking.class_starts) * self._cap(cap))
        best[predicted] = score[ranking.rows[ranking.class_starts[predicted]]]
        values[:, np.array(self.matches.rules.recall_grid) <= 0] = best
        return np.asarray(values + self._objects_or_nan(size) * 0)

    def points(self, size: int, cap: int | None) -> Points:
        key = (size, self._cap(cap))
        if key not in self._points:
            self._points.clear()  # Only the last are asked for again, and reused memory is faster than new.
            self._points[key] = self._find_points(*key)
            if self.matches.rules.integration == "distinct-scores":
                self._points[key] = replace(self._points[key], own_heights=self.outcomes(*key).heights())
        return self._points[key]

    def outcomes(self, size: int, cap: int | None) -> Outcomes:
        return Outcomes.of(self.matches, size, self.counted(size, cap), self._cap(cap))

    def counted(self, size: int, cap: int | None) -> Bools:
        """Mark the positions that are false positives unless they match."""
        _, low, high = self.matches.rules.size_ranges[size]
        in_range, cap = (self._area >= low) & (self._area <= high), self._cap(cap)
        return in_range if cap == self._largest_group else in_range & (self.matches.ranking.rank < cap)

    @cached_property
    def _area(self) -> Floats:
        return self.matches.detection_area[self.matches.ranking.rows]

    def _find_points(self, size: int, cap: int) -> Points:
        matches, (thresholds, classes) = self.matches, self._shape
        counted = self.counted(size, cap)
        running = np.zeros(len(counted) + 1, dtype=np.int32)
        np.cumsum(counted, dtype=np.int32, out=running[1:])
        class_totals = running[matches.ranking.class_starts]
        before = running[matches.pairs.position].astype(np.int64) - class_totals[self._label]
        counts_if_unmatched = counted[matches.pairs.position]
        countable = matches.countable[size, matches.pairs.object]

        # Every match that adds a true positive or spares a false one, curve after curve.
        relevant = (self._rank < cap) & (countable | counts_if_unmatched)
        rows = [np.flatnonzero(row & relevant) for row in matches.matched[size]]
        pair = np.concatenate(rows)
        curve = np.concatenate([self._label[row] + threshold * classes for threshold, row in enumerate(rows)])
        bounds = np.searchsorted(curve, np.arange(thresholds * classes + 1))
        spared = offsets(counts_if_unmatched[pair])
        spared_at_bounds = spared[bounds]

        hits = np.flatnonzero(countable[pair])
        pair, curve = pair[hits], curve[hits]
        return Points(
            starts=np.searchsorted(hits, bounds),
            curve=curve,
            position=matches.pairs.position[pair],
            false_positives=before[pair] - (spared[hits] - spared_at_bounds[curve]),
            all_false_positives=np.tile(np.diff(class_totals), thresholds) - np.diff(spared_at_bounds),
        )

    def _sample(self, points: Points, size: int, *, just_after: bool) -> Ints:
        """Index, by threshold, grid value and class, the first point that reaches (or passes) that recall, else -1."""
        grid = np.array(self.matches.rules.recall_grid)[:, None]
        needed = needed_for(grid, np.maximum(self.objects[size], 1), just_after=just_after)
        index = points.starts[:-1].reshape(self._shape)[:, None] + np.maximum(needed - 1, 0)
        return np.where(index < points.starts[1:].reshape(self._shape)[:, None], index, -1)

    def _cap(self, cap: int | None) -> int:
        return self._largest_group if cap is None else min(cap, self._largest_group)

    def _objects_or_nan(self, size: int) -> Floats:
        matches = self.matches
        otherwise = np.where(always_averaged(matches.gt, matches.detections, matches.rules), 1, np.nan)
        return np.where(self.objects[size] > 0, self.objects[size], otherwise)


class Integral:
    """The weights that give what `Curves.precision` gives under these rules."""

    def __init__(self, rules: Rules) -> None:
        self.grid, self._kind = np.array(rules.recall_grid), rules.integration
        self.is_exact = rules.is_exact
        self.just_after = self._kind.startswith("trapezoids")
        """Each value of the grid reads the envelope just after it, and so is reached only by a higher recall."""
        self.has_ramp = self._kind == "trapezoids-with-ramp"
        widths = np.diff(self.grid)
        even = np.full(len(self.grid), 1 / len(self.grid))
        self.weights = (np.append(widths, 0) + np.append(0, widths)) / 2 if self.just_after else even

    def up_to(self, recall: Floats) -> Floats:
        """Return the share of AP that lies at or below each recall."""
        if self.is_exact:
            return recall
        reached = np.searchsorted(self.grid, recall, side="left" if self.just_after else "right")
        return np.append(0, np.cumsum(self.weights))[reached]

    def by_count(self, objects: Ints) -> tuple[Ints, Floats]:
        """List `up_to` for 0, 1... of each class's objects found. Return where each class starts, and the list."""
        most = np.maximum(objects, 1)
        firsts = offsets(most + 1)
        if self.is_exact:
            return firsts, expand_ranges(most * 0, most + 1) / np.repeat(most, most + 1)
        needed = needed_for(self.grid, most[:, None], just_after=self.just_after).clip(0, most[:, None] + 1)
        counts = np.diff(needed, prepend=0, append=most[:, None] + 1)
        return firsts, np.repeat(np.tile(np.append(0, np.cumsum(self.weights)), len(most)), counts.ravel())

    def past_the_end(self, found: Ints, detections: Ints, objects: Ints) -> Floats:
        """Return what each curve earns after its last detection, given its totals."""
        if not self.has_ramp:
            return np.zeros(np.shape(found))
        recall = found / np.maximum(objects, 1)
        remaining = np.append(np.cumsum((self.weights * (1 - self.grid))[::-1])[::-1], 0)
        slope = found / np.maximum(detections, 1) / np.maximum(1 - recall, np.spacing(1))
        return np.asarray(slope * remaining[np.searchsorted(self.grid, recall, side="left")])
