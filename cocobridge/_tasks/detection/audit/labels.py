"""Doubts that the labels raise by themselves: repeated, empty, or off the image."""

from dataclasses import replace

import numpy as np

from cocobridge._core.columns import GroundTruth
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.regrouping import across_classes, as_detections
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.audit.suspect import EMPTY, OFF_IMAGE, REPEATED, Suspects

_ALIKE = 0.9
"""Two objects of one class rarely overlap this much."""
_SAME = 0.98
"""Objects of two classes, such as a rider's and a horse's boxes, may overlap by less."""
_SLACK = 2
"""Pixels that a box may reach past its image, from rounding and from counting from 1."""


def doubts_of_labels(gt: GroundTruth, geometry: Geometry) -> list[Suspects]:
    empty = np.flatnonzero((gt.boxes_xywh[:, 2:] <= 0).any(axis=1) & ~geometry.unscorable(gt))
    certain = Suspects.of(EMPTY, np.ones(len(empty)), np.full(len(empty), np.nan), object=empty)
    return [certain, _off_image(gt), _repeated(gt, geometry)]


def _off_image(gt: GroundTruth) -> Suspects:
    """Some data sets label all of an object that the frame cuts, so a box that is partly inside is less suspect."""
    frame, (corner, size) = gt.images.sizes_wh[gt.image], np.hsplit(gt.boxes_xywh, 2)
    past = ((corner < -_SLACK) | (corner + size > frame + _SLACK)).any(axis=1)
    rows = np.flatnonzero(past & (frame > 0).all(axis=1) & (size > 0).all(axis=1))
    sides = (np.minimum(corner + size, frame) - np.maximum(corner, 0))[rows].clip(min=0)
    inside = (sides / size[rows]).prod(axis=1)
    return Suspects.of(OFF_IMAGE, 1 - inside, inside, object=rows)


def _repeated(gt: GroundTruth, geometry: Geometry) -> Suspects:
    rows = np.flatnonzero(~gt.crowd & ~geometry.unscorable(gt))
    single = replace(gt.take(rows), outside=None)
    again = as_detections(single)
    matcher = across_classes(Matcher(single, again, geometry), single, again, _ALIKE)
    pairs = matcher.overlaps(Rules(), _ALIKE)
    later, earlier = rows[matcher.ranking.rows[pairs.position]], rows[pairs.object]
    one_class = gt.label[later] == gt.label[earlier]
    keep = (later > earlier) & (pairs.iou >= np.where(one_class, _ALIKE, _SAME))
    keep &= gt.record[later] != gt.record[earlier]  # A hierarchy makes several objects of one label.
    suspicion = np.where(one_class, (pairs.iou - _ALIKE) / (1 - _ALIKE), 0.4).clip(0, 1)
    return Suspects.of(REPEATED, suspicion[keep], pairs.iou[keep], object=later[keep], twin=earlier[keep])
