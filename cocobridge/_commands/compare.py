"""`cocobridge.compare`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from cocobridge._commands.bootstrap import FEWEST_UNITS, check_resampling, describe_resampling, interval, resample
from cocobridge._commands.gates import MaxDrop
from cocobridge._commands.inputs import task_for
from cocobridge._commands.several import (
    RunOptions,
    Several,
    by_name,
    gather_findings,
    read_runs,
    summary_table,
    summary_values,
)
from cocobridge._commands.slices import cut_alike
from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import CompareKeywords, TaskName, Unpack
from cocobridge._core.metric import NOT_NEGATIVE, Metric
from cocobridge._core.output import three_places
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._core.progress import track
from cocobridge._core.result import Result
from cocobridge._core.tables import Table, Tabular, frame, pick, stack
from cocobridge._core.task import Run, Scores, Task

if TYPE_CHECKING:
    import pandas as pd

_ROUNDING = 1e-12


class _Cells:
    """What is compared, in one order for all runs: the overall metrics, and then each metric of each class."""

    def __init__(self, results: Sequence[Result], metrics: Sequence[str], *, per_class: bool) -> None:
        self.metrics, self._declared = metrics, results[0]._metric_set
        columns = results[0]._tables.get("per_class", {}) if per_class else {}
        only = self._declared.per_class_metric
        self.class_metrics = [name for name in ([only] if only else metrics) if name in columns]
        self._key = self._declared.class_columns[0]
        self.classes = {row[self._key]: row for each in results if columns for row in each._classes}

    def names(self) -> Table:
        blank: Mapping[str, Any] = {}
        rows = [blank] * len(self.metrics) + list(self.classes.values()) * len(self.class_metrics)
        metrics = [*self.metrics, *(name for name in self.class_metrics for _ in self.classes)]
        identity = {column: pick([row.get(column) for row in rows]) for column in self._declared.class_columns}
        return identity | {"metric": pick(metrics)}

    def values(self, result: Result) -> Floats:
        overall, table = result._overall, result._tables.get("per_class", {})
        scores = Scores(
            {name: np.array([overall[name]], np.float64) for name in self.metrics},
            {name: table[name][None].astype(np.float64) for name in self.class_metrics},
        )
        return np.asarray(self.arranged(result, scores, 1)[0])

    def arranged(self, result: Result, scores: Scores, sets: int) -> Floats:
        """Return the scores by set and cell, with NaN for a metric or a class that they lack."""
        blank, rows = np.full((sets, 1), np.nan), self._rows(result)
        columns = [scores.overall.get(name, blank) for name in self.metrics]
        for name in self.class_metrics:
            own = scores.per_class.get(name)
            columns.append(blank.repeat(len(rows), axis=1) if own is None else np.hstack([own, blank])[:, rows])
        return np.column_stack(columns)

    def support(self, run: Run) -> Ints:
        """Count the units that each cell is based on."""
        *by_class, overall = run.support().tolist()
        classes = np.array([*by_class, 0])[self._rows(run.result)]
        return np.concatenate([np.full(len(self.metrics), overall), np.tile(classes, len(self.class_metrics))])

    def _rows(self, result: Result) -> Ints:
        """Find each class in a run's own table, or give -1."""
        own = result._tables["per_class"][self._key].tolist() if self.classes else []
        rows = {key: row for row, key in enumerate(own)}
        return np.array([rows.get(key, -1) for key in self.classes], dtype=np.int64)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Tabular):
    """A comparison of each run with the first, which is the baseline. In the DataFrames, undefined values are NaN.

    For error metrics such as abs_rel, lower is better, and a `bias` is better the closer it is to 0. Only detection has
    `objects`, `changed_objects` and `per_image`.
    """

    task: str
    """The task that was scored, such as "detect" or "depth"."""
    results: dict[str, Result]
    """The `Result` of each run, by the run's name."""
    findings: tuple[dict[str, Any], ...]
    """The regressions, and the cases where AP and F1 disagree. Each has a `code`, its `runs` and a `message`."""
    passed: bool
    """False if any run is more than `max_drop` worse than the baseline."""

    _SHOWN: ClassVar = ("runs", "differences")

    @property
    def runs(self) -> "pd.DataFrame":
        """One row per run, with its metrics. Detection adds the micro counts and rates."""
        return summary_table(self.results)

    @property
    def differences(self) -> "pd.DataFrame":
        """One row per later run and metric, with the `delta`, its interval from `low` to `high`, and a `verdict`."""
        return frame(self._tables["differences"])

    @property
    def per_class(self) -> "pd.DataFrame":
        """The `differences` for each class."""
        return frame(self._tables["per_class"])

    @property
    def slices(self) -> "pd.DataFrame":
        """With `by`, the `differences` in each slice. `value` names the slice, and `figure` is the run's metric."""
        return frame(self._tables.get("slices", {}))

    @property
    def objects(self) -> "pd.DataFrame":
        """One row per later run, with the objects that it `gained` and `lost`, and that `both` or `neither` found."""
        return frame(self._tables.get("objects", {}))

    @property
    def changed_objects(self) -> "pd.DataFrame":
        """One row per object that was gained or lost, with the score of its matching detection in each run, if any."""
        return frame(self._tables.get("changed_objects", {}))

    @property
    def per_image(self) -> "pd.DataFrame":
        """One row per later run and changed image, worst first, with `gained`, `lost`, `new_fp` and `fixed_fp`."""
        return frame(self._tables.get("per_image", {}))

    def _main_tables(self) -> "list[pd.DataFrame]":
        return next(iter(self.results.values()))._naming_the_grid(super()._main_tables())

    def __repr__(self) -> str:
        runs = (
            f"{name} " + ", ".join(f"{key} {three_places(each._overall[key])}" for key in each._metric_set.main)
            for name, each in self.results.items()
        )
        return f"<Comparison: {'; '.join(runs)}>"


