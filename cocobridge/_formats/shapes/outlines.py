"""The shapes that labelling tools draw, as points in pixels. Angles turn clockwise as seen on the image."""

import math
from collections.abc import Sequence

import numpy as np

from cocobridge._model.arrays import Floats

_ELLIPSE_POINTS = 360
_CURVE_POINTS = 16


def rectangle(left: float, top: float, right: float, bottom: float) -> Floats:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], dtype=np.float64)


def ellipse(x: float, y: float, across: float, down: float) -> Floats:
    angles = [2 * math.pi * step / _ELLIPSE_POINTS for step in range(_ELLIPSE_POINTS)]
    return np.array([[x + across * math.cos(angle), y + down * math.sin(angle)] for angle in angles])


def turned(points: Floats, radians: float, pivot: Floats | None = None) -> Floats:
    """Turn about the pivot, or else the centre."""
    if not radians:
        return points
    with np.errstate(invalid="ignore", over="ignore"):  # What is not finite is refused later.
        cos, sin, centre = np.cos(radians), np.sin(radians), points.mean(axis=0) if pivot is None else pivot
        return np.asarray((points - centre) @ np.array([[cos, sin], [-sin, cos]]) + centre)


def flattened(vertices: Sequence[Sequence[float]], kinds: str) -> Floats:
    """Follow a closed path, in which two vertices of the kind "C" are the control points of a cubic Bézier curve."""
    points, kinds = np.array([*vertices, *vertices[:1]], dtype=np.float64).reshape(-1, 2), kinds[: len(vertices)]
    t = np.linspace(0, 1, _CURVE_POINTS, endpoint=False)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    parts, at = [points[:0]], 0
    while at < len(vertices):
        curved = kinds[at + 1 : at + 3] == "CC"
        parts.append(weights @ points[at : at + 4] if curved else points[at : at + 1])
        at += 3 if curved else 1
    return np.concatenate(parts)


def enclosed_area(points: Floats) -> float:
    with np.errstate(invalid="ignore", over="ignore"):
        x, y = points.T
        return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2
