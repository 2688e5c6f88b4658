"""Two measures of how much rotated boxes overlap, each for two columns of shapes, row by row."""

import numpy as np

from cocobridge._core.arrays import Floats

_LEAST_DISTANCE, _MOST_DISTANCE = 1e-7, 100
_TINY = 1e-300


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
    """Return 1 less the Hellinger distance of two `gaussians`, by way of their Bhattacharyya distance."""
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
