"""Several runs of one task on one ground truth, each set against the first with a paired bootstrap over images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._detection.comparison.bootstrap import CONFIDENCE, FEWEST_IMAGES, check_resampling, interval
from cocobridge._detection.comparison.differences import verdicts
from cocobridge._detection.comparison.gate import regression
from cocobridge._detection.several import by_name, gather_warnings
from cocobridge._model.arrays import Ints
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.output import three_places
from cocobridge._model.tables import Table, frame, pick, records, stack
from cocobridge._tasks.gates import Drop
from cocobridge._tasks.resampling import figures, resampled
from cocobridge._tasks.result import TaskOutput, TaskResult
from cocobridge._tasks.scoring import PairedRun, open_run

if TYPE_CHECKING:
    import pandas as pd

OF_A_RUN = ("names", "labels", "relative", "inverse", "align", "data_range")
"""The options that describe predictions, and so may differ between runs."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaskComparison(TaskOutput):
    """Runs set against the first. A `verdict` heeds that of an error, such as abs_rel, less is better."""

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
    per_class: bool = False,
    run_options: Any = None,
    **options: Any,
) -> TaskComparison:
    check_resampling(resamples, seed)
    if not isinstance(predictions, Sequence | Mapping) or isinstance(predictions, str) or len(predictions) < 2:
        raise OptionError("A comparison needs two runs or more, the baseline first. To score one, use evaluate.")
    drop = Drop.of(max_drop, gate or (() if per_class else None))
    runs = open_runs(task, ground_truth, by_name(predictions), run_options, options)
    return compare_results(score_runs(runs), resamples, seed, drop, per_class)


def open_runs(
    task: str, ground_truth: Any, named: Mapping[str, Any], run_options: Any, options: dict[str, Any]
) -> dict[str, PairedRun]:
    """With `images="predicted"`, all runs are scored on the images that every one of them has."""
    own = run_options or {}
    if not isinstance(own, Mapping) and len(own) == len(named):
        own = dict(zip(named, own, strict=True))
    if not isinstance(own, Mapping) or not own.keys() <= named.keys():
        raise OptionError(f"Give run_options by name ({', '.join(named)}), or one set for each run in order.")
    if common := [key for each in own.values() for key in each if key not in OF_A_RUN]:
        raise OptionError(f"{common[0]} cannot differ between runs. Those that can: {', '.join(OF_A_RUN)}.")
    runs = {}
    for name, given in named.items():
        try:
            runs[name] = open_run(task, ground_truth, given, options | dict(own.get(name, {})))
        except InputError as error:
            raise error._within(name) if len(named) > 1 else error from None
    shared = set.intersection(*({pair.name for pair in run.pairs} for run in runs.values()))
    if not shared:
        raise InputError("The runs have no image in common. Predict the same images, and name them alike.")
    return {name: run._replace(pairs=[p for p in run.pairs if p.name in shared]) for name, run in runs.items()}


def score_runs(runs: Mapping[str, PairedRun]) -> dict[str, TaskResult]:
    results = {}
    for name, run in runs.items():
        try:
            results[name] = run.score()
        except InputError as error:
            raise error._within(name) if len(runs) > 1 else error from None
    return results


def compare_results(
    results: dict[str, TaskResult], resamples: int, seed: int, drop: Drop | None = None, per_class: bool = False
) -> TaskComparison:
    name, baseline = next(iter(results.items()))
    gated = drop.metrics(baseline) if drop else []
    table = _differences(results, resamples, seed)
    overall = np.array([each is None for each in table["name"]])
    differences = {key: column[overall] for key, column in table.items() if key != "name"}
    findings = []
    for row in records(table):
        judged = row["metric"] in gated if row["name"] is None else per_class and row["baseline"]
        if drop and judged and drop.fails(baseline, row["metric"], row["baseline"], row["value"]):
            findings.append(regression(row, name, "is worse", drop.most))
    return TaskComparison(
        task=baseline.task,
        results=results,
        findings=tuple(findings),
        passed=not findings,
        warnings=gather_warnings(results),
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


def summary(results: Mapping[str, TaskResult]) -> dict[str, Any]:
    first = next(iter(results.values()))
    return {
        "task": first.task,
        "rules": first.rules,
        "input": [f"{name}: {each._values['input']}" for name, each in results.items()],
        "runs": [{"name": name, "metrics": each.metrics} for name, each in results.items()],
    }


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
