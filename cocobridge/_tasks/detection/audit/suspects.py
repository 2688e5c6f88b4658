"""Find suspect labels, from the labels alone or from a model's confident detections, each with a correction."""

from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import GroundTruth
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.regrouping import across_classes, as_detections, as_objects
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.calibration.score_map import ScoreMap
from cocobridge._tasks.detection.evaluation import Evaluation

KINDS = ("missing", "wrong_class", "badly_placed", "repeated", "empty", "off_image")
MISSING, WRONG_CLASS, BADLY_PLACED, REPEATED, EMPTY, OFF_IMAGE = range(len(KINDS))


class Suspects(NamedTuple):
    """Columns with one row per suspect label. An index of -1 means that there is no such object or detection."""

    kind: Ints
    suspicion: Floats
    """From 0 to 1."""
    object: Ints
    detection: Ints
    """The one that disagrees with the labels."""
    twin: Ints
    """The earlier object that this one repeats."""
    overlap: Floats
    """With that detection or object; for `OFF_IMAGE`, the share of the box that is inside."""

    @staticmethod
    def of(kind: int, suspicion: Floats, overlap: Floats, **rows: Ints) -> "Suspects":
        columns = dict.fromkeys(("object", "detection", "twin"), np.full(len(suspicion), -1)) | rows
        return Suspects(kind=np.full(len(suspicion), kind), suspicion=suspicion, overlap=overlap, **columns)

    @staticmethod
    def ranked(parts: "list[Suspects]") -> "Suspects":
        """Join the parts, highest suspicion first. An object or a detection keeps only its strongest suspect."""
        joined = Suspects(*map(np.concatenate, zip(*parts, strict=True)))
        rows = np.argsort(-joined.suspicion, kind="stable")
        for column in (joined.object, joined.detection):
            first = np.zeros(len(rows), dtype=bool)
            first[np.unique(column[rows], return_index=True)[1]] = True
            rows = rows[first | (column[rows] < 0)]
        return joined.take(rows)

    def take(self, rows: Ints) -> "Suspects":
        return Suspects._make(np.asarray(column)[rows] for column in self)


_ALIKE = 0.9
"""Two objects of one class rarely overlap this much."""
_SAME = 0.98
"""Objects of two classes, such as a rider's and a horse's boxes, may overlap by less."""
_SLACK = 2
"""Pixels that a box may reach past its image, from rounding and from counting from 1."""


def suspects_from_labels(gt: GroundTruth, geometry: Geometry) -> list[Suspects]:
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
    later, earlier, iou = _twins(gt.take(rows), geometry, _ALIKE, _SAME)
    later, earlier = rows[later], rows[earlier]
    keep = gt.record[later] != gt.record[earlier]  # A hierarchy makes several objects of one label.
    suspicion = np.where(gt.label[later] == gt.label[earlier], (iou - _ALIKE) / (1 - _ALIKE), 0.4).clip(0, 1)
    return Suspects.of(REPEATED, suspicion[keep], iou[keep], object=later[keep], twin=earlier[keep])


def _twins(gt: GroundTruth, geometry: Geometry, in_one_class: float, in_two: float) -> tuple[Ints, Ints, Floats]:
    """Return the later row, the earlier row and the overlap of each pair of objects that overlap at least this much."""
    again = as_detections(gt)
    matcher = across_classes(Matcher(gt, again, geometry), gt, again, in_one_class)
    position, earlier, iou = matcher.overlaps(Rules(), in_one_class)
    later = matcher.ranking.rows[position]
    keep = (later > earlier) & (iou >= np.where(gt.label[later] == gt.label[earlier], in_one_class, in_two))
    return later[keep], earlier[keep], iou[keep]


_TOUCHING = 0.05
_ON_IT = 0.5
"""The overlap from which two shapes are taken to show the same object."""
_LEAST_TRUST = 0.02
"""A detection is no evidence unless more than this share of the detections with its score are right."""
_WRONG_LABELS = 0.02
"""The share of labels that are taken to have each kind of fault."""


def suspects_from_model(run: Evaluation) -> list[Suspects]:
    gt, detections, verdicts = run.gt, run.predictions, run.verdicts
    trust = _trust(run)
    support = np.zeros(len(gt))
    support[verdicts.object[verdicts.true]] = trust[verdicts.true]
    rows = np.flatnonzero(verdicts.false & (trust > _LEAST_TRUST))
    matcher = across_classes(run.matcher, gt, detections.take(rows), _TOUCHING)
    pairs = matcher.overlaps(Rules(crowds="count"), _TOUCHING)
    row, objects, iou = rows[matcher.ranking.rows[pairs.position]], pairs.object, pairs.iou
    own = detections.label[row] == gt.label[objects]
    unsupported = verdicts.countable[objects] * np.where(support[objects] > 0, 0.25, 1) * (1 - support[objects])

    nearest = np.zeros(len(detections))
    np.maximum.at(nearest, row, iou)
    explained = np.zeros(len(detections))
    np.maximum.at(explained, row, np.where(own & (support[objects] == 0), np.minimum(4 * iou, 1), iou / 0.75))
    other = np.flatnonzero(~own & (iou >= _ON_IT) & (unsupported > 0))
    beside = np.flatnonzero(own & (support[objects] == 0) & (unsupported > 0))
    strength = trust[row] * unsupported
    suspects = [
        Suspects.of(MISSING, (trust * (1 - explained).clip(0))[rows], nearest[rows], detection=rows),
        Suspects.of(WRONG_CLASS, (strength * iou)[other], iou[other], object=objects[other], detection=row[other]),
        Suspects.of(
            BADLY_PLACED,
            (strength * _likeness(run, row, objects))[beside],
            iou[beside],
            object=objects[beside],
            detection=row[beside],
        ),
    ]
    missing, *others = (_discounted(each, int(verdicts.countable.sum())) for each in suspects)
    # If an object without a label is detected several times, only the strongest detection proposes a label.
    weaker = _twins(as_objects(detections.take(missing.detection), gt), run.geometry, _ON_IT, _ALIKE)[0]
    return [missing.take(np.delete(np.arange(len(missing.kind)), weaker)), *others]


def _trust(run: Evaluation) -> Floats:
    """Return the share of detections with about each one's score that are right, whatever the scale of the scores."""
    verdicts, score = run.verdicts, run.predictions.score
    counted = verdicts.true | verdicts.false
    if not verdicts.true.any():
        return np.zeros(len(score))
    score = (score - score.min()) / (np.ptp(score) or 1)
    return ScoreMap.fit(score[counted], verdicts.true[counted], "")(score)


def _likeness(run: Evaluation, rows: Ints, objects: Ints) -> Floats:
    """Return the IoU that the two boxes would have if they had the same centre."""
    found, truth = run.predictions.boxes_xywh[rows, 2:], run.gt.boxes_xywh[objects, 2:]
    shared = np.minimum(found, truth).prod(axis=1)
    return np.asarray(shared / np.maximum(found.prod(axis=1) + truth.prod(axis=1) - shared, 1e-9))


def _discounted(suspects: Suspects, objects: int) -> Suspects:
    """Lower the suspicion of a kind of disagreement that is too common to be label errors, and so is the model's."""
    suspects = Suspects.ranked([suspects])
    suspects = suspects.take(np.flatnonzero(suspects.suspicion > 0))
    expected = max(_WRONG_LABELS * objects, 3)
    return suspects._replace(suspicion=suspects.suspicion * expected / (expected + np.arange(len(suspects.kind))))
