"""AP and F1 on resamples of the images, without matching again.

Matching never looks beyond one image, so a resample only changes how often each image counts: its *weight*.

Several sets of weights are counted in one pass, side by side in the bits of an int64. Running totals may spill from one
field into the next, but their differences fit, and so come out exact.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats, Ints, batches, first_of_run, offsets, ratio, stable_order
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.counts import ImageCounts
from cocobridge._core.task import Scores
from cocobridge._engine.curves import Curves, Integral
from cocobridge._engine.matching import Matches
from cocobridge._engine.rules import always_averaged
from cocobridge._engine.summary import Readout
from cocobridge._engine.sweep import rate_columns
from cocobridge._engine.verdicts import Verdicts

Totals = TypeVar("Totals", Ints, Floats)

_CACHED_PEAKS = 2**14
_TINY = 1e-300
"""It changes no count but 0, which could not be divided by."""


class PackedWeights(NamedTuple):
    by_image: Ints
    sets: int
    bits: int

    def field(self, sums: Ints, number: int) -> Ints:
        """Read one set's share of `Spans.sums`."""
        return (sums >> self.bits * number) & ((1 << self.bits) - 1)


class Spans(NamedTuple):
    """Fixed slices of a list of rows, each given by its image."""

    image: Ints
    starts: Ints
    stops: Ints
    factors: Ints | None = None

    def sums(self, weights: PackedWeights) -> Ints:
        running = np.empty(len(self.image) + 1, dtype=np.int64)
        running[0] = 0
        weights.by_image.take(self.image, out=running[1:], mode="clip")  # The default mode would write to a copy first.
        if self.factors is not None:
            running[1:] *= self.factors
        np.cumsum(running, out=running)
        sums = running.take(self.stops, mode="clip")
        sums -= running.take(self.starts, mode="clip")
        return sums


class _Part(NamedTuple):
    """As many whole curves as stay in the processor's cache."""

    peaks: slice
    curves: Ints
    starts: Ints
    """Of each curve, within `peaks`."""
    lengths: Ints

    def gains(self, totals: Totals) -> Totals:
        """Return what each peak adds to the one before it on its curve."""
        gains = np.empty_like(totals)
        np.subtract(totals[1:], totals[:-1], out=gains[1:])
        gains[self.starts] = totals[self.starts]
        return gains


