"""Boxes in another layout, in fractions, or in the network's frame: found by trying each reading on a sample."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cocobridge._checks.case import Fix, Sample, Trial
from cocobridge._checks.frames import likely_frames
from cocobridge._model.advice import advise
from cocobridge._model.arrays import middle
from cocobridge._model.boxes import LARGEST_FRACTION, LAYOUTS, to_xywh
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import InputWarning


class Reading(NamedTuple):
    code: str
    finding: str
    fix: Fix
    gt: GroundTruth
    detections: Detections


def check_boxes(sample: Sample) -> tuple[Reading, InputWarning] | None:
    """Return the reading that fits clearly better than the given one, if there is one."""
    given = sample.read({})
    if given is None or not len(given):
        return None
    now = sample.locate(given)
    best, best_fit = None, 0.0
    for reading in _readings(sample, given):
        trial = sample.locate(reading.detections, reading.gt)
        # Earlier readings are the more usual ones, and keep their place against one that is barely better.
        if _fit(trial) > 1.03 * best_fit and _is_convincing(sample, now, trial, reading):
            best, best_fit = reading, _fit(trial)
    if best is None:
        return None
    before, after = sample.ap50({}), sample.ap50(best.fix, best.gt)
    effect = sample.effect(before, after)
    if after <= 1.2 * before:
        found = sample.locate(best.detections, best.gt).iou
        effect = f"Read so, they fit {np.sum(found >= 0.75)} objects closely instead of {np.sum(now.iou >= 0.75)}."
    return best, InputWarning(best.code, f"{best.finding}. {effect} {advise(best.fix)}", best.fix)


def check_shared_layout(gt: GroundTruth, detections: Detections) -> InputWarning | None:
    """Find ground truth that cannot be pixel xywh. If the predictions share the fault, the two still match well."""
    sized = gt.images.sizes_wh.min() > 2 * LARGEST_FRACTION
    if gt.format != "coco" or not sized or len(gt) < 3:
        return None
    boxes = detections.given_boxes_xywh
    if gt.boxes_xywh.max() <= LARGEST_FRACTION:
        finding, fix = "are fractions of the image, none over 2 pixels", {"gt_relative": True}
        fix |= {"relative": True} if boxes is not None and boxes.max(initial=0) <= LARGEST_FRACTION else {}
        return InputWarning("ground-truth-boxes", f"The boxes in {gt.source} {finding}. {advise(fix)}", fix)
    if not (gt.boxes_xywh[:, 2:] >= gt.boxes_xywh[:, :2]).all():
        return None
    sizes = gt.images.sizes_wh[gt.image]
    outside = np.sum((gt.boxes_xywh[:, :2] + gt.boxes_xywh[:, 2:] > sizes * 1.05).any(axis=1))
    if outside < max(4, len(gt) / 10) or (gt.boxes_xywh[:, 2:] > sizes + 1).any():
        return None
    layout = {"gt_box_format": "xyxy"}
    layout |= {"box_format": "xyxy"} if boxes is not None and (boxes[:, 2:] >= boxes[:, :2]).all() else {}
    finding = f"look like corners (xyxy): as x, y, width, height, {outside} of {len(gt)} reach outside their image"
    return InputWarning("ground-truth-boxes", f"The boxes in {gt.source} {finding}. {advise(layout)}", layout)


def _readings(sample: Sample, given: Detections) -> Iterator[Reading]:
    gt, options = sample.gt, sample.case.options
    for code, finding, fix in _prediction_fixes(sample, given):
        detections = sample.read(fix)
        if detections is not None and not np.array_equal(detections.boxes_xywh, given.boxes_xywh):
            yield Reading(code, f"The boxes in {given.source} look like {finding}", fix, gt, detections)
    if gt.format in ("coco", "targets") and options.gt_box_format is None and options.shape == "boxes":
        own, written = "xywh", gt.boxes_xywh
        if gt.format == "targets":
            own, written = "xyxy", np.hstack([written[:, :2], written[:, :2] + written[:, 2:]])
        for layout, words in LAYOUTS.items():
            boxes = to_xywh(written, layout)
            if layout != own and boxes[:, 2:].min() >= 0:
                finding = f"The boxes in {gt.source} look like {words}"
                yield Reading(
                    "ground-truth-boxes", finding, {"gt_box_format": layout}, replace(gt, boxes_xywh=boxes), given
                )


def _prediction_fixes(sample: Sample, given: Detections) -> Iterator[tuple[str, str, Fix]]:
    boxes = given.boxes_xywh
    scales: list[tuple[str, str, Fix]] = [("box-format", "", {})]
    if np.abs(boxes).max() <= LARGEST_FRACTION:
        scales = [("relative-boxes", "fractions of the image", {"relative": True})]
    elif middle(boxes[:, 2]) > 2 * sample.gt.images.sizes_wh.max():
        scales.append(("relative-boxes", "pixels, not fractions of the image", {"relative": False}))
    for code, unit, scale in scales:
        if scale:
            yield code, unit, scale
        for layout, words in LAYOUTS.items():
            yield code, " in ".join(filter(None, (words, unit))), {"box_format": layout, **scale}
    if sample.case.options.input_size:
        yield "resized-frame", "pixels of the original image", {"input_size": None, "letterbox": None}
        return
    for fix in likely_frames(sample.gt, given):
        kind = "letterboxed" if "letterbox" in fix else "resized"
        yield "resized-frame", f"pixels of the network's {kind} {fix['input_size']} input, not of the image", fix


def _fit(trial: Trial) -> float:
    """Reward tight matches, as AP over all thresholds does."""
    return float(np.maximum(trial.iou - 0.45, 0).sum())


def _is_convincing(sample: Sample, now: Trial, trial: Trial, reading: Reading) -> bool:
    """Say whether a reading fits better than luck or a weak model could explain."""
    better, worse = np.sum(trial.iou > now.iou + 0.1), np.sum(now.iou > trial.iou + 0.1)
    if _fit(trial) < 1.5 * _fit(now) or better <= 3 * worse:
        return False
    tight = np.sum((trial.iou >= 0.9) & (now.iou < 0.5))
    estimated = reading.fix.get("input_size") is not None  # From these very objects, so one alone shows nothing.
    if tight >= max(min(3, len(trial.iou)), 2 * estimated) and trial.ap50 >= 0.5:
        return True
    if better >= 8 and trial.ap50 - now.ap50 >= 0.3:
        return True
    # What luck gives: the same boxes against the objects of other images.
    neighbour = np.arange(len(sample.gt.images))
    neighbour[sample.images] = np.roll(sample.images, 1)
    luck = sample.locate(replace(reading.detections, image=neighbour[reading.detections.image]), reading.gt)
    return bool(better >= 12 + 3 * np.count_nonzero(luck.iou))
