"""Faults that show in the values alone: scores, areas and masks."""

from collections.abc import Iterator

import numpy as np

from cocobridge._checks.case import Case
from cocobridge._engine.geometry import Geometry
from cocobridge._model.arrays import Floats
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import InputWarning

_RESCORED = 2
"""Pose models multiply scores, which can then pass 1 by a little."""


def check_values(case: Case) -> Iterator[InputWarning]:
    gt, detections = case.matcher.gt, case.matcher.detections
    if not len(gt):
        yield InputWarning(
            "no-objects",
            f"{gt.source} has no annotations, so AP and recall are undefined. Is it a test split without labels?",
        )
    if not len(case.reader.score):
        yield InputWarning(
            "no-detections",
            f"{detections.source} is empty: it holds no detections, so AP is 0. Check the model's score threshold.",
        )
    yield from _scores(detections, divided=case.options.percent_scores)
    yield from _areas(gt, case.matcher.geometry)
    for rows in (gt, detections):
        yield from _masks(rows, gt)


def check_threshold(detections: Detections, thresholds: Floats) -> list[InputWarning]:
    """Find a percentage given for a fraction. A threshold that a weak model merely fails to reach is no fault."""
    if not len(detections) or (highest := thresholds.max()) <= max(detections.score.max(), 1):
        return []
    message = (
        f"The score threshold {highest:g} keeps nothing: no score in {detections.source} is above "
        f"{detections.score.max():g}. Give it on that scale, such as 0.5."
    )
    return [InputWarning("threshold-above-scores", message)]


def _scores(detections: Detections, *, divided: bool) -> Iterator[InputWarning]:
    if not len(detections):
        return
    low, high, source = detections.score.min(), detections.score.max(), detections.source
    if low == high and len(detections) >= 3:
        message = (
            f"All {len(detections):,} detections in {source} have the same score, {low:g}, so AP depends on their "
            "order in the file. Export them with the model's confidences."
        )
        yield InputWarning("constant-scores", message)
    if low >= 0 and _RESCORED < high <= 100 and not divided:
        message = (
            f"The scores in {source} run from {low:g} to {high:g}, like percentages, while score thresholds are "
            "fractions. AP is not affected; precision, recall and F1 are. Pass --percent-scores."
        )
        yield InputWarning("percent-scores", message, {"percent_scores": True})
    elif low < 0 or high > _RESCORED:
        message = (
            f"The scores in {source} run from {low:g} to {high:g}, not from 0 to 1. AP is not affected, but "
            "--score-threshold has to be on that scale."
        )
        yield InputWarning("scores-out-of-range", message)


def _areas(gt: GroundTruth, geometry: Geometry) -> Iterator[InputWarning]:
    box_area = gt.boxes_xywh[:, 2] * gt.boxes_xywh[:, 3]
    zero = (gt.area == 0) & (box_area > 0) & ~gt.crowd & ~geometry.unscorable(gt)
    unlike = (gt.area < box_area / 200) | (gt.area > box_area * 10)
    if geometry.shape == "masks" and gt.masks is not None and zero.any():
        zero[zero] = gt.masks[zero].areas > 0
    wrong, what = (zero, "an area of 0") if zero.any() else (unlike, "an area that is nothing like their box's")
    if zero.any() or unlike.sum() > len(gt) / 2:
        message = (
            f"{wrong.sum():,} of the {len(gt):,} objects in {gt.source}, such as annotation {gt.record[wrong][0] + 1}, "
            f"have {what}, so {geometry.wrong_area_means}. Pass --recompute-area."
        )
        yield InputWarning("object-areas", message, {"recompute_area": True})
    flat = (box_area == 0) & ~gt.crowd & ~gt.difficult
    if geometry.shape == "boxes" and flat.any():
        message = (
            f"{flat.sum():,} objects in {gt.source}, such as annotation {gt.record[flat][0] + 1}, have a box with an "
            "area of 0, which nothing can match. They count as missed. Correct or remove them."
        )
        yield InputWarning("empty-boxes", message)


def _masks(rows: GroundTruth | Detections, gt: GroundTruth) -> Iterator[InputWarning]:
    masks = rows.masks
    if masks is None:
        return
    if masks.degenerate.any():
        message = (
            f"{masks.degenerate.sum():,} masks in {rows.source}, such as record "
            f"{rows.record[masks.degenerate][0] + 1}, have a polygon of fewer than 3 points. It covers nothing and is "
            "left out, while pycocotools may fail on it. Remove it."
        )
        yield InputWarning("degenerate-polygon", message)
    image_hw = gt.images.sizes_wh[:, ::-1].take(rows.image, axis=0)
    for row in (wrong := np.flatnonzero(((masks.sizes_hw != image_hw) & (image_hw > 0)).any(axis=1)))[:1]:
        message = (
            f"{len(wrong):,} masks in {rows.source} have another size than their image, and match nothing of the right "
            f"size: record {rows.record[row] + 1} is {masks.sizes_hw[row, 1]}x{masks.sizes_hw[row, 0]} on a "
            f"{image_hw[row, 1]:g}x{image_hw[row, 0]:g} image. Pass --resize-masks to stretch them."
        )
        yield InputWarning("mask-size", message, {"resize_masks": True})
