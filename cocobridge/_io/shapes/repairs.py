"""Put detections on their images, with the corrections that options ask for."""

import re
from dataclasses import replace

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints
from cocobridge._core.columns import Detections, GroundTruth, Images
from cocobridge._core.duplicates import repeated_rows
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.options import InputOptions
from cocobridge._core.places import RecordNamer, TakenNamer
from cocobridge._io.raw import Predictions
from cocobridge._io.shapes.masks import build_masks
from cocobridge._io.shapes.pixels import check_numbers, to_pixels


def place(predictions: Predictions, image: Ints, label: Ints, gt: GroundTruth, options: InputOptions) -> Detections:
    """Convert to pixels, check every value, and correct. Rows with a negative label are left out."""
    relative = predictions.relative if options.relative is None else options.relative
    predictions = replace(predictions, box_format=options.box_format or predictions.box_format, relative=relative)
    predictions = replace(predictions, angles=options.angles or predictions.angles)
    if not len(predictions.scores):
        points = None if gt.keypoints is None else np.empty((0, *gt.keypoints.shape[1:]))
        predictions = replace(predictions, boxes=np.empty((0, 4)), segmentations=[], keypoints=points)
    boxes, area, masks, keypoints, corners, angles, findings = to_pixels(
        predictions, image, gt.images, options.shape, option="box_format"
    )
    layout: str = predictions.box_format
    if corners is not None:
        layout = f"{layout} and {angles}" if angles else "four corners"
    check_numbers(predictions.scores, predictions, "the score", np.finfo(np.float32).max.item())
    detections = Detections(
        image=image,
        label=label,
        record=np.arange(len(image)),
        score=predictions.scores,
        given_boxes_xywh=boxes,
        area=area,
        masks=None if masks is None or (len(masks) and masks.missing.all()) else masks,
        keypoints=keypoints,
        corners=corners,
        angles=angles,
        findings=findings,
        seen=np.ones(len(gt.images), dtype=bool),
        source=predictions.source,
        format=predictions.format,
        mapping=f"boxes as relative {layout}" if relative else f"boxes as {layout}",
    )
    return _repair(detections.take(label >= 0) if label.min(initial=0) < 0 else detections, gt.images, options)


def _repair(detections: Detections, images: Images, options: InputOptions) -> Detections:
    if options.percent_scores:
        detections = replace(detections, score=detections.score / 100)
    if options.input_size:
        detections = _leave_network_frame(detections, images, options.input_size, options.letterbox)
    if detections.masks is not None and (options.resize_masks or options.input_size or options.letterbox):
        masks = detections.masks.resized(images.sizes_wh[detections.image], options.letterbox)
        area = masks.areas if detections.given_boxes_xywh is None else detections.area
        detections = replace(detections, masks=masks, area=area)
    if options.drop_duplicates:
        detections = detections.take(~repeated_rows(detections))
    return detections


def _leave_network_frame(detections: Detections, images: Images, input_size: str, letterbox: str | None) -> Detections:
    """Undo the resize, and the padding if any, that brought each image to the network's input size.

    Run-length masks are left as they are: their own size is their frame.
    """
    size = re.fullmatch(r"([1-9]\d{0,5})(?:[xX]([1-9]\d{0,5}))?", str(input_size))
    if not size:
        raise OptionError(
            f"{flag('input_size')} is {input_size!r}; give width and height in pixels, such as 640x640.",
            fix={"input_size": ...},
        )
    frame = np.array([size[1], size[2] or size[1]], dtype=np.float64)
    sizes = images.sizes_wh[detections.image]
    if (sizes <= 0).any():
        raise InputError(
            f"{flag('input_size')} needs the size of every image. Add them to the ground truth, or pass "
            f"{flag('image_dir')}.",
            fix={"image_dir": ...},
        )
    if letterbox == "turned":
        frame = np.where(sizes[:, :1] >= sizes[:, 1:], np.sort(frame)[::-1], np.sort(frame))
    scale = frame / sizes
    if letterbox:
        scale = scale.min(axis=1, keepdims=True).repeat(2, axis=1)
    padding = (frame - sizes * scale) / 2 if letterbox == "centre" else np.zeros_like(scale)
    area = detections.area
    if (boxes := detections.given_boxes_xywh) is not None:
        boxes = np.hstack([(boxes[:, :2] - padding) / scale, boxes[:, 2:] / scale])
        detections = replace(detections, given_boxes_xywh=boxes, area=boxes[:, 2] * boxes[:, 3])
    masks = detections.masks
    if masks is not None and len(rows := np.flatnonzero(np.isnan(masks.rle_areas) & ~masks.missing)):
        polygons = [
            [((np.reshape(part, (-1, 2)) - padding[row]) / scale[row]).ravel().tolist() for part in masks.shapes[row]]
            for row in rows
        ]
        shapes = masks.shapes.copy()
        where = TakenNamer(RecordNamer(f"{detections.source} record"), detections.record[rows])
        shapes[rows] = build_masks(polygons, sizes[rows], where).shapes
        detections = replace(detections, masks=replace(masks, shapes=shapes))
    if (corners := detections.corners) is not None:
        corners = (corners - padding[:, None]) / scale[:, None]
        detections = replace(detections, corners=corners, area=area / scale.prod(axis=1))
    if (points := detections.keypoints) is not None:
        moved = (points[..., :2] - padding[:, None]) / scale[:, None]
        detections = replace(detections, keypoints=np.concatenate([moved, points[..., 2:]], axis=2))
    return detections
