"""Faults that differ from one image or object to the next, so that no single scale or shift would undo them."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._checks.chance import spread_out
from cocobridge._core.arrays import Floats, Ints, middle
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.masks import decode
from cocobridge._engine.candidates import Candidate
from cocobridge._geometry.bbox import box_iou
from cocobridge._tasks.detection.checks.catalogue import moved

_MOST_DRAWN = 20
_SMALLEST_SCALING = 0.07
"""The logarithm of a ratio of sizes below which a model's own bias is as likely a cause."""


def other_rotated_sizes(gt: GroundTruth, found: Detections, objects: Ints, rows: Ints) -> Iterator[Candidate]:
    """Offer to scale rotated boxes about their centres, given the pairs of an object and a detection on one image."""
    if gt.corners is None or found.corners is None:
        return
    true, sizes = _mean_sides(gt.corners)[objects], _mean_sides(found.corners)[rows]
    distance = np.linalg.norm(gt.corners.mean(axis=1)[objects] - found.corners.mean(axis=1)[rows], axis=1)
    near = np.flatnonzero((distance < 0.35 * true) & (sizes > 0))
    near = near[np.argsort(distance[near], kind="stable")]
    near = near[np.unique(rows[near], return_index=True)[1]]
    if len(near) < 8:
        return
    own, is_paired = np.zeros((2, len(found)))
    own[rows[near]], is_paired[rows[near]] = np.log(sizes[near] / true[near]), 1
    overall = float(middle(own[rows[near]]))
    # A box is scaled by what the other boxes of its image show. Its own error would always seem to help.
    total, others = (np.bincount(found.image, each)[found.image] - each for each in (own, is_paired))
    by_image = np.where(others > 0, total / np.maximum(others, 1), overall)
    low, high = np.exp(np.sort(by_image)[[len(found) // 10, -1 - len(found) // 10]])
    remedy = "Check that the width and height were scaled back to the image, as the centre was."
    for logarithms, amount in (
        (np.full(len(found), overall), f"about {np.exp(overall):.2f} times"),
        (by_image, f"between about {low:.2f} and {high:.2f} times"),
    ):
        if np.abs(logarithms).mean() > _SMALLEST_SCALING:
            finding = f"The sides of the rotated boxes in {found.source} are {amount} as long as the true ones"
            centres = found.corners.mean(axis=1)
            alter = partial(moved, gt.images.sizes_wh, partial(_scaled_about, centres, np.exp(logarithms)[:, None]))
            yield Candidate("other-box-sizes", finding, alter=alter, remedy=remedy)


def _mean_sides(corners: Floats) -> Floats:
    return np.asarray(np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).prod(axis=1) ** 0.25)


def _scaled_about(centres: Floats, scale: Floats, x: Floats, y: Floats, *_: Floats) -> tuple[Floats, Floats]:
    across, down = np.hsplit(centres, 2)
    return across + (x - across) / scale, down + (y - down) / scale


def check_inverted_masks(side: GroundTruth | Detections) -> Finding | None:
    """Find masks that are everything but their object, whose box lies around exactly what the mask leaves out."""
    if side.masks is None or (isinstance(side, Detections) and side.given_boxes_xywh is None):
        return None
    masks, boxes = side.masks, side.boxes_xywh
    of_box, left_out = boxes[:, 2] * boxes[:, 3], masks.sizes_hw.prod(axis=1) - masks.rle_areas
    # Areas alone rule out every sound mask, so that none has to be drawn.
    suspects = np.flatnonzero((masks.rle_areas > 2 * of_box) & (left_out > 0) & (left_out < 1.3 * of_box))
    rows = spread_out(suspects, _MOST_DRAWN)
    if not len(rows):
        return None
    around = mask_api.toBbox([mask_api.encode(np.asfortranarray(1 - decode(each))) for each in masks.rles(rows)])
    inverted = rows[box_iou(around, boxes[rows], np.zeros(len(rows), dtype=bool)) > 0.75]
    if not len(inverted):
        return None
    count = f"{len(inverted):,}" if len(rows) == len(suspects) else f"at least {len(inverted):,}"
    message = (
        f"In {side.source}, {count} of the {len(masks):,} masks cover the whole image except for the object in their "
        "own box. Run lengths start with the background, so those of a mask that covers the top left pixel have to "
        f"start with 0. The first such box is {boxes[inverted[0]].round(1).tolist()}. Encode these masks again."
    )
    return Finding("inverted-masks", message)
