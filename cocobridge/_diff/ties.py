"""How far the order of equal scores can move each figure."""

from dataclasses import replace

import numpy as np

from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Rules
from cocobridge._metrics.frameworks import figures_of
from cocobridge._metrics.summary import Summary
from cocobridge._model.columns import Detections, GroundTruth


def tied(matcher: Matcher) -> int:
    """Count the detections that have the score of an earlier one of their class."""
    rows, detections = matcher.ranking.rows, matcher.detections
    return int(np.count_nonzero((np.diff(detections.score[rows]) == 0) & (np.diff(detections.label[rows]) == 0)))


def extremes(matcher: Matcher, framework: str, rules: Rules) -> list[Summary]:
    """Score with the worse of equals first, and with the better: the one that is true at more IoU thresholds."""
    if not tied(matcher):
        return []
    matches, score = matcher.match(rules), matcher.detections.score
    hits = (matches.matched[0] & matches.countable[0, matches.pairs.object]).mean(axis=0)
    merit = np.bincount(matches.ranking.rows[matches.pairs.position], hits, minlength=len(score))
    nudge = merit * np.diff(np.unique(score)).min(initial=1e-9) / 4
    reordered = (sibling(matcher, detections=replace(matcher.detections, score=score + s * nudge)) for s in (-1, 1))
    return [figures_of(Curves(each.match(rules)), framework, matcher.iou_type) for each in reordered]


def sibling(matcher: Matcher, gt: GroundTruth | None = None, detections: Detections | None = None) -> Matcher:
    """Make a matcher with the same settings for altered data."""
    columns = (matcher.gt if gt is None else gt, matcher.detections if detections is None else detections)
    return Matcher(*columns, matcher.iou_type, matcher.sigmas)
