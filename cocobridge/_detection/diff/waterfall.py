"""From COCO's figures to a framework's, one rule at a time."""

from dataclasses import dataclass, replace

import numpy as np

from cocobridge._benchmarks import benchmark_named
from cocobridge._benchmarks.benchmark import Benchmark
from cocobridge._detection.diff.causes import path
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import Summary, value_of
from cocobridge._model.progress import track

_ROUNDING = 1e-13
"""A change no larger is only another order of summing."""


@dataclass(frozen=True, eq=False)
class Stage:
    """The matches and the figures under one set of rules."""

    matches: Matches
    figures: Summary


@dataclass(frozen=True, eq=False)
class Step:
    cause: str
    message: str
    before: Stage
    after: Stage

    def delta(self, metric: str, label: int | None = None) -> float:
        """Return the change in an overall figure or a class's: 0 if there is none, and undefined counting as 0."""
        before, after = (value_of(stage.figures, metric, label) or 0.0 for stage in (self.before, self.after))
        return after - before if abs(after - before) > _ROUNDING else 0.0


@dataclass(frozen=True, eq=False)
class Waterfall:
    standard: Summary
    steps: list[Step]
    """Every rule that differs, whether or not it changes a figure."""
    framework: Summary


def waterfall(matcher: Matcher, benchmark: Benchmark, target: Rules) -> Waterfall:
    """Switch from COCO's rules to `target`, following the figures that `benchmark` computes."""
    coco = benchmark_named("coco")
    matches = matcher.match(coco.rules(matcher.geometry))
    standard = Stage(matches, coco.averages(Curves(matches)))
    start = _narrowed(matches.rules, target)
    stage = _stage(matcher, benchmark, start, standard)
    steps = []
    for cause, rules in track(list(path(start, target)), "Switching rules"):
        steps.append(Step(cause.id, cause.message, stage, _stage(matcher, benchmark, rules, stage)))
        stage = steps[-1].after
    return Waterfall(standard.figures, steps, benchmark.summarise(Curves(stage.matches)))


def _narrowed(standard: Rules, target: Rules) -> Rules:
    """Keep the thresholds and size ranges that the framework has, which changes no figure that both compute."""
    thresholds = tuple(each for each in standard.iou_thresholds if np.isclose(each, target.iou_thresholds).any())
    return replace(standard, iou_thresholds=thresholds, size_ranges=target.size_ranges, recall_caps=target.recall_caps)


def _stage(matcher: Matcher, benchmark: Benchmark, rules: Rules, previous: Stage) -> Stage:
    same = previous.matches.rules.for_matching() == rules.for_matching()
    matches = replace(previous.matches, rules=rules) if same else matcher.match(rules)
    return Stage(matches, benchmark.averages(Curves(matches)))
