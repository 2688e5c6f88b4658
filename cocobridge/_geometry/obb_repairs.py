"""Angles in another unit or direction than they are read in."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.options import Angles
from cocobridge._core.shapes.corners import RADIANS, tilted, upright_xywh
from cocobridge._engine.candidates import Candidate

Side = TypeVar("Side", GroundTruth, Detections)


def angle_repairs(gt: GroundTruth, found: Detections) -> Iterator[Candidate]:
    # Against upright objects, any reading that makes the angles smaller fits better.
    is_telling = gt.corners is not None and tilted(gt.corners).mean() >= 0.25
    for angles in RADIANS if is_telling else ():
        if found.angles not in (None, angles):
            finding = _finding(found, angles)
            if gt.angles and RADIANS[angles] == -RADIANS[found.angles]:  # Two mirror images fit each other alike.
                finding += (
                    f", unless it is those in {gt.source} that turn the other way, which needs --gt-angles instead"
                )
            yield Candidate("angles", finding, {"angles": angles}, is_one_number=True)
    for angles in RADIANS:
        # Degrees that were read as radians have gone round too often to be told from the corners.
        if gt.angles not in (None, angles) and abs(RADIANS[angles]) >= abs(RADIANS[gt.angles]):
            factor, finding = RADIANS[angles] / RADIANS[gt.angles], _finding(gt, angles)
            if factor == -1:
                finding += f", unless it is the boxes in {found.source} that were turned the wrong way"
            yield Candidate("angles", finding, {"gt_angles": angles}, _turned(gt, factor), is_one_number=True)
    if found.angles:
        finding = f"The rotated boxes in {found.source} look like they start with a corner, not with the centre"
        yield Candidate("box-format", finding, {"box_format": "xywh"})
    elif found.corners is not None:
        yield Candidate(
            "angles",
            f"The corners in {found.source} look like they were turned the wrong way",
            alter=lambda each: _turned(each, -1),
            remedy="Negate the angle where they are computed: Detectron2's turns anticlockwise, most others clockwise.",
            is_one_number=True,
        )


def _finding(rows: GroundTruth | Detections, angles: Angles) -> str:
    return f"The angles in {rows.source} look like {angles}, not like {rows.angles}"


def _turned(rows: Side, factor: float) -> Side:
    """Multiply the angle of each shape's first side, turning the shape about its centre."""
    assert rows.corners is not None
    points = rows.corners @ np.array([1, 1j])
    centre, angle = points.mean(axis=1, keepdims=True), np.angle(points[:, 1:2] - points[:, :1])
    points = centre + (points - centre) * np.exp(1j * angle * (factor - 1))
    corners = np.stack([points.real, points.imag], axis=2)
    if isinstance(rows, GroundTruth):
        return replace(rows, corners=corners, boxes_xywh=upright_xywh(corners))
    return replace(rows, corners=corners, given_boxes_xywh=upright_xywh(corners))
