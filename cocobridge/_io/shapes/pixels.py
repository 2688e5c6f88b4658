"""Bring a reader's boxes, masks and keypoints into pixels, and refuse the ones that make no sense."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import Images
from cocobridge._core.errors import InputError, InvalidValueError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import Angles, Shape
from cocobridge._core.shapes.boxes import corner_order, extents_xyxy, from_xywh, to_xywh
from cocobridge._core.shapes.corners import RADIANS, areas, corners_of, tilted, upright_xywh
from cocobridge._core.shapes.masks import Masks
from cocobridge._io.files.image_files import needs_images
from cocobridge._io.raw import Rows
from cocobridge._io.shapes import rotated
from cocobridge._io.shapes.masks import build_masks


class Shapes(NamedTuple):
    boxes_xywh: Floats | None
    """None if masks stand in for all of them."""
    area: Floats
    """The area of the box, or else of the mask, or else of the keypoints' extent, as pycocotools does for results."""
    masks: Masks | None
    keypoints: Floats | None
    corners: Floats | None = None
    angles: Angles | None = None
    findings: tuple[Finding, ...] = ()


def to_pixels(rows: Rows, image: Ints, images: Images, shape: Shape | None, *, option: str) -> Shapes:
    """`image` indexes `images` for each row. `option` is the one that names another box layout."""
    drawn = None
    if rows.boxes is not None and rows.boxes.shape[1] > 4:
        shapes = _rotated_boxes(rows, rows.boxes, image, images, shape, option)
    elif (drawn := rotated.quadrilaterals(rows, shape)) or shape == "rotated boxes":
        shapes = _with_polygons(rows, drawn, image, images, shape, option)
    else:
        return _upright(rows, image, images, shape, option)
    assert shapes.corners is not None
    found = []
    if shape == "rotated boxes":
        found = rotated.check_outlines(shapes.corners, rows)
        if len(image) and drawn is None and rows.boxes is not None and rows.boxes.shape[1] == 4:
            found.append(rotated.not_rotated(rows.source))
    elif shape == "boxes" and (shapes.angles or tilted(shapes.corners).any()):
        found = [rotated.scored_upright(rows.source)]
    return shapes._replace(findings=(*shapes.findings, *found))


def _rotated_boxes(rows: Rows, table: Floats, image: Ints, images: Images, shape: Shape | None, option: str) -> Shapes:
    """Read five numbers a row, or eight."""
    _check_present(replace(rows, keypoints=None), None, shape)
    check_numbers(table, rows, "the box")
    scale = _known_sizes(rows, image, images)[:, None] if rows.relative else 1
    angles, findings = None, []
    if table.shape[1] == 5:
        sides = (_checked_xywh(rows, table[:, :4], option).reshape(-1, 2, 2) * scale).reshape(-1, 4)
        angles = rows.angles or "degrees-anticlockwise"
        corners, area = corners_of(sides, table[:, 4] * RADIANS[angles]), sides[:, 2] * sides[:, 3]
        if rows.angles is None:
            findings = rotated.check_unit(table[:, 4], rows, option.replace("box_format", "angles"))
    else:
        corners = table.reshape(-1, 4, 2) * scale
        area = areas(corners)
    boxes = upright_xywh(corners)
    area = boxes[:, 2] * boxes[:, 3] if shape == "boxes" else area
    return Shapes(boxes, area, None, None, corners, angles, tuple(findings))


def _with_polygons(
    rows: Rows, drawn: tuple[Floats, Bools] | None, image: Ints, images: Images, shape: Shape | None, option: str
) -> Shapes:
    """Add corners to rows that are polygons of four, or else upright boxes."""
    points, has_points = drawn or (np.empty((0, 4, 2)), np.zeros(len(image), dtype=bool))
    corners = np.zeros((len(image), 4, 2))
    corners[has_points] = points
    check_numbers(corners, rows, "the polygon")
    if shape == "rotated boxes":  # No mask is drawn, so the image's size need not be known.
        own = np.full(len(image), rows.boxes is not None) if rows.has_box is None else rows.has_box
        around = from_xywh(upright_xywh(corners), rows.box_format)
        boxes = around if rows.boxes is None else np.where(own[:, None], rows.boxes, around)
        has_box = None if (own | has_points).all() else own | has_points
        rows = replace(rows, boxes=boxes, has_box=has_box, segmentations=None, keypoints=None)
    shapes = _upright(rows, image, images, shape, option)
    if rows.relative:
        corners *= images.sizes_wh[image][:, None]
    if shapes.boxes_xywh is not None:
        corners[~has_points] = corners_of(shapes.boxes_xywh[~has_points])
    return shapes._replace(corners=corners, area=areas(corners) if shape == "rotated boxes" else shapes.area)


