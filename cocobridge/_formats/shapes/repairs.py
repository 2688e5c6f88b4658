"""Put detections on their images, with the corrections that options ask for. None is ever applied unasked."""

import re
from dataclasses import replace

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._formats.raw import Predictions
from cocobridge._formats.shapes.pixels import check_numbers, to_pixels
from cocobridge._model import limits
from cocobridge._model.arrays import Floats, Ints
from cocobridge._model.columns import Detections, GroundTruth, Images
from cocobridge._model.duplicates import repeated_rows
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.masks import Masks, decode
from cocobridge._model.options import InputOptions


def place(predictions: Predictions, image: Ints, label: Ints, gt: GroundTruth, options: InputOptions) -> Detections:
    """Convert to pixels, check every value, and correct. Rows with a negative label are left out."""
    relative = predictions.relative if options.relative is None else options.relative
    predictions = replace(predictions, box_format=options.box_format or predictions.box_format, relative=relative)
    if not len(predictions.scores):
        points = None if gt.keypoints is None else np.empty((0, *gt.keypoints.shape[1:]))
        predictions = replace(predictions, boxes=np.empty((0, 4)), segmentations=[], keypoints=points)
    boxes, area, masks, keypoints = to_pixels(predictions, image, gt.images, options.shape, option="box_format")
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
        seen=np.ones(len(gt.images), dtype=bool),
        source=predictions.source,
        format=predictions.format,
        mapping=f"boxes as {'relative ' * relative}{predictions.box_format}",
    )
    return _repair(detections.take(label >= 0) if label.min(initial=0) < 0 else detections, gt.images, options)


def _repair(detections: Detections, images: Images, options: InputOptions) -> Detections:
    if options.percent_scores:
        detections = replace(detections, score=detections.score / 100)
    if options.resize_masks and detections.masks is not None:
        masks = resize_masks(detections.masks, images.sizes_wh[detections.image])
        detections = replace(
            detections, masks=masks, area=masks.areas if detections.given_boxes_xywh is None else detections.area
        )
    if options.input_size:
        detections = _leave_network_frame(detections, images, options.input_size, options.letterbox)
    if options.drop_duplicates:
        detections = detections.take(~repeated_rows(detections))
    return detections


def resize_masks(masks: Masks, image_sizes_wh: Floats) -> Masks:
    """Stretch every run-length mask that is not of its image's size, by nearest neighbour."""
    wanted_hw = image_sizes_wh[:, ::-1].astype(np.int64)
    pixels = image_sizes_wh.prod(axis=1)
    rows = np.flatnonzero(
        (masks.sizes_hw != wanted_hw).any(axis=1) & (wanted_hw > 0).all(axis=1) & (pixels <= limits.MASK_PIXELS)
    )
    shapes, sizes_hw, areas = masks.shapes.copy(), masks.sizes_hw.copy(), masks.rle_areas.copy()
    for row, rle in zip(rows, masks.rles(rows), strict=True):
        down, across = (
            ((np.arange(new) + 0.5) * old / new).astype(np.int64)
            for old, new in zip(rle["size"], wanted_hw[row], strict=True)
        )
        stretched = np.asfortranarray(decode(rle)[down][:, across])
        shapes[row], sizes_hw[row], areas[row] = (
            mask_api.encode(stretched)["counts"].decode(),
            wanted_hw[row],
            stretched.sum(),
        )
    return Masks(shapes, sizes_hw, areas, masks.degenerate)


def _leave_network_frame(detections: Detections, images: Images, input_size: str, letterbox: str | None) -> Detections:
    """Undo the resize, and the padding if any, that brought each image to the network's input size."""
    size = re.fullmatch(r"([1-9]\d{0,5})(?:[xX]([1-9]\d{0,5}))?", str(input_size))
    if not size:
        raise OptionError(
            f"--input-size is {input_size!r}; give width and height in pixels, such as 640x640.",
            fix={"input_size": ...},
        )
    frame = np.array([size[1], size[2] or size[1]], dtype=np.float64)
    sizes = images.sizes_wh[detections.image]
    if (sizes <= 0).any():
        raise InputError(
            "--input-size needs the size of every image. Add them to the ground truth, or pass --image-dir.",
            fix={"image_dir": ...},
        )
    if letterbox == "turned":
        frame = np.where(sizes[:, :1] >= sizes[:, 1:], np.sort(frame)[::-1], np.sort(frame))
    scale = frame / sizes
    if letterbox:
        scale = scale.min(axis=1, keepdims=True).repeat(2, axis=1)
    padding = (frame - sizes * scale) / 2 * (letterbox == "centre")
    if (boxes := detections.given_boxes_xywh) is not None:
        boxes = np.hstack([(boxes[:, :2] - padding) / scale, boxes[:, 2:] / scale])
        detections = replace(detections, given_boxes_xywh=boxes, area=boxes[:, 2] * boxes[:, 3])
    if (points := detections.keypoints) is not None:
        moved = (points[..., :2] - padding[:, None]) / scale[:, None]
        detections = replace(detections, keypoints=np.concatenate([moved, points[..., 2:]], axis=2))
    return detections