def compare(
    ground_truth: Any,
    predictions: Sequence[Any] | Mapping[str, Any],
    *,
    task: TaskName | None = None,
    resamples: int = 1000,
    seed: int = 0,
    max_drop: float | None = None,
    gate: Sequence[str] | None = None,
    per_class: bool | None = None,
    by: str | Sequence[str] | None = None,
    run_options: RunOptions | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[CompareKeywords],
) -> Comparison:
    """Score several runs on the same ground truth, and compare each with the first, using a paired bootstrap.

    The arguments that are not listed here are the same as in `evaluate`.

    Args:
        predictions: Two or more runs in any format, as a list or as a dict by name. The first is the baseline.
        resamples: The number of bootstrap resamples for the 95% confidence intervals. 0 turns the intervals off.
        seed: The random seed of the resamples.
        max_drop: `passed` is False if a metric in `gate` is worse than in the baseline by more than this. Unless you
            give `iou_type`, the masks and keypoints of the runs are checked as well as their boxes.
        gate: The metrics that `max_drop` checks. They are added to `differences`. The default is as in `evaluate`.
        per_class: If False, `max_drop` checks only the overall metrics, and not those of each class.
        by: The fields to slice by, as in `evaluate`. The runs are then also compared within each slice.
        run_options: Options for individual runs, such as `names` or `score_threshold`. Give a dict by run name, or a
            list in the order of the runs. `score_threshold="recorded"` uses the threshold in the run's sidecar.

    Returns:
        The metrics of each run, and the differences between each later run and the first.

    Examples:
        >>> both = {"plain": "fixtures/shapes/bbox.json", "mmdet": "fixtures/shapes/mmdet/results.pkl"}
        >>> comparison = cb.compare("fixtures/shapes/gt.json", both, rules="voc07", max_drop=0.01)
        >>> comparison.passed, list(comparison.runs["name"])
        (True, ['plain', 'mmdet'])
    """
    chosen = task_for(compare, task, options, ground_truth, predictions)
    check_resampling(resamples, seed)
    if not isinstance(predictions, Sequence | Mapping) or isinstance(predictions, str) or len(predictions) < 2:
        raise OptionError("A comparison needs two runs or more, the baseline first. To score one, use evaluate.")
    limit = MaxDrop.of(chosen, max_drop, gate, per_class)
    with working(workers, executor):
        several = read_runs(chosen, ground_truth, by_name(predictions), run_options)
        regressions = _regressions(several, limit) if limit else []
        return warn_and_return(compare_runs(chosen, several.runs, resamples, seed, by, limit, regressions))


def compare_runs(
    task: Task,
    runs: Mapping[str, Run],
    resamples: int,
    seed: int,
    by: str | Sequence[str] | None = None,
    limit: MaxDrop | None = None,
    regressions: Sequence[dict[str, Any]] = (),
) -> Comparison:
    """Compare each later run with the first. `regressions` are the failures that `limit` has found."""
    results = {name: run.result for name, run in runs.items()}
    baseline, first = next(iter(results.items()))
    metrics = list(dict.fromkeys([*first._compared, *(each.name for each in (limit.metrics(first) if limit else ()))]))
    overall, per_class = differences(runs, metrics, resamples, seed)
    slices = list(_within_slices(runs, by, metrics, resamples, seed))
    remarks, tables = task.further_comparison(runs)
    summary, findings = summary_values(results), (*remarks, *regressions)
    return Comparison(
        task=task.name,
        results=results,
        findings=findings,
        passed=not regressions,
        _findings=gather_findings(results),
        _values={
            **{key: value for key, value in summary.items() if key != "runs"},
            "baseline": baseline,
            "bootstrap": describe_resampling(resamples, seed),
            "max_drop": limit.limit if limit else None,
            "passed": not regressions,
            "runs": summary["runs"],
            "findings": findings,
        },
        _tables={
            "differences": overall,
            "per_class": per_class,
            **tables,
            **({"slices": stack(slices)} if slices else {}),
        },
    )


