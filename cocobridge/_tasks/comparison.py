"""Runs of one task, each set against the first with a paired bootstrap over images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._detection.comparison.bootstrap import CONFIDENCE, FEWEST_IMAGES, check_resampling, interval
from cocobridge._detection.comparison.differences import verdicts
from cocobridge._detection.comparison.gate import regression
from cocobridge._detection.several import by_name
from cocobridge._model.arrays import Ints
from cocobridge._model.errors import OptionError
from cocobridge._model.output import three_places
from cocobridge._model.tables import Table, frame, pick, records, stack
from cocobridge._tasks.gates import INEXACT_IN_BOTH, Drop, inexact_in_both
from cocobridge._tasks.resampling import figures, resampled
from cocobridge._tasks.result import TaskOutput, TaskResult
from cocobridge._tasks.scoring import task_named
from cocobridge._tasks.several import findings_of, open_runs, score_runs, summary

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaskComparison(TaskOutput):
    """Runs set against the first. For error metrics such as abs_rel, lower is better."""

    results: dict[str, TaskResult]
    """What `evaluate` gives for each run, by name."""
    findings: tuple[dict[str, Any], ...]
    """Each has a `code`, the `runs` that it is about, and a `message`."""
    passed: bool
    """False if a run is worse by more than `max_drop`."""

    _SHOWN: ClassVar = ("runs", "differences")

    @property
    def runs(self) -> "pd.DataFrame":
        """A row per run, with its metrics."""
        import pandas as pd

        return pd.DataFrame([{"name": name, **each.metrics} for name, each in self.results.items()])

    @property
    def differences(self) -> "pd.DataFrame":
        """A row per later run and metric: its `delta` from the baseline, the interval `low` to `high`, a `verdict`."""
        return frame(self._tables["differences"])

    @property
    def per_class(self) -> "pd.DataFrame":
        """The same for each class's main figure."""
        return frame(self._tables["per_class"])

    def __repr__(self) -> str:
        key = next(iter(self.results.values()))._task.headline
        runs = "; ".join(f"{name} {key} {three_places(each.metrics[key])}" for name, each in self.results.items())
        return f"<TaskComparison: {runs}>"


def compare(
    task: str,
    ground_truth: Any,
    predictions: Any,
    *,
    resamples: int = 1000,
    seed: int = 0,
    max_drop: float | None = None,
    gate: Sequence[str] | None = None,
    per_class: bool | None = None,
    run_options: Any = None,
    **options: Any,
) -> TaskComparison:
    check_resampling(resamples, seed)
    if not isinstance(predictions, Sequence | Mapping) or isinstance(predictions, str) or len(predictions) < 2:
        raise OptionError("A comparison needs two runs or more, the baseline first. To score one, use evaluate.")
    drop = Drop.of(task_named(task, options), max_drop, gate, per_class)
    runs = open_runs(task, ground_truth, by_name(predictions), run_options, options)
    return compare_results(score_runs(runs), resamples, seed, drop)


def compare_results(
    results: dict[str, TaskResult], resamples: int, seed: int, drop: Drop | None = None
) -> TaskComparison:
    name, baseline = next(iter(results.items()))
    table = _differences(results, resamples, seed)
    overall = np.array([each is None for each in table["name"]])
    differences = {key: column[overall] for key, column in table.items() if key != "name"}
    findings = list(_regressions(results, table, drop)) if drop else []
    return TaskComparison(
        task=baseline.task,
        results=results,
        findings=tuple(findings),
        passed=not findings,
        _findings=findings_of(results),
        _values={
            **summary(results),
            "baseline": name,
            "bootstrap": {"resamples": resamples, "seed": seed, "confidence": CONFIDENCE},
            "max_drop": drop and drop.most,
            "passed": not findings,
            "findings": findings,
        },
        _tables={"differences": differences, "per_class": {key: column[~overall] for key, column in table.items()}},
    )


def _regressions(results: dict[str, TaskResult], table: Table, drop: Drop) -> Iterator[dict[str, Any]]:
    """A class cannot fall if the baseline's metric for it is 0 or undefined."""
    (name, baseline), *later = results.items()
    gated = drop.metrics(baseline)
    rows = [
        row
        for row in records(table)
        if (row["metric"] in gated if row["name"] is None else drop.of_a_class and row["baseline"])
    ]
    for (run, result), metric in product(later, gated):
        if alike := inexact_in_both(result, metric, baseline._tally.per_image.get(metric, ())):
            numbers = {"baseline": alike[0], "value": alike[1], "delta": alike[1] - alike[0]}
            rows.append({"run": run, "name": INEXACT_IN_BOTH, "metric": metric, **numbers})
    for row in rows:
        if drop.fails(baseline, row["metric"], row["baseline"], row["value"]):
            is_finite = row["delta"] is not None and np.isfinite(row["delta"])
            yield regression(row if is_finite else row | {"delta": None}, name, "is worse", drop.most)


def _differences(results: dict[str, TaskResult], resamples: int, seed: int) -> Table:
    (_, baseline), *later = results.items()
    task = baseline._task
    classes = list(dict.fromkeys(name for each in results.values() for name in each._tally.classes.values()))
    metrics = [*baseline.metrics, *[task.of_a_class] * len(classes)]
    names = pick([None] * len(baseline.metrics) + classes)
    sign = np.array([-1 if metric in task.errors else 1 for metric in metrics])
    images = _images_with(baseline, classes)
    few = images < FEWEST_IMAGES
    before, drawn = figures(baseline, classes), resampled(baseline, classes, resamples, seed)
    tables = []
    for name, result in later:
        values = figures(result, classes)
        with np.errstate(invalid="ignore"):  # Two infinite figures have no difference.
            delta = values - before
            bounds = np.full((2, len(delta)), np.nan)
            if resamples:
                apart = resampled(result, classes, resamples, seed) - drawn
                bounds = np.column_stack([interval(each, count) for each, count in zip(apart.T, images, strict=True)])
        low, high = np.where(np.isnan(delta), np.nan, bounds)
        least, most = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
        rows = {"run": pick([name] * len(metrics)), "name": names, "metric": pick(metrics)}
        numbers = {"baseline": before, "value": values, "delta": delta, "low": low, "high": high}
        tables.append({**rows, **numbers, "verdict": verdicts(sign * delta, least, most, few)})
    return stack(tables)


def _images_with(result: TaskResult, classes: Sequence[str]) -> Ints:
    """Count the images that each figure rests on."""
    tally = result._tally
    labels = np.unique(tally.truth.astype(np.int64) * len(tally) + tally.image) // len(tally)
    counts = dict(zip(tally.classes.values(), np.bincount(labels, minlength=len(tally.classes)), strict=False))
    return np.array([len(tally)] * len(result.metrics) + [counts.get(name, 0) for name in classes])
