"""Find a mapping of predicted to true classes that fits significantly better than the identity mapping.

A weak model confuses classes too, but it predicts a common class for a rare one, and does not swap the two. So only
classes that move together count as evidence: in a cycle, in a long chain, or as most of the classes.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from cocobridge._checks.chance import UNLIKELY, surprise
from cocobridge._core.arrays import Bools, Floats, Ints, distinct, first_of_run
from cocobridge._core.columns import NOTHING

_SURE, _LIKELY, _POSSIBLE = -math.log(UNLIKELY), 5.4, 2.3
"""Levels of evidence, as `surprise` measures it.

Two swapped classes are likely at five votes each, possible at three.
"""
_UNTRAINED_LEAN = 0.4
"""An untrained network may predict the same wrong class for up to this share of a class's images."""
_FEWEST_IMAGES = 3


class Votes(NamedTuple):
    """A row for each object, or each true class of an image, with the class that was predicted for it."""

    image: Ints
    true: Ints
    predicted: Ints

    def where(self, rows: Bools | Ints) -> "Votes":
        return Votes(self.image[rows], self.true[rows], self.predicted[rows])

    def right(self, renamed: Mapping[int, int] | None = None) -> Bools:
        """Mark the votes that agree once the predicted classes are `renamed`. A class that is displaced has none."""
        values, places = np.unique(self.predicted, return_inverse=True)
        renamed = dict.fromkeys(renamed.values(), NOTHING) | {**renamed} if renamed else {}
        new = np.array([renamed.get(value, value) for value in values.tolist()], dtype=np.int64)
        return np.asarray(new[places] == self.true)


class Assignment(NamedTuple):
    renamed: dict[int, int]
    """The true class for each predicted one that moves."""
    evidence: float
    is_sure: bool
    is_likely: bool
    """There is enough evidence for a warning."""
    is_determined: bool
    """Whether the votes clearly show the target of each class that moves, so that the map can be proposed."""


class Stretch(NamedTuple):
    first: int
    last: int
    """The first and the last of its images."""
    renamed: dict[int, int]
    votes: int
    right: int
    right_as_given: int


def other_assignment(votes: Votes, *, may_be_untrained: bool) -> Assignment | None:
    """`may_be_untrained` is false if there are votes only where the model has found an object."""
    cells = _cells(votes)
    best = _best_assignment(cells)
    totals, moved = Counter(votes.true.tolist()), {old: new for old, new in best.items() if old != new}
    parts = [part for part in _cycles_and_chains(moved) if _gained(cells, part) > 2 * _lost(cells, part)]
    joined = {old: new for part in parts for old, new in part.items()}
    if not joined or len(totals) < 2:
        return None
    is_most = 2 * len(joined) >= len(totals) and 4 * _gained(cells, joined) >= len(votes.true)
    weighed = [(joined, _evidence(votes, joined))] if is_most else []
    if not is_most or weighed[0][1] <= _LIKELY:
        alone = [(part, _evidence(votes, part)) for part in parts if _stands_alone(cells, totals, part)]
        weighed = [(part, evidence) for part, evidence in alone if evidence > _POSSIBLE] or weighed
    if not weighed:
        return None
    renamed = {old: new for part, _ in weighed for old, new in part.items()}
    evidence, right = max(evidence for _, evidence in weighed), votes.right(renamed)
    chance = _shares(votes.predicted, _keys_for(votes.true, renamed)).mean()
    if right.mean() < chance + 0.2 * (1 - chance):  # The result would still be no model's.
        return None
    others = ~np.isin(votes.true, [*renamed, *renamed.values()])
    shares = _shares(votes.predicted, votes.true[others])
    others_fit = others.any() and right[others].mean() > 0.5
    others_fit = others_fit and surprise(right[others].sum(), len(shares), shares.mean()) > _LIKELY
    is_sure = evidence > (_LIKELY if others_fit else _SURE)
    if is_sure and may_be_untrained:
        leaning = surprise(right.sum(), len(right), _UNTRAINED_LEAN + (1 - _UNTRAINED_LEAN) * chance)
        is_sure = leaning + max(_surprise_of_one_to_one(cells), _surprise_of_order(renamed)) > _SURE
    is_likely = evidence > (_POSSIBLE if others_fit else _LIKELY)
    return Assignment(renamed, evidence, is_sure, is_likely, _is_determined(cells, renamed))


