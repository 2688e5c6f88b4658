"""Rotated boxes as arrays of rows by four corners by (x, y). The corners go round the shape, in either direction."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.options import Angles
from cocobridge._core.shapes.boxes import extents_xyxy, to_xywh

RADIANS: dict[Angles, float] = {
    "degrees-anticlockwise": -np.pi / 180,
    "degrees-clockwise": np.pi / 180,
    "radians-clockwise": 1,
    "radians-anticlockwise": -1,
}
"""How far an angle of 1 turns a box clockwise, as seen on the image."""
_BEFORE = [3, 0, 1, 2]


def corners(rows: GroundTruth | Detections) -> Floats:
    """Return each row's four corners, which for an upright box are its own."""
    return corners_of(rows.boxes_xywh) if rows.corners is None else rows.corners


def corners_of(boxes_xywh: Floats, radians: Floats | float = 0) -> Floats:
    """Turn each box clockwise about its centre. The side from the first corner to the second is the width."""
    x, y, width, height = boxes_xywh.T
    cos, sin = np.cos(radians) / 2, np.sin(radians) / 2
    corners = np.empty((len(x), 4, 2))
    axes = [(x + width / 2, width * cos, -height * sin), (y + height / 2, width * sin, height * cos)]
    for axis, (centre, along, across) in enumerate(axes):
        for corner, offset in enumerate([-along - across, along - across, along + across, across - along]):
            corners[:, corner, axis] = centre + offset
    return corners


def upright_xywh(corners: Floats) -> Floats:
    return to_xywh(extents_xyxy(corners), "xyxy")


def areas(corners: Floats) -> Floats:
    """That is half the cross product of the diagonals."""
    x, y = corners.T
    return np.asarray(np.abs((x[2] - x[0]) * (y[3] - y[1]) - (y[2] - y[0]) * (x[3] - x[1])) / 2)


def tilted(corners: Floats) -> Bools:
    """Mark the shapes that fill clearly less than their upright box."""
    return np.asarray(areas(corners) < 0.99 * upright_xywh(corners)[:, 2:].prod(axis=1))


def turns(corners: Floats) -> Floats:
    """Return, by corner and row, twice the signed area of the triangle between a corner and its neighbours."""
    points = np.ascontiguousarray(corners.T)
    dx, dy = points - points[:, _BEFORE]
    return np.asarray(dx[_BEFORE] * dy - dy[_BEFORE] * dx)


def self_crossing(corners: Floats) -> Bools:
    """A convex outline turns one way four times, a concave one three times, and one that crosses itself twice."""
    signs = np.sign(turns(corners))
    return np.asarray(signs.all(axis=0) & (signs.sum(axis=0) == 0))


def smallest_rectangles(corners: Floats) -> Floats:
    """Return the rectangle of least area around each shape. One of its sides runs through two of the corners."""
    direction, left, top, right, bottom = _frames(corners)
    least = ((right - left) * (bottom - top)).argmin(axis=0), np.arange(len(corners))
    ends = [(left, top), (right, top), (right, bottom), (left, bottom)]
    points = np.column_stack([(x[least] + 1j * y[least]) * direction[least] for x, y in ends])
    return np.stack([points.real, points.imag], axis=2)


def two_smallest_rectangles(corners: Floats) -> Bools:
    """Mark the shapes that have two. That happens where three corners span both."""
    direction, left, top, right, bottom = _frames(corners)
    area = (right - left) * (bottom - top)
    least = area.argmin(axis=0), np.arange(len(corners))
    apart = np.abs((direction / direction[least]) ** 4 - 1) > 4 * np.radians(0.1)
    return np.asarray((apart & (area < area[least] * (1 + 1e-6))).any(axis=0))


def _frames(corners: Floats) -> tuple[NDArray[np.complex128], Floats, Floats, Floats, Floats]:
    """Return, by pair of corners and row, their direction and the shape's extent once that is turned to the right."""
    points = (corners @ np.array([1, 1j])).T
    direction = np.exp(1j * np.angle([second - first for first, second in combinations(points, 2)]))
    turned = points[:, None] / direction
    return direction, turned.real.min(axis=0), turned.imag.min(axis=0), turned.real.max(axis=0), turned.imag.max(axis=0)
