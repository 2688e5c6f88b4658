"""Rows among the predictions that are not the model's detections: padding, copied labels, and unsuppressed boxes."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._core.arrays import Bools, first_of_run
from cocobridge._core.columns import Detections
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._engine.verdicts import Verdicts, judge
from cocobridge._tasks.detection.checks.sample import Sample

_SAME = 0.8
"""An IoU so high that any common setting of non-maximum suppression would remove one of the two boxes."""
_MOST_PER_IMAGE = 500
_FEWEST_PADDING_ROWS = 3
"""Padding has one score throughout. A model's boxes that were clipped to the corner do not."""


def check_padding_rows(sample: Sample) -> Iterator[Finding]:
    matcher = sample.inputs.matcher
    verdicts = judge(matcher, 0.5)
    if verdicts.true.any():
        yield from _padding(matcher.detections, verdicts, sample.inputs.options.shape == "keypoints")
        yield from _copied_labels(matcher.detections, verdicts)
        if sample.inputs.options.shape == "boxes":
            yield from _unsuppressed(sample, verdicts)


def _padding(found: Detections, verdicts: Verdicts, by_keypoints: bool) -> Iterator[Finding]:
    """Padding that ranks below every correct detection does no harm."""
    shapes = found.keypoints[..., :2] if by_keypoints and found.keypoints is not None else found.given_boxes_xywh
    if shapes is None:
        return
    rows = np.flatnonzero(verdicts.false & ((shapes[:, 0, 0] if shapes.ndim == 3 else shapes[:, 2]) == 0))
    rows = rows[~shapes[rows].any(axis=tuple(range(1, shapes.ndim)))]
    padded = len(rows) >= _FEWEST_PADDING_ROWS and np.ptp(found.score[rows]) == 0 < np.ptp(found.score)
    if len(rows := rows[found.score[rows] >= found.score[verdicts.true].min()]):
        message = (
            f"{found.source} has {counted(len(rows), 'detection')} whose coordinates are all 0, 0, such as record "
            f"{found.record[rows[0]] + 1}. This happens when the output is padded to a fixed length. Such rows have "
            f"scores of up to {found.score[rows].max():.3g}, and count as false positives. If they are padding, remove "
            "them."
        )
        yield Finding("padding-rows", message) if padded else Finding("empty-detections", message)


def _copied_labels(found: Detections, verdicts: Verdicts) -> Iterator[Finding]:
    """Find labels among the detections. Labels that are scored alone have one score, and get `constant-scores`."""
    exact, objects = verdicts.true & (verdicts.overlap > 0.99) & (found.score >= 0.99), verdicts.countable.sum()
    if np.count_nonzero(exact) < 20:
        return
    [(top, copies)] = Counter(found.score[exact].tolist()).most_common(1)
    copied = exact & (found.score == top)
    if copies < 20 or (found.score == top).all():
        return
    if (top == 1 and copies >= 0.9 * objects) or _are_found_again(found, copied, verdicts):
        message = (
            f"{found.source} has copies of {copies:,} of the {objects:,} ground-truth objects among its detections, "
            f"with a score of {top:g}. YOLO's save_hybrid option writes such copies. They would inflate the metrics, "
            "so export the predictions without them."
        )
        yield Finding("copied-labels", message)


def _are_found_again(found: Detections, copied: Bools, verdicts: Verdicts) -> bool:
    """Say whether exact copies have the model's own, inexact detections beside them. NMS would have left one."""
    rows = np.flatnonzero(copied & (verdicts.overlap > 0.9999))
    others = np.flatnonzero(~copied & np.isin(found.image, found.image[rows := rows[:: len(rows) // 200 + 1]]))
    again = 0
    for row in rows.tolist():
        alike = others[(found.image[others] == found.image[row]) & (found.label[others] == found.label[row])]
        boxes = found.boxes_of(np.append(row, alike))
        again += bool(len(alike) and 0.75 < mask_api.iou(boxes[1:], boxes[:1], [0]).max() < 0.99)
    return again >= max(10, len(rows) / 5)


def _unsuppressed(sample: Sample, verdicts: Verdicts) -> Iterator[Finding]:
    """Look at as many of an image's best detections as it has objects. A model without NMS ranks its repeats lower."""
    matcher = sample.inputs.matcher
    images = sample.images
    if sample.inputs.images is not None:
        images = np.searchsorted(np.flatnonzero(sample.inputs.images), images)
    found, objects = matcher.detections, np.bincount(matcher.gt.image, minlength=len(matcher.gt.images))
    chosen = np.flatnonzero(np.isin(found.image, images, kind="table"))
    chosen = chosen[np.lexsort((-found.score[chosen], found.image[chosen]))]
    repeats = places = 0
    for rows in np.split(chosen, np.flatnonzero(first_of_run(found.image[chosen])))[1:]:
        best = rows[: min(objects[found.image[rows[0]]], _MOST_PER_IMAGE)]
        places += len(best) - 1
        if verdicts.false[best].any():
            iou = mask_api.iou(found.boxes_xywh[best], found.boxes_xywh[best], [0] * len(best))
            same = (iou > _SAME) & (iou < 1 - 1e-9) & (found.label[best] == found.label[best][:, None])
            repeats += int(np.sum(np.tril(same, -1).any(axis=1) & verdicts.false[best]))
    if repeats >= max(10, 0.6 * places):
        message = (
            f"In {found.source}, {repeats:,} of the {places:,} top detections that were checked overlap a "
            f"higher-scoring detection of their class at an IoU above {_SAME}, and count as false positives. Unless "
            "the model is designed to work without it, apply non-maximum suppression (NMS) before saving."
        )
        yield Finding("unsuppressed-boxes", message)
