"""AP and F1 on resamples of the images, without matching again.

Matching never looks beyond one image, so a resample only changes how often each image counts: its *weight*.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

import numpy as np

from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matches
from cocobridge._engine.ranking import group_of
from cocobridge._engine.sweep import rate_columns, ratio
from cocobridge._engine.verdicts import Verdicts
from cocobridge._model.arrays import Bools, Floats, Ints, expand_ranges, offsets
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.progress import track

METRICS = ("AP", "AP50", "AP75", "precision", "recall", "f1")
_BATCH = 24
_CACHED_PEAKS = 2**13


class Resampler:
    """One run's matches, laid out for weighting. `matches` are under COCO's rules; `kept` is the operating point's."""

    def __init__(self, matches: Matches, verdicts: Verdicts, kept: Bools) -> None:
        gt, detections = matches.gt, matches.detections
        self.images, self.classes = len(gt.images), len(gt.classes)
        self._curves = _WeightedCurves(matches)
        self._thresholds = [matches.rules.iou_thresholds.index(iou) for iou in (0.5, 0.75)]
        self._tallies = (
            _Tally(detections, kept & verdicts.true, gt),
            _Tally(detections, kept & verdicts.false, gt),
            _Tally(gt, verdicts.countable, gt),
            _Tally(gt, matches.countable[0], gt),
        )

    def score(self, batch: Sequence[Ints]) -> Floats:
        """Return, for each set of weights, `METRICS` by class and then over all classes. NaN is undefined."""
        scores = []
        for weights, peaks in zip(batch, self._curves.count(batch), strict=True):
            tp, fp, objects, objects_for_ap = (tally.total(weights) for tally in self._tallies)
            ap = self._curves.average_precision(*peaks, objects_for_ap)
            averages = np.vstack([ap.mean(axis=0), ap[self._thresholds]])
            averages = ratio(np.column_stack([averages, averages.sum(axis=1)]), _with_sum(objects_for_ap > 0))
            rates = rate_columns(_with_sum(tp), _with_sum(fp), _with_sum(objects))
            scores.append(np.vstack([averages, *(rates[name] for name in METRICS[len(averages) :])]))
        return np.array(scores)


def draw_weights(images: int, seed: int) -> Iterator[Ints]:
    """Draw as many images as there are, with replacement, again and again; yield how often each was drawn."""
    rng = np.random.default_rng(seed)
    while True:
        yield np.bincount(rng.integers(images, size=images), minlength=images)


def resample(runs: Sequence[Resampler], resamples: int, seed: int) -> Floats:
    """Score every run on the same resamples. The result is by run, resample, metric and class, as in `score`."""
    scores = np.empty((len(runs), resamples, len(METRICS), runs[0].classes + 1))
    draws = draw_weights(runs[0].images, seed)
    with ThreadPoolExecutor(2) as pool:  # NumPy releases the GIL.
        for start in track(range(0, resamples, _BATCH), "Resampling images"):
            batch = list(islice(draws, min(_BATCH, resamples - start)))
            scores[:, start : start + _BATCH] = list(pool.map(partial(Resampler.score, batch=batch), runs))
    return scores


def _with_sum(counts: Ints | Bools) -> Ints:
    return np.append(counts, counts.sum())


class _Tally:
    """Rows counted by class, each by the weight of its image."""

    def __init__(self, rows: GroundTruth | Detections, marked: Bools, gt: GroundTruth) -> None:
        groups, self._count = np.unique(group_of(rows, gt)[marked], return_counts=True)
        label, self._image = np.divmod(groups, len(gt.images))
        self._starts = np.searchsorted(label, np.arange(len(gt.classes) + 1))

    def total(self, weights: Ints) -> Ints:
        return np.diff(offsets(weights.take(self._image) * self._count)[self._starts])


class _WeightedCurves:
    """The precision-recall curves of all sizes together, at every IoU threshold.

    A curve is needed only at its *peaks*: the true positives that are not followed at once by another. Precision there
    is weighted true positives over weighted detections, and each of those is a difference of two running totals.
    """

    def __init__(self, matches: Matches) -> None:
        curves, ranking, rules = Curves(matches), matches.ranking, matches.rules
        points, counted = curves.points(0, rules.max_dets), curves.counted(0, rules.max_dets)
        image = matches.detections.image[ranking.rows]
        self._per_image = np.bincount(image, minlength=len(matches.gt.images))
        self._grid = np.array(rules.recall_grid)
        self._shape = (len(self._grid), len(rules.iou_thresholds), len(matches.gt.classes))

        peaks = np.flatnonzero(np.diff(points.curve, append=-1) | np.diff(points.false_positives, append=-1))
        self._curve, position = points.curve[peaks], points.position[peaks]
        threshold, self._label = np.divmod(self._curve, self._shape[2])
        self._parts = [slice(start, start + _CACHED_PEAKS) for start in range(0, len(peaks), _CACHED_PEAKS)]
        self._true = _Spans(image[points.position], points.starts[self._curve], peaks + 1)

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

    def average_precision(self, found: Ints, detections: Ints, objects: Ints) -> Floats:
        """Return AP by threshold and class, given each class's weighted objects; 0 where it has none."""
        # For every class and every number of true positives, the last grid value that it reaches.
        starts = offsets(objects + 1)
        recall = expand_ranges(objects * 0, objects + 1) / np.repeat(np.maximum(objects, 1), objects + 1)
        step = (recall * (len(self._grid) - 1) + 0.5).astype(np.int64)
        step -= self._grid.take(step) > recall
        best = np.zeros(self._shape)
        step *= best[0].size
        for part in self._parts:
            cell = step.take(starts.take(self._label[part]) + found[part]) + self._curve[part]
            np.maximum.at(best.reshape(-1), cell, found[part] / np.maximum(detections[part], 1))
        for index in range(len(best) - 1, 0, -1):
            np.maximum(best[index - 1], best[index], out=best[index - 1])
        return np.asarray(best.mean(axis=0))


class _Spans:
    """Fixed slices of a list of images, to be summed under changing weights."""

    def __init__(self, image: Ints, starts: Ints, stops: Ints) -> None:
        self._image, self._starts, self._stops = image, starts, stops

    def sums(self, weights: Ints, factors: Ints | None = None) -> Ints:
        values = weights.take(self._image)
        running = offsets(values if factors is None else values * factors)
        return running.take(self._stops) - running.take(self._starts)
