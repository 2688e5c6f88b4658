"""AP and F1 on resamples of the images, without matching again.

Matching never looks beyond one image, so a resample only changes how often each image counts: its *weight*.
"""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from cocobridge._detection.comparison.weighted_curves import WeightedCurves
from cocobridge._detection.evaluation import Evaluation
from cocobridge._engine.ranking import group_of
from cocobridge._engine.sweep import rate_columns, ratio
from cocobridge._model.arrays import Bools, Floats, Ints, offsets
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import OptionError
from cocobridge._model.progress import track

METRICS = ("AP", "AP50", "AP75", "precision", "recall", "f1")
CONFIDENCE = 0.95
FEWEST_IMAGES = 20
"""With objects in fewer images, resamples are too much alike for their spread to support a verdict."""

_RESAMPLES = range(100, 20_001)
_BATCH = 24


class Resampler:
    """One run's matches, laid out for weighting."""

    def __init__(self, run: Evaluation) -> None:
        gt, detections, matches, rules = run.gt, run.predictions, run.curves.matches, run.rules
        verdicts, kept = run.verdicts, run.kept
        self.images, self.classes = len(gt.images), len(gt.classes)
        self._curves = [WeightedCurves(matches)]
        if rules.headline_max_dets and matches.ranking.rank.max(initial=0) >= rules.headline_max_dets:
            self._curves.append(
                WeightedCurves(replace(matches, rules=replace(rules, max_dets=rules.headline_max_dets)))
            )
        self._every_class = rules.empty_classes == "zero"
        self._thresholds = [rules.index_of(0.5), rules.index_of(0.75)]
        self._tallies = (
            _Tally(detections, kept & verdicts.true, gt),
            _Tally(detections, kept & verdicts.false, gt),
            _Tally(gt, verdicts.countable, gt),
            _Tally(gt, matches.countable[0], gt),
        )

    def score(self, batch: Sequence[Ints]) -> Floats:
        """Return, for each set of weights, `METRICS` by class and then over all classes. NaN is undefined."""
        scores = []
        for weights, *peaks in zip(batch, *(curves.count(batch) for curves in self._curves), strict=True):
            tp, fp, objects, objects_for_ap = (tally.total(weights) for tally in self._tallies)
            aps = [each.average_precision(at, objects_for_ap) for each, at in zip(self._curves, peaks, strict=True)]
            at_one = [aps[0][0] * np.nan if index is None else aps[0][index] for index in self._thresholds]
            averages = np.vstack([aps[0].mean(axis=0), *at_one])
            totals = averages.sum(axis=1)
            totals[0] = aps[-1].mean(axis=0).sum()  # The headline may have a cap of its own.
            averages = ratio(np.column_stack([averages, totals]), _with_sum((objects_for_ap > 0) | self._every_class))
            rates = rate_columns(_with_sum(tp), _with_sum(fp), _with_sum(objects))
            scores.append(np.vstack([averages, *(rates[name] for name in METRICS[len(averages) :])]))
        return np.array(scores)


def check_resampling(resamples: int, seed: int) -> None:
    if resamples and resamples not in _RESAMPLES:
        raise OptionError(f"resamples is {resamples}; give {_RESAMPLES[0]} to {_RESAMPLES[-1]}, or 0 for no intervals.")
    if seed < 0:
        raise OptionError(f"seed is {seed}; give 0 or more.")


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


def images_with_objects(run: Evaluation) -> Ints:
    """Count the images that hold an object to find: by label, and then for any class."""
    gt, countable = run.gt, run.verdicts.countable
    label, image = np.divmod(np.unique(group_of(gt, gt)[countable]), len(gt.images))
    return np.append(np.bincount(label, minlength=len(gt.classes)), len(np.unique(image)))


def interval(samples: Floats, images: int) -> Floats:
    """Return the low and high ends along the first axis, over the resamples in which a figure is defined.

    Resamples of few images vary less than new images would, so the percentiles are moved outwards as far as Student's
    t calls for (Hesterberg's expanded percentile interval). `images` is how many bear on the figure.
    """
    from scipy.special import ndtr, stdtrit

    count = max(images, 2)
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, (1 - CONFIDENCE) / 2))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice", RuntimeWarning)
        return np.asarray(np.nanquantile(samples, [tail, 1 - tail], axis=0, method="weibull"))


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
