"""From COCO's figures to a framework's, one rule at a time."""

from dataclasses import dataclass, replace

import numpy as np

from cocobridge._core.progress import track
from cocobridge._core.waterfall import Waterfall, steps_from
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import Summary
from cocobridge._tasks.detection.benchmarks import benchmark_named
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.diff.causes import path


@dataclass(frozen=True, eq=False)
class Stage(Summary):
    """The metrics under one set of rules, with the matches behind them."""

    matches: Matches


def waterfall(matcher: Matcher, benchmark: Benchmark, target: Rules) -> Waterfall:
    """Switch from COCO's rules to `target`, following the metrics that `benchmark` computes."""
    coco, headline = benchmark_named("coco"), benchmark.headline
    matches = matcher.match(coco.rules(matcher.geometry))
    standard, rules = coco.averages(Curves(matches)), _narrowed(matches.rules, target)
    start = _stage(matcher, benchmark, rules, matches)
    if headline not in standard.overall and headline in start.overall:  # Such as AP70, which COCO's rules give too.
        standard.overall[headline], standard.per_class[headline] = start.overall[headline], start.per_class[headline]
    conventions, stage = [], start
    for cause, switched in track(list(path(rules, target)), "Switching rules"):
        stage = _stage(matcher, benchmark, switched, stage.matches)
        conventions.append((cause.id, cause.message, stage))
    framework = benchmark.summarise(Curves(stage.matches))
    return Waterfall(standard, steps_from(start, conventions), framework, headline, undefined_is_zero=True)


def _narrowed(standard: Rules, target: Rules) -> Rules:
    """Keep the thresholds and size ranges that the framework has, which changes no figure that both compute."""
    thresholds = tuple(each for each in standard.iou_thresholds if np.isclose(each, target.iou_thresholds).any())
    return replace(standard, iou_thresholds=thresholds, size_ranges=target.size_ranges, recall_caps=target.recall_caps)


def _stage(matcher: Matcher, benchmark: Benchmark, rules: Rules, previous: Matches) -> Stage:
    same = previous.rules.for_matching() == rules.for_matching()
    matches = replace(previous, rules=rules) if same else matcher.match(rules)
    summary = benchmark.averages(Curves(matches))
    return Stage(summary.overall, summary.per_class, matches)
