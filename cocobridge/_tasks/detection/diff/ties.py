"""How far the order of equal scores can move each figure."""

from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Bools, Ints, first_of_run
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import Summary
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark


def tied(matcher: Matcher) -> Bools:
    """Mark the positions that have the class and the score of the one before."""
    rows, detections = matcher.ranking.rows, matcher.detections
    same_score: Bools = np.diff(detections.score[rows], prepend=np.inf) == 0
    return same_score & ~first_of_run(detections.label[rows])


def extremes(matcher: Matcher, benchmark: Benchmark, rules: Rules) -> list[Summary]:
    """Score with the worse of equals first, and with the better: the one that is true at more IoU thresholds.

    Verdicts stay as they are, since evaluators match each image before they sort all detections together.
    """
    if not (follows := tied(matcher)).any():
        return []
    matches = matcher.match(rules)
    hits = (matches.matched[0] & matches.countable[0, matches.pairs.object]).sum(axis=0)
    merit, tie = np.bincount(matches.pairs.position, hits, minlength=len(follows)), np.cumsum(~follows)
    orders = (np.lexsort((sign * merit, tie)) for sign in (1, -1))
    return [benchmark.summarise(Curves(_reordered(matches, order))) for order in orders]


def _reordered(matches: Matches, order: Ints) -> Matches:
    """Put at each position the detection that was at `order`."""
    old, moved_to = matches.ranking, np.argsort(order)
    ranking = replace(old, rows=old.rows[order], rank=old.rank[order], by_group=moved_to[old.by_group])
    pairs = matches.pairs._replace(position=moved_to[matches.pairs.position])
    by_position = np.argsort(pairs.position, kind="stable")
    return replace(matches, ranking=ranking, pairs=pairs.take(by_position), matched=matches.matched[..., by_position])