def stretch_in_another_order(votes: Votes) -> Stretch | None:
    """Find consecutive images whose classes are permuted, while the same classes are right in the other images."""
    votes = votes.where(np.argsort(votes.image, kind="stable"))
    wrong = votes.true != votes.predicted
    images = distinct(votes.image)
    if wrong.sum() < 10 or len(images) < 2 * _FEWEST_IMAGES:
        return None
    for start in _suspect_stretches(votes, wrong):
        if not (found := other_assignment(votes.where(start), may_be_untrained=False)):
            continue
        inside = _best_stretch(votes.image, votes.right(found.renamed) * 1.0 - ~wrong)
        part, rest = votes.where(inside), votes.where(~inside)
        if not len(rest.true) or len(distinct(part.image)) < _FEWEST_IMAGES:
            continue
        found = other_assignment(part, may_be_untrained=False)
        if not found or found.evidence < _LIKELY + math.log(len(images)):
            continue
        # With the map, these images have to fit about as well as the other images fit without it.
        moved = list(found.renamed.values())
        here, elsewhere = (each.where(np.isin(each.true, moved)) for each in (part, rest))
        usual = elsewhere.right()
        mended = elsewhere.right(found.renamed)
        if len(distinct(elsewhere.true[usual])) < 2 or usual.sum() < 6 + 2 * mended.sum():
            continue
        if usual.mean() >= 0.4 and here.right(found.renamed).mean() >= 0.7 * usual.mean():
            counts = (len(part.true), int(part.right(found.renamed).sum()), int(part.right().sum()))
            return Stretch(int(part.image[0]), int(part.image[-1]), found.renamed, *counts)
    return None


def completed(renamed: Mapping[int, int], classes: set[int]) -> tuple[dict[int, int], set[int]]:
    """Complete a map in which one class has no target and one target is free. Also return the classes left over."""
    displaced, vacated = {*renamed.values()} - renamed.keys(), (renamed.keys() & classes) - {*renamed.values()}
    if len(displaced) == len(vacated) == 1:
        return {**renamed, displaced.pop(): vacated.pop()}, set()
    return dict(renamed), displaced


def _cells(votes: Votes) -> Counter[tuple[int, int]]:
    return Counter(zip(votes.predicted.tolist(), votes.true.tolist(), strict=True))


def _best_assignment(cells: Counter[tuple[int, int]]) -> dict[int, int]:
    """Pair the classes one to one, most votes first.

    Where a permutation stands out at all this is the optimal assignment, and it needs no dense matrix.
    """
    best: dict[int, int] = {}
    taken = set()
    for predicted, true in sorted(cells, key=lambda cell: (-cells[cell], cell[0] != cell[1], cell)):
        if predicted not in best and true not in taken:
            best[predicted] = true
            taken.add(true)
    return best


def _cycles_and_chains(moved: Mapping[int, int]) -> Iterator[dict[int, int]]:
    left, targets = dict(moved), {*moved.values()}
    for old in sorted(moved, key=lambda each: each in targets):  # The first class of a chain is no target.
        part, step = {}, old
        while step in left:
            part[step] = left.pop(step)
            step = part[step]
        if part:
            yield part


def _gained(cells: Counter[tuple[int, int]], part: Mapping[int, int]) -> int:
    return sum(cells[cell] for cell in part.items())


def _lost(cells: Counter[tuple[int, int]], part: Mapping[int, int]) -> int:
    return sum(cells[each, each] for each in {*part, *part.values()})


def _stands_alone(cells: Counter[tuple[int, int]], totals: Counter[int], part: Mapping[int, int]) -> bool:
    """Among a thousand similar classes, a weak model has a few short chains of its own."""
    share = _gained(cells, part) / sum(totals[each] for each in part.values())
    if part.keys() == {*part.values()}:
        return share >= 0.5
    return len(part) >= 3 and share >= (0.75 if len(part) < 6 else 0.5)


