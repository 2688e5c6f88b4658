"""The objects and images that an evaluator never sees, because its loader leaves them out."""

import numpy as np

from cocobridge._engine.rules import Rules
from cocobridge._model.arrays import Bools
from cocobridge._model.columns import GroundTruth

_SLACK = 0.01
"""How far a fraction of the image may lie outside 0 to 1."""


def omitted_objects(gt: GroundTruth, rules: Rules) -> Bools:
    """Mark the objects that are not there under these rules."""
    omitted = _unwritten(gt, rules)
    if rules.drop_repeated_objects and len(rows := np.flatnonzero(~omitted)):
        points = [] if gt.keypoints is None else [gt.keypoints.reshape(len(gt), -1)]
        table = np.column_stack([gt.image, gt.label, gt.boxes_xywh, *points])[rows]
        omitted[rows] = True
        omitted[rows[np.unique(table.view(f"V{table.shape[1] * 8}"), return_index=True)[1]]] = False
    return omitted | skipped_images(gt, rules)[gt.image] if rules.skip_invalid_images else omitted


def skipped_images(gt: GroundTruth, rules: Rules) -> Bools:
    """Mark the images that are left out with all their objects and detections. One of unknown size never is."""
    skipped = np.zeros(len(gt.images), dtype=bool)
    if rules.skip_invalid_images:
        frame = np.tile(gt.images.sizes_wh[gt.image], 2)
        corner, size = np.hsplit(gt.boxes_xywh, 2)
        fractions = np.hstack([corner + size / 2, size]) / np.where(frame > 0, frame, np.inf)
        invalid = ((fractions < -_SLACK) | (fractions > 1 + _SLACK)).any(axis=1)
        skipped[gt.image[invalid & ~_unwritten(gt, rules)]] = True
    return skipped


def _unwritten(gt: GroundTruth, rules: Rules) -> Bools:
    """Mark the objects that do not reach the evaluator's label files."""
    unwritten = (gt.crowd & (rules.crowds == "drop")) | (gt.difficult & (rules.difficult == "drop"))
    return unwritten | (gt.boxes_xywh[:, 2:] <= 0).any(axis=1) if rules.drop_empty_objects else unwritten
