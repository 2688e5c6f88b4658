"""Assign one image's predicted points to its true ones, and read AP off the hits."""

from collections.abc import Sequence

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._tasks.state import NOTHING

_TOO_FAR = 1e6
_SCORE_WEIGHT = 10
_RECALLS = np.linspace(0, 1, 101)


def match_points(
    true_xy: Floats, true: Ints, xy: Floats, predicted: Ints, scores: Floats, distances: Sequence[float]
) -> Floats:
    """Score one image.

    Args:
        true_xy: The true points by (x, y), in fractions of the image's sides.
        true: Their class numbers.
        xy: The predicted points, likewise.
        predicted: Their class numbers.
        scores: Their scores, which decide between assignments with equally many hits.
        distances: How far off a hit may be, from the least up.

    Returns:
        The outcomes at the least distance. Their further columns are the score, how far a hit is off, and whether it
        is a hit at each distance.
    """
    from scipy.spatial.distance import cdist

    partner, distance = np.full(len(xy), -1), np.zeros(len(xy))
    hits = np.zeros((len(xy), len(distances)))
    for label in np.intersect1d(true, predicted):
        rows, columns = np.flatnonzero(predicted == label), np.flatnonzero(true == label)
        apart = cdist(xy[rows], true_xy[columns])
        for step, limit in enumerate(distances):
            row, column = _assign(apart, limit, scores[rows])
            hits[rows[row], step] = 1
            if step == 0:
                partner[rows[row]], distance[rows[row]] = columns[column], apart[row, column]
    # What is left over and close together was found as another class. It is still a miss and a false point.
    rows, columns = np.flatnonzero(partner < 0), np.setdiff1d(np.arange(len(true)), partner)
    row, column = _assign(cdist(xy[rows], true_xy[columns]), distances[0], scores[rows])
    partner[rows[row]] = columns[column]
    missed = np.delete(true, partner[partner >= 0])
    found = np.column_stack([np.append(true, NOTHING)[partner], predicted, np.ones(len(xy)), scores, distance, hits])
    misses = np.zeros((len(missed), found.shape[1]))
    misses[:, 0], misses[:, 1:3] = missed, (NOTHING, 1)
    return np.vstack([found, misses])


def _assign(apart: Floats, limit: float, scores: Floats) -> tuple[Ints, Ints]:
    """Return as many pairs within the limit as can be: of those, the ones with the best scores, and the nearest."""
    from scipy.optimize import linear_sum_assignment

    rows, columns = linear_sum_assignment(np.where(apart <= limit, apart, _TOO_FAR) - _SCORE_WEIGHT * scores[:, None])
    near = apart[rows, columns] <= limit
    return rows[near], columns[near]


def average_precision(hits: Bools, weights: Floats, true: float) -> float:
    """Unlike COCO's, this takes the precision at a recall of 0 to be 1, if there is any hit."""
    hits, weights = hits[weights > 0], weights[weights > 0]
    if not hits.any():
        return 0.0
    found = np.cumsum(hits * weights)
    best = np.maximum.accumulate((found / np.cumsum(weights))[::-1])[::-1]
    return float((1 + np.append(best, 0)[np.searchsorted(found / true, _RECALLS[1:])].sum()) / len(_RECALLS))
