"""The pairs of a detection and an object that overlap enough to match, gathered in bounded memory."""

from collections.abc import Callable, Iterable
from copy import copy
from typing import NamedTuple

import numpy as np

from cocobridge._core import limits
from cocobridge._core.arrays import Bools, Floats, Ints, batches, first_of_run, offsets, stable_order
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._core.parallel.mapping import forks_for, parallel_map
from cocobridge._engine.ranking import Ranking, group_of

_PARTS_A_WORKER = 4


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

    def parts(self, count: int) -> list["Groups"]:
        """Cut into at most `count` parts of whole groups, with about as many candidates in each."""
        firsts = np.append(np.flatnonzero(first_of_run(self.group)), len(self.group))
        sizes = np.diff(offsets(self.counts)[firsts])
        parts = []
        for groups in batches(sizes, int(sizes.sum()) // count + 1):
            part, rows = copy(self), slice(firsts[groups.start], firsts[groups.stop])
            part.objects, part.group = self.objects[rows], self.group[rows]
            part.starts, part.counts = self.starts[rows], self.counts[rows]
            parts.append(part)
        return parts

    def measured(self, pairs: Callable[["Groups"], Iterable[Pairs]], seconds_a_detection: float) -> Pairs:
        """Collect what `pairs` finds, in parts if that takes long enough to share."""
        seconds = seconds_a_detection * int(self.counts[first_of_run(self.group)].sum())
        if (count := forks_for(seconds)) < 2:
            return self.collect(pairs(self))
        parts = self.parts(_PARTS_A_WORKER * count)
        found = parallel_map(
            lambda part: part.collect(pairs(part)), parts, "Comparing", seconds=seconds, portable=False
        )
        return self.collect(found)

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
                    f"{self.detections.source}: more than {limit:,} pairs of a detection and an object overlap by "
                    f"{self.floor:g} or more, which exceeds the limit. Remove repeated boxes, or raise the IoU "
                    "threshold."
                )
        pairs = Pairs(*(np.concatenate(column) for column in zip(*kept, strict=True)))
        return pairs.take(stable_order(pairs.position * len(self.gt) + pairs.object))
