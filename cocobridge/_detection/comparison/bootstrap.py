"""AP and F1 on resamples of the images, without matching again.

Matching never looks beyond one image, so a resample only changes how often each image counts: its *weight*.
"""

import warnings
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from importlib import import_module
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._detection.comparison.weighted_curves import WeightedCurves
from cocobridge._detection.comparison.weighted_sums import Spans, packed
from cocobridge._detection.evaluation import Evaluation
from cocobridge._engine.ranking import group_of
from cocobridge._engine.rules import always_averaged
from cocobridge._engine.sweep import rate_columns
from cocobridge._model.arrays import Bools, Floats, Ints, offsets, ratio, stable_order
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import OptionError
from cocobridge._parallel.spread import meanwhile, spread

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
        self._always_averaged = always_averaged(gt, detections, rules)
        self._thresholds = [rules.index_of(0.5), rules.index_of(0.75)]
        self._rows_by_image = np.bincount(np.append(detections.image, gt.image), minlength=self.images)
        self._tallies = (
            _by_class(detections, kept & verdicts.true, self.classes),
            _by_class(detections, kept & verdicts.false, self.classes),
            _by_class(gt, verdicts.countable, self.classes),
            _by_class(gt, matches.countable[0], self.classes),
        )

    def score(self, batch: Sequence[Ints]) -> Floats:
        """Return, for each set of weights, `METRICS` by class and then over all classes. NaN is undefined."""
        counts, aps = [], []
        for weights in packed(batch, self._rows_by_image):
            sums = np.array([tally.sums(weights) for tally in self._tallies])
            counts.append(np.stack([weights.field(sums, number) for number in range(weights.sets)], axis=1))
            aps.append([curves.average_precision(weights, counts[-1][3]) for curves in self._curves])
        tp, fp, objects, objects_for_ap = np.concatenate(counts, axis=1)
        by_curves = np.concatenate(aps, axis=1)
        ap = by_curves[0]
        at_one = [ap[:, 0] * np.nan if index is None else ap[:, index] for index in self._thresholds]
        averages = _with_sum(np.stack([ap.mean(axis=1), *at_one]))
        averages[0, :, -1] = by_curves[-1].mean(axis=1).sum(axis=1)  # The headline may have a cap of its own.
        averages = ratio(averages, _with_sum((objects_for_ap > 0) | self._always_averaged))
        rates = rate_columns(_with_sum(tp), _with_sum(fp), _with_sum(objects))
        return np.stack([*averages, *(rates[name] for name in METRICS[len(averages) :])], axis=1)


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
    with meanwhile(lambda: import_module("scipy.special")):  # `interval` needs it next, and it takes 0.2 s.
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


def _with_sum(by_class: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([by_class, np.sum(by_class, axis=-1, keepdims=True)], axis=-1)


def _by_class(rows: GroundTruth | Detections, marked: Bools, classes: int) -> Spans:
    label = rows.label[marked]
    bounds = offsets(np.bincount(label, minlength=classes))
    return Spans(rows.image[marked][stable_order(label)], bounds[:-1], bounds[1:])
