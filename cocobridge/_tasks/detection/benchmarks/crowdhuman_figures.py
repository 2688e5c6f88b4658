"""The two figures that CrowdHuman has beside AP, each by label."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run, ratio, stable_order
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.pairs import Pairs
from cocobridge._engine.ranking import group_of
from cocobridge._engine.regrouping import as_detections
from cocobridge._engine.verdicts import verdicts_of

_FALSE_PER_IMAGE = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0)
_SCORE_CUTS = tuple(step * 0.1 for step in range(10))


def log_average_miss_rate(curves: Curves) -> Floats:
    """Read the miss rate at the first point with each rate of false positives, or else the last. Lower is better."""
    matches, ranking = curves.matches, curves.matches.ranking
    verdicts, rates = verdicts_of(matches), np.ones(len(matches.gt.classes))
    counted = (verdicts.true | verdicts.false) & ranking.within(matches.rules.cap)
    for label in np.flatnonzero(curves.objects[0]):
        rows = ranking.rows[slice(*ranking.class_starts[label : label + 2])]
        if len(true := verdicts.true[rows[counted[rows]]]):
            points = np.searchsorted(np.cumsum(~true) / len(matches.gt.images), _FALSE_PER_IMAGE)
            missed = 1 - np.cumsum(true)[points.clip(max=len(true) - 1)] / curves.objects[0, label]
            rates[label] = missed.prod() ** (1 / len(missed))
    return rates


def jaccard_index(matches: Matches) -> Floats:
    """Pair detections with people for the greatest total IoU. Return the mean over images, at the best score cut."""
    gt, detections, people = matches.gt, matches.detections, matches.countable[0]
    matcher = Matcher(gt, detections, matches.geometry)
    pairs, hidden = _overlaps(matcher, matches)
    _, hidden_people = _overlaps(matcher.on(detections=as_detections(gt)), matches)
    group, object_group, shape = group_of(detections, gt), group_of(gt, gt), (len(gt.classes), len(gt.images))
    pairs = pairs.take(stable_order(object_group[pairs.object]))

    def tally(groups: Ints) -> Ints:
        return np.bincount(groups, minlength=shape[0] * shape[1]).reshape(shape)

    best = np.zeros(len(gt.classes))
    for cut in _SCORE_CUTS:
        kept = detections.score > cut
        paired = _best_pairing(pairs.take(kept[pairs.position]), object_group)
        spare, missed = kept & ~hidden, people & ~hidden_people
        spare[paired.position] = missed[paired.object] = False
        hits = tally(object_group[paired.object])
        union = hits + tally(group[spare]) + tally(object_group[missed])
        best = np.fmax(best, ratio((hits / (union + 1e-6)).sum(axis=1), (union > 0).sum(axis=1)))
    return best


def _overlaps(matcher: Matcher, matches: Matches) -> tuple[Pairs, Bools]:
    """Return the pairs with people, by detection row; and mark the detections that are mostly in an ignore region."""
    pairs = matcher.overlaps(replace(matches.rules, crowds="absorb"), 0.5)
    pairs = pairs._replace(position=matcher.ranking.rows[pairs.position]).take(pairs.iou > 0.5)
    person = matches.countable[0, pairs.object]
    return pairs.take(person), np.bincount(pairs.position[~person], minlength=len(matcher.detections)) > 0


def _best_pairing(pairs: Pairs, object_group: Ints) -> Pairs:
    """`pairs` are group after group."""
    from scipy.optimize import linear_sum_assignment

    chosen = np.zeros(len(pairs.iou), dtype=bool)
    for start, stop in pairwise([*np.flatnonzero(first_of_run(object_group[pairs.object])).tolist(), len(chosen)]):
        down, across = (np.unique(side[start:stop], return_inverse=True)[1] for side in pairs[:2])
        table = np.zeros((down.max() + 1, across.max() + 1))
        table[down, across] = pairs.iou[start:stop]
        table[linear_sum_assignment(table, maximize=True)] = -1
        chosen[start:stop] = table[down, across] < 0
    return pairs.take(chosen)
