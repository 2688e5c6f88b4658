"""Measure the evidence for a fault. A stop needs more than a weak model on a few images could give by chance."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats

_FINE, _COARSE = 64, 8
"""The cells along a map's longer side, for comparing details and overall shapes."""
_FEWEST_CELLS = 12
_LEAST_CORRELATION = 0.6


def most_images_show(strengths: Sequence[float], images: int, different: int) -> bool:
    """Say whether more than half of the images give strong enough evidence, where `different` true maps occur.

    One image has to be very clear. The more images agree, the less each has to show.
    """
    needed = max(2.0, 4.5 / math.sqrt(different))
    return 2 * sum(each >= needed for each in strengths) > images


def resemblance(truth: Floats, repaired: Floats, valid: Bools | None = None) -> float:
    """Measure how surely a prediction shows the same scene as its truth, roughly in standard deviations above chance.

    Two smooth maps often correlate by chance. So either their details have to agree, or their values almost exactly.
    """
    valid = np.ones(truth.shape, bool) if valid is None else valid
    (true, predicted), filled = _cell_means((truth, repaired), valid, _FINE)
    if filled.sum() < _FEWEST_CELLS:
        return 0.0
    true, predicted = _ranks(true, filled), _ranks(predicted, filled)
    if np.sum(true * predicted) <= _LEAST_CORRELATION * math.sqrt(np.sum(true**2) * np.sum(predicted**2)):
        return 0.0
    return max(_agreement_of_details(true, predicted, filled), _closeness(truth, repaired, valid))


def _cell_means(maps: Sequence[Floats], valid: Bools, cells: int) -> tuple[list[Floats], Bools]:
    """Average the valid pixels in each square of a grid, and say which squares have any."""
    step = -(-max(valid.shape) // cells)

    def summed(values: NDArray[Any]) -> Floats:
        for axis in (0, 1):
            values = np.add.reduceat(values, np.arange(0, values.shape[axis], step), axis, np.float64)
        return values

    count = summed(valid)
    return [summed(np.where(valid, each, 0)) / np.maximum(count, 1) for each in maps], count > 0


def _ranks(values: Floats, filled: Bools) -> Floats:
    """Centre the ranks on 0. Single precision keeps the rounding errors of the means from ordering equal values."""
    with np.errstate(over="ignore"):
        _, which, ties = np.unique(values[filled].astype(np.float32), return_inverse=True, return_counts=True)
    ranks = np.zeros(values.shape)
    ranks[filled] = (np.cumsum(ties) - ties / 2)[which] - len(which) / 2
    return ranks


def _agreement_of_details(true: Floats, predicted: Floats, filled: Bools) -> float:
    """Compare the correlation of the two maps' gradients with the correlation when one map is shifted."""
    ours, theirs = _slopes(true, filled), _slopes(predicted, filled)
    moved = np.fft.irfft2(np.sum(np.fft.rfft2(ours) * np.fft.rfft2(theirs).conj(), axis=0), true.shape)
    if not (variance := np.mean(moved**2)):
        return 0.0
    # Edges in the same places prove nothing if their directions are random, as an untrained network's are.
    shared_edges = float(np.mean((ours * theirs) ** 2) / (np.mean(ours**2) * np.mean(theirs**2)))
    return float(moved[0, 0] / math.sqrt(variance * max(shared_edges, 1)))


def _slopes(values: Floats, filled: Bools) -> Floats:
    """Return the steps down and across, less the overall slope. Steep ones are limited, so that none decides alone."""
    slopes = np.zeros((2, *values.shape))
    for plane, own, known in ((slopes[0], values, filled), (slopes[1].T, values.T, filled.T)):
        both = known[1:] & known[:-1]
        if len(steps := np.diff(own, axis=0)[both]):
            steps -= np.median(steps)
            limit = 2 * np.abs(steps).mean()
            steps = steps.clip(-limit, limit)
            plane[1:][both] = steps - steps.mean()
    return slopes


def _closeness(truth: Floats, repaired: Floats, valid: Bools) -> float:
    """This is 4.5 where the maps differ, apart from a constant, by 5% of the truth's variation, and 2 at 26%."""
    (true, predicted), filled = _cell_means((truth, repaired), valid, _COARSE)
    if filled.sum() < _FEWEST_CELLS or not (spread := true[filled].std()):
        return 0.0
    return -1.5 * math.log(max((predicted - true)[filled].std() / spread, 1e-9))
