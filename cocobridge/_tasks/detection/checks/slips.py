"""Slips in a conversion or in post-processing that no option undoes. Each is a map of the boxes' corners."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.options import BoxFormat
from cocobridge._core.shapes.boxes import CORNER_ORDERS, from_xywh
from cocobridge._engine.candidates import Candidate
from cocobridge._tasks.detection.checks.frames import common_scale

Move = Callable[[Floats, Floats, Floats, Floats], tuple[Floats, Floats]]
"""From x, y and the image's width and height to the right x and y."""

_EXIF = "Turn each photo as its EXIF tag says before predicting, if the labelling tool did; otherwise neither."
_MOVES: tuple[tuple[str, str, Move], ...] = (
    ("are for the image turned anticlockwise", _EXIF, lambda x, y, w, h: (w - y, x)),
    ("are for the image turned clockwise", _EXIF, lambda x, y, w, h: (y, h - x)),
    # A camera stores every photo lying down, and the tag stands the upright ones up.
    (
        "are for upright photos lying on their side",
        _EXIF,
        lambda x, y, w, h: (np.where(w < h, w - y, x), np.where(w < h, x, y)),
    ),
    ("are for the image turned by 180 degrees", _EXIF, lambda x, y, w, h: (w - x, h - y)),
    ("are mirrored", "Undo the flip of the input.", lambda x, y, w, h: (w - x, y)),
    ("count y from the bottom", "Count it from the top.", lambda x, y, w, h: (x, h - y)),
    (
        "were scaled with the image's width and height swapped",
        "Give the post-processing the sizes in its own order; target_sizes is height, width.",
        lambda x, y, w, h: (x * w / h, y * h / w),
    ),
    (
        "were scaled by the image's size from an input that was padded to a square",
        "Scale both axes by the image's longer side.",
        lambda x, y, w, h: (x * np.maximum(w, h) / w, y * np.maximum(w, h) / h),
    ),
)


def slips(gt: GroundTruth, found: Detections, layout: BoxFormat) -> Iterator[Candidate]:
    """`layout` is how the boxes were read."""
    subject, sizes_wh = f"The boxes in {found.source}", gt.images.sizes_wh
    for order, columns in CORNER_ORDERS.items():
        corners = from_xywh(found.boxes_xywh, layout)[:, columns]
        if (corners[:, 2:] >= corners[:, :2] - 1e-6).all():
            finding, alter = f"{subject} are corners in the order {order}", partial(_reordered, layout, columns)
            yield Candidate("misplaced-boxes", finding, alter=alter, remedy="Write them as x1 y1 x2 y2.")
    if (sizes_wh[found.image] > 0).all():
        for finding, remedy, move in _MOVES:
            alter = partial(_moved, sizes_wh, move)
            yield Candidate("misplaced-boxes", f"{subject} {finding}", alter=alter, remedy=remedy)
    elif (scale := common_scale(gt, found)) is not None:
        finding = (
            f"{subject} are in a resized frame, about {scale[0]:.2g} times as wide and {scale[1]:.2g} times as high"
        )
        remedy = "Scale them to the image, whose size the ground truth does not state."
        yield Candidate("resized-frame", finding, alter=partial(_scaled, scale), remedy=remedy, estimated=True)


def _scaled(by: Floats, found: Detections) -> Detections:
    return _with_corners(found, from_xywh(found.boxes_xywh, "xyxy").reshape(-1, 2, 2) / by)


def _reordered(layout: BoxFormat, columns: list[int], found: Detections) -> Detections:
    return _with_corners(found, from_xywh(found.boxes_xywh, layout)[:, columns].reshape(-1, 2, 2))


def _moved(sizes_wh: Floats, move: Move, found: Detections) -> Detections:
    corners, sizes = from_xywh(found.boxes_xywh, "xyxy"), sizes_wh[found.image]
    return _with_corners(found, np.dstack(move(corners[:, ::2], corners[:, 1::2], sizes[:, :1], sizes[:, 1:])))


def _with_corners(found: Detections, corners: Floats) -> Detections:
    sides = np.ptp(corners, axis=1)
    return replace(found, given_boxes_xywh=np.hstack([corners.min(axis=1), sides]), area=sides.prod(axis=1))
