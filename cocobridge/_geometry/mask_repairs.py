"""Masks that are transposed, cropped to their box, or left at the network's size."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cocobridge._core.arrays import Floats, middle
from cocobridge._core.columns import Detections, GroundTruth, Images
from cocobridge._core.options import InputOptions
from cocobridge._core.shapes.masks import Pixels, stretch
from cocobridge._engine.candidates import Candidate, best_boxes
from cocobridge._geometry.bbox import box_iou

Side = TypeVar("Side", GroundTruth, Detections)

_TRANSPOSED = "are transposed, as when run lengths are counted row by row"
_BY_COLUMN = "Encode each as np.asfortranarray(mask), from an array of height by width."


def mask_repairs(gt: GroundTruth, found: Detections, options: InputOptions) -> Iterator[Candidate]:
    assert gt.masks is not None
    assert found.masks is not None
    images, theirs = gt.images, f"The masks in {found.source}"
    if np.isfinite(gt.masks.rle_areas).any() and _agree(_transposed_boxes(gt, images), gt.boxes_xywh):
        finding = f"The masks in {gt.source} {_TRANSPOSED}"
        yield Candidate("transposed-masks", finding, truth=_transposed(gt, images), remedy=_BY_COLUMN, enough=3)
    misfit, sizes_wh = found.masks.misfits(images.sizes_wh[found.image]), images.sizes_wh[gt.image]
    turned, plain = (
        best_boxes(gt, found.image, each) >= 0 for each in (_transposed_boxes(found, images), found.masks.boxes_xywh)
    )
    if turned.sum() > plain.sum() or misfit.any() or not _agree(found.masks.boxes_xywh, found.boxes_xywh):
        yield Candidate(
            "transposed-masks",
            f"{theirs} {_TRANSPOSED}",
            alter=lambda each: _transposed(each, images),
            remedy=_BY_COLUMN,
            enough=3,
        )
    truth = replace(gt, masks=gt.masks.resized(sizes_wh))
    if misfit.any() and found.given_boxes_xywh is not None:
        yield Candidate(
            "mask-size",
            f"{theirs} are cropped to their boxes",
            alter=lambda each: _pasted(each, images),
            remedy="Paste each into a mask of its whole image before encoding it.",
            enough=1,
        )
    spans = (found.masks.boxes_xywh[:, 2:] >= 0.85 * found.masks.sizes_hw[:, ::-1]).all(axis=1)
    if 2 * np.sum(spans & misfit) > misfit.sum():  # Crops, which nothing but their boxes can place.
        return
    frame = _shared_frame(found)
    if misfit.any() or gt.masks.misfits(sizes_wh).any():
        finding = f"The masks in {found.source if misfit.any() else gt.source} have another size than their images"
        scaled = not np.allclose(found.masks.sizes_hw[:, ::-1], images.sizes_wh[found.image], rtol=0.05)
        fix = frame if scaled and frame and found.given_boxes_xywh is not None else {"resize_masks": True}
        yield Candidate("mask-size", finding, fix, truth if "resize_masks" in fix else None, enough=1)
    if misfit.any() or options.resize_masks or options.letterbox:
        for letterbox in ("centre", "corner"):
            finding = f"{theirs} are still in the network's letterboxed input"
            fix = (frame if misfit.any() else {}) | {"letterbox": letterbox}
            yield Candidate("mask-size", finding, fix, enough=1 if misfit.any() else None)


def _shared_frame(found: Detections) -> dict[str, object]:
    """Return the network's input size as an option, if all masks have one size and any boxes are in that frame too."""
    assert found.masks is not None
    (height, width), *others = set(map(tuple, found.masks.sizes_hw.tolist()))
    if others or not _agree(found.masks.boxes_xywh, found.boxes_xywh, 0.7):
        return {}
    return {"input_size": f"{width}x{height}"}


def _agree(boxes_xywh: Floats, others_xywh: Floats, iou: float = 0.5) -> bool:
    return bool(middle(box_iou(boxes_xywh, others_xywh, np.zeros(len(boxes_xywh), dtype=bool))) >= iou)


def _transposed_boxes(side: GroundTruth | Detections, images: Images) -> Floats:
    """Return the boxes of the masks as `_transposed` makes them, without drawing any. Those of other rows are empty."""
    assert side.masks is not None
    sizes_wh = images.sizes_wh[side.image].astype(np.int64)
    rows = np.isfinite(side.masks.rle_areas) & (side.masks.sizes_hw.prod(axis=1) == sizes_wh.prod(axis=1))
    boxes = np.zeros((len(side), 4))
    boxes[rows] = replace(side.masks[rows], sizes_hw=sizes_wh[rows]).boxes_xywh[:, [1, 0, 3, 2]]
    return boxes


def _transposed(side: Side, images: Images) -> Side:
    assert side.masks is not None
    sizes_hw = images.sizes_wh[side.image][:, ::-1].astype(np.int64)
    rows = _transposed_boxes(side, images)[:, 2] > 0
    return replace(side, masks=side.masks.redrawn(rows, lambda row, old: old.ravel("F").reshape(sizes_hw[row])))


def _pasted(found: Detections, images: Images) -> Detections:
    assert found.masks is not None
    sizes_wh = images.sizes_wh[found.image]

    def paste(row: int, crop: Pixels) -> Pixels:
        whole = np.zeros(sizes_wh[row, ::-1].astype(np.int64), dtype=np.uint8, order="F")
        x, y, width, height = found.boxes_xywh[row].round().clip(min=0).astype(np.int64)
        window = whole[y : y + height, x : x + width]
        window[:] = stretch(crop, window.shape)
        return whole

    return replace(found, masks=found.masks.redrawn(found.masks.misfits(sizes_wh), paste))
