"""Rotated boxes, and any other quadrilaterals that do not cross themselves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats, Ints, batches, expand_ranges, first_of_run
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.options import InputOptions, IouType
from cocobridge._core.progress import track
from cocobridge._core.shapes.boxes import extents_xyxy, to_xywh
from cocobridge._core.shapes.corners import areas, corners, self_crossing
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.rules import Rules
from cocobridge._geometry.bbox import windows
from cocobridge._geometry.obb_overlap import gaussians, probiou, probiou_reach_xyxy, shared_area
from cocobridge._geometry.obb_repairs import angle_repairs

_BATCH = 2**15
_CLIPPED_AT_ONCE = 2**10
_DECIMALS = 12
"""Rounding to these makes an IoU of one half exactly that, at any angle."""


class RotatedBoxes(Geometry):
    name = "obb"
    title = "Rotated boxes"
    seconds_a_detection = 1e-6
    measured_by = ("probiou",)

    @property
    def logged_as(self) -> IouType:
        return "bbox"

    def pairs(self, groups: Groups, rules: Rules, crowd: Bools) -> Iterator[Pairs]:
        found, truth = corners(groups.detections), corners(groups.gt)
        if not rules.probiou:
            yield from _exact_pairs(groups, found, truth, crowd)
            return
        found, truth = gaussians(found), gaussians(truth)
        reaches = (probiou_reach_xyxy(each, groups.floor) for each in (found, truth))
        for positions, rows, objects, _ in _meeting(groups, *reaches):
            yield Pairs(positions, objects, probiou(found[rows], truth[objects]))

    def candidates(self, gt: GroundTruth, found: Detections, options: InputOptions) -> Iterator[Candidate]:
        return angle_repairs(gt, found)

    def outline(self, rows: GroundTruth | Detections, row: int) -> list[Floats]:
        return [] if rows.corners is None else [rows.corners[row, [0, 1, 2, 3, 0]]]

    def hashed(self, gt: GroundTruth) -> list[bytes | NDArray[Any]]:
        return [*super().hashed(gt), corners(gt)]


GEOMETRY = RotatedBoxes


def _exact_pairs(groups: Groups, found: Floats, truth: Floats, crowd: Bools) -> Iterator[Pairs]:
    """Measure only the pairs whose areas, and whose upright boxes, leave room for enough overlap."""
    found_area, truth_area = areas(found), areas(truth)
    for positions, rows, objects, room in _meeting(groups, extents_xyxy(found), extents_xyxy(truth)):
        own, other, inside = found_area[rows], truth_area[objects], crowd[objects]
        most = np.minimum(room, np.minimum(own, other))
        near = np.flatnonzero(most >= groups.floor * np.where(inside, own, own + other - most))
        for start in range(0, len(near), _CLIPPED_AT_ONCE):
            part = near[start : start + _CLIPPED_AT_ONCE]
            first, second = found.take(rows[part], axis=0), truth.take(objects[part], axis=0)
            shared = np.minimum(shared_area(first, second), most[part])
            shared[self_crossing(first) | self_crossing(second)] = 0
            union = np.where(inside[part], own[part], own[part] + other[part] - shared)
            iou = np.divide(shared, union, out=np.zeros(len(part)), where=union > 0)
            yield Pairs(positions[part], objects[part], iou.round(_DECIMALS))


def _meeting(groups: Groups, found_xyxy: Floats, truth_xyxy: Floats) -> Iterator[tuple[Ints, Ints, Ints, Floats]]:
    """Yield the positions, rows and objects of the pairs whose boxes meet, and the area that those share."""
    if not groups.counts.any():
        return
    ranking, first = groups.ranking, first_of_run(groups.group)
    nearby = expand_ranges(groups.starts[first], groups.counts[first])
    positions, group = ranking.by_group[nearby], ranking.groups[nearby]
    rows, truth = ranking.rows[positions], truth_xyxy.take(groups.objects, axis=0)
    left, right = found_xyxy[rows, 0], found_xyxy[rows, 2]
    # A detection that meets an object has its centre within half of the group's widest detection from it.
    starts = np.flatnonzero(first_of_run(group))
    widest = np.maximum.reduceat(right - left, starts)[np.searchsorted(group[starts], groups.group) % len(starts)]
    widened = to_xywh(truth + widest[:, None] * [-0.5, 0, 0.5, 0], "xyxy")
    order, starts, counts = windows(groups, (left + right) / 2, group, widened)
    positions, rows = positions[order], rows[order]
    found, truth = found_xyxy.take(rows, axis=0).T.copy(), truth.T.copy()
    for part in track(list(batches(counts, _BATCH)), "Comparing rotated boxes"):
        at = expand_ranges(starts[part], counts[part])
        slots = np.repeat(np.arange(part.start, part.stop), counts[part])
        room = np.ones(len(at))
        for low, high in ((1, 3), (0, 2)):
            length = np.minimum(found[high][at], truth[high][slots]) - np.maximum(found[low][at], truth[low][slots])
            kept = np.flatnonzero((length > 0) | (groups.floor <= 0))
            at, slots, room = at[kept], slots[kept], room[kept] * np.maximum(length[kept], 0)
        yield positions[at], rows[at], groups.objects[slots], room
