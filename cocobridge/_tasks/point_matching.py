"""Assign one image's predicted points to its true ones, in memory that follows the number of near pairs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import NOTHING

_TOO_FAR = 1e6
_SCORE_WEIGHT = 10
MOST_DENSE_PAIRS = 1_000_000
"""Up to this many pairs of points, all their distances are held at once."""
_MOST_TRIALS = 100
_STEP = 0.02
"""The share of the range of scores by which a guess at the cut-off exceeds the least that could be right."""


def match_points(
    true_xy: Floats, true: Ints, xy: Floats, predicted: Ints, scores: Floats, distances: Sequence[float]
) -> Floats:
    """Score one image.

    Args:
        true_xy: The true points by (x, y), in fractions of the image's sides.
        true: Their class numbers.
        xy: The predicted points, likewise.
        predicted: Their class numbers.
        scores: Their scores, which help to decide between assignments with equally many hits.
        distances: How far off a hit may be, from the least up.

    Returns:
        The outcomes at the least distance. Their further columns are the score, how far a hit is off, and whether it
        is a hit at each distance.
    """
    partner, distance = np.full(len(xy), -1), np.zeros(len(xy))
    hits = np.zeros((len(xy), len(distances)))
    for label in np.intersect1d(true, predicted):
        rows, columns = np.flatnonzero(predicted == label), np.flatnonzero(true == label)
        for step, limit in enumerate(distances):
            row, column = assign(xy[rows], true_xy[columns], limit, scores[rows])
            hits[rows[row], step] = 1
            if step == 0:
                partner[rows[row]] = columns[column]
                distance[rows[row]] = np.sqrt(np.square(xy[rows[row]] - true_xy[columns[column]]).sum(axis=1))
    # What is left over and close together was found as another class. It is still a miss and a false point.
    rows, columns = np.flatnonzero(partner < 0), np.setdiff1d(np.arange(len(true)), partner)
    row, column = assign(xy[rows], true_xy[columns], distances[0], scores[rows])
    partner[rows[row]] = columns[column]
    missed = np.delete(true, partner[partner >= 0])
    found = np.column_stack([np.append(true, NOTHING)[partner], predicted, np.ones(len(xy)), scores, distance, hits])
    misses = np.zeros((len(missed), found.shape[1]))
    misses[:, 0], misses[:, 1:3] = missed, (NOTHING, 1)
    return np.vstack([found, misses])


def assign(xy: Floats, true_xy: Floats, limit: float, scores: Floats) -> tuple[Ints, Ints]:
    """Return as many pairs within the limit as can be, chosen as LibreYOLO chooses them.

    Every point of the smaller side gets a partner, at a great cost if that is too far away. Those pairs are left out.
    A pair costs its distance less ten times its score, so the scores matter only if some predictions get no partner.
    """
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    if len(xy) * len(true_xy) > MOST_DENSE_PAIRS:
        return _assign_near_pairs(xy, true_xy, limit, scores)
    apart = cdist(xy, true_xy)
    rows, columns = linear_sum_assignment(np.where(apart <= limit, apart, _TOO_FAR) - _SCORE_WEIGHT * scores[:, None])
    near = apart[rows, columns] <= limit
    return rows[near], columns[near]


def _assign_near_pairs(xy: Floats, true_xy: Floats, limit: float, scores: Floats) -> tuple[Ints, Ints]:
    """Find the same assignment without the pairs that are too far apart.

    If every prediction gets a partner, the scores do not matter. Otherwise the true points that are missed take the
    best of the predictions that are left, down to some cut-off. A score then matters only as far as it is below that.
    The cut-off is right if as many predictions are left above it as true points are missed.
    """
    if len(xy) <= len(true_xy):
        return _cheapest(_near_pairs(xy, true_xy, limit), np.zeros(len(true_xy)))
    near = _near_pairs(true_xy, xy, limit)
    low, high = np.sort(scores)[[-len(true_xy) - 1, -1]]
    cut_off = low  # The solver is fastest where few scores matter.
    for trial in range(_MOST_TRIALS):
        columns, rows = _cheapest(near, _SCORE_WEIGHT * (cut_off - scores).clip(0))
        left = np.append(scores.max(), np.sort(np.delete(scores, rows))[::-1])
        last_taken, first_left = left[len(true_xy) - len(rows) :][:2]
        if first_left <= cut_off <= last_taken:
            break
        low, high = (cut_off, high) if cut_off < first_left else (low, cut_off)
        guess = first_left + min((last_taken - first_left) / 2, _STEP * np.ptp(scores))
        cut_off = guess if low < guess < high and trial % 3 < 2 else (low + high) / 2
    return rows, columns


def _near_pairs(these: Floats, those: Floats, limit: float) -> Any:
    """Return a sparse matrix of costs, with a further column for each row that stands for having no partner.

    1 is added to each distance, since the solver takes 0 for no pair.
    """
    from scipy import sparse
    from scipy.spatial.distance import cdist

    step, blocks = MOST_DENSE_PAIRS // len(those) + 1, []
    for start in range(0, len(these), step):
        apart = cdist(these[start : start + step], those)
        alone = sparse.eye(len(apart), len(these), start, format="csr") * (1 + _TOO_FAR)
        blocks.append(sparse.hstack([sparse.csr_matrix(np.where(apart <= limit, 1 + apart, 0)), alone], format="csr"))
    return sparse.vstack(blocks, format="csr")


def _cheapest(near: Any, cost_of_column: Floats) -> tuple[Ints, Ints]:
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    costs = np.append(cost_of_column, np.zeros(near.shape[0]))[near.indices]
    costs += near.data
    rows, columns = min_weight_full_bipartite_matching(csr_matrix((costs, near.indices, near.indptr), near.shape))
    paired = columns < len(cost_of_column)
    return rows[paired], columns[paired]
