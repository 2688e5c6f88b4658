"""Rotated boxes, and any other quadrilaterals that do not cross themselves: their overlap, and misread angles."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints, batches, expand_ranges, first_of_run
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.options import Angles, InputOptions, IouType
from cocobridge._core.progress import track
from cocobridge._core.shapes.boxes import extents_xyxy, to_xywh
from cocobridge._core.shapes.corners import RADIANS, areas, corners, self_crossing, tilted, upright_xywh
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.rules import Rules
from cocobridge._geometry.bbox import windows

_BATCH = 2**15
_CLIPPED_AT_ONCE = 2**10
_DECIMALS = 12
"""Rounding to this many decimals makes an IoU of one half exactly 0.5, at any angle."""

_LEAST_DISTANCE, _MOST_DISTANCE = 1e-7, 100
_TINY = 1e-300

Rows = TypeVar("Rows", GroundTruth, Detections)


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


def shared_area(first: Floats, second: Floats) -> Floats:
    """Return the exact area common to two quadrilaterals, convex or concave.

    A polygon is the signed sum of the strips under its sides. What two polygons share is therefore half the signed sum,
    over every pair of sides, of the area between the two. That is continuous in every corner, so sides that touch or
    coincide are no special case, as they are when one polygon is clipped by the other.
    """
    origin = first[:, :1]
    one = [each[:, None] for each in _sides(first - origin)]
    other = [each[None] for each in _sides(second - origin)]
    left, right = np.maximum(one[0], other[0]), np.minimum(one[1], other[1])
    width = np.maximum(right - left, 0)
    start = one[2] + (left - one[0]) * one[3] - other[2] - (left - other[0]) * other[3]
    end = start + width * (one[3] - other[3])
    apart = np.abs(start) + np.abs(end)
    between = width * (apart + 2 * np.minimum(start * end, 0) / (apart + _TINY))  # Less where the sides cross.
    return np.asarray(np.abs((between * one[4] * other[4]).sum(axis=(0, 1))) / 4)


def _sides(corners: Floats) -> list[Floats]:
    """Return, by side and row: x at the left end and at the right, y at the left, the slope, and the direction."""
    x, y = np.ascontiguousarray(corners.T)
    next_x, next_y = np.roll(x, -1, axis=0), np.roll(y, -1, axis=0)
    run = next_x - x
    slope = (next_y - y) / np.where(np.abs(run) < 1e-30, np.inf, run)
    return [np.minimum(x, next_x), np.maximum(x, next_x), np.where(run > 0, y, next_y), slope, np.sign(run)]


def gaussians(rectangles: Floats) -> Floats:
    """Return the mean x and y, the variances in x and y, and the covariance of a point within each rectangle."""
    first, second, third, fourth = rectangles.transpose(1, 2, 0)
    along, across = (second - first + third - fourth) / 2, (fourth - first + third - second) / 2
    covariance = along[0] * along[1] + across[0] * across[1]
    return np.column_stack([*(first + second + third + fourth) / 4, *(along**2 + across**2) / 12, covariance / 12])


def probiou(first: Floats, second: Floats) -> Floats:
    """Return 1 minus the Hellinger distance of two `gaussians`, computed from their Bhattacharyya distance."""
    (dx, dy), mean = (first - second).T[:2], (first + second) / 2
    one, other, both = (np.maximum(each[:, 2] * each[:, 3] - each[:, 4] ** 2, 0) for each in (first, second, mean))
    with np.errstate(divide="ignore", invalid="ignore"):
        offset = (mean[:, 3] * dx**2 + mean[:, 2] * dy**2 - 2 * mean[:, 4] * dx * dy) / both
        distance = offset / 8 + np.log(both / np.sqrt(one * other)) / 2
    distance = np.clip(np.nan_to_num(distance, nan=_MOST_DISTANCE), _LEAST_DISTANCE, _MOST_DISTANCE)
    return np.asarray(np.maximum(1 - np.sqrt(1 - np.exp(-distance) + _LEAST_DISTANCE), 0))


def probiou_reach_xyxy(shapes: Floats, floor: float) -> Floats:
    """Return a box for each of the `gaussians`. Two whose boxes do not meet have a ProbIoU below `floor`."""
    distance = -np.log(max(1 - (1 - floor) ** 2, _TINY))
    reach = 2.001 * np.sqrt(distance * shapes[:, 2:4])
    return np.hstack([shapes[:, :2] - reach, shapes[:, :2] + reach])


def angle_repairs(gt: GroundTruth, found: Detections) -> Iterator[Candidate]:
    # Against upright objects, any reading that makes the angles smaller fits better.
    is_telling = gt.corners is not None and tilted(gt.corners).mean() >= 0.25
    for angles in RADIANS if is_telling else ():
        if found.angles not in (None, angles):
            finding = _finding(found, angles)
            if gt.angles and RADIANS[angles] == -RADIANS[found.angles]:  # Two mirror images fit each other alike.
                finding += (
                    f" (if the angles in {gt.source} are the ones that turn the other way, use {flag('gt_angles')} "
                    "instead)"
                )
            yield Candidate("angles", finding, {"angles": angles}, is_one_number=True)
    for angles in RADIANS:
        # Degrees that were read as radians have wrapped around too often to be recovered from the corners.
        if gt.angles not in (None, angles) and abs(RADIANS[angles]) >= abs(RADIANS[gt.angles]):
            factor, finding = RADIANS[angles] / RADIANS[gt.angles], _finding(gt, angles)
            if factor == -1:
                finding += f" (or else the boxes in {found.source} were rotated the wrong way)"
            yield Candidate("angles", finding, {"gt_angles": angles}, _turned(gt, factor), is_one_number=True)
    for factor, how in ((1, "rotated by 90 degrees"), (-1, "mirrored and rotated by 90 degrees")):
        if found.corners is not None and (is_telling or factor == 1):
            yield Candidate(
                "angles",
                f"The rotated boxes in {found.source} look {how} about their centres, compared with those in "
                f"{gt.source}",
                alter=partial(_turned, factor=factor, further=np.pi / 2),
                remedy="One of the two has its width and height swapped, or measures its angles from the other axis.",
                is_one_number=True,
            )
    if found.angles:
        finding = f"The rotated boxes in {found.source} look like they start with a corner, not with the centre"
        yield Candidate("box-format", finding, {"box_format": "xywh"})
    elif found.corners is not None:
        yield Candidate(
            "angles",
            f"The corners in {found.source} look like they were rotated the wrong way",
            alter=lambda each: _turned(each, -1),
            remedy="Negate the angle when you compute the corners. Detectron2's angles turn anticlockwise, and most "
            "others turn clockwise.",
            is_one_number=True,
        )


def _finding(rows: GroundTruth | Detections, angles: Angles) -> str:
    return f"The angles in {rows.source} look like {angles}, not like {rows.angles}"


def without_angles(rows: Rows) -> Rows:
    """Lay each shape on its longer side about its centre, as an upright box."""
    points = corners(rows)
    sides = -np.sort(-np.linalg.norm(points[:, [1, 3]] - points[:, :1], axis=2))
    boxes = np.hstack([points.mean(axis=1) - sides / 2, sides])
    if isinstance(rows, GroundTruth):
        return replace(rows, corners=None, boxes_xywh=boxes)
    return replace(rows, corners=None, given_boxes_xywh=boxes)


def _turned(rows: Rows, factor: float, further: float = 0) -> Rows:
    """Multiply the angle of each shape's first side and add to it, turning the shape about its centre."""
    assert rows.corners is not None
    points = rows.corners @ np.array([1, 1j])
    centre, angle = points.mean(axis=1, keepdims=True), np.angle(points[:, 1:2] - points[:, :1])
    points = centre + (points - centre) * np.exp(1j * (angle * (factor - 1) + further))
    corners = np.stack([points.real, points.imag], axis=2)
    if isinstance(rows, GroundTruth):
        return replace(rows, corners=corners, boxes_xywh=upright_xywh(corners))
    return replace(rows, corners=corners, given_boxes_xywh=upright_xywh(corners))
