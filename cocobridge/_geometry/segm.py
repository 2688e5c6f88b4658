"""Masks: their overlap, and the ways in which they get misplaced."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as mask_api

from cocobridge._core import compiled
from cocobridge._core.arrays import Bools, Floats, batches, expand_ranges, first_of_run, middle, ratio
from cocobridge._core.columns import Detections, GroundTruth, Images
from cocobridge._core.options import InputOptions, IouType
from cocobridge._core.progress import track
from cocobridge._core.shapes.masks import Pixels, decode, stretch
from cocobridge._engine.candidates import Candidate, best_boxes
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.rules import Rules
from cocobridge._geometry.bbox import box_iou

_BATCH = 2**22
_PAIRS = 2**15

Rows = TypeVar("Rows", GroundTruth, Detections)

_TRANSPOSED = "are transposed, as when run lengths are counted row by row"
_BY_COLUMN = "Encode each mask as np.asfortranarray(mask), from an array of shape (height, width)."


class Masks(Geometry):
    name: ClassVar[IouType] = "segm"
    title = "Masks"
    seconds_a_detection = 2e-6 if compiled.is_built else 1e-5

    def pairs(self, groups: Groups, rules: Rules, crowd: Bools) -> Iterator[Pairs]:
        return self._compiled_pairs(groups, crowd) if compiled.is_built else self._pairs_by_group(groups, crowd)

    def _compiled_pairs(self, groups: Groups, crowd: Bools) -> Iterator[Pairs]:
        """Two masks share at most the smaller one's pixels, so their areas alone rule many pairs out.

        Any other pair is given up as soon as so many pixels lie apart that it cannot reach the floor.
        """
        found, truth = groups.detections.masks, groups.gt.masks
        for part in track(list(batches(groups.counts, _PAIRS)), "Comparing masks"):
            assert found is not None
            assert truth is not None
            counts = groups.counts[part]
            objects, met = groups.objects[part][counts > 0], counts[counts > 0]
            positions = groups.ranking.by_group[expand_ranges(groups.starts[part], counts)]
            rows = groups.ranking.rows[positions]
            own, theirs, objects = found.areas_of(rows), truth.areas_of(objects).repeat(met), objects.repeat(met)
            highest = ratio(np.minimum(own, theirs), np.where(crowd[objects], own, np.maximum(own, theirs)), 0)
            kept = np.flatnonzero(highest >= groups.floor)
            rows, objects, own, theirs = rows[kept], objects[kept], own[kept], theirs[kept]
            needed = groups.floor * np.where(crowd[objects], own, (own + theirs) / (1 + groups.floor))
            spare = np.ceil(np.column_stack([own - needed, theirs - needed])).astype(np.int64) + 1
            shared = found.shared_pixels(rows, truth, objects, spare)
            iou = ratio(shared, np.where(crowd[objects], own, own + theirs - shared), 0)
            for pair in np.flatnonzero(shared < 0)[:, None]:
                iou[pair] = mask_api.iou(found.rles(rows[pair]), truth.rles(objects[pair]), crowd[objects[pair]])[0]
            yield Pairs(positions[kept], objects, iou)

    def _pairs_by_group(self, groups: Groups, crowd: Bools) -> Iterator[Pairs]:
        """One call a group: pycocotools decodes each mask once, and skips the pairs whose boxes do not meet."""
        bounds = np.append(np.flatnonzero(first_of_run(groups.group)), len(groups.group))
        for group in track(np.flatnonzero(groups.counts[bounds[:-1]]).tolist(), "Comparing masks"):
            assert groups.gt.masks is not None
            assert groups.detections.masks is not None
            first = bounds[group]
            objects = groups.objects[first : bounds[group + 1]]
            truth = groups.gt.masks.rles(objects)
            positions = groups.ranking.by_group[groups.starts[first] : groups.starts[first] + groups.counts[first]]
            step = max(1, _BATCH // len(objects))
            for start in range(0, len(positions), step):
                block = positions[start : start + step]
                iou = mask_api.iou(groups.detections.masks.rles(groups.ranking.rows[block]), truth, crowd[objects])
                down, across = np.nonzero(iou >= groups.floor)
                yield Pairs(block[down], objects[across], iou[down, across])

    def candidates(self, gt: GroundTruth, found: Detections, options: InputOptions) -> Iterator[Candidate]:
        return mask_repairs(gt, found, options)

    def detection_area(self, detections: Detections, rules: Rules) -> Floats:
        masks = detections.masks
        return masks.areas if rules.detection_area == "mask" and masks is not None else detections.area

    def outline(self, rows: GroundTruth | Detections, row: int) -> list[Floats]:
        """Trace the pixels, which are what is scored even of a polygon."""
        from contourpy import contour_generator

        assert rows.masks is not None
        (rle,) = rows.masks.rles(np.array([row]))
        x, y, width, height = mask_api.toBbox(rle).astype(int)
        pixels = np.pad(decode(rle)[y : y + height, x : x + width], 1)
        return [np.asarray(line) + np.array([x, y]) - 0.5 for line in contour_generator(z=pixels).lines(0.5)]

    def hashed(self, gt: GroundTruth) -> list[bytes | NDArray[Any]]:
        *without_boxes, _ = super().hashed(gt)
        if gt.masks is None:
            return without_boxes
        return [msgspec.msgpack.encode(gt.masks.shapes.tolist()), *without_boxes, gt.masks.sizes_hw]


GEOMETRY = Masks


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
            remedy="Paste each mask into a mask of the whole image before encoding it.",
            enough=1,
        )
    spans = (found.masks.boxes_xywh[:, 2:] >= 0.85 * found.masks.sizes_hw[:, ::-1]).all(axis=1)
    if 2 * np.sum(spans & misfit) > misfit.sum():  # These are crops, which can be placed only with their boxes.
        return
    frame = _shared_frame(found)
    if misfit.any() or gt.masks.misfits(sizes_wh).any():
        finding = f"The masks in {found.source if misfit.any() else gt.source} have a different size than their images"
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


def _transposed(side: Rows, images: Images) -> Rows:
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
