"""Compare a report with the metrics that some rules give, allowing for rounding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Ints, first_of_run
from cocobridge._core.columns import Classes
from cocobridge._core.metric import Summary, value_of
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.diff.reported.report import MetricKey, Reported

_FLOAT32 = 1e-6
"""Frameworks compute in float32, so even an unrounded metric is only this exact."""

_CLIPPING = 5e-4
"""The allowance for boxes that were clipped and rounded when they were saved, which cannot be undone."""


class Gap(NamedTuple):
    """One reported metric. `unexplained` is None if the rules leave that metric undefined, which never fits."""

    reported: float
    unexplained: float | None
    tolerance: float
    bounds: tuple[float, float] | None = None
    """How far down and up an unsaved cause can move the metric. The tolerance includes this range."""

    @property
    def size(self) -> float:
        return 1.0 if self.unexplained is None else abs(self.unexplained)

    @property
    def fits(self) -> bool:
        return self.unexplained is not None and self.size <= self.tolerance


@dataclass(frozen=True)
class Gaps:
    by_metric: dict[MetricKey, Gap]

    @property
    def fits(self) -> bool:
        return bool(self.by_metric) and all(gap.fits for gap in self.by_metric.values())

    @property
    def worst(self) -> float:
        """The largest gap among the overall metrics, or among the classes if the report has no other."""
        overall = [gap.size for (_, name), gap in self.by_metric.items() if name is None]
        return max(overall or [gap.size for gap in self.by_metric.values()], default=1.0)

    @property
    def rank(self) -> tuple[int, float]:
        """A sort key that puts the reports that fit on the most metrics first, and then the closest."""
        return -len(self.by_metric) * self.fits, round(self.worst, 9)


@dataclass(frozen=True, eq=False)
class Expected:
    """One report, and how closely it has to be met."""

    report: Reported
    classes: Classes
    tolerance: float | None = None
    """The user's tolerance, which replaces the allowance for rounding."""
    rounded_file: bool = False
    """The framework scored its predictions before it rounded and clipped them into the file that we have."""

    def compare(self, metrics: Summary, reordered: Sequence[Summary] = ()) -> Gaps:
        """`reordered` are the metrics under other orders of equal scores, if those are to be allowed for."""
        labels = {name: label for label, name in enumerate(self.classes.names)}
        averaged = max(1, *(int(np.count_nonzero(~np.isnan(each))) for each in metrics.per_class.values()))
        gaps = {}
        for (metric, name), (reported, rounding) in self.report.metrics.items():
            if metric in metrics.overall and (name is None or name in labels):
                label = None if name is None else labels[name]
                ours = value_of(metrics, metric, label)
                share = 1 if name is None else averaged  # One class may differ by as much as moves the mean that far.
                ties = max((abs((value_of(each, metric, label) or 0) - (ours or 0)) for each in reordered), default=0)
                allowed = rounding + _FLOAT32 + ties + _CLIPPING * share * self.rounded_file
                if self.tolerance is not None:
                    allowed = self.tolerance if name is None else max(self.tolerance * share, rounding + _FLOAT32)
                gaps[metric, name] = Gap(reported, None if ours is None else reported - ours, allowed)
        return Gaps(gaps)


def within_bounds(gaps: Gaps, classes: Classes, metrics: Summary, extremes: Sequence[Summary]) -> Gaps:
    """Allow for any value between the metrics and their `extremes`.

    Precision and recall are read at a confidence that moves too, so they may go as far the other way.
    """
    labels = {name: label for label, name in enumerate(classes.names)}
    widened = {}
    for (metric, name), gap in gaps.by_metric.items():
        label = None if name is None else labels[name]
        moves = [(value_of(each, metric, label) or 0) - (value_of(metrics, metric, label) or 0) for each in extremes]
        moves += [0.0] if metric.startswith("AP") else [-each for each in moves]
        low, high = min(moves), max(moves)
        allowed = gap.tolerance + (high if (gap.unexplained or 0) > 0 else -low)
        widened[metric, name] = gap._replace(tolerance=allowed, bounds=(low, high))
    return Gaps(widened)


def rules_for(benchmark: Benchmark, report: Reported, geometry: Geometry, max_dets: float | None) -> Rules:
    """Return the benchmark's rules, with the cap that the user gave or else the caps that the report prints."""
    rules = benchmark.rules(geometry, max_dets)
    if max_dets is None and rules.max_dets and report.max_dets:
        headline = None if report.headline_max_dets == report.max_dets else report.headline_max_dets
        return replace(rules, max_dets=report.max_dets, headline_max_dets=headline)
    if max_dets is None and rules.max_dets_per_image and report.max_dets:
        return replace(rules, max_dets_per_image=report.max_dets)
    return rules


def tied(matcher: Matcher) -> Bools:
    """Mark the detections that have the same class and score as the one before them."""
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
