"""The pairs of a detection and an object that overlap enough to match, gathered in bounded memory."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cocobridge._engine.ranking import Ranking, group_of
from cocobridge._model import limits
from cocobridge._model.arrays import Bools, Floats, Ints, stable_order
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import InputError


class Pairs(NamedTuple):
    position: Ints
    object: Ints
    iou: Floats

    def take(self, rows: Ints | Bools) -> "Pairs":
        return Pairs(self.position[rows], self.object[rows], self.iou[rows])


class Groups:
    """The objects group after group, each with the detections that it may meet. No overlap below `floor` is needed."""

    def __init__(self, gt: GroundTruth, detections: Detections, ranking: Ranking, floor: float) -> None:
        self.gt, self.detections, self.ranking, self.floor = gt, detections, ranking, floor
        group = group_of(gt, gt)
        self.objects = stable_order(group)
        self.group = group[self.objects]
        # The detections of each object's group, as a range of `ranking.by_group`.
        self.starts = np.searchsorted(ranking.groups, self.group, side="left")
        self.counts = np.searchsorted(ranking.groups, self.group, side="right") - self.starts

    def collect(self, blocks: Iterable[Pairs]) -> Pairs:
        """Keep the pairs that reach the floor, by position and then by object."""
        per_row = limits.CANDIDATE_PAIRS_PER_ROW * (len(self.gt) + len(self.detections))
        limit = min(limits.CANDIDATE_PAIRS, max(limits.CANDIDATE_PAIRS_FREELY, per_row))
        kept = [Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))]
        total = 0
        for block in blocks:
            kept.append(block.take(np.flatnonzero(block.iou >= self.floor)))
            total += len(kept[-1].iou)
            if total > limit:
                raise InputError(
                    f"{self.detections.source}: over {limit:,} pairs of a detection and an object overlap by "
                    f"{self.floor:g} or more, which is past the limit. Remove repeated boxes, or raise the IoU "
                    "threshold."
                )
        pairs = Pairs(*(np.concatenate(column) for column in zip(*kept, strict=True)))
        return pairs.take(stable_order(pairs.position * len(self.gt) + pairs.object))
