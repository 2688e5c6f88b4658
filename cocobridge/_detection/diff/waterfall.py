"""From COCO's figures to a framework's, one rule at a time."""

from dataclasses import dataclass, replace

import numpy as np

from cocobridge._benchmarks.frameworks import averages_of, figures_of
from cocobridge._benchmarks.presets import preset
from cocobridge._detection.diff.causes import Cause, path
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import Summary, value_of
from cocobridge._model.progress import track

NOTHING = 1e-13
"""A change no larger is only another order of summing."""

_AFTER_MATCHING = ("max_dets", "headline_max_dets", "recall_grid", "integration")


@dataclass(frozen=True, eq=False)
class Stage:
    """The matches and the figures under one set of rules."""

    matches: Matches
    figures: Summary


@dataclass(frozen=True, eq=False)
class Step:
    cause: Cause
    before: Stage
    after: Stage

    def delta(self, metric: str, label: int | None = None) -> float:
        """Return the change in an overall figure or a class's: 0 if there is none, and undefined counting as 0."""
        before, after = (value_of(stage.figures, metric, label) or 0.0 for stage in (self.before, self.after))
        return after - before if abs(after - before) > NOTHING else 0.0


@dataclass(frozen=True, eq=False)
class Waterfall:
    standard: Summary
    steps: list[Step]
    """Every rule that differs, whether or not it changes a figure."""
    framework: Summary


def standard_figures(matcher: Matcher, max_dets: int | None = None) -> Stage:
    matches = matcher.match(preset("coco", matcher.iou_type, max_dets))
    return Stage(matches, averages_of(Curves(matches), "coco", matcher.iou_type))


def waterfall(matcher: Matcher, framework: str, target: Rules) -> Waterfall:
    """Switch from COCO's rules to `target`, following the figures that `framework` computes."""
    standard = standard_figures(matcher)
    start = _narrowed(standard.matches.rules, target)
    stage = standard if start == standard.matches.rules else _stage(matcher, framework, start, standard)
    steps = []
    for cause, rules in track(list(path(start, target)), "Switching rules"):
        steps.append(Step(cause, stage, _stage(matcher, framework, rules, stage)))
        stage = steps[-1].after
    return Waterfall(standard.figures, steps, figures_of(Curves(stage.matches), framework, matcher.iou_type))


def _narrowed(standard: Rules, target: Rules) -> Rules:
    """Keep the thresholds and size ranges that the framework has, which changes no figure that both compute."""
    thresholds = tuple(each for each in standard.iou_thresholds if np.isclose(each, target.iou_thresholds).any())
    return replace(standard, iou_thresholds=thresholds, size_ranges=target.size_ranges, recall_caps=target.recall_caps)


def _stage(matcher: Matcher, framework: str, rules: Rules, previous: Stage) -> Stage:
    same = replace(previous.matches.rules, **{name: getattr(rules, name) for name in _AFTER_MATCHING}) == rules
    matches = replace(previous.matches, rules=rules) if same else matcher.match(rules)
    return Stage(matches, averages_of(Curves(matches), framework, matcher.iou_type))
