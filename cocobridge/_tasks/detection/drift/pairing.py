"""Pair the detections of two sides by their boxes, and measure how closely each pair's outputs overlap."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import Classes, Detections, GroundTruth
from cocobridge._core.shapes.corners import corners_of
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.regrouping import across_classes, as_objects
from cocobridge._engine.rules import Rules

_THINNEST = 1e-6
"""The side that a box without width or height is given, so that it overlaps its copy."""
_ROUNDING = 1e-9


class Partners(NamedTuple):
    """Rows of the old and of the new side, and the overlap by which they were paired."""

    old: Ints
    new: Ints
    iou: Floats

    def take(self, rows: Ints | Bools) -> "Partners":
        return Partners(self.old[rows], self.new[rows], self.iou[rows])

    def alone(self, old: Detections, new: Detections) -> tuple[Ints, Ints]:
        """Return the rows of each side that have no partner."""
        return np.delete(np.arange(len(old)), self.old), np.delete(np.arange(len(new)), self.new)


def pair(frame: GroundTruth, old: Detections, new: Detections, geometry: Geometry, threshold: float) -> Partners:
    """Pair within a class first, and then what is left across classes."""
    within = closest(frame, old, new, geometry, threshold, any_class=False)
    old_rows, new_rows = within.alone(old, new)
    across = closest(frame, old.take(old_rows), new.take(new_rows), geometry, threshold, any_class=True)
    across = across._replace(old=old_rows[across.old], new=new_rows[across.new])
    return _joined([within, across])


def closest(
    frame: GroundTruth, old: Detections, new: Detections, geometry: Geometry, threshold: float, *, any_class: bool
) -> Partners:
    """Pair the detections that overlap most first. If overlaps are equal, prefer the pair with the closest scores."""
    floor = threshold - _ROUNDING
    matcher = Matcher(as_objects(_with_extent(old), frame), _with_extent(new), geometry, floor)
    if any_class:
        matcher = across_classes(matcher, matcher.gt, matcher.detections, floor)
    pairs = matcher.overlaps(Rules(), floor)
    found = Partners(pairs.object, matcher.ranking.rows[pairs.position], pairs.iou).take(pairs.iou >= floor)
    found.iou[found.iou > 1 - _ROUNDING] = 1
    found.iou[are_equal(old, new, found, geometry)] = 1
    is_contested = (np.bincount(found.old)[found.old] > 1) | (np.bincount(found.new)[found.new] > 1)
    won, left = [found.take(~is_contested)], found.take(is_contested)
    left = left.take(np.lexsort((np.abs(old.score[left.old] - new.score[left.new]), -left.iou)))
    old_is_free, new_is_free = np.ones(len(old), bool), np.ones(len(new), bool)
    while len(left.iou):  # Each round settles the pairs that come first for both of their detections.
        won.append(left.take(_is_first(left.old, len(old)) & _is_first(left.new, len(new))))
        old_is_free[won[-1].old] = new_is_free[won[-1].new] = False
        left = left.take(old_is_free[left.old] & new_is_free[left.new])
    return _joined(won)


def overlaps(frame: GroundTruth, old: Detections, new: Detections, pairs: Partners, geometry: Geometry) -> Floats:
    """Measure another output of each pair. Equal shapes overlap fully, even if they are empty."""
    overlap = are_equal(old, new, pairs, geometry).astype(np.float64)
    if not len(rows := np.flatnonzero(overlap == 0)):
        return overlap
    # Each pair gets a class of its own, so that a detection meets nothing but its partner.
    frame, own = replace(frame, classes=Classes.unnamed(len(rows))), np.arange(len(rows))
    before, after = replace(old.take(pairs.old[rows]), label=own), replace(new.take(pairs.new[rows]), label=own)
    found = Matcher(as_objects(before, frame), after, geometry, 0).overlaps(Rules(), 0)
    overlap[rows[found.object]] = found.iou.clip(0, 1)
    return overlap


def are_equal(old: Detections, new: Detections, pairs: Partners, geometry: Geometry) -> Bools:
    if geometry.shape == "masks" and old.masks is not None and new.masks is not None:
        return np.asarray(old.masks.shapes[pairs.old] == new.masks.shapes[pairs.new], bool)
    name = {"keypoints": "keypoints", "rotated boxes": "corners"}.get(geometry.shape, "boxes_xywh")
    before, after = getattr(old, name).take(pairs.old, axis=0), getattr(new, name).take(pairs.new, axis=0)
    return np.asarray((before == after).all(axis=tuple(range(1, before.ndim))))


def _joined(parts: list[Partners]) -> Partners:
    return Partners(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _with_extent(found: Detections) -> Detections:
    boxes = found.boxes_xywh
    if boxes[:, 2:].min(initial=1) >= _THINNEST:
        return found
    is_thin = boxes[:, 2:].min(axis=1) < _THINNEST
    boxes = np.hstack([boxes[:, :2], boxes[:, 2:].clip(min=_THINNEST)])
    if (corners := found.corners) is not None:
        corners = np.where(is_thin[:, None, None], corners_of(boxes), corners)
    return replace(found, given_boxes_xywh=boxes, corners=corners)


def _is_first(rows: Ints, count: int) -> Bools:
    """Mark where each row is met for the first time."""
    places, first = np.arange(len(rows)), np.full(count, len(rows))
    np.minimum.at(first, rows, places)
    return np.asarray(first[rows] == places)
