"""The objects and images that Ultralytics never scores, because its converter or its loader leaves them out.

YOLO labels go straight to its loader. Any other ground truth is taken to pass through its converter first.
"""

import numpy as np

from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.duplicates import repeated
from cocobridge._engine.scope import Scope, Selection

_SLACK = 0.01
"""How far a fraction of the image may lie outside 0 to 1."""


def _is_converted(gt: GroundTruth) -> bool:
    return gt.format != "yolo"


def _without_unlabelled(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    return scope._replace(absent=scope.absent | (gt.unlabelled & _is_converted(gt)))


def _without_empty(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    return scope._replace(absent=scope.absent | ((gt.boxes_xywh[:, 2:] <= 0).any(axis=1) & _is_converted(gt)))


def _without_repeats(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    points = [each.reshape(len(gt), -1) for each in (gt.keypoints, gt.corners) if each is not None and len(gt)]
    table = np.column_stack([scope.absent, gt.image, gt.label, gt.boxes_xywh, *points])
    again = repeated(table)
    if again.any() and gt.masks is not None and not _is_converted(gt):  # Polygons that share a box may still differ.
        outlines: dict[str, int] = {}
        numbers = [outlines.setdefault(repr(shape), len(outlines)) for shape in gt.masks.shapes]
        again = repeated(np.column_stack([table, numbers]))
    return scope._replace(absent=scope.absent | again)


def _without_invalid_images(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    """Of a pose, only the keypoints can be too large. An image of unknown size is never skipped."""
    frame = np.where(gt.images.sizes_wh > 0, gt.images.sizes_wh, np.inf)[gt.image, None]
    corner, size = np.hsplit(gt.boxes_xywh, 2)
    box = np.stack([corner + size / 2, size], axis=1) / frame
    points = box if gt.keypoints is None else gt.keypoints[..., :2] / frame
    invalid = (box < -_SLACK).any(axis=(1, 2)) | ((points < -_SLACK) | (points > 1 + _SLACK)).any(axis=(1, 2))
    skipped = np.bincount(gt.image[invalid & ~scope.absent], minlength=len(gt.images)) > 0
    return scope._replace(absent=scope.absent | skipped[gt.image], dropped=scope.dropped | skipped[detections.image])


WITHOUT_UNLABELLED = Selection(
    "unlabelled-dropped",
    "Objects without a labelled keypoint are left out, so detections on them are false positives.",
    _without_unlabelled,
)
LOADER = (
    Selection("empty-objects", "Objects whose box has no width or no height are left out.", _without_empty),
    Selection("repeated-objects", "An object that is annotated twice counts once.", _without_repeats),
    Selection(
        "images-skipped",
        "An image is skipped whole if a box is larger than it or centred outside it, or a keypoint lies outside it.",
        _without_invalid_images,
    ),
)