class WeightedCurves:
    """The precision-recall curves of all sizes together, at every IoU threshold.

    A curve is needed only at its *peaks*: the true positives that are not followed at once by another. Precision there
    is weighted true positives over weighted detections, and each of those is a difference of two running totals.
    """

    def __init__(self, matches: Matches) -> None:
        curves, ranking, rules = Curves(matches), matches.ranking, matches.rules
        points, counted = curves.points(0, rules.max_dets), curves.counted(0, rules.max_dets)
        image = matches.detections.image[ranking.rows]
        self._integral, self._is_raw = Integral(rules), rules.integration == "raw"
        self._shape = (len(rules.iou_thresholds), len(matches.gt.classes))

        peaks = np.flatnonzero(np.diff(points.curve, append=-1) | np.diff(points.false_positives, append=-1))
        curve, position, stops = points.curve[peaks], points.position[peaks], peaks + 1
        self._peaks, self._parts = len(peaks), _parts(curve)
        self._lift = 2.0 * (len(points.starts) - curve)
        if self._integral.has_ramp:  # That starts from each curve's end, which is listed after the peaks.
            every = np.arange(len(points.starts) - 1)
            curve, stops = np.append(curve, every), np.append(stops, points.starts[1:])
            position = np.append(position, ranking.class_starts[1:][every % self._shape[1]] - 1)
        threshold, label = np.divmod(curve, self._shape[1])
        self._true = Spans(image[points.position], points.starts[curve], stops)

        # Detections past a class's last peak change nothing, and they are often most of them.
        last = np.full(self._shape[1], -1)
        np.maximum.at(last, label, position)
        needed = counted & (np.arange(len(image)) <= np.repeat(last, np.diff(ranking.class_starts)))
        before, start = offsets(needed), ranking.class_starts[label]
        self._counted = Spans(image[needed], before[start], before[position + 1])

        # A few matches make a detection count after all (one of outlandish size) or not count (one on a crowd).
        change = matches.countable[0, matches.pairs.object].astype(np.int64) - counted[matches.pairs.position]
        within_cap = ranking.rank[matches.pairs.position] < rules.cap
        cell, pair = np.nonzero(matches.matched[0] & (change != 0) & within_cap)
        keys, base = cell * len(image) + matches.pairs.position[pair], threshold * len(image)
        starts, stops = np.searchsorted(keys, [base + start, base + position + 1])
        self._changed = Spans(image[matches.pairs.position[pair]], starts, stops, change[pair])

    def average_precision(self, weights: PackedWeights, objects: Ints) -> Floats:
        """Return AP by set of weights, threshold and class, given the objects by set and class; 0 where none."""
        all_found = self._true.sums(weights)
        all_detections = self._counted.sums(weights)
        all_detections += self._changed.sums(weights)
        ap = np.zeros((weights.sets, *self._shape))
        for number, areas in enumerate(ap):
            firsts, shares = self._integral.by_count(objects[number])
            for part in self._parts:
                found, detections = (weights.field(each[part.peaks], number) for each in (all_found, all_detections))
                label = part.curves % self._shape[1]
                if self._is_raw:
                    steps = _under_raw_curve(found - part.gains(found), found, detections - found)
                    steps /= np.repeat(np.maximum(objects[number][label], 1), part.lengths)
                else:
                    steps = self._envelope(found / (detections + _TINY), part.peaks)
                    found += np.repeat(firsts[label], part.lengths)
                    steps *= part.gains(shares.take(found, mode="clip"))
                areas.flat[part.curves] = np.add.reduceat(steps, part.starts)
            if self._integral.has_ramp:
                ends = (each[self._peaks :].reshape(self._shape) for each in (all_found, all_detections))
                found, detections = (weights.field(each, number) for each in ends)
                areas += self._integral.past_the_end(found, detections, objects[number])
        return ap

    def _envelope(self, precision: Floats, part: slice) -> Floats:
        """Return the best precision at or after each peak, to within 1e-11: `curves.envelope` is exact, but slow.

        Each curve is lifted above those after it, which restarts the running maximum. Floats of 0 or more are in the
        order of their bits, and integers compare four times as fast.
        """
        precision += self._lift[part]
        backwards = precision.view(np.int64)[::-1]
        np.maximum.accumulate(backwards, out=backwards)
        precision -= self._lift[part]
        return precision


class WeightedOutcomes:
    """The same for curves with a point for each distinct score, which need every detection."""

    def __init__(self, matches: Matches) -> None:
        self._outcomes = Curves(matches).outcomes(0, matches.rules.max_dets)
        self._shape = (len(matches.rules.iou_thresholds), len(matches.gt.classes))

    def average_precision(self, weights: PackedWeights, objects: Ints) -> Floats:
        sets = (weights.field(weights.by_image, number) for number in range(weights.sets))
        areas = [self._outcomes.areas(each, self._shape[0] * self._shape[1]).reshape(self._shape) for each in sets]
        return np.asarray(areas / np.maximum(objects, 1)[:, None])


