"""The layouts of a box's four numbers, and the box around keypoints."""

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.options import BoxFormat

LARGEST_FRACTION = 2.0
"""Unclipped boxes reach a little past their image, but no real box in pixels is this small."""

_BLOCK_ROWS = 2**10

LAYOUTS: dict[BoxFormat, str] = {
    "xywh": "a corner and a size (xywh)",
    "xyxy": "corners (xyxy)",
    "cxcywh": "a centre and a size (cxcywh)",
    "yxyx": "corners with y first (yxyx)",
}

CORNER_ORDERS = {"x1 x2 y1 y2": [0, 2, 1, 3], "x1 y2 x2 y1": [0, 3, 2, 1], "x2 y1 x1 y2": [2, 1, 0, 3]}
"""Conversion bugs, which no format has, and the columns in which each leaves x1, y1, x2 and y2."""


def corner_order(boxes: Floats) -> str | None:
    """Return a conversion bug under which all these numbers are corners."""
    fitting = (name for name, at in CORNER_ORDERS.items() if (boxes[:, at[2:]] >= boxes[:, at[:2]]).all())
    return next(fitting, None)


def to_xywh(boxes: Floats, box_format: BoxFormat) -> Floats:
    if box_format == "xywh":
        return boxes
    if box_format == "yxyx":
        boxes = boxes[:, [1, 0, 3, 2]]
    x, y, third, fourth = boxes.T  # NumPy is several times quicker along columns than along rows of two.
    if box_format == "cxcywh":
        return np.column_stack([x - third / 2, y - fourth / 2, third, fourth])
    return np.column_stack([x, y, third - x, fourth - y])


def from_xywh(boxes_xywh: Floats, box_format: BoxFormat) -> Floats:
    corner, size = boxes_xywh[:, :2], boxes_xywh[:, 2:]
    if box_format in ("xywh", "cxcywh"):
        return boxes_xywh if box_format == "xywh" else np.hstack([corner + size / 2, size])
    corners = np.hstack([corner, corner + size])
    return corners if box_format == "xyxy" else corners[:, [1, 0, 3, 2]]


def extents_xyxy(keypoints: Floats, rows: Ints | None = None) -> Floats:
    """Return the corners of the smallest box around each row's keypoints, or around those of these rows."""
    corners = np.empty((len(keypoints if rows is None else rows), 4))
    for start in range(0, len(corners), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        # NumPy reduces across long rows many times faster than along short ones.
        points = np.ascontiguousarray(keypoints[block if rows is None else rows[block]][..., :2].T)
        corners[block] = np.vstack([points.min(axis=1), points.max(axis=1)]).T
    return corners