def _within_slices(
    runs: Mapping[str, Run], by: str | Sequence[str] | None, metrics: Sequence[str], resamples: int, seed: int
) -> Iterator[Table]:
    for slices in track(cut_alike(by, runs), "Scoring slices"):
        parts = {name: run.within([slices[name]]) for name, run in runs.items()}
        table, each = differences(parts, metrics, resamples, seed, per_class=False)[0], next(iter(slices.values()))
        names = {"by": pick([each.field.name] * len(table["run"])), "value": pick([each.value] * len(table["run"]))}
        yield names | {"figure" if key == "value" else key: column for key, column in table.items()}


def _regressions(several: Several, limit: MaxDrop) -> list[dict[str, Any]]:
    """Check each later run as `evaluate` would with the first as its baseline. The overall metrics are listed first."""

    def in_full(name: str, required: Collection[str] | None) -> Result:
        try:
            return several.samples[name].full_result(several.runs[name], required)
        except InputError as error:
            raise error._within(name) from error

    baseline, *later = several.runs
    old = in_full(baseline, None)._plain()
    outputs = old["other_outputs"]
    failed = []
    for name in later:
        result = in_full(name, outputs) if outputs else several.runs[name].result
        order = {metric.name: number for number, metric in enumerate(limit.metrics(result))}
        drops = [each for each in limit.judge(old, result, outputs) if not each.passed]
        failed += [(name, each) for each in sorted(drops, key=lambda each: order.get(each.metric.name, 0))]
    failed.sort(key=lambda each: (each[1].output or "", each[1].subject is not None))
    return [each.as_regression(name, baseline) for name, each in failed]


def differences(
    runs: Mapping[str, Run], metrics: Sequence[str], resamples: int, seed: int, *, per_class: bool = True
) -> tuple[Table, Table]:
    """Compare each later run with the first. Return one row per run and metric, and the same table for each class."""
    results = [run.result for run in runs.values()]
    cells, declared = _Cells(results, metrics, per_class=per_class), results[0]._metric_set
    names, support = cells.names(), cells.support(next(iter(runs.values())))
    kinds = [declared.named(name) or Metric(name, True, NOT_NEGATIVE) for name in names["metric"]]
    sign = np.array([1 if each.higher_is_better else -1 for each in kinds])
    has_sign = np.array([each.zero_is_best for each in kinds], dtype=bool)
    drawn = resample(list(runs.values()), resamples, seed) if resamples else []
    samples = [cells.arranged(result, scores, resamples) for result, scores in zip(results, drawn, strict=False)]
    before, tables = cells.values(results[0]), []
    for number, name in enumerate(list(runs)[1:], 1):
        values, (bounds, in_size) = cells.values(results[number]), np.full((2, 2, len(before)), np.nan)
        with np.errstate(invalid="ignore"):  # Two infinite values have no difference.
            delta = values - before
            for units in set(support.tolist()) if samples else ():
                alike = support == units
                bounds[:, alike] = interval(samples[number][:, alike] - samples[0][:, alike], units)
                if (alike := alike & has_sign).any():
                    in_size[:, alike] = interval(abs(samples[number][:, alike]) - abs(samples[0][:, alike]), units)
            # A bias gets better or worse by its distance from 0, whichever way it moves.
            gain = sign * np.where(has_sign, abs(values) - abs(before), delta)
        low, high = np.where(np.isnan(delta), np.nan, bounds)
        least, most = np.sort(sign * np.where(has_sign, in_size, [low, high]), axis=0)
        numbers = {"baseline": before, "value": values, "delta": delta, "low": low, "high": high}
        is_same = np.abs([delta, low, high]).max(axis=0) < _ROUNDING
        verdict = _verdicts(gain, least, most, is_same, support < FEWEST_UNITS)
        tables.append({"run": pick([name] * len(delta)), **names, **numbers, "verdict": verdict})
    table, is_overall = stack(tables), np.tile(np.arange(len(before)) < len(metrics), len(tables))
    overall = {key: column[is_overall] for key, column in table.items() if key not in declared.class_columns}
    return overall, {key: column[~is_overall] for key, column in table.items()}


def _verdicts(gain: Floats, low: Floats, high: Floats, is_same: Bools, few_units: Bools) -> NDArray[Any]:
    fits = {
        "undefined": np.isnan(gain),
        "not tested": np.isnan(low),
        "same": is_same,
        "too few images": few_units,
        "better": (low > _ROUNDING) & (gain > 0),
        "worse": (high < -_ROUNDING) & (gain < 0),
    }
    return np.select(list(fits.values()), list(fits), "no clear difference").astype(object)