def _keys_for(true: Ints, renamed: Mapping[int, int]) -> Ints:
    """Return the predicted class that stands for each true one."""
    back = {new: old for old, new in renamed.items()}
    return np.array([back.get(each, each) for each in true.tolist()], dtype=np.int64)


def _shares(predicted: Ints, keys: Ints) -> Floats:
    """Return how often each of the `keys` is predicted."""
    ordered = np.sort(predicted)
    return np.asarray((ordered.searchsorted(keys, "right") - ordered.searchsorted(keys)) / len(ordered))


def _evidence(votes: Votes, renamed: Mapping[int, int]) -> float:
    """Compare the votes for the map with those of a model that guesses, minus a penalty for having chosen the map."""
    own = votes.where(np.isin(votes.true, list(renamed.values())))
    usual = own.predicted if np.isin(votes.true, list(renamed)).any() else votes.predicted
    shares = _shares(usual, _keys_for(own.true, renamed))
    choice = -np.log(_shares(usual, np.array(list(renamed)))).sum()
    return float(surprise(own.right(renamed).sum(), len(shares), shares.mean()) - choice)


def _surprise_of_one_to_one(cells: Counter[tuple[int, int]]) -> float:
    """Measure how unlikely it is that classes which each prefer a random target would prefer so many different ones."""
    leaning = {true: predicted for predicted, true in sorted(cells, key=cells.__getitem__)}
    classes, targets = len(leaning), max(len(leaning), len({predicted for predicted, _ in cells}))
    chance = np.append(1.0, np.zeros(classes))  # By the number of different targets so far.
    repeats = np.arange(classes + 1) / targets
    for _ in range(classes):
        chance = chance * repeats + np.append(0, (chance * (1 - repeats))[:-1])
    return -math.log(chance[len({*leaning.values()}) :].sum() + 1e-300)


def _surprise_of_order(renamed: Mapping[int, int]) -> float:
    """Measure how unlikely it is that a random map would keep the order as well as two numberings of one list do.

    Of all m! orders, fewer than (d + 1) ** m step back only d times.
    """
    steps_back = int(np.sum(np.diff([renamed[old] for old in sorted(renamed)]) < 0))
    return math.lgamma(len(renamed) + 1) - len(renamed) * math.log(steps_back + 1)


def _is_determined(cells: Counter[tuple[int, int]], renamed: Mapping[int, int]) -> bool:
    """Say whether the votes determine the map. One class may be unclear, since it takes the target that is left."""
    rivals: Counter[int] = Counter()
    for (predicted, true), count in cells.items():
        if renamed.get(predicted) != true:
            rivals[true] = max(rivals[true], count)
    return sum(cells[old, new] <= max(rivals[new], 1) for old, new in renamed.items()) <= 1


def _suspect_stretches(votes: Votes, wrong: Bools) -> Iterator[Bools]:
    """Yield the range of images with the most errors, and then the ranges of the most common confusions.

    The latter find two swapped classes among many, which hardly raise the overall number of errors.
    """
    yield _best_stretch(votes.image, wrong - (wrong.mean() + 0.05))
    for (predicted, true), _ in _cells(votes.where(wrong)).most_common(3):
        signs = (votes.true == true) * ((votes.predicted == predicted) * 1.0 - ~wrong)
        yield _best_stretch(votes.image, signs)


def _best_stretch(image: Ints, gains: Floats) -> Bools:
    """Mark the votes of the consecutive images whose gains have the largest sum. `image` is sorted."""
    first = first_of_run(image)
    sums = np.append(0, np.add.reduceat(gains, np.flatnonzero(first)).cumsum())
    end = int((sums - np.minimum.accumulate(sums))[1:].argmax()) + 1
    start = end - 1 - int(sums[:end][::-1].argmin())
    place = first.cumsum() - 1
    return np.asarray((place >= start) & (place < end))