class Resampler:
    """One run's matches, laid out for weighting."""

    def __init__(
        self, matches: Matches, verdicts: Verdicts, kept: Bools, readouts: Mapping[str, Readout], counts: ImageCounts
    ) -> None:
        """`readouts` are the benchmark's APs and ARs. `verdicts`, `kept` and `counts` are of the operating point."""
        self._counts = counts
        gt, detections, rules = matches.gt, matches.detections, matches.rules
        self.images, self.classes = len(gt.images), len(gt.classes)
        weighted = WeightedOutcomes if rules.integration == "distinct-scores" else WeightedCurves
        self._curves = [weighted(matches)]
        if rules.headline_max_dets and matches.ranking.rank.max(initial=0) >= rules.headline_max_dets:
            self._curves.append(weighted(replace(matches, rules=replace(rules, max_dets=rules.headline_max_dets))))
        self._always_averaged = always_averaged(gt, detections, rules)
        self._rules = rules
        self._readouts = {
            name: each
            for name, each in readouts.items()
            if each.is_precision and each.size == "all" and each.cap in (rules.max_dets, rules.headline_max_dets or -1)
        }
        """The APs that the weighted curves give."""
        self._rows_by_image = np.bincount(np.append(detections.image, gt.image), minlength=self.images)
        self._tallies = (
            _by_class(detections, kept & verdicts.true, self.classes),
            _by_class(detections, kept & verdicts.false, self.classes),
            _by_class(gt, verdicts.countable, self.classes),
            _by_class(gt, matches.countable[0], self.classes),
        )

    def compute(self, batch: Sequence[Ints]) -> Scores:
        """Return precision, recall, F1, the APs over all sizes and the errors of counting, for each set of weights."""
        counts, aps = [], []
        for weights in packed(batch, self._rows_by_image):
            sums = np.array([tally.sums(weights) for tally in self._tallies])
            counts.append(np.stack([weights.field(sums, number) for number in range(weights.sets)], axis=1))
            aps.append([curves.average_precision(weights, counts[-1][3]) for curves in self._curves])
        tp, fp, objects, objects_for_ap = np.concatenate(counts, axis=1)
        by_curves, averaged = np.concatenate(aps, axis=1), _with_sum((objects_for_ap > 0) | self._always_averaged)
        rates = rate_columns(_with_sum(tp), _with_sum(fp), _with_sum(objects))
        values = {name: rates[name] for name in ("precision", "recall", "f1")}
        for name, readout in self._readouts.items():
            if readout.iou is None:
                ap = by_curves.mean(axis=2)
            elif (index := self._rules.index_of(readout.iou)) is not None:
                ap = np.ascontiguousarray(by_curves[:, :, index])
            else:
                continue
            sums = _with_sum(ap[0])
            if readout.cap != self._rules.max_dets:  # The headline has a cap of its own, which classes do not have.
                sums[:, -1] = ap[-1].sum(axis=1)
            values[name] = ratio(sums, averaged)
        errors = [self._counts.errors(weights) for weights in batch]
        for name in errors[0].overall:
            values[name] = np.array([[*each.per_class[name], each.overall[name]] for each in errors], np.float64)
        overall = {name: each[:, -1] for name, each in values.items()}
        return Scores(overall, {name: each[:, :-1] for name, each in values.items()})


def _with_sum(by_class: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([by_class, np.sum(by_class, axis=-1, keepdims=True)], axis=-1)


def _by_class(rows: GroundTruth | Detections, marked: Bools, classes: int) -> Spans:
    label = rows.label[marked]
    bounds = offsets(np.bincount(label, minlength=classes))
    return Spans(rows.image[marked][stable_order(label)], bounds[:-1], bounds[1:])


def _parts(curve: Ints) -> list[_Part]:
    starts = np.flatnonzero(first_of_run(curve))
    lengths = np.diff(starts, append=len(curve))
    parts = []
    for each in batches(lengths, _CACHED_PEAKS):
        first = starts[each.start]
        peaks = slice(first, first + lengths[each].sum())
        parts.append(_Part(peaks, curve[starts[each]], starts[each] - first, lengths[each]))
    return parts


def _under_raw_curve(start: Ints, stop: Ints, false: Ints) -> Floats:
    """Sum the trapezoids of each run of true positives. Precision is 1 - false / n, which sums to harmonic numbers."""
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, (stop + false).max(initial=0) + 1)))
    low, high = start + false, stop + false
    lost = harmonic[high] - harmonic[low] + harmonic[np.maximum(high - 1, 0)] - harmonic[np.maximum(low - 1, 0)]
    return np.asarray(stop - start - false * lost / 2 - ((low == 0) & (high > 0)))  # The first point has no trapezoid.


def packed(batch: Sequence[Ints], rows_by_image: Ints) -> Iterator[PackedWeights]:
    """Pack as many sets at a time as leave each room for the sum of all rows."""
    bits = max(int(weights @ rows_by_image) for weights in batch).bit_length() or 1
    for start in range(0, len(batch), 63 // bits):
        together = batch[start : start + 63 // bits]
        by_image = np.sum([weights << bits * number for number, weights in enumerate(together)], axis=0)
        yield PackedWeights(by_image, len(together), bits)
