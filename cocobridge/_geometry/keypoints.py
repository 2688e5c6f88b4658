"""Keypoints. OKS takes the same floating-point steps as pycocotools, so that results agree to the last bit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints, batches, expand_ranges, first_of_run, offsets
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import InputError, counted
from cocobridge._core.options import InputOptions
from cocobridge._core.progress import track
from cocobridge._core.shapes.boxes import extents_xyxy, to_xywh
from cocobridge._engine.candidates import Candidate, best_boxes
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.rules import Rules

COCO_SIGMAS = np.array([0.26, *np.repeat([0.25, 0.35, 0.79, 0.72, 0.62, 1.07, 0.87, 0.89], 2)]) / 10
"""The nose; then left and right eye, ear, shoulder, elbow, wrist, hip, knee and ankle."""

_CHAINS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))
"""From ear to ear, wrist to wrist and ankle to ankle, and down both sides."""
_COCO_LIMBS = np.array([limb for chain in _CHAINS for limb in pairwise(chain)])
_BATCH = 2**13

_MIRRORED = np.array([0, *(np.arange(16) ^ 1) + 1])
"""COCO's nose, and then each left and right in the other's place."""


class Keypoints(Geometry):
    name = "keypoints"
    title = "Keypoints"
    overlap = "OKS"
    seconds_a_detection = 1e-6
    summary = ("AP", "AP50", "AP75", "APm", "APl", "AR", "AR50", "AR75", "ARm", "ARl")
    measured_by = ("keypoint_box_share",)
    wrong_area_means = "their keypoint similarity is wrong"

    def __init__(self, sigmas: Floats | None = None) -> None:
        self.sigmas: Floats = COCO_SIGMAS if sigmas is None else sigmas

    def pairs(self, groups: Groups, rules: Rules, crowd: Bools) -> Iterator[Pairs]:
        gt, keypoints, ranking = groups.gt, groups.detections.keypoints, groups.ranking
        if keypoints is None or not groups.counts.any():
            return
        if rules.keypoint_box_share is not None:
            gt = replace(gt, area=rules.keypoint_box_share * gt.boxes_xywh[:, 2:].prod(axis=1))
        # These groups' detections, and where each object's start among them.
        first = first_of_run(groups.group)
        nearby = ranking.by_group[expand_ranges(groups.starts[first], groups.counts[first])]
        starts = offsets(groups.counts[first])[np.cumsum(first) - 1]
        extents = extents_xyxy(keypoints, ranking.rows[nearby])
        reach = _reach_xyxy(gt.take(groups.objects), self.sigmas, groups.floor)
        for part in track(list(batches(groups.counts, _BATCH)), "Comparing keypoints"):
            at, slots = expand_ranges(starts[part], groups.counts[part]), np.arange(part.start, part.stop)
            slots = np.repeat(slots, groups.counts[part])
            found, truth = extents.take(at, axis=0).T, reach.take(slots, axis=0).T
            near = np.flatnonzero(((found[:2] <= truth[2:]) & (found[2:] >= truth[:2])).all(axis=0))
            positions, objects = nearby[at[near]], groups.objects[slots[near]]
            yield Pairs(positions, objects, _similarity(keypoints, ranking.rows[positions], gt, objects, self.sigmas))

    def check(self, gt: GroundTruth, detections: Detections, remedy: str = f"pass {flag('sigmas')}") -> None:
        """Refuse keypoints that do not have one sigma each."""
        default = np.array_equal(self.sigmas, COCO_SIGMAS)
        have = "the default sigmas are for COCO's 17" if default else f"there are {len(self.sigmas)} sigmas"
        sides = [rows.keypoints.shape[1] for rows in (gt, detections) if rows.keypoints is not None and len(rows)]
        if len(set(sides)) > 1:
            raise InputError(
                f"{detections.source or 'The input'} has {counted(sides[1], 'keypoint')} per record, but the ground "
                f"truth has {sides[0]}. Save the same keypoints as the ground truth has, in the same order. OpenPose, "
                "for example, adds a neck keypoint."
            )
        for rows in (gt, detections):
            if rows.keypoints is not None and len(rows) and rows.keypoints.shape[1] != len(self.sigmas):
                raise InputError(
                    f"{rows.source or 'The input'} has {counted(rows.keypoints.shape[1], 'keypoint')} per record, "
                    f"but {have}. Use one skeleton throughout, and {remedy} with a number for each keypoint."
                )

    def candidates(self, gt: GroundTruth, found: Detections, options: InputOptions) -> Iterator[Candidate]:
        return keypoint_repairs(gt, found)

    def adapt(self, rules: Rules) -> Rules:
        sizes = tuple(size for size in rules.size_ranges if size.name != "small")
        return replace(rules, size_ranges=sizes, max_dets=None if rules.max_dets is None else 20, recall_caps=())

    def unscorable(self, gt: GroundTruth) -> Bools:
        return gt.unlabelled

    def outline(self, rows: GroundTruth | Detections, row: int) -> list[Floats]:
        """Every predicted keypoint is scored, whatever its confidence. Only COCO's 17 are known to have limbs."""
        assert rows.keypoints is not None
        points = rows.keypoints[row]
        shown = points[:, 2] > 0 if isinstance(rows, GroundTruth) else np.ones(len(points), dtype=bool)
        limbs = _COCO_LIMBS[shown[_COCO_LIMBS].all(axis=1)] if len(points) == len(COCO_SIGMAS) else []
        return [*(points[limb, :2] for limb in limbs), *points[shown, None, :2]]

    def detection_area(self, detections: Detections, rules: Rules) -> Floats:
        if rules.detection_area != "keypoints" or detections.keypoints is None or not len(detections):
            return detections.area
        low, high = np.hsplit(extents_xyxy(detections.keypoints), 2)
        return np.asarray((high - low).prod(axis=1))

    def hashed(self, gt: GroundTruth) -> list[bytes | NDArray[Any]]:
        return super().hashed(gt) + ([] if gt.keypoints is None else [gt.keypoints, gt.unlabelled])


GEOMETRY = Keypoints


def _similarity(keypoints: Floats, rows: Ints, gt: GroundTruth, objects: Ints, sigmas: Floats) -> Floats:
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


def _reach_xyxy(gt: GroundTruth, sigmas: Floats, floor: float) -> Floats:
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
    """For an object without labelled keypoints, any point within a box three times its size has a distance of 0."""
    return np.maximum(0, low - points) + np.maximum(0, points - high)


def keypoint_repairs(gt: GroundTruth, found: Detections) -> Iterator[Candidate]:
    """Yield other orders of the keypoints.

    An order is offered only if both halves of the sample mostly agree with it.
    """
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
    orders = [
        (
            learnt,
            f"are in a different order, and fit the ground truth when they are taken in the order {learnt.tolist()}, "
            "counting from 0",
        )
    ]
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
