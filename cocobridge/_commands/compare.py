"""`cocobridge.compare`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from cocobridge._commands.bootstrap import check_resampling, describe_resampling
from cocobridge._commands.differences import differences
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
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import announce
from cocobridge._core.keywords import CompareKeywords, TaskName, Unpack
from cocobridge._core.output import three_places
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._core.progress import track
from cocobridge._core.result import Result
from cocobridge._core.tables import Table, Tabular, frame, pick, stack
from cocobridge._core.task import Run, Task

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Tabular):
    """Runs set against the first. A DataFrame has NaN where a value is undefined.

    For error metrics such as abs_rel, lower is better. Only detection has `objects`, `changed_objects` and `per_image`.
    """

    task: str
    """What was scored, such as "detect" or "depth"."""
    results: dict[str, Result]
    """What `evaluate` gives for each run, by name."""
    findings: tuple[dict[str, Any], ...]
    """Each has a `code`, the `runs` that it is about, and a `message`."""
    passed: bool
    """False if a run is worse by more than `max_drop`."""

    _SHOWN: ClassVar = ("runs", "differences")

    @property
    def runs(self) -> "pd.DataFrame":
        """A row per run: its metrics and, for detection, the micro counts and rates."""
        return summary_table(self.results)

    @property
    def differences(self) -> "pd.DataFrame":
        """A row per later run and metric: its `delta` from the baseline, the interval `low` to `high`, a `verdict`."""
        return frame(self._tables["differences"])

    @property
    def per_class(self) -> "pd.DataFrame":
        """The same for each class."""
        return frame(self._tables["per_class"])

    @property
    def slices(self) -> "pd.DataFrame":
        """With `by`: the `differences` within each slice. `value` is the slice's, and `figure` the run's."""
        return frame(self._tables.get("slices", {}))

    @property
    def objects(self) -> "pd.DataFrame":
        """A row per later run: how many objects it `gained` and `lost`, and how many `both` or `neither` find."""
        return frame(self._tables.get("objects", {}))

    @property
    def changed_objects(self) -> "pd.DataFrame":
        """A row per object gained or lost, with the score at which each of the two runs matches it, if it does."""
        return frame(self._tables.get("changed_objects", {}))

    @property
    def per_image(self) -> "pd.DataFrame":
        """A row per later run and image that changed, the most harmed first: `gained`, `lost`, `new_fp`, `fixed_fp`."""
        return frame(self._tables.get("per_image", {}))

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
    """Score several runs on one ground truth, and set each against the first with a paired bootstrap over images.

    The arguments that are not listed are those of `evaluate`.

    Args:
        predictions: Two or more runs in any formats: a list, or a dict by name.
        resamples: How many resamples the 95% intervals rest on. 0 leaves the intervals out.
        seed: The same seed draws the same resamples.
        max_drop: The result has `passed` only if no metric in `gate` is worse than the baseline's by more than this.
            Unless `iou_type` is given, that includes the masks and keypoints that the runs have beside their boxes.
        gate: Any of the runs' metrics, which are then among the `differences`. By default as in `evaluate`.
        per_class: False has `max_drop` judge only the overall metrics, and not each class as well.
        by: Fields to slice by, as in `evaluate`. The runs are compared within each slice too.
        run_options: Options for single runs, such as `names` or a `score_threshold`: by name, or a list in the runs'
            order. `score_threshold="recorded"` takes a run's from its sidecar.

    Returns:
        Each run's metrics, and each later run's differences from the first.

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
        return announce(compare_runs(chosen, several.runs, resamples, seed, by, limit, regressions))


def compare_runs(
    task: Task,
    runs: Mapping[str, Run],
    resamples: int,
    seed: int,
    by: str | Sequence[str] | None = None,
    limit: MaxDrop | None = None,
    regressions: Sequence[dict[str, Any]] = (),
) -> Comparison:
    """Set each of two or more runs against the first. `regressions` are what the `limit` has found."""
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
    """Judge each later run as `evaluate` would with the first as its baseline. The overall metrics are listed first."""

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
