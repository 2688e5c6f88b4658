"""The order in which detections are matched and counted."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats, Ints, expand_ranges, first_of_run, offsets, stable_order
from cocobridge._core.columns import Detections, GroundTruth


@dataclass(frozen=True, eq=False)
class Ranking:
    """Detections by class, then falling score, then image, then file order. An index into this order is a *position*.

    A *group* is one class in one image.
    """

    rows: Ints
    """The detection row at each position."""
    class_starts: Ints
    """The first position of each class, and the number of positions last."""
    rank: NDArray[np.int32]
    """Per position: how many detections of its group come before it."""
    by_group: Ints
    """All positions, group after group."""
    groups: Ints
    """The group of each entry of `by_group`, ascending."""

    def within(self, cap: float) -> Bools:
        """Mark, by detection row, those that a cap per group keeps."""
        kept = np.empty(len(self.rows), dtype=bool)
        kept[self.rows] = self.rank < cap
        return kept


def group_of(rows: GroundTruth | Detections, gt: GroundTruth) -> Ints:
    return rows.label * len(gt.images) + rows.image


def among_best(detections: Detections, keys: Ints, cap: int) -> Bools:
    """Mark the `cap` best detections of each key, such as an image. Of equal scores, the earlier records are kept."""
    kept = np.ones(len(keys), dtype=bool)
    rows = np.flatnonzero((np.bincount(keys) > cap)[keys])
    rows = rows[np.lexsort((detections.record[rows], -detections.score[rows], keys[rows]))]
    index = np.arange(len(rows))
    kept[rows] = index - np.maximum.accumulate(index * first_of_run(keys[rows])) < cap
    return kept


def rank_detections(gt: GroundTruth, detections: Detections) -> Ranking:
    rows = _by_class_and_score(detections, len(gt.classes))
    groups = group_of(detections, gt).take(rows)
    class_starts = offsets(np.bincount(detections.label, minlength=len(gt.classes)))
    by_group = stable_order(groups, class_starts)
    groups = groups.take(by_group)
    within = np.arange(len(rows), dtype=np.int32)
    within -= np.maximum.accumulate(within * first_of_run(groups))
    rank = np.empty_like(within)
    rank[by_group] = within
    return Ranking(rows, class_starts, rank, by_group, groups)


def _by_class_and_score(detections: Detections, classes: int) -> Ints:
    """Sort by the class and as many leading bits of the score as fit in one key; the rest seldom decide anything."""
    exact = _falling_keys(detections.score)
    bits = max(1, 63 - len(exact).bit_length() - classes.bit_length())
    keys = exact >> (64 - bits)
    keys += 1 << (bits - 1)
    keys |= detections.label << bits
    if (detections.image[1:] >= detections.image[:-1]).all():
        rows = stable_order(keys)
    else:
        rows = stable_order(detections.image)
        rows = rows[stable_order(keys[rows])]
    exact = exact.take(rows)
    rises = np.flatnonzero(exact[1:] < exact[:-1])
    unsettled = keys[rows[rises]]
    unsettled = unsettled[unsettled == keys[rows[rises + 1]]]  # Otherwise the next class starts there.
    unsettled = unsettled[first_of_run(unsettled)]
    starts, stops = (np.searchsorted(keys, unsettled, side, sorter=rows) for side in ("left", "right"))
    places = expand_ranges(starts, stops - starts)
    rows[places] = rows[places[np.lexsort((exact[places], keys[rows[places]]))]]
    return rows


def _falling_keys(scores: Floats) -> Ints:
    """Return integers that rise exactly as the scores fall."""
    bits = (scores + 0.0).view(np.int64)  # Adding zero turns -0.0 into 0.0.
    np.bitwise_xor(bits, 2**63 - 1, out=bits, where=bits < 0)
    return np.invert(bits, out=bits)
