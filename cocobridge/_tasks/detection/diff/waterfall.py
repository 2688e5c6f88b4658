"""From COCO's metrics to a framework's, one rule at a time, with the detections that each step changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._core.arrays import Ints
from cocobridge._core.metric import Summary
from cocobridge._core.progress import track
from cocobridge._core.tables import pick
from cocobridge._core.waterfall import Step, Waterfall, steps_from
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks import benchmark_named
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.diff.causes import path
from cocobridge._tasks.detection.errors.rows import identity_columns

if TYPE_CHECKING:
    import pandas as pd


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
    if benchmark.own_computation:
        conventions.append((*benchmark.own_computation, Stage(framework.overall, framework.per_class, stage.matches)))
    return Waterfall(standard, steps_from(start, conventions), framework, headline, undefined_is_zero=True)


def _narrowed(standard: Rules, target: Rules) -> Rules:
    """Keep the thresholds and size ranges that the framework has, which changes no metric that both compute."""
    thresholds = tuple(each for each in standard.iou_thresholds if np.isclose(each, target.iou_thresholds).any())
    return replace(standard, iou_thresholds=thresholds, size_ranges=target.size_ranges, recall_caps=target.recall_caps)


def _stage(matcher: Matcher, benchmark: Benchmark, rules: Rules, previous: Matches) -> Stage:
    same = previous.rules.for_matching() == rules.for_matching()
    matches = replace(previous, rules=rules) if same else matcher.match(rules)
    summary = (benchmark.read_off if benchmark.own_computation else benchmark.averages)(Curves(matches))
    return Stage(summary.overall, summary.per_class, matches)


VERDICTS = ("false positive", "true positive", "ignored", "over the cap")
_FALSE, _TRUE, _IGNORED, _CAPPED = range(4)
COLUMNS = (
    *("cause", "iou_threshold", "size", "before", "after"),
    *("record", "image_id", "file_name", "class", "score", "x", "y", "width", "height"),
)


def flips(steps: Sequence[Step]) -> "pd.DataFrame":
    """Return a row for each step, IoU threshold and detection whose outcome changes in that step."""
    import pandas as pd

    tables = [pd.DataFrame(columns, columns=list(COLUMNS)) for step in steps for columns in _columns(step)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(COLUMNS))


def _columns(step: Step) -> Iterator[dict[str, Any]]:
    assert isinstance(step.before, Stage)
    assert isinstance(step.after, Stage)
    old, new = step.before.matches, step.after.matches
    # A detection's area matters only within a size range. Any other flip shows among all sizes.
    sizes = new.rules.size_ranges if old.rules.detection_area != new.rules.detection_area else new.rules.size_ranges[:1]
    for index, size in enumerate(sizes):
        both = zip(new.rules.iou_thresholds, _verdicts(old, index), _verdicts(new, index), strict=True)
        for threshold, before, after in both:
            if len(rows := new.ranking.rows[(before != after)[new.ranking.rows]]):
                yield identity_columns(new.gt, new.detections, rows) | {
                    "cause": step.cause,
                    "iou_threshold": round(threshold, 2),
                    "size": size.name,
                    "before": pick(VERDICTS, before[rows]),
                    "after": pick(VERDICTS, after[rows]),
                    "record": new.detections.record[rows],
                    "score": new.detections.score[rows],
                }


def _verdicts(matches: Matches, size: int) -> Iterator[Ints]:
    """Yield, for each IoU threshold, the verdict on each detection row."""
    unmatched = np.where(Curves(matches).counted(size, None), _FALSE, _IGNORED)
    capped, position = matches.ranking.rank >= matches.rules.cap, np.argsort(matches.ranking.rows)
    for matched in matches.matched[size]:
        pairs, verdicts = matches.pairs.take(matched), unmatched.copy()
        verdicts[pairs.position] = np.where(matches.countable[size, pairs.object], _TRUE, _IGNORED)
        verdicts[capped] = _CAPPED
        yield verdicts[position]
