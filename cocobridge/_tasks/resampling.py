"""Figures on resamples of the images. Nothing is read again: a resample only changes how often each image counts."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from cocobridge._detection.comparison.bootstrap import draw_weights
from cocobridge._model.arrays import Floats
from cocobridge._model.progress import track
from cocobridge._tasks.result import TaskResult


def figures(result: TaskResult, classes: Sequence[str], weights: Floats | None = None) -> Floats:
    """Return the metrics, and then the main figure of each of these classes."""
    task, tally = result._task, result._tally
    totals = task.totals(tally, np.ones(len(tally)) if weights is None else weights)
    own = {}
    if classes and totals.per_class:
        own = dict(zip(tally.classes.values(), totals.per_class[task.of_a_class].tolist(), strict=True))
    return np.array([*totals.metrics.values(), *(own.get(name, np.nan) for name in classes)], dtype=np.float64)


def resampled(result: TaskResult, classes: Sequence[str], resamples: int, seed: int) -> Floats:
    """Return `figures` by resample. Runs on the same images get the same resamples from one seed."""
    draws = islice(draw_weights(len(result._tally), seed), resamples)
    steps = track(range(resamples), "Resampling images")
    return np.array([figures(result, classes, each.astype(np.float64)) for _, each in zip(steps, draws, strict=True)])
