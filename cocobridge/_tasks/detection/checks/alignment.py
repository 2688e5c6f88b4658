"""Find shapes that fit far better when moved or scaled, or when compared with another box in the ground truth.

No option repairs these faults, so unlike those in `catalogue` they are reported without a fix.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cocobridge._checks.moves import SMALL_SHIFT, Placement, likely_placements
from cocobridge._core.arrays import Floats, Ints, middle
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.boxes import to_xywh
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.geometry import Geometry
from cocobridge._geometry.bbox import Boxes, box_iou
from cocobridge._tasks.detection.checks.catalogue import misplacements, moved, pairs_on_images
from cocobridge._tasks.detection.checks.distortions import other_rotated_sizes
from cocobridge._tasks.detection.checks.sample import Sample, Trial

_GAINS = {"shifted": 1.03, "other-box-sizes": 1.3, "other-boxes": 1.2}
_GAIN = 1.25
"""How many times better the shapes have to fit: `_GAINS` for the codes that it lists, and `_GAIN` for the others."""
_QUICKLY_READ = 2000
"""With up to this many objects, reading the ground truth a second time is fast enough."""
_UNDO = "Undo any resizing, cropping and padding of the input before you save the predictions."


class _View(NamedTuple):
    gt: GroundTruth
    found: Detections
    geometry: Geometry
    subject: str


def check_alignment(sample: Sample, geometry: Geometry, *, to_beat: float = 0) -> Finding | None:
    """Report the candidate that fits best, if its fit is above `to_beat`. Masks are judged by the boxes around them."""
    gt, found = sample.gt, sample.given
    if found is None or not len(found) or len(gt) < 8:
        return None
    view = _View(gt, found, geometry, f"The {geometry.shape} in {found.source}")
    if gt.masks is not None and found.masks is not None and geometry.shape == "masks":
        gt, found = replace(gt, boxes_xywh=gt.masks.boxes_xywh), replace(found, given_boxes_xywh=found.masks.boxes_xywh)
        view = _View(gt, found, Boxes(), view.subject)
    now = sample.locate(found, gt, view.geometry)
    best: tuple[Candidate, Trial] | None = None
    for candidate in _candidates(sample, view, now):
        truth = gt if candidate.truth is None else candidate.truth
        altered = candidate.alter(found) if candidate.alter else found
        trial = sample.locate(altered, truth, view.geometry)
        needed = max(to_beat, _GAINS.get(candidate.code, _GAIN) * now.fit, 1.05 * best[1].fit if best else 0)
        if trial.fit > needed and _is_beyond_luck(now, trial):
            is_found = 2 * now.found > trial.found or len(sample.images) == 1
            if is_found or trial.found >= 6 + 2 * sample.luck(altered, truth, view.geometry):
                best = candidate, trial
    if best is None:
        return None
    candidate, trial = best
    effect = (
        f"Allowing for that, {np.sum(trial.iou > now.iou):,} of the {len(gt):,} objects that were checked fit better, "
        f"and {np.sum(trial.iou < now.iou):,} fit worse."
    )
    return Finding(candidate.code, f"{candidate.finding}. {effect} {candidate.remedy}")


def _is_beyond_luck(now: Trial, trial: Trial) -> bool:
    """The gains have to outweigh the losses, in size or in number, and the result has to be plausible for a model."""
    gain = trial.iou - now.iou
    is_steady = any(each.sum() > 3.5 * math.sqrt(each @ each) for each in (gain, np.sign(gain.round(2))))
    return is_steady and 5 * trial.found >= len(trial.iou)


def _candidates(sample: Sample, view: _View, now: Trial) -> Iterator[Candidate]:
    gt, found, _, subject = view
    are_boxes, lost = sample.inputs.options.shape == "boxes", 2 * now.found < len(gt)
    objects, rows = pairs_on_images(gt, found, np.flatnonzero(~gt.crowd & ~view.geometry.unscorable(gt)))
    if are_boxes:
        yield from _of_upright_boxes(sample, view, now, (objects, rows))
    elif lost and (gt.images.sizes_wh[found.image] > 0).all():
        yield from misplacements(gt, subject, "misaligned")
    if view.geometry.shape == "rotated boxes" and now.fit < 0.5 * now.best_possible:
        yield from other_rotated_sizes(gt, found, objects, rows)
    for sign in (1, -1)[: 1 + (view.geometry.shape == "keypoints")] if now.fit < 0.4 * now.best_possible else ():
        finding = f"{subject} look rotated by 90 degrees about their own centres"
        alter = partial(moved, gt.images.sizes_wh, partial(_quarter_turned, found.boxes_xywh, sign))
        yield Candidate("misaligned", finding, alter=alter, remedy="Check the order of width and height on both sides.")
    true, predicted, reach = _places(view, objects, rows)
    for placement in likely_placements(true, predicted, reach, lost=lost):
        distance = float(np.abs(placement.undo(true) - true).max(axis=1).mean())
        # The frameworks count VOC's corners from 0 or from 1, which `diff` and another check explain.
        if distance >= (1.4 if gt.format == "voc" else 0.8) or (gt.images.in_fractions and distance > 0.01):
            is_small = distance <= SMALL_SHIFT and not gt.images.in_fractions
            finding = f"{subject} look {placement.in_words(in_pixels=not gt.images.in_fractions)}"
            alter = partial(moved, gt.images.sizes_wh, partial(_undone, placement))
            if not is_small:
                yield Candidate("misaligned", finding, alter=alter, remedy=_UNDO)
            remedy = (
                "If the model itself does not have this offset, check how its input was resized, cropped and padded."
            )
            yield Candidate("shifted", finding, alter=alter, remedy=remedy)


def _undone(placement: Placement, x: Floats, y: Floats, *_: Floats) -> tuple[Floats, Floats]:
    points = placement.undo(np.dstack([x, y]))
    return points[..., 0], points[..., 1]


def _quarter_turned(boxes_xywh: Floats, sign: int, x: Floats, y: Floats, *_: Floats) -> tuple[Floats, Floats]:
    across, down = np.hsplit(boxes_xywh[:, :2] + boxes_xywh[:, 2:] / 2, 2)
    return across + sign * (y - down), down - sign * (x - across)


def _places(view: _View, objects: Ints, rows: Ints) -> tuple[Floats, Floats, Floats]:
    """Return the centres of the pairs that have a similar shape, and how far apart each pair may be to match."""
    truth, boxes = view.gt.boxes_xywh[objects], view.found.boxes_xywh[rows]
    true, predicted = (each[:, :2] + each[:, 2:] / 2 for each in (truth, boxes))
    with np.errstate(all="ignore"):
        alike = np.abs(np.log(boxes[:, 2] / boxes[:, 3] * truth[:, 3] / truth[:, 2])) < 0.5
    if view.geometry.shape == "keypoints" and view.gt.keypoints is not None and view.found.keypoints is not None:
        labelled = view.gt.keypoints[..., 2] > 0
        weights = (labelled / np.maximum(labelled.sum(axis=1, keepdims=True), 1))[objects]
        sides = view.gt.keypoints[objects], view.found.keypoints[rows]
        true, predicted = (np.einsum("nk,nkc->nc", weights, each[..., :2]) for each in sides)
        alike = weights.any(axis=1)
    reach = 0.35 * np.sqrt(np.abs(truth[:, 2] * truth[:, 3]))
    alike &= reach > 0
    return true[alike], predicted[alike], reach[alike]


def _of_upright_boxes(sample: Sample, view: _View, now: Trial, pairs: tuple[Ints, Ints]) -> Iterator[Candidate]:
    gt, found, _, subject = view
    truth, boxes = gt.boxes_xywh[pairs[0]], found.boxes_xywh[pairs[1]]
    overlaps = box_iou(boxes, truth, np.zeros(len(truth), dtype=bool))
    order = np.lexsort((-overlaps, pairs[0]))
    best = order[np.unique(pairs[0][order], return_index=True)[1]]
    best = best[overlaps[best] > 0.2]
    scale = middle(boxes[best, 2:] / truth[best, 2:]) if len(best) else np.ones(2)
    is_poor, sizes_differ = 4 * now.found < len(gt), np.abs(np.log(scale)).max() > 0.07
    if is_poor or sizes_differ or (len(sample.inputs.gt) <= _QUICKLY_READ and now.fit < 0.6 * now.best_possible):
        with suppress(InputError):  # What is not scored may well be invalid.
            yield from _other_boxes(sample)
    if now.fit < 0.4 * now.best_possible:
        alter = partial(_with_sides, 0, found.boxes_xywh[:, [3, 2]])
        finding = f"{subject} seem to have their width and height swapped"
        yield Candidate(
            "misaligned",
            finding,
            alter=alter,
            remedy="Give the width before the height, in both the ground truth and the predictions.",
        )
    if sizes_differ:
        finding = f"{subject} are about {scale[0]:.2f} times as wide and {scale[1]:.2f} times as high as the true ones"
        remedy = (
            "Check that neither the ground truth nor the model pads its boxes, and that both mark the same part of an "
            "object."
        )
        alter = partial(_with_sides, 0.5, found.boxes_xywh[:, 2:] / scale)
        yield Candidate("other-box-sizes", finding, alter=alter, remedy=remedy)


def _with_sides(anchor: float, sides_wh: Floats, found: Detections) -> Detections:
    corner = found.boxes_xywh[:, :2] + anchor * (found.boxes_xywh[:, 2:] - sides_wh)
    return replace(found, given_boxes_xywh=np.hstack([corner, sides_wh]))


def _other_boxes(sample: Sample) -> Iterator[Candidate]:
    """Offer each further field of four numbers, and the boxes around the polygons."""
    gt, inputs = sample.gt, sample.inputs
    subject = f"The boxes in {inputs.detections.source} fit"

    def instead(finding: str, rows: Ints, boxes_xywh: Floats, remedy: str) -> Candidate:
        boxes = gt.boxes_xywh.copy()
        boxes[rows] = boxes_xywh
        return Candidate("other-boxes", f"{subject} {finding}", truth=replace(gt, boxes_xywh=boxes), remedy=remedy)

    for name, column in gt.attributes.items():
        rows = np.flatnonzero([_is_a_box(each) for each in column])
        for layout in ("xywh", "xyxy") if 4 * len(rows) > len(gt) else ():
            boxes = to_xywh(np.array(column[rows].tolist(), np.float64), layout)
            if np.isfinite(boxes).all() and boxes[:, 2:].min() >= 0:
                finding = f"the field {name!r} of {gt.source} better than the boxes that are scored"
                yield instead(
                    finding,
                    rows,
                    boxes,
                    "Score the predictions against a ground truth that uses that field as its box.",
                )
    whole = inputs.whole_truth() if inputs.whole_truth and gt.format == "coco" else None
    if whole is not None and whole.masks is not None and np.array_equal(whole.record, inputs.gt.record):
        masks = whole.masks[np.flatnonzero(np.isin(whole.record, gt.record))]
        rows = np.flatnonzero(masks.boxes_xywh[:, 2] > 0)
        finding = (
            f"the polygons and masks of {gt.source} better than its boxes, which do not match those polygons and masks"
        )
        yield instead(finding, rows, masks.boxes_xywh[rows], "Compute each ground-truth box from its segmentation.")


def _is_a_box(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) == 4 and all(type(each) in (int, float) for each in value)