def _upright(rows: Rows, image: Ints, images: Images, shape: Shape | None, option: str) -> Shapes:
    masks, keypoints, boxes = None, rows.keypoints, rows.boxes
    if rows.segmentations is not None:
        masks = build_masks(rows.segmentations, images.sizes_wh[image], rows.where, relative=rows.relative)
    _check_present(rows, masks, shape)
    if keypoints is not None:
        check_numbers(keypoints, rows, "keypoints")
    if boxes is not None:
        boxes = _checked_xywh(rows, boxes, option)
    if rows.relative:
        sizes = _known_sizes(rows, image, images)
        boxes = None if boxes is None else (boxes.reshape(-1, 2, 2) * sizes[:, None]).reshape(-1, 4)
        keypoints = None if keypoints is None else keypoints * np.c_[sizes, np.ones(len(sizes))][:, None]

    if boxes is not None and rows.has_box is None:
        return Shapes(boxes, boxes[:, 2] * boxes[:, 3], masks, keypoints)
    if masks is not None and not masks.missing.all():
        if boxes is None:
            return Shapes(None, masks.areas, masks, keypoints)
        outlines, area = masks.boxes_xywh, masks.areas
    else:
        assert keypoints is not None
        outlines = to_xywh(extents_xyxy(keypoints), "xyxy")
        area = outlines[:, 2] * outlines[:, 3]
    if boxes is not None and rows.has_box is not None:
        outlines = np.where(rows.has_box[:, None], boxes, outlines)
        area = np.where(rows.has_box, boxes[:, 2] * boxes[:, 3], area)
    return Shapes(outlines, area, masks, keypoints)


def check_numbers(values: Floats, rows: Rows, what: str, limit: float = limits.COORDINATE) -> None:
    """Refuse NaN, infinity and absurd magnitudes."""
    if values.size and not (-limit <= values.min() and values.max() <= limit):
        row = int(np.nonzero(~(np.abs(values) <= limit))[0][0])
        shown = values[row].ravel()[:12].tolist() if values.ndim > 1 else values[row]
        raise InvalidValueError(
            f"{rows.where(row)}: {what} {shown} must be finite (no NaN or infinity) and within {limit:g} of 0. Remove "
            "the record, or correct the code that wrote it."
        )


def _checked_xywh(rows: Rows, boxes: Floats, option: str) -> Floats:
    if rows.has_box is not None:
        boxes = np.where(rows.has_box[:, None], boxes, 0)
    check_numbers(boxes, rows, "the box")
    boxes_xywh = to_xywh(boxes, rows.box_format)
    if len(boxes) and min(boxes_xywh[:, 2].min(), boxes_xywh[:, 3].min()) < 0:
        negative = np.flatnonzero((boxes_xywh[:, 2:] < 0).any(axis=1))
        advice = "Correct the conversion that wrote them."
        if rows.box_format == "xyxy":
            sizes, centres = (flag(**{option: layout}) for layout in ("xywh", "cxcywh"))
            advice = f"If they are x, y, width, height, pass {sizes}. If they start with the centre, pass {centres}."
        if rows.box_format == "xyxy" and 2 * len(negative) > len(boxes) and (order := corner_order(boxes)):
            advice = (
                f"All the boxes would be valid as corners in the order {order}. If that is their order, write them as "
                f"x1 y1 x2 y2. {advice}"
            )
        raise InvalidValueError(
            f"{rows.where(int(negative[0]))}: the box {boxes[negative[0]].tolist()}, read as {rows.box_format}, has a "
            f"negative width or height ({len(negative):,} of {counted(len(boxes), 'box', 'boxes')}). {advice}",
            fix={option: ...} if rows.box_format == "xyxy" else None,
        )
    return boxes_xywh


def _check_present(rows: Rows, masks: Masks | None, shape: Shape | None) -> None:
    count = len(rows.images.index)
    no_mask = np.ones(count, dtype=bool) if masks is None else masks.missing
    if shape == "masks" and no_mask.any():
        raise InputError(
            f"{rows.where(int(no_mask.argmax()))} has no segmentation (no mask in {no_mask.sum():,} of "
            f"{counted(count, 'record')}). Add the masks, or score boxes with {flag(iou_type='bbox')}.",
            fix={"iou_type": "bbox"},
        )
    if shape == "keypoints" and rows.keypoints is None:
        raise InputError(
            f"{rows.source} has no keypoints. Score boxes with {flag(iou_type='bbox')}.", fix={"iou_type": "bbox"}
        )
    if rows.keypoints is None and (rows.boxes is None or rows.has_box is not None):
        shapeless = no_mask if rows.has_box is None else no_mask & ~rows.has_box
        if shapeless.any():
            raise InputError(
                f"{rows.where(int(shapeless.argmax()))} has no bbox, segmentation or keypoints. Give it one."
            )


def _known_sizes(rows: Rows, image: Ints, images: Images) -> Floats:
    sizes = images.sizes_wh[image]
    if (sizes <= 0).any():
        row = int((sizes <= 0).any(axis=1).argmax())
        name = images.called(image[row])
        raise needs_images(f"{rows.where(row)}: the box is in fractions of image {name!r}, whose size is unknown.")
    return sizes
