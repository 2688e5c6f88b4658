"""Reuse the matcher for other analyses, by changing which detections and objects may match."""

from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Classes, Detections, GroundTruth
from cocobridge._engine.curves import Curves, Integral, Points
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Rules

_SHARED = ("image", "label", "record", "area", "masks", "keypoints", "corners")


def across_classes(matcher: Matcher, gt: GroundTruth, detections: Detections, floor: float) -> Matcher:
    """Return a matcher in which any detection may match any object of its image, whatever their classes."""
    gt = replace(gt, label=np.zeros_like(gt.label), classes=Classes.unnamed(1))
    detections = replace(detections, label=np.zeros_like(detections.label))
    return matcher.on(gt, detections, floor)


def as_objects(detections: Detections, gt: GroundTruth) -> GroundTruth:
    """Treat detections as ground truth objects, with the same images and classes."""
    never = np.zeros(len(detections), dtype=bool)
    rows = {name: getattr(detections, name) for name in (*_SHARED, "boxes_xywh")}
    return GroundTruth(images=gt.images, classes=gt.classes, crowd=never, difficult=never, unlabelled=never, **rows)


def as_detections(gt: GroundTruth) -> Detections:
    """Treat ground truth objects as detections that all have the same score."""
    rows = {name: getattr(gt, name) for name in _SHARED}
    seen = np.ones(len(gt.images), dtype=bool)
    return Detections(score=np.ones(len(gt)), given_boxes_xywh=gt.boxes_xywh, seen=seen, source=gt.source, **rows)


def precision_at(matcher: Matcher, rules: Rules, iou_threshold: float) -> Floats:
    """Return `Curves.precision` at this IoU threshold alone: by sample and label, with AP as the mean."""
    return np.asarray(Curves(matcher.match(rules.at(iou_threshold))).precision(0, rules.max_dets)[0])


def average_precision(points: Points, objects: Ints, rules: Rules) -> Floats:
    """Return each curve's AP, and 0 where it has no objects.

    Each point is weighted by the grid values that it is the first to reach. Unlike `Curves.precision`, this needs no
    array of curves by grid values, so there can be a curve for every class of every image.
    """
    found = np.arange(1, len(points.curve) + 1) - points.starts[points.curve]
    reached = Integral(rules).up_to(found / objects[points.curve])
    first_to_reach = reached - np.where(found > 1, np.roll(reached, 1), 0)
    ap = np.bincount(points.curve, points.heights(rules) * first_to_reach, minlength=len(objects))
    hits = np.diff(points.starts)
    return ap + Integral(rules).past_the_end(hits, hits + points.all_false_positives, objects)
