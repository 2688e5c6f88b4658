"""Bootstrap confidence intervals. A resample changes only how often each image counts, so nothing is matched again."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.errors import OptionError
from cocobridge._core.parallel.mapping import meanwhile, parallel_map
from cocobridge._core.task import Run, Scores

CONFIDENCE = 0.95
FEWEST_UNITS = 20
"""With fewer images, the resamples are too similar to each other to support a verdict."""

_RESAMPLES = range(100, 20_001)
_BATCH = 24


def check_resampling(resamples: int, seed: int) -> None:
    if resamples and not (isinstance(resamples, Integral) and resamples in _RESAMPLES):
        raise OptionError(
            f"resamples is {resamples!r}; give {_RESAMPLES[0]} to {_RESAMPLES[-1]} as a whole number, or 0 for no "
            "intervals."
        )
    if not (isinstance(seed, Integral) and seed >= 0):
        raise OptionError(f"seed is {seed!r}; give 0 or more, as a whole number.")


def describe_resampling(resamples: int, seed: int) -> dict[str, Any]:
    return {"resamples": resamples, "seed": seed, "confidence": CONFIDENCE}


def resample(runs: Sequence[Run], resamples: int, seed: int) -> list[Scores]:
    """Score every run on the same resamples."""
    resamplers = [run.resampler() for run in runs]
    units, rng, batches = len(runs[0].units), np.random.default_rng(seed), []
    for start in range(0, resamples, _BATCH):  # Whoever takes a batch draws it again, from a copy of the generator.
        batches.append((deepcopy(rng), min(_BATCH, resamples - start)))
        for _ in range(batches[-1][1]):
            rng.integers(units, size=units)

    def score(batch: tuple[np.random.Generator, int]) -> list[Scores]:
        """Draw as many units as there are, with replacement. A unit's weight is how often it was drawn."""
        own = deepcopy(batch[0])
        weights = [np.bincount(own.integers(units, size=units), minlength=units) for _ in range(batch[1])]
        return [compute(weights) for compute in resamplers]

    seconds, description = resamples * sum(run.seconds_a_resample for run in runs), f"Resampling {runs[0].unit}s"
    with meanwhile(lambda: import_module("scipy.special")):  # `interval` needs it next, and it takes 0.2 s.
        scored = parallel_map(score, batches, description, seconds=seconds, portable=False, threads=seconds > 1)
    return [
        Scores(_joined([each.overall for each in parts]), _joined([each.per_class for each in parts]))
        for parts in zip(*scored, strict=True)
    ]


def interval(samples: Floats, units: int) -> Floats:
    """Return the low and high ends along the first axis, using the resamples in which the metric is defined.

    Resamples of a few images vary less than new images would, so the percentiles are moved outwards according to
    Student's t (Hesterberg's expanded percentile interval). `units` is the number of images that the metric is based
    on.
    """
    from scipy.special import ndtr, stdtrit

    count = max(units, 2)
    tail = ndtr(np.sqrt(count / (count - 1)) * stdtrit(count - 1, (1 - CONFIDENCE) / 2))
    with warnings.catch_warnings(), np.errstate(invalid="ignore"):  # A metric may be infinite.
        warnings.filterwarnings("ignore", "All-NaN slice", RuntimeWarning)
        return np.asarray(np.nanquantile(samples, [tail, 1 - tail], axis=0, method="weibull"))


def intervals_of(run: Run, resamples: int, seed: int) -> dict[str, list[float] | None]:
    """Return the interval of each compared metric of a run, or None if it is undefined or cannot be reweighted."""
    found: dict[str, list[float] | None] = dict.fromkeys(run.result._compared)
    if resamples:
        (scores,), values, units = resample([run], resamples, seed), run.result._overall, int(run.support()[-1])
        for name in (name for name in found if name in scores.overall and values[name] is not None):
            ends, metric = interval(scores.overall[name], units), run.result._metric_set.named(name)
            if metric and (bias := _bias(scores.overall[name], values[name])):
                ends = (ends - bias).clip(*metric.bounds)
            found[name] = None if np.isnan(ends).any() else ends.tolist()
    return found


def _bias(samples: Floats, value: float) -> float:
    """Return the offset of the resamples from the run's own value, if it exceeds their standard deviation.

    A resample has fewer distinct objects of each class, which raises AP. With many rare classes, the interval would not
    even contain the run's AP. In the difference between two runs, the offset cancels out.
    """
    samples = samples[np.isfinite(samples)]
    bias = float(samples.mean()) - value if len(samples) and np.isfinite(value) else 0.0
    return bias if abs(bias) > 1e-9 and abs(bias) > samples.std() else 0.0


def _joined(parts: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
