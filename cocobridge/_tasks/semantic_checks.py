"""Checks for a label map whose values are not classes, but interpolated edges or probabilities."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from cocobridge._core.errors import first_few
from cocobridge._core.findings import Finding
from cocobridge._tasks.common.numbering import ClassPairs
from cocobridge._tasks.common.sketches import Sketch, Values

_MANY_VALUES = 32


class Blending(NamedTuple):
    """How the pixels near one map's edges compare with their two neighbours in a row or a column."""

    steps: int
    """The number of pixels that differ from the previous pixel."""
    between: Values
    """The values of the pixels that lie strictly between their neighbours, as interpolation leaves them."""
    beyond: int
    """The number of pixels above or below both neighbours. For a thin object, this is the more common case."""

    @staticmethod
    def of(sketch: Sketch) -> "tuple[Blending, Blending] | None":
        if sketch.true_patches is None or sketch.patches is None:
            return None
        return _blending(sketch.true_patches), _blending(sketch.patches)


def _blending(patches: Values) -> Blending:
    middle = patches.shape[1] // 2
    lines = np.concatenate([patches[:, middle], patches[:, :, middle]])
    steps = np.sign(np.diff(lines))
    turns = steps[:, :-1] * steps[:, 1:]
    return Blending(int(np.count_nonzero(steps[:, :-1])), lines[:, 1:-1][turns > 0], int(np.sum(turns < 0)))


def check_blending(images: Sequence[tuple[Blending, Blending]], pairs: ClassPairs) -> Finding | None:
    """Classes that are ordered, such as bands of height, pass into one another too. Then they do so on both sides."""
    if not images:
        return None
    sides = [
        Blending(sum(e.steps for e in side), np.concatenate([e.between for e in side]), sum(e.beyond for e in side))
        for side in zip(*images, strict=True)
    ]
    shares = [len(each.between) / max(each.steps, 1) for each in sides]
    for name, side, share, other in zip(("true", "predicted"), sides, shares, shares[::-1], strict=True):
        values = np.unique(side.between).astype(np.int64).tolist()
        if len(side.between) < max(40, 3 * side.beyond) or share < 0.1:
            continue
        if other > share / 2 and (name == "predicted" or len(values) <= _MANY_VALUES):
            continue
        if name == "predicted" and not _follows_truth(pairs):  # An untrained network's map may be one smooth slope.
            continue
        message = (
            f"The {name} maps seem to have been resized by interpolation. At {share:.0%} of the steps along their "
            f"edges, a pixel has a value between those of its neighbours ({first_few([*map(str, values)])}), which "
            "then counts as a class. Resize label maps by nearest neighbour, and save them as PNG."
        )
        # One such value may be a real class, such as the border of a cell.
        return Finding("interpolated-masks", message, overruled=len(values) < 3)
    return None


def _follows_truth(pairs: ClassPairs) -> bool:
    commonest = np.bincount(np.unique(pairs.true, return_inverse=True)[1], pairs.amount).max(initial=0)
    return bool(pairs.share(0) > 0.3 + 0.7 * commonest / (pairs.amount.sum() or 1))


def check_soft_masks(pairs: ClassPairs, listed: Collection[int]) -> Finding | None:
    if len(listed) > 2 or len(np.unique(pairs.true)) > 2:
        return None
    values = np.unique(pairs.predicted)
    if len(values) <= _MANY_VALUES or values[-1] < (1 if listed else 200):
        return None
    message = (
        f"The ground truth has two classes, but the predictions hold {len(values):,} different values up to "
        f"{values[-1]}, so they seem to be soft masks of probabilities. Apply a threshold, such as half of the maximum "
        "value, before saving them."
    )
    return Finding("soft-masks", message)
