"""Signs that the two sides number their classes differently.

Pixels, and the objects of one image, are not independent. So each true class in each image has one vote, for the class
that it is most often predicted as.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run
from cocobridge._tasks.common.evidence import UNLIKELY, chance_of_at_least

_PRIOR_VOTES = 5
"""Of each class, in the estimate of how often a model predicts it. A few votes say little about that."""


class Shift(NamedTuple):
    by: int
    """How much too high the predicted numbers are: 1 or -1."""
    is_sure: bool


class Renaming(NamedTuple):
    pairs: dict[int, int]
    """The true values that are predicted as a value which the truth never has."""
    is_sure: bool


class ClassPairs(NamedTuple):
    """How often each true class number met each predicted one in each image."""

    image: Ints
    true: Ints
    predicted: Ints
    amount: Floats

    def where(self, rows: Bools | Ints) -> "ClassPairs":
        return ClassPairs(self.image[rows], self.true[rows], self.predicted[rows], self.amount[rows])

    def summed(self) -> "ClassPairs":
        """Return a row for each image and pair of classes, in that order."""
        rows = self.where(np.lexsort((self.predicted, self.true, self.image)))
        starts = np.flatnonzero(first_of_run(rows.image) | first_of_run(rows.true) | first_of_run(rows.predicted))
        return rows.where(starts)._replace(amount=np.add.reduceat(rows.amount, starts))

    def votes(self) -> "ClassPairs":
        """Keep the commonest prediction for each true class in each image."""
        rows = self.summed()
        rows = rows.where(np.lexsort((-rows.amount, rows.true, rows.image)))
        return rows.where(first_of_run(rows.image) | first_of_run(rows.true))

    def pooled(self) -> "ClassPairs":
        return self._replace(image=np.zeros_like(self.image))

    def share(self, by: int) -> float:
        return float(self.amount[self.predicted - self.true == by].sum() / (self.amount.sum() or 1))


def shift(pairs: ClassPairs, listed: Collection[int]) -> Shift | None:
    """Find predicted numbers that fit the true ones far better with 1 taken off or added."""
    for by in (1, -1):
        if not pairs.share(by) > max(2 * pairs.share(0), 0.25):
            continue
        by_class = pairs.pooled().votes()
        moved = np.count_nonzero(by_class.predicted - by_class.true == by)
        if moved < 2:  # One class that is often taken for its neighbour is no such evidence.
            continue
        # An untrained network maps classes to classes at random, so a few that agree need the range to move as well.
        outermost = pairs.true.max() if by > 0 else pairs.true.min()
        is_whole = moved >= 4 or bool(np.any(pairs.predicted == outermost + by))
        votes = pairs.votes()
        if is_whole and _chance(votes, votes.true + by) < UNLIKELY:
            return Shift(by, True)
        if pairs.share(by) > max(3 * pairs.share(0), 0.5):
            # No model of the listed classes, however weak, predicts a number that is none of them.
            is_no_class = bool(listed) and outermost + by not in listed and outermost + by in pairs.predicted
            return Shift(by, is_no_class)
    return None


def renaming(pairs: ClassPairs, listed: Collection[int]) -> Renaming | None:
    """Find a one-to-one map that takes half of the true values or more to values that the truth never has."""
    if np.isin(pairs.predicted, pairs.true).all():
        return None
    cells = pairs.pooled().summed()
    best = cells.votes()
    classes = len(best.true)
    # Where a rare class is mostly taken for a common one, the value belongs to the common one.
    largest_first = best.where(np.argsort(-best.amount, kind="stable"))
    best = largest_first.where(np.unique(largest_first.predicted, return_index=True)[1]).summed()
    is_moved = ~np.isin(best.predicted, cells.true) & ~np.isin(best.true, cells.predicted)
    if len(best.true) < max(2, classes / 2) or 2 * is_moved.sum() < len(best.true):
        return None
    unions = [cells.amount[(cells.true == t) | (cells.predicted == p)].sum() for _, t, p, _ in zip(*best, strict=True)]
    if np.mean(best.amount / unions) < 1 / 3:
        return None
    moved = best.where(is_moved)
    votes = pairs.where(np.isin(pairs.true, best.true)).votes()
    target = best.predicted[best.true.searchsorted(votes.true)]
    # Each class's first vote chose its value, and so shows nothing.
    later = np.isin(votes.true, moved.true)
    later[np.unique(votes.true, return_index=True)[1]] = False
    are_no_classes = bool(listed) and not np.isin(moved.predicted, list(listed)).any()
    is_sure = are_no_classes or _chance(votes, target, later) < UNLIKELY
    return Renaming(dict(zip(moved.true.tolist(), moved.predicted.tolist(), strict=True)), is_sure)


def fits_clearly(pairs: ClassPairs) -> bool:
    """Say whether the numbers as they are fit far better than chance, and better than shifted."""
    if pairs.share(0) <= max(pairs.share(1), pairs.share(-1)):
        return False
    votes = pairs.votes()
    return _chance(votes, votes.true) < 1e-3


def _chance(votes: ClassPairs, target: Ints, among: Bools | slice = slice(None)) -> float:
    """Return how often a model that ignores the truth would give as many votes their `target`."""
    classes = np.unique(np.concatenate([votes.true, votes.predicted, target]))
    usual = np.bincount(classes.searchsorted(votes.predicted), minlength=len(classes)) + _PRIOR_VOTES
    shares = (usual / usual.sum())[classes.searchsorted(target[among])]
    hits = int(np.sum(votes.predicted[among] == target[among]))
    return chance_of_at_least(hits, len(shares), shares.mean()) if hits else 1.0
