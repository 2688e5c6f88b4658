"""Precision-recall curves on which each image counts as often as its weight."""

from collections.abc import Iterator, Sequence

import numpy as np

from cocobridge._engine.curves import Curves, envelope
from cocobridge._engine.integral import Integral
from cocobridge._engine.matching import Matches
from cocobridge._model.arrays import Floats, Ints, expand_ranges, first_of_run, offsets

_CACHED_PEAKS = 2**13


class WeightedCurves:
    """The precision-recall curves of all sizes together, at every IoU threshold.

    A curve is needed only at its *peaks*: the true positives that are not followed at once by another. Precision there
    is weighted true positives over weighted detections, and each of those is a difference of two running totals.
    """

    def __init__(self, matches: Matches) -> None:
        curves, ranking, rules = Curves(matches), matches.ranking, matches.rules
        points, counted = curves.points(0, rules.max_dets), curves.counted(0, rules.max_dets)
        image = matches.detections.image[ranking.rows]
        self._per_image = np.bincount(image, minlength=len(matches.gt.images))
        self._integral, self._is_raw = Integral(rules), rules.integration == "raw"
        self._shape = (len(rules.recall_grid), len(rules.iou_thresholds), len(matches.gt.classes))

        peaks = np.flatnonzero(np.diff(points.curve, append=-1) | np.diff(points.false_positives, append=-1))
        self._curve, position, stops = points.curve[peaks], points.position[peaks], peaks + 1
        self._peaks = len(peaks)
        if self._integral.has_ramp:  # That starts from each curve's end, which is listed after the peaks.
            every = np.arange(len(points.starts) - 1)
            self._curve, stops = np.append(self._curve, every), np.append(stops, points.starts[1:])
            position = np.append(position, ranking.class_starts[1:][every % self._shape[2]] - 1)
        threshold, self._label = np.divmod(self._curve, self._shape[2])
        self._parts = [slice(at, min(at + _CACHED_PEAKS, len(peaks))) for at in range(0, len(peaks), _CACHED_PEAKS)]
        self._true = _Spans(image[points.position], points.starts[self._curve], stops)

        # Detections past a class's last peak change nothing, and they are often most of them.
        last = np.full(self._shape[2], -1)
        np.maximum.at(last, self._label, position)
        needed = counted & (np.arange(len(image)) <= np.repeat(last, np.diff(ranking.class_starts)))
        before, start = offsets(needed), ranking.class_starts[self._label]
        self._counted = _Spans(image[needed], before[start], before[position + 1])

        # A few matches make a detection count after all (one of outlandish size) or not count (one on a crowd).
        change = matches.countable[0, matches.pairs.object].astype(np.int64) - counted[matches.pairs.position]
        within_cap = ranking.rank[matches.pairs.position] < rules.cap
        lane, pair = np.nonzero(matches.matched[0] & (change != 0) & within_cap)
        keys, base = lane * len(image) + matches.pairs.position[pair], threshold * len(image)
        bounds = np.searchsorted(keys, [base + start, base + position + 1])
        self._changed, self._change = _Spans(image[matches.pairs.position[pair]], *bounds), change[pair]

    def count(self, batch: Sequence[Ints]) -> Iterator[tuple[Ints, Ints]]:
        """Yield the true positives and the detections up to each peak, for each set of weights.

        Several sets share one pass, side by side in the bits of an int64. Running totals may spill from one field into
        the next, but their differences fit, and so come out exact.
        """
        bits = max(int(weights @ self._per_image) for weights in batch).bit_length() or 1
        for start in range(0, len(batch), 63 // bits):
            together = batch[start : start + 63 // bits]
            packed = np.sum([weights << bits * field for field, weights in enumerate(together)], axis=0)
            found = self._true.sums(packed)
            detections = self._counted.sums(packed) + self._changed.sums(packed, self._change)
            for _ in together:
                yield found & (1 << bits) - 1, detections & (1 << bits) - 1
                found >>= bits
                detections >>= bits

    def average_precision(self, counts: tuple[Ints, Ints], objects: Ints) -> Floats:
        """Return AP by threshold and class, given each class's weighted objects; 0 where it has none."""
        (found, detections), integral, grid = counts, self._integral, self._integral.grid
        if integral.is_exact:
            return self._area(found, detections, objects)
        # For every class and every number of true positives, the last grid value that it reaches.
        starts = offsets(objects + 1)
        recall = expand_ranges(objects * 0, objects + 1) / np.repeat(np.maximum(objects, 1), objects + 1)
        step = (recall * (len(grid) - 1) + 0.5).astype(np.int64)
        step -= (grid.take(step) >= recall) & (recall > 0) if integral.just_after else grid.take(step) > recall
        best = np.zeros(self._shape)
        step *= best[0].size
        for part in self._parts:
            cell = step.take(starts.take(self._label[part]) + found[part]) + self._curve[part]
            np.maximum.at(best.reshape(-1), cell, found[part] / np.maximum(detections[part], 1))
        for index in range(len(best) - 1, 0, -1):
            np.maximum(best[index - 1], best[index], out=best[index - 1])
        ap: Floats = np.tensordot(integral.weights, best, axes=1)
        if integral.has_ramp:
            found, detections = (each[self._peaks :].reshape(ap.shape) for each in (found, detections))
            ap += integral.past_the_end(found, detections, objects)
        return ap

    def _area(self, found: Ints, detections: Ints, objects: Ints) -> Floats:
        gained = np.where(first_of_run(self._curve), found, np.diff(found, prepend=0))
        if self._is_raw:
            areas = _under_raw_curve(found - gained, found, detections - found)
        else:
            areas = gained * envelope(self._curve, found / np.maximum(detections, 1))
        sums = np.bincount(self._curve, areas, minlength=self._shape[1] * self._shape[2])
        return np.asarray(sums.reshape(self._shape[1:]) / np.maximum(objects, 1))


def _under_raw_curve(start: Ints, stop: Ints, false: Ints) -> Floats:
    """Sum the trapezoids of each run of true positives. Precision is 1 - false / n, which sums to harmonic numbers."""
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, (stop + false).max(initial=0) + 1)))
    low, high = start + false, stop + false
    lost = harmonic[high] - harmonic[low] + harmonic[np.maximum(high - 1, 0)] - harmonic[np.maximum(low - 1, 0)]
    return np.asarray(stop - start - false * lost / 2 - ((low == 0) & (high > 0)))  # The first point has no trapezoid.


class _Spans:
    """Fixed slices of a list of images, to be summed under changing weights."""

    def __init__(self, image: Ints, starts: Ints, stops: Ints) -> None:
        self._image, self._starts, self._stops = image, starts, stops

    def sums(self, weights: Ints, factors: Ints | None = None) -> Ints:
        running = np.empty(len(self._image) + 1, dtype=np.int64)
        running[0] = 0
        weights.take(self._image, out=running[1:], mode="wrap")  # The default mode would write to a copy first.
        if factors is not None:
            running[1:] *= factors
        np.cumsum(running, out=running)
        return running.take(self._stops) - running.take(self._starts)
