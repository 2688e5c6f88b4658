"""Upright boxes. Overlap takes the same floating-point steps as pycocotools, so that results agree to the last bit."""

from collections.abc import Iterator

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, batches, expand_ranges, first_of_run, stable_order
from cocobridge._core.progress import track
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.rules import Rules

_BATCH = 2**15
_STRIPS = 2**12
_ROUNDING = 1e-9
"""Far more than any relative error of a sum."""


class Boxes(Geometry):
    name = "bbox"
    title = "Boxes"
    measured_by = ("plus_one_pixel",)

    def pairs(self, groups: Groups, rules: Rules, crowd: Bools) -> Iterator[Pairs]:
        first = first_of_run(groups.group)
        nearby = expand_ranges(groups.starts[first], groups.counts[first])
        positions = groups.ranking.by_group[nearby]
        found = groups.detections.boxes_xywh.take(groups.ranking.rows[positions], axis=0)
        truth = groups.gt.boxes_xywh.take(groups.objects, axis=0)
        if rules.plus_one_pixel:
            found[:, 2:] += 1
            truth[:, 2:] += 1
        order, starts, counts = windows(groups, found[:, 0] + found[:, 2] / 2, groups.ranking.groups[nearby], truth)
        middles = (found[:, 1] + found[:, 3] / 2)[order]
        top, bottom = _span(truth[:, 1], truth[:, 3], groups.floor)
        for part in track(list(batches(counts, _BATCH)), "Comparing boxes"):
            rows = expand_ranges(starts[part], counts[part])
            slots = np.repeat(np.arange(part.start, part.stop), counts[part])
            middle = middles[rows]
            level = np.flatnonzero((middle >= top[slots]) & (middle <= bottom[slots]))
            rows, slots = order[rows[level]], slots[level]
            objects = groups.objects[slots]
            iou = box_iou(found.take(rows, axis=0), truth.take(slots, axis=0), crowd[objects])
            yield Pairs(positions[rows], objects, iou)


GEOMETRY = Boxes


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


def _span(start: Floats, length: Floats, floor: float) -> tuple[Floats, Floats]:
    """Return, along one axis, between which ends the centre of a detection has to lie to match each object.

    At IoU t, the object covers at least t of the detection's length. The detection's centre then lies within the
    object if t >= 1/2, and otherwise within (1 - t) / 2t object lengths of the object's centre.
    """
    centre = start + length / 2
    if floor <= 0:
        return centre - np.inf, centre + np.inf
    reach = (np.abs(length) + np.abs(centre) * _ROUNDING) * max(0.5, (1 - floor) / (2 * floor))
    return centre - reach, centre + reach


def windows(groups: Groups, centres: Floats, group: Ints, truth_xywh: Floats) -> tuple[Ints, Ints, Ints]:
    """Sort detections from left to right within groups, and give each object the range that could match it."""
    left, right = truth_xywh[:, 0].min(initial=0), (truth_xywh[:, 0] + truth_xywh[:, 2]).max(initial=1)

    def strip(x: Floats) -> Ints:
        return np.asarray(np.clip((x - left) * (_STRIPS / (right - left)), 0, _STRIPS - 1), dtype=np.int64)

    keys = group * _STRIPS + strip(centres)
    order = stable_order(keys, np.flatnonzero(first_of_run(group)))
    keys = keys[order]
    ends = _span(truth_xywh[:, 0], truth_xywh[:, 2], groups.floor)
    first, last = (groups.group * _STRIPS + strip(end) for end in ends)
    starts = np.searchsorted(keys, first, side="left")
    return order, starts, np.searchsorted(keys, last, side="right") - starts
