"""Signs that the two sides number their classes differently.

Pixels, and the objects of one image, are not independent. So each true class in each image has one vote, for the class
that it is most often predicted as.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from cocobridge._checks.chance import UNLIKELY, chance_of_at_least
from cocobridge._checks.classes import Assignment, Votes, completed, other_assignment
from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run

_PRIOR_VOTES = 5
"""Votes that are added to each class when estimating how often a model predicts it. A few real votes say little."""


class Shift(NamedTuple):
    by: int
    """How much too high the predicted numbers are: 1 or -1."""
    is_sure: bool


class Renumbering(NamedTuple):
    renamed: dict[int, int]
    """The true class for each predicted number that moves."""
    is_foreign: bool
    """Whether the truth has none of the predicted numbers that move."""
    is_sure: bool
    is_whole: bool
    """Whether the target of every predicted number is clear, so that the map gives the model's real metrics."""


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

    def as_votes(self) -> Votes:
        return Votes(*self.votes()[:3])

    def pooled(self) -> "ClassPairs":
        return self._replace(image=np.zeros_like(self.image))

    def share(self, by: int) -> float:
        return float(self.amount[self.predicted - self.true == by].sum() / (self.amount.sum() or 1))

    def share_renamed(self, renamed: Mapping[int, int]) -> float:
        return float(self.amount[Votes(*self[:3]).right(renamed)].sum() / (self.amount.sum() or 1))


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


def renumbering(pairs: ClassPairs, votes: Votes, listed: Collection[int], *, by_luck: bool) -> Renumbering | None:
    """Find any other one-to-one map of the classes. `by_luck` says that an untrained model has votes too."""
    if not (found := other_assignment(votes, may_be_untrained=by_luck)):
        return None
    true, predicted = ({*np.unique(each).tolist()} for each in (pairs.true, pairs.predicted))
    is_foreign = true.isdisjoint(found.renamed)
    is_plain = is_foreign and 2 * len(found.renamed) >= len(true) and pairs.amount.sum() >= 10
    is_plain = is_plain and _overlap(pairs, found.renamed) >= 1 / 3
    if not (found.is_likely or is_plain):
        return None
    # No model of the listed classes, however weak, predicts numbers that are none of them.
    is_sure = found.is_sure or (is_plain and bool(listed) and found.renamed.keys().isdisjoint(listed))
    if is_plain and not is_sure:  # Each class's first vote chose its value, and so shows nothing.
        later = np.isin(votes.true, list(found.renamed.values()))
        later[np.unique(votes.true, return_index=True)[1]] = False
        back = {new: old for old, new in found.renamed.items()}
        targets = np.array([back.get(each, each) for each in votes.true.tolist()], np.int64)
        is_sure = _chance(votes, targets, later) < UNLIKELY
    renamed, is_whole = _for_every_number(found, votes, {*listed} or true, predicted)
    # Without a list of classes, a true value that nothing maps to may be void, as many of Cityscapes' label ids are.
    is_whole &= bool(listed) or 10 * len(true - {renamed.get(each, each) for each in predicted}) <= len(true)
    return Renumbering(renamed, is_foreign, is_sure, is_whole)


def _overlap(pairs: ClassPairs, renamed: Mapping[int, int]) -> float:
    """Return the mean IoU of the classes that move."""
    cells = pairs.pooled().summed()
    sides = [(cells.predicted == old, cells.true == new) for old, new in renamed.items()]
    return float(np.mean([cells.amount[one & other].sum() / cells.amount[one | other].sum() for one, other in sides]))


def _for_every_number(
    found: Assignment, votes: Votes, classes: set[int], predicted: set[int]
) -> tuple[dict[int, int], bool]:
    """Classes with few votes follow the rule that the others show, if they were simply counted in order."""
    for first in (0, 1):
        counted = dict(enumerate(sorted(classes), first))
        if predicted <= counted.keys() and votes.right(counted).sum() >= 0.97 * votes.right(found.renamed).sum():
            return {old: new for old, new in counted.items() if old != new}, True
    renamed, displaced = completed(found.renamed, classes)
    is_open = predicted & displaced or predicted - renamed.keys() - classes
    return renamed, found.is_determined and not is_open


def fits_clearly(pairs: ClassPairs) -> bool:
    """Say whether the numbers as they are fit far better than chance, and better than shifted."""
    if pairs.share(0) <= max(pairs.share(1), pairs.share(-1)):
        return False
    votes = pairs.votes()
    return _chance(votes, votes.true) < 1e-3


def _chance(votes: ClassPairs | Votes, target: Ints, among: Bools | slice = slice(None)) -> float:
    """Return how often a model that ignores the truth would give as many votes their `target`."""
    classes = np.unique(np.concatenate([votes.true, votes.predicted, target]))
    usual = np.bincount(classes.searchsorted(votes.predicted), minlength=len(classes)) + _PRIOR_VOTES
    shares = (usual / usual.sum())[classes.searchsorted(target[among])]
    hits = int(np.sum(votes.predicted[among] == target[among]))
    return chance_of_at_least(hits, len(shares), shares.mean()) if hits else 1.0
