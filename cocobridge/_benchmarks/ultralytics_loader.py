"""The objects and images that Ultralytics never scores, because its converter or its loader leaves them out."""

import numpy as np

from cocobridge._engine.scope import Scope, Selection
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.duplicates import repeated

_SLACK = 0.01
"""How far a fraction of the image may lie outside 0 to 1."""


def _without_empty(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    return scope._replace(absent=scope.absent | (gt.boxes_xywh[:, 2:] <= 0).any(axis=1))


def _without_repeats(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    points = [] if gt.keypoints is None or not len(gt) else [gt.keypoints.reshape(len(gt), -1)]
    again = repeated(np.column_stack([scope.absent, gt.image, gt.label, gt.boxes_xywh, *points]))
    return scope._replace(absent=scope.absent | again)


def _without_invalid_images(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    """An image of unknown size is never skipped."""
    frame = np.tile(gt.images.sizes_wh[gt.image], 2)
    corner, size = np.hsplit(gt.boxes_xywh, 2)
    fractions = np.hstack([corner + size / 2, size]) / np.where(frame > 0, frame, np.inf)
    invalid = ((fractions < -_SLACK) | (fractions > 1 + _SLACK)).any(axis=1)
    skipped = np.bincount(gt.image[invalid & ~scope.absent], minlength=len(gt.images)) > 0
    return scope._replace(absent=scope.absent | skipped[gt.image], dropped=scope.dropped | skipped[detections.image])


LOADER = (
    Selection("empty-objects", "Objects whose box has no width or no height are left out.", _without_empty),
    Selection("repeated-objects", "An object that is annotated twice counts once.", _without_repeats),
    Selection(
        "images-skipped",
        "An image is skipped whole if one of its boxes is larger than it or centred outside it.",
        _without_invalid_images,
    ),
)
