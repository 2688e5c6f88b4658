"""Keypoints that are listed in another order than the ground truth's."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.shapes.boxes import extents_xyxy, to_xywh
from cocobridge._engine.candidates import Candidate, best_boxes

_MIRRORED = np.array([0, *(np.arange(16) ^ 1) + 1])
"""COCO's nose, and then each left and right in the other's place."""


def keypoint_repairs(gt: GroundTruth, found: Detections) -> Iterator[Candidate]:
    """An order is offered only if two halves of the sample each arrive at most of it."""
    objects, truth, points = paired_keypoints(gt, found)
    count = points.shape[1]
    if len(objects) < 4:
        return
    area = np.maximum(gt.boxes_xywh[objects, 2:].prod(axis=1), 1)
    closeness = np.zeros((2, count, count))
    for pair, (mine, theirs) in enumerate(zip(truth, points, strict=True)):
        distance = np.square(mine[:, None, :2] - theirs[:, :2]).sum(axis=2) / area[pair]
        closeness[pair % 2] += np.exp(-distance / 0.02) * (mine[:, 2:] > 0)
    halves, learnt = [_best_order(each) for each in closeness], _best_order(closeness.sum(axis=0))
    orders = [(learnt, f"are in another order: their numbers {learnt.tolist()}, from 0, fit the ground truth's")]
    if count == len(_MIRRORED):
        orders.insert(0, (_MIRRORED, "have left and right swapped"))
    for order, finding in orders:
        moved = order != np.arange(count)
        if moved.any() and min(np.mean(half[moved] == order[moved]) for half in halves) >= 0.5:
            yield Candidate(
                "keypoint-order",
                f"The keypoints in {found.source} {finding}",
                alter=partial(_reordered, order),
                remedy="Save them in the ground truth's order.",
                enough=max(4, 24 // count),
            )


def paired_keypoints(gt: GroundTruth, found: Detections) -> tuple[Ints, Floats, Floats]:
    """Pair a sample's objects with detections by their boxes. Return those objects, and the keypoints of both."""
    assert gt.keypoints is not None
    assert found.keypoints is not None
    points = found.keypoints[..., :2]
    placed = np.where(points.any(axis=2, keepdims=True), points, points.max(axis=1, keepdims=True))
    best = best_boxes(gt, found.image, to_xywh(extents_xyxy(placed), "xyxy"))
    best = np.where(best >= 0, best, best_boxes(gt, found.image, found.boxes_xywh))
    objects = np.flatnonzero((best >= 0) & ~gt.unlabelled)
    return objects, gt.keypoints[objects], found.keypoints[best[objects]]


def _best_order(closeness: Floats) -> Ints:
    """Give each true keypoint a predicted one, the closest pairs first. Without evidence it keeps its own."""
    left, order = closeness + 1e-9 * np.eye(len(closeness)), np.arange(len(closeness))
    for _ in range(len(order)):
        true, predicted = np.unravel_index(left.argmax(), left.shape)
        order[true] = predicted
        left[true], left[:, predicted] = -1, -1
    return order


def _reordered(order: Ints, found: Detections) -> Detections:
    assert found.keypoints is not None
    return replace(found, keypoints=found.keypoints[:, order])
