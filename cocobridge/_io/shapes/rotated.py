"""Find the rotated boxes in what a reader hands over: five numbers, eight, or polygons of four corners."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, middle
from cocobridge._core.errors import InputError, InvalidValueError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import Shape
from cocobridge._core.shapes.corners import areas, self_crossing, tilted, turns, upright_xywh
from cocobridge._io.raw import Rows

_SAMPLE = 2000
_ENOUGH_ANGLES = 10


def quadrilaterals(rows: Rows, shape: Shape | None) -> tuple[Floats, Bools] | None:
    """Return the corners of polygons that stand for rotated boxes, and which rows have one.

    Unless rotated boxes are asked for, that takes four corners in every polygon, and rectangles in most.
    """
    asked = shape == "rotated boxes"
    if rows.segmentations is None or shape in ("masks", "keypoints"):
        return None
    drawn, found = np.zeros(len(rows.segmentations), dtype=bool), []
    for row, outline in enumerate(rows.segmentations):
        if not outline:
            continue
        if (points := _four_corners(outline)) is not None:
            drawn[row] = True
            found.append(points)
        elif not asked:
            return None
        else:
            raise InputError(
                f"{rows.where(row)} is a mask or a polygon that does not have four corners, so it is not a rotated "
                f"box. Give it four corners, or score masks with {flag(iou_type='segm')}.",
                fix={"iou_type": "segm"},
            )
    corners = np.array(found, dtype=np.float64).reshape(-1, 4, 2)
    return (corners, drawn) if found and (asked or _mostly_rectangles(corners)) else None


def holds_rotated_boxes(rows: Rows) -> bool:
    """Say whether the rows have angles, or corners that are not those of upright boxes."""
    if rows.has_unread_angles or (rows.boxes is not None and rows.boxes.shape[1] == 5):
        return True
    if rows.boxes is not None and rows.boxes.shape[1] == 8:
        return bool(tilted(rows.boxes.reshape(-1, 4, 2)).any())
    drawn = quadrilaterals(rows, "boxes")
    return drawn is not None and bool(tilted(drawn[0]).any())


def _four_corners(outline: Any) -> Sequence[float] | None:
    """Take one polygon, which may lack its outer list or end with its first point again."""
    if not isinstance(outline, list):
        return None
    points = outline[0] if len(outline) == 1 and isinstance(outline[0], list) else outline
    closed = len(points) == 10 and points[:2] == points[8:]
    return points[:8] if (len(points) == 8 or closed) and list not in map(type, points) else None


def _mostly_rectangles(corners: Floats) -> bool:
    """Say whether most shapes are parallelograms, which is what rectangles become in fractions of the image."""
    first, second, third, fourth = corners[:_SAMPLE].transpose(1, 0, 2)
    with np.errstate(invalid="ignore", over="ignore"):
        gap, size = np.abs(first + third - second - fourth), np.abs(first - third) + np.abs(second - fourth)
        return bool(middle(gap.sum(axis=1) - 0.05 * size.sum(axis=1)) <= 0)


def scored_upright(source: str) -> Finding:
    message = (
        f"{source} holds rotated boxes, but they are scored as upright boxes, so two boxes that merely cross can "
        f"match. Pass {flag(iou_type='obb')} to score them as rotated boxes."
    )
    return Finding("rotated-boxes", message, {"iou_type": "obb"}).as_warning()


def not_rotated(source: str) -> Finding:
    message = (
        f"{source} holds only upright boxes, which are scored as rotated boxes with an angle of 0. If they should have "
        "angles, export them again with five numbers or four corners per box."
    )
    return Finding("upright-boxes", message)


def check_outlines(corners: Floats, rows: Rows) -> list[Finding]:
    """Refuse shapes that cross themselves. One under a pixel thick, which rounding may have twisted, is empty."""
    empty = areas(corners) == 0
    crossing = np.flatnonzero(self_crossing(corners))
    thick = np.abs(turns(corners[crossing])).max(axis=0) > upright_xywh(corners[crossing])[:, 2:].max(axis=1)
    if thick.any():
        row = int(crossing[thick][0])
        raise InvalidValueError(
            f"{rows.where(row)}: the outline through {corners[row].round(3).tolist()} crosses itself ({thick.sum():,} "
            f"of {len(corners):,} do). List the corners in order around the shape, in either direction."
        )
    empty[crossing] = True
    if not empty.any():
        return []
    message = (
        f"{rows.where(int(empty.argmax()))}: the shape has no area, so it can match nothing "
        f"({counted(int(empty.sum()), 'such shape')}). Remove it, or correct its corners."
    )
    return [Finding("empty-shapes", message)]


def check_unit(angles: Floats, rows: Rows, option: str) -> list[Finding]:
    """Notice radians by their range. If both sides use radians they still match, so no trial shows it."""
    if len(angles) < _ENOUGH_ANGLES or np.abs(angles).max() > 2 * np.pi or np.ptp(angles) < 1:
        return []
    message = (
        f"The angles in {rows.source} are read as degrees, but all {len(angles):,} lie between {angles.min():.2f} and "
        f"{angles.max():.2f}, which suggests radians. Pass {flag(**{option: 'radians-clockwise'})}, or "
        f"{flag(**{option: 'degrees-anticlockwise'})} if they really are degrees."
    )
    return [Finding("small-angles", message, {option: "radians-clockwise"})]
