"""Find the pairs of a detection and an object that overlap enough to match, in bounded memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._engine.overlap import box_iou, keypoint_reach_xyxy, keypoint_similarity
from cocobridge._engine.ranking import Ranking, group_of
from cocobridge._model import limits
from cocobridge._model.arrays import Bools, Floats, Ints, batches, expand_ranges, first_of_run, stable_order
from cocobridge._model.boxes import extents_xyxy
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import InputError
from cocobridge._model.progress import track

_BOX_BATCH = 2**15
_KEYPOINT_BATCH = 2**13
_MASK_BATCH = 2**22
_STRIPS = 2**12
_ROUNDING = 1e-9
"""Far more than any relative error of a sum."""


class Pairs(NamedTuple):
    position: Ints
    object: Ints
    iou: Floats

    def take(self, rows: Ints | Bools) -> "Pairs":
        return Pairs(self.position[rows], self.object[rows], self.iou[rows])


class PairFinder:
    """Lists the pairs within each group whose overlap is at least `floor`, by position and then by object."""

    def __init__(self, gt: GroundTruth, detections: Detections, ranking: Ranking, floor: float) -> None:
        self.gt, self.detections, self.ranking, self.floor = gt, detections, ranking, floor
        groups = group_of(gt, gt)
        self.objects = stable_order(groups)
        self.groups = groups[self.objects]
        # The detections of each object's group, as a range of `ranking.by_group`.
        self.starts = np.searchsorted(ranking.groups, self.groups, side="left")
        self.counts = np.searchsorted(ranking.groups, self.groups, side="right") - self.starts

    def boxes(self, crowd: Bools, *, plus_one_pixel: bool) -> Pairs:
        first = first_of_run(self.groups)
        nearby = expand_ranges(self.starts[first], self.counts[first])
        positions = self.ranking.by_group[nearby]
        found = self.detections.boxes_xywh.take(self.ranking.rows[positions], axis=0)
        truth = self.gt.boxes_xywh.take(self.objects, axis=0)
        if plus_one_pixel:
            found[:, 2:] += 1
            truth[:, 2:] += 1
        order, starts, counts = self._windows(found[:, 0] + found[:, 2] / 2, self.ranking.groups[nearby], truth)
        middles = (found[:, 1] + found[:, 3] / 2)[order]
        top, bottom = self._span(truth[:, 1], truth[:, 3])

        def measure(part: slice) -> Pairs:
            rows = expand_ranges(starts[part], counts[part])
            slots = np.repeat(np.arange(part.start, part.stop), counts[part])
            middle = middles[rows]
            level = np.flatnonzero((middle >= top[slots]) & (middle <= bottom[slots]))
            rows, slots = order[rows[level]], slots[level]
            objects = self.objects[slots]
            return Pairs(
                positions[rows], objects, box_iou(found.take(rows, axis=0), truth.take(slots, axis=0), crowd[objects])
            )

        return self._collect(map(measure, track(list(batches(counts, _BOX_BATCH)), "Comparing boxes")))

    def _span(self, start: Floats, length: Floats) -> tuple[Floats, Floats]:
        """Return, along one axis, between which ends the centre of a detection has to lie to match each object.

        At IoU t, the object covers at least t of the detection's length. The detection's centre then lies within the
        object if t >= 1/2, and otherwise within (1 - t) / 2t object lengths of the object's centre.
        """
        centre = start + length / 2
        if self.floor <= 0:
            return centre - np.inf, centre + np.inf
        reach = (np.abs(length) + np.abs(centre) * _ROUNDING) * max(0.5, (1 - self.floor) / (2 * self.floor))
        return centre - reach, centre + reach

    def _windows(self, centres: Floats, groups: Ints, truth_xywh: Floats) -> tuple[Ints, Ints, Ints]:
        """Sort detections from left to right within groups, and give each object the range that could match it."""
        left, right = truth_xywh[:, 0].min(initial=0), (truth_xywh[:, 0] + truth_xywh[:, 2]).max(initial=1)

        def strip(x: Floats) -> Ints:
            return np.asarray(np.clip((x - left) * (_STRIPS / (right - left)), 0, _STRIPS - 1), dtype=np.int64)

        keys = groups * _STRIPS + strip(centres)
        order = stable_order(keys, np.flatnonzero(first_of_run(groups)))
        keys = keys[order]
        first, last = (self.groups * _STRIPS + strip(end) for end in self._span(truth_xywh[:, 0], truth_xywh[:, 2]))
        starts = np.searchsorted(keys, first, side="left")
        return order, starts, np.searchsorted(keys, last, side="right") - starts

    def keypoints(self, sigmas: Floats) -> Pairs:
        keypoints = self.detections.keypoints
        if keypoints is None or not self.counts.any():
            return self._collect([])
        extents, reach = extents_xyxy(keypoints), keypoint_reach_xyxy(self.gt, sigmas, self.floor)

        def measure(part: slice) -> Pairs:
            positions = self.ranking.by_group[expand_ranges(self.starts[part], self.counts[part])]
            objects, rows = np.repeat(self.objects[part], self.counts[part]), self.ranking.rows[positions]
            found, truth = extents.take(rows, axis=0).T, reach.take(objects, axis=0).T
            near = np.flatnonzero(((found[:2] <= truth[2:]) & (found[2:] >= truth[:2])).all(axis=0))
            similarity = keypoint_similarity(keypoints, rows[near], self.gt, objects[near], sigmas)
            return Pairs(positions[near], objects[near], similarity)

        return self._collect(map(measure, track(list(batches(self.counts, _KEYPOINT_BATCH)), "Comparing keypoints")))

    def masks(self, crowd: Bools) -> Pairs:
        return self._collect(self._mask_blocks(crowd))

    def _mask_blocks(self, crowd: Bools) -> Iterator[Pairs]:
        """One call a group: pycocotools decodes each mask once, and skips the pairs whose boxes do not meet."""
        bounds = np.append(np.flatnonzero(first_of_run(self.groups)), len(self.groups))
        for group in track(np.flatnonzero(self.counts[bounds[:-1]]).tolist(), "Comparing masks"):
            assert self.gt.masks is not None
            assert self.detections.masks is not None
            first = bounds[group]
            objects = self.objects[first : bounds[group + 1]]
            truth = self.gt.masks.rles(objects)
            positions = self.ranking.by_group[self.starts[first] : self.starts[first] + self.counts[first]]
            step = max(1, _MASK_BATCH // len(objects))
            for start in range(0, len(positions), step):
                block = positions[start : start + step]
                iou = mask_api.iou(self.detections.masks.rles(self.ranking.rows[block]), truth, crowd[objects])
                down, across = np.nonzero(iou >= self.floor)
                yield Pairs(block[down], objects[across], iou[down, across])

    def _collect(self, blocks: Iterable[Pairs]) -> Pairs:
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
