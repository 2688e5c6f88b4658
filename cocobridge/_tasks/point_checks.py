"""Signs that predicted points are fractions of the image, or give y before x."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._tasks.common.evidence import chance_of_at_least

_REACH = 0.03
_TURNS = np.arange(8) * np.pi / 4
_AROUND = 2.5 * np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])


class Fit(NamedTuple):
    """How near one image's predictions lie to its true points in one reading, whatever their classes."""

    hits: Floats
    """The predicted points that are near a true one. Of several in one place, only one is kept."""
    trials: int
    expected: float
    """The hits that chance would give."""

    @staticmethod
    def of(true_xy: Floats, xy: Floats) -> "Fit":
        from scipy.spatial import KDTree

        reach = min(_REACH, 0.3 / math.sqrt(len(true_xy)))
        xy = xy.clip(-1, 2)
        xy = xy[np.unique((xy // reach) @ (1, 2**20), return_index=True)[1]]
        distance, nearest = KDTree(true_xy).query([xy, *(xy + reach * _AROUND[:, None])], distance_upper_bound=reach)
        near = distance < reach
        # Both sides may crowd into one part of the image, so chance is also measured with the points moved a little.
        share = max(len(true_xy) * math.pi * reach**2, float(near[1:].mean()))
        return Fit(xy[near[0]][np.unique(nearest[0][near[0]], return_index=True)[1]], len(xy), share * len(xy))


class PointEvidence(NamedTuple):
    """One image."""

    has_row: bool
    """False if a table of predictions does not mention it."""
    in_corner: bool
    """Its predictions are read as pixels, and all lie within one pixel of the corner."""
    true_outside: int
    fits: Mapping[str, Fit]
    """By reading. It is empty if the points match well as they are, or if one side has none."""


def chance_of_reading(images: Sequence[PointEvidence], reading: str, hits: Ints, possible: Ints) -> float:
    """Return how often chance would make a reading fit so well, or 1 if it fits no better than the given one.

    `hits` and `possible` are each image's true positives, and the most that it could have.
    """
    fits = [image.fits[reading] for image in images if reading in image.fits]
    found = sum(len(fit.hits) for fit in fits)
    as_given = sum(len(image.fits["given"].hits) if image.fits else tp for image, tp in zip(images, hits, strict=True))
    if found < max(2, 2 * as_given, 0.15 * possible.sum()):
        return 1.0
    # A constant model repeats its lucky hits in every image, and those count once.
    different = len(np.unique(np.concatenate([fit.hits for fit in fits]), axis=0))
    trials = sum(fit.trials for fit in fits)
    return chance_of_at_least(different, trials * different / found, sum(fit.expected for fit in fits) / trials)
