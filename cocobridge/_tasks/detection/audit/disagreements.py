"""Doubts that a model raises: a confident detection where there is no label, one of another class, or one beside it."""

import numpy as np

from cocobridge._core.arrays import Floats, Ints
from cocobridge._engine.regrouping import across_classes
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.audit.suspect import BADLY_PLACED, MISSING, WRONG_CLASS, Suspects
from cocobridge._tasks.detection.calibration.score_map import ScoreMap
from cocobridge._tasks.detection.evaluation import Evaluation

_TOUCHING = 0.05
_ON_IT = 0.5
_FEWEST_HITS = 0.02
"""A detection that scores below all but this share of the true positives is no evidence."""
_WRONG_LABELS = 0.02
"""The share of labels that are taken to have each kind of fault."""


def doubts_of_model(run: Evaluation) -> list[Suspects]:
    gt, detections, verdicts = run.gt, run.predictions, run.verdicts
    trust = _trust(run)
    support = np.zeros(len(gt))
    support[verdicts.object[verdicts.true]] = trust[verdicts.true]
    rows = np.flatnonzero(verdicts.false & (trust > _FEWEST_HITS))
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
    doubts = [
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
    return [_discounted(each, int(verdicts.countable.sum())) for each in doubts]


def _trust(run: Evaluation) -> Floats:
    """Return the share of detections with about each one's score that are right, whatever the scale of the scores."""
    verdicts, score = run.verdicts, run.predictions.score
    counted = verdicts.true | verdicts.false
    if not verdicts.true.any():
        return np.zeros(len(score))
    score = (score - score.min()) / (np.ptp(score) or 1)
    return ScoreMap.fit(score[counted], verdicts.true[counted], "")(score)


def _likeness(run: Evaluation, rows: Ints, objects: Ints) -> Floats:
    """Return the overlap that the two boxes would have on one centre."""
    found, truth = run.predictions.boxes_xywh[rows, 2:], run.gt.boxes_xywh[objects, 2:]
    shared = np.minimum(found, truth).prod(axis=1)
    return np.asarray(shared / np.maximum(found.prod(axis=1) + truth.prod(axis=1) - shared, 1e-9))


def _discounted(doubts: Suspects, objects: int) -> Suspects:
    """A kind of disagreement that is commoner than wrong labels can be is mostly the model's own habit."""
    doubts = Suspects.ranked([doubts])
    doubts = doubts.take(np.flatnonzero(doubts.suspicion > 0))
    expected = max(_WRONG_LABELS * objects, 3)
    return doubts._replace(suspicion=doubts.suspicion * expected / (expected + np.arange(len(doubts.kind))))
