"""Check a sample of each side for internal contradictions: duplicate objects, polygon holes and wrong areas."""

from collections.abc import Iterator

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._checks.chance import spread_out
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints, middle
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.masks import Masks
from cocobridge._engine.candidates import best_boxes
from cocobridge._geometry.bbox import box_iou
from cocobridge._tasks.detection.checks.distortions import check_inverted_masks
from cocobridge._tasks.detection.checks.sample import Sample

_SAME = 0.95
_MOST_DRAWN = 60


def check_contradictions(sample: Sample) -> Iterator[Finding | None]:
    gt, found = sample.gt, sample.given
    # A hierarchy gives each object its parent classes, which it may have already. Merging can join its two labels.
    if sample.inputs.options.hierarchy is None and (repeated := _repeated_objects(gt)):
        yield repeated if sample.inputs.reader.merged is None else repeated.as_warning()
    if sample.inputs.options.shape == "masks" and gt.masks is not None:
        yield _areas(gt, gt.masks)
        yield check_inverted_masks(sample.inputs.gt) or check_inverted_masks(sample.inputs.detections)
        if found is not None and found.masks is not None:
            yield _holes(gt, found)


def _repeated_objects(gt: GroundTruth) -> Finding | None:
    """Find duplicates, of which real labels have only a few. Sorting the boxes puts copies next to each other."""
    order = np.lexsort((gt.boxes_xywh @ (1, np.pi, 0.1, 0.1), gt.label, gt.image))
    order = order[~gt.crowd[order] & ~gt.difficult[order]]
    first, again = order[:-1], order[1:]
    overlaps = box_iou(gt.boxes_xywh[first], gt.boxes_xywh[again], gt.crowd[first])
    overlaps *= (gt.image[first] == gt.image[again]) & (gt.label[first] == gt.label[again])
    first, again = first[overlaps >= _SAME], again[overlaps >= _SAME]
    # Where objects are piled up, some coincide by chance, and more of them nearly do.
    if len(again) < max(5, 0.03 * len(gt), 2 * int(np.sum((overlaps > 0.8) & (overlaps < _SAME)))):
        return None
    same = np.ones(len(again), dtype=bool)
    for points in (each[..., :2] for each in (gt.corners, gt.keypoints) if each is not None):
        same &= np.abs(points[first] - points[again]).max(axis=(1, 2)) <= 0.05 * gt.boxes_xywh[first, 2:].max(axis=1)
    if gt.masks is not None:
        pairs = zip(gt.masks.rles(first), gt.masks.rles(again), strict=True)
        same &= np.array([mask_api.iou([one], [other], [0])[0, 0] for one, other in pairs]) >= 0.9
    if same.sum() < max(5, 0.03 * len(gt)):
        return None
    one, other = sorted((int(first[same][0]), int(again[same][0])))
    message = (
        f"{same.sum():,} of the {len(gt):,} objects that were checked are duplicates, with the same image, class and "
        f"shape as another object. For example, {gt.where(other)} repeats {gt.where(one)}. A model finds each object "
        "once, so the copies count as missed. Remove the duplicates."
    )
    return Finding("repeated-objects", message, overruled=bool(same.sum() < 0.08 * len(gt)))


def _areas(gt: GroundTruth, masks: Masks) -> Finding | None:
    """Many exporters state the area of the box, which is a convention and not a fault."""
    rows = spread_out(np.flatnonzero(~masks.missing & (gt.area > 0)), _MOST_DRAWN // 2)
    stated, drawn, of_box = gt.area[rows], masks[rows].areas, gt.boxes_xywh[rows, 2:].prod(axis=1)
    off = ((stated > 1.6 * drawn) | (drawn > 1.6 * stated)) & (np.abs(stated - of_box) > 0.1 * of_box) & (drawn >= 50)
    if off.sum() < max(8, 0.8 * len(rows)):
        return None
    message = (
        f"The objects of {gt.source} state areas that are about {middle(stated[off] / drawn[off]):.2g} times those of "
        f"their masks, so they can fall in the wrong size range. Pass {flag(recompute_area=True)}."
    )
    return Finding("areas-differ", message, {"recompute_area": True})


def _holes(gt: GroundTruth, found: Detections) -> Finding | None:
    """A part inside another adds nothing to a mask. It is a hole if a stated area or the other side leaves it out."""
    assert gt.masks is not None
    assert found.masks is not None
    for side, masks in ((gt, gt.masks), (found, found.masks)):
        rows, filled, hollow, share = _with_inner_parts(masks)
        if len(rows) < 3 or share < 0.03:
            continue
        best = best_boxes(gt, found.image, found.boxes_xywh)
        if side is gt:
            others = np.where(best[rows] >= 0, found.masks[best[rows]].areas, np.nan) if len(found) else np.nan
            witnesses = [gt.area[rows], others]
        else:
            objects = np.full(len(found), -1)
            objects[best[best >= 0]] = np.flatnonzero(best >= 0)
            witnesses = [np.where(objects[rows] >= 0, gt.masks[objects[rows]].areas, np.nan)]
        is_shown = any(2 * np.sum(np.abs(each - hollow) < np.abs(each - filled)) > len(rows) for each in witnesses)
        where = gt.where(int(rows[0])) if side is gt else f"one on image {gt.images.called(found.image[rows[0]])!r}"
        message = (
            f"In {side.source}, {share:.0%} of the masks that were checked, such as {where}, have one polygon inside "
            "another, which probably marks a hole. COCO fills every polygon, so the hole is scored as part of the "
            "object. Save such masks in run-length encoding (RLE)."
        )
        return Finding("polygon-holes", message, overruled=not is_shown)
    return None


def _with_inner_parts(masks: Masks) -> tuple[Ints, Floats, Floats, float]:
    """Return the rows that have such parts, their areas with and without them, and their share of all rows."""
    several = np.flatnonzero([isinstance(shape, list) and 1 < len(shape) < 200 for shape in masks.shapes])
    table = []
    drawn = spread_out(several, _MOST_DRAWN)
    for row in drawn.tolist():
        parts = mask_api.frPyObjects(masks.shapes[row], *masks.sizes_hw[row].clip(min=1).tolist())
        areas = mask_api.area(parts).astype(np.float64)
        inner = ((mask_api.iou(parts, parts, [1] * len(parts)) >= _SAME) & (areas[:, None] < 0.95 * areas)).any(axis=1)
        if (holes := areas[inner].sum()) > 0.05 * (filled := areas[~inner].sum()):
            table.append((row, filled, filled - holes))
    rows, with_them, without = np.array(table).reshape(-1, 3).T
    return rows.astype(np.int64), with_them, without, len(rows) * len(several) / max(len(drawn) * len(masks), 1)
