"""The order in which detections are matched and counted."""

from dataclasses import dataclass

import numpy as np

from cocobridge._model.arrays import Floats, Ints, first_of_run, offsets, stable_order
from cocobridge._model.columns import Detections, GroundTruth


@dataclass(frozen=True, eq=False)
class Ranking:
    """Detections by class, then falling score, then image, then file order. An index into this order is a *position*.

    A *group* is one class in one image.
    """

    rows: Ints
    """The detection row at each position."""
    class_starts: Ints
    """The first position of each class, and the number of positions last."""
    rank: Ints
    """Per position: how many detections of its group come before it."""
    by_group: Ints
    """All positions, group after group."""
    groups: Ints
    """The group of each entry of `by_group`, ascending."""


def group_of(rows: GroundTruth | Detections, gt: GroundTruth) -> Ints:
    return rows.label * len(gt.images) + rows.image


def rank_detections(gt: GroundTruth, detections: Detections) -> Ranking:
    rows = _by_class_and_score(detections)
    groups = group_of(detections, gt)[rows]
    by_group = stable_order(groups)
    groups = groups[by_group]
    index = np.arange(len(rows))
    rank = np.empty_like(index)
    rank[by_group] = index - np.maximum.accumulate(index * first_of_run(groups))
    return Ranking(rows, offsets(np.bincount(detections.label, minlength=len(gt.classes))), rank, by_group, groups)


def _by_class_and_score(detections: Detections) -> Ints:
    """Sort by stable passes from the least significant key up; a score takes two, of 32 bits each."""
    keys = _falling_keys(detections.score)
    low = keys & 0xFFFFFFFF
    if (detections.image[1:] >= detections.image[:-1]).all():
        rows = stable_order(low)
    else:
        rows = stable_order(detections.image)
        rows = rows[stable_order(low[rows])]
    keys >>= 32
    keys += (detections.label << 32) + 2**31
    return rows[stable_order(keys[rows])]


def _falling_keys(scores: Floats) -> Ints:
    """Return integers that rise exactly as the scores fall."""
    bits = (scores + 0.0).view(np.int64)  # Adding zero turns -0.0 into 0.0.
    np.bitwise_xor(bits, 2**63 - 1, out=bits, where=bits < 0)
    return np.invert(bits, out=bits)
