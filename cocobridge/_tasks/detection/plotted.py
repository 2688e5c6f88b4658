"""The numbers that only charts and pages ask for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.findings import Finding
from cocobridge._core.output import threshold_text
from cocobridge._core.tables import Table
from cocobridge._engine.regrouping import precision_at
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks import benchmark_of
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.diff.result import diff_framework
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.tuning.goal import bin_edges

_STEPS = 100
_POINTS = 200
_MOST_SCORES = 60_000
"""Up to this many detections over all runs, a report holds every score."""
_MOST_CELLS = 200_000


class Waterfalls(NamedTuple):
    against: str
    chosen: bool
    """False if neither the user nor the run names a framework."""
    metrics: dict[str, dict[str, Any]]
    """The entries of a `Diff` for those of AP, AP50 and the headline that both ends compute."""
    causes: dict[str, str]
    caveats: list[Finding]


def waterfalls(run: Evaluation, asked: Benchmark | None = None, made_by: str | None = None) -> Waterfalls | None:
    """Compute the waterfall from COCO's rules to a framework's, or return None if no framework scores this geometry.

    The framework is the first known of these: the one that was asked for, the one whose rules the run uses, the one
    that made the run, and Ultralytics, whose metrics differ most often.
    """
    own = run.benchmark if run.benchmark.has_own_keys else None
    chosen = asked or own or benchmark_of(made_by, run.geometry) or benchmark_of(run.predictions.format, run.geometry)
    if (against := chosen or benchmark_of("ultralytics", run.geometry)) is None:
        return None
    metrics = {
        name: entry
        for name, entry in diff_framework(run, against).values["metrics"].items()
        if name in ("AP", "AP50", against.headline) and None not in (entry["standard"], entry["framework"])
    }
    causes = {cause["id"]: cause["message"] for entry in metrics.values() for cause in entry["causes"]}
    return Waterfalls(against.label, chosen is not None, metrics, causes, against.caveats(run.geometry))


def precision_curves(run: Evaluation) -> Floats:
    """Return precision at the IoU threshold, by 101 even steps of recall and by label. NaN without objects."""
    rules = replace(run.rules, recall_grid=Rules().recall_grid, integration="samples")
    return precision_at(run.matcher, rules, run.scoring.iou_threshold)


def thinned_sweep(run: Evaluation) -> Table:
    """Keep enough rows of the sweep to draw it: close together in score, in rank, and among the first few."""
    score = run.sweep.score
    if len(score) <= 3 * _POINTS:
        return run.sweep.table()
    by_score = np.searchsorted(-score, np.linspace(-score[0], -score[-1], _POINTS))
    by_rank = np.append(np.linspace(0, len(score), _POINTS), np.geomspace(1, len(score), _POINTS))
    rows = np.unique(np.minimum(np.append(by_score, by_rank.astype(np.int64)), len(score) - 1))
    return {name: column[rows] for name, column in run.sweep.table().items()}


def best_f1(run: Evaluation) -> tuple[float, str] | None:
    """Return the best F1 on this very set, and a score threshold that gives it."""
    sweep, row = run.sweep, run.sweep.best()
    return None if row is None else (float(sweep.f1[row]), threshold_text(float(sweep.score[row]), sweep.score))


def score_range(runs: Sequence[Evaluation]) -> tuple[float, float]:
    """From 0 to 1, or wider if some run's scores need it."""
    edges = np.array([bin_edges(run.predictions.score) for run in runs])
    return float(edges.min()), float(edges.max())


def threshold_stops(runs: Sequence[Evaluation]) -> list[float]:
    """List the positions of a slider: even steps, plus extra steps where the scores of true positives are dense."""
    stops = set(_even_steps(runs, _STEPS))
    if len(scores := np.concatenate([run.predictions.score[run.verdicts.true] for run in runs])):
        quantiles = np.quantile(scores, np.linspace(0, 1, _STEPS // 2 + 1), method="lower")
        stops |= {float(threshold_text(at, quantiles)) for at in quantiles}
    stops |= {at for run in runs if isinstance(at := run.fixed.score_threshold, float)}
    return sorted(stops)


def counts_by_threshold(runs: Sequence[Evaluation]) -> dict[str, Any]:
    """Return what a page needs to count at any of the `levels`, which are score thresholds in ascending order.

    If it `has_every_score`, any other threshold counts as the next level above it does.
    """
    stops, scores = threshold_stops(runs), [run.predictions.score for run in runs]
    has_every_score = sum(map(len, scores)) <= _MOST_SCORES
    steps = 10 * _STEPS if 10 * _STEPS * len(runs) * len(runs[0].gt.classes) <= _MOST_CELLS else _STEPS
    levels = np.union1d(stops, np.concatenate(scores) if has_every_score else _even_steps(runs, steps))
    return {
        "stops": stops,
        "levels": levels,
        "has_every_score": has_every_score,
        "objects": [counts.objects for counts in runs[0].counts],
        "runs": [
            {"name": run.name, "thresholds": run.thresholds, "own": [(each.tp, each.fp) for each in run.counts]}
            | {"tp": _between(run, levels, run.verdicts.true), "fp": _between(run, levels, run.verdicts.false)}
            for run in runs
        ],
    }


def _between(run: Evaluation, levels: Floats, marked: Bools) -> Table:
    """Count the marked detections by label and level: those that reach it, but not the next."""
    level = np.searchsorted(levels, run.predictions.score[marked], side="right") - 1
    cells, count = np.unique((run.predictions.label[marked] * len(levels) + level)[level >= 0], return_counts=True)
    return {"label": cells // len(levels), "level": cells % len(levels), "count": count}


def _even_steps(runs: Sequence[Evaluation], steps: int) -> list[float]:
    return [float(f"{at:.6g}") for at in np.linspace(*score_range(runs), steps + 1)]


def under_threshold(run: Evaluation) -> Bools:
    """Mark the missed objects that a detection under the score threshold finds, or is aimed at."""
    counted = run.verdicts.true | run.error_types.aiming
    return run.error_types.missed(run.kept & counted) & ~run.error_types.missed(counted)
