"""AP and F1 on resamples of the images, without matching again.

Matching never looks beyond one image, so a resample only changes how often each image counts: its *weight*.
"""

import warnings
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from cocobridge._detection.comparison.weighted_curves import WeightedCurves
from cocobridge._detection.evaluation import Evaluation
from cocobridge._engine.ranking import group_of
from cocobridge._engine.sweep import rate_columns
from cocobridge._model.arrays import Bools, Floats, Ints, ratio
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import OptionError
from cocobridge._parallel.spread import spread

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
        self.seconds = 1e-4 + 1e-8 * len(detections)
        """Roughly, for one resample."""
        self._curves = [WeightedCurves(matches)]
        if rules.headline_max_dets and matches.ranking.rank.max(initial=0) >= rules.headline_max_dets:
            self._curves.append(
                WeightedCurves(replace(matches, rules=replace(rules, max_dets=rules.headline_max_dets)))
            )
        self._every_class = rules.empty_classes == "zero"
        self._thresholds = [rules.index_of(0.5), rules.index_of(0.75)]
        self._tallies = (
            _tally(detections, kept & verdicts.true, gt),
            _tally(detections, kept & verdicts.false, gt),
            _tally(gt, verdicts.countable, gt),
            _tally(gt, matches.countable[0], gt),
        )

    def score(self, batch: Sequence[Ints]) -> Floats:
        """Return, for each set of weights, `METRICS` by class and then over all classes. NaN is undefined."""
        scores = []
        weights = np.column_stack(list(batch))
        totals = np.array([tally @ weights for tally in self._tallies]).transpose(2, 0, 1)
        counts = (curves.count(batch) for curves in self._curves)
        for (tp, fp, objects, objects_for_ap), *peaks in zip(totals, *counts, strict=True):
            aps = [each.average_precision(at, objects_for_ap) for each, at in zip(self._curves, peaks, strict=True)]
            at_one = [aps[0][0] * np.nan if index is None else aps[0][index] for index in self._thresholds]
            averages = np.vstack([aps[0].mean(axis=0), *at_one])
            sums = averages.sum(axis=1)
            sums[0] = aps[-1].mean(axis=0).sum()  # The headline may have a cap of its own.
            averages = ratio(np.column_stack([averages, sums]), _with_sum((objects_for_ap > 0) | self._every_class))
            rates = rate_columns(_with_sum(tp), _with_sum(fp), _with_sum(objects))
            scores.append(np.vstack([averages, *(rates[name] for name in METRICS[len(averages) :])]))
        return np.array(scores)


def check_resampling(resamples: int, seed: int) -> None:
    if resamples and resamples not in _RESAMPLES:
        raise OptionError(f"resamples is {resamples}; give {_RESAMPLES[0]} to {_RESAMPLES[-1]}, or 0 for no intervals.")
    if seed < 0:
        raise OptionError(f"seed is {seed}; give 0 or more.")


def draw_weights(images: int, seed: "int | np.random.Generator") -> Iterator[Ints]:
    """Draw as many images as there are, with replacement, again and again; yield how often each was drawn."""
    rng = np.random.default_rng(seed)
    while True:
        yield np.bincount(rng.integers(images, size=images), minlength=images)


def resample(runs: Sequence[Resampler], resamples: int, seed: int) -> Floats:
    """Score every run on the same resamples. The result is by run, resample, metric and class, as in `score`."""
    images, rng, batches = runs[0].images, np.random.default_rng(seed), []
    for start in range(0, resamples, _BATCH):  # Whoever takes a batch draws it again, from a copy of the generator.
        batches.append((deepcopy(rng), min(_BATCH, resamples - start)))
        for _ in range(batches[-1][1]):
            rng.integers(images, size=images)

    def score(batch: tuple[np.random.Generator, int]) -> Floats:
        weights = list(islice(draw_weights(images, deepcopy(batch[0])), batch[1]))
        return np.array([run.score(weights) for run in runs])

    seconds = resamples * sum(run.seconds for run in runs)
    scores = spread(score, batches, "Resampling images", seconds=seconds, portable=False, threads=seconds > 1)
    return np.concatenate([np.empty((len(runs), 0, len(METRICS), runs[0].classes + 1)), *scores], axis=1)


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


def _tally(rows: GroundTruth | Detections, marked: Bools, gt: GroundTruth) -> Any:
    """Count rows by class and image, in a sparse matrix."""
    from scipy.sparse import csr_array

    ones = np.ones(np.count_nonzero(marked), dtype=np.int64)
    return csr_array((ones, (rows.label[marked], rows.image[marked])), shape=(len(gt.classes), len(gt.images)))
