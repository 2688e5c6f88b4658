"""Overlap of pairs, in the same floating-point steps as pycocotools so that results agree to the last bit."""

import numpy as np

from cocobridge._model.arrays import Bools, Floats, Ints
from cocobridge._model.boxes import extents_xyxy
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import InputError

COCO_SIGMAS = np.array([0.26, *np.repeat([0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89], 2)]) / 10
"""The nose; then left and right eye, ear, shoulder, elbow, wrist, hip, knee and ankle."""


def box_iou(detections_xywh: Floats, objects_xywh: Floats, crowd: Bools) -> Floats:
    """Return the IoU of two columns of boxes, row by row. Against a crowd, the union is the detection alone."""
    x, y, width, height = detections_xywh.T
    object_x, object_y, object_width, object_height = objects_xywh.T
    across = np.minimum(x + width, object_x + object_width) - np.maximum(x, object_x)
    down = np.minimum(y + height, object_y + object_height) - np.maximum(y, object_y)
    shared = across * down
    area = width * height
    union = np.where(crowd, area, area + object_width * object_height - shared)
    iou = np.zeros(len(shared))
    np.divide(shared, union, out=iou, where=(across > 0) & (down > 0) & (union != 0))
    return iou


def check_skeleton(gt: GroundTruth, detections: Detections, sigmas: Floats, remedy: str) -> None:
    """Refuse keypoints that do not have one sigma each."""
    for rows in (gt, detections):
        if rows.keypoints is not None and len(rows) and rows.keypoints.shape[1] != len(sigmas):
            have = (
                "the default sigmas are for COCO's 17"
                if np.array_equal(sigmas, COCO_SIGMAS)
                else f"there are {len(sigmas)} sigmas"
            )
            raise InputError(
                f"{rows.source or 'The input'} has {rows.keypoints.shape[1]} keypoints per record, but {have}. "
                f"Use one skeleton throughout, and {remedy} with a number for each keypoint."
            )


def keypoint_similarity(keypoints: Floats, rows: Ints, gt: GroundTruth, objects: Ints, sigmas: Floats) -> Floats:
    """Return the OKS of each detection in `rows` with the object beside it in `objects`."""
    assert gt.keypoints is not None
    found, truth = keypoints.take(rows, axis=0), gt.keypoints.take(objects, axis=0)
    labelled = truth[..., 2] > 0
    counts = labelled.sum(axis=1)
    dx, dy = found[..., 0] - truth[..., 0], found[..., 1] - truth[..., 1]

    blank = np.flatnonzero(counts == 0)
    x, y, width, height = gt.boxes_xywh[objects[blank]].T[:, :, None]
    dx[blank] = _distance_outside(found[blank, :, 0], x - width, x + width * 2)
    dy[blank] = _distance_outside(found[blank, :, 1], y - height, y + height * 2)
    labelled[blank] = True
    counts[blank] = len(sigmas)

    error = (dx**2 + dy**2) / (sigmas * 2) ** 2 / (gt.area[objects, None] + np.spacing(1)) / 2
    similarity = np.empty(len(rows))
    # The order of NumPy's additions depends on the length of the sum, so each length is summed apart.
    for count in np.flatnonzero(np.bincount(counts)):
        same = np.flatnonzero(counts == count)
        similarity[same] = np.exp(-error[same][labelled[same]]).reshape(-1, count).sum(axis=1) / count
    return similarity


def keypoint_reach_xyxy(gt: GroundTruth, sigmas: Floats, floor: float) -> Floats:
    """Return a box around each object, outside of which a keypoint's own similarity is below `floor`.

    OKS is a mean of those, so a detection with no keypoint in that box cannot reach `floor`.
    """
    assert gt.keypoints is not None
    if floor <= 0 or gt.area.min() < 0:
        return np.tile([-np.inf, -np.inf, np.inf, np.inf], (len(gt), 1))
    labelled = gt.keypoints[..., 2] > 0
    first = gt.keypoints[np.arange(len(gt)), labelled.argmax(axis=1)]
    points = extents_xyxy(np.where(labelled[..., None], gt.keypoints, first[:, None]))
    corner, size = gt.boxes_xywh[:, :2], gt.boxes_xywh[:, 2:]
    ends = corner - size, corner + size * 2
    region = np.where(labelled.any(axis=1, keepdims=True), points, np.hstack([np.minimum(*ends), np.maximum(*ends)]))
    margin = 2 * np.abs(sigmas).max() * np.sqrt(-2 * np.log(floor) * (gt.area + np.spacing(1))) * 1.001 + 1e-6
    return np.asarray(region + margin[:, None] * [-1, -1, 1, 1])


def _distance_outside(points: Floats, low: Floats, high: Floats) -> Floats:
    """An object without labelled keypoints is met by any point within a box three times its size."""
    return np.maximum(0, low - points) + np.maximum(0, points - high)
