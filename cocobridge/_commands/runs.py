"""`cocobridge.runs`: score a folder of runs, and say what keeps them from being compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from cocobridge._commands.bootstrap import check_resampling, describe_resampling
from cocobridge._commands.inputs import names_in
from cocobridge._commands.run_groups import grouped
from cocobridge._commands.saved_runs import HOW_TO_SAVE, SavedRun, Scorer, list_runs
from cocobridge._core.errors import counted, first_few
from cocobridge._core.findings import Finding, warn_and_return
from cocobridge._core.keywords import RunsKeywords, TaskName, Unpack
from cocobridge._core.options import PathLike, is_path
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._core.result import Result
from cocobridge._core.tables import Tabular
from cocobridge._io.files.other_tasks import suggesting_task
from cocobridge._tasks import make_task

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Runs(Tabular):
    """The runs in a folder. A run that cannot be scored still has a row, and a warning says why."""

    task: str
    """The task that was scored, such as "detect" or "depth"."""
    results: dict[str, Result]
    """The `Result` of each scored run, by the run's name."""
    without_sidecar: tuple[str, ...]
    """The results files that are not in the table, because they have no sidecar."""

    _SHOWN: ClassVar = ("table",)

    @property
    def table(self) -> "pd.DataFrame":
        """One row per run, with its metrics, its settings, and the main metric's 95% interval from `low` to `high`."""
        import pandas as pd

        rows = []
        for run in self._values["runs"]:
            row = {key: run[key] for key in ("name", "ground_truth", f"{self._unit}s")}
            if result := self.results.get(run["name"]):
                low, high = run["intervals"].get(self._values["headline"], (None, None))
                row |= result._metric_set.in_brief(run) | {"low": low, "high": high}
            rows.append(row | {name: value for name, value in run["settings"].items() if name not in row})
        first = next(row for row in rows if row["name"] in self.results)
        return pd.DataFrame(rows, columns=list({**first, **{name: None for row in rows for name in row}}))

    @property
    def differences(self) -> "pd.DataFrame":
        """One row per setting that is not the same in every run, and one column per run."""
        import pandas as pd

        rows = {setting: list(values.values()) for setting, values in self._values["differences"].items()}
        return pd.DataFrame(list(rows.values()), index=list(rows), columns=self._names, dtype=object)

    @property
    def groups(self) -> "pd.DataFrame":
        """With `group_by`, one row per group, with its number of `runs` and columns such as `AP_mean` and `AP_std`."""
        import pandas as pd

        rows = []
        for group in self._values.get("groups", ()):
            values = {f"{name}_{key}": group[key][name] for name in group["mean"] for key in ("mean", "std")}
            numbers = {name: float("nan") if value is None else value for name, value in values.items()}
            rows.append(group["settings"] | {"runs": group["count"]} | numbers)
        return pd.DataFrame(rows)

    @property
    def _names(self) -> list[str]:
        return [run["name"] for run in self._values["runs"]]

    @property
    def _unit(self) -> str:
        return next(iter(self.results.values()))._metric_set.unit

    def _main_tables(self) -> "list[pd.DataFrame]":
        """Of the settings, only those that differ are of interest."""
        same = {name for run in self._values["runs"] for name in run["settings"]} - self._values["differences"].keys()
        tables = [table.drop(columns=[*same, "ground_truth"], errors="ignore") for table in super()._main_tables()]
        first = next(iter(self.results.values()))
        if by := self._values.get("group_by"):
            shown = [f"{name}_{key}" for name in first._compared for key in ("mean", "std")]
            tables.insert(0, self.groups[[*by, "runs", *shown]].dropna(axis=1, how="all"))
        return first._naming_the_grid(tables)

    def __repr__(self) -> str:
        return f"<Runs: {', '.join(self._names)}>"


def runs(
    folder: PathLike,
    *,
    task: TaskName = "detect",
    ground_truth: Any = None,
    train_annotations: Any = None,
    group_by: str | Sequence[str] | None = None,
    resamples: int = 1000,
    seed: int = 0,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[RunsKeywords],
) -> Runs:
    """Score every run in a folder, and show in which settings the runs differ.

    A run is a file of predictions with the sidecar that `convert` or `val` wrote. A run that cannot be scored still has
    a row, and a warning says why.

    Args:
        folder: The folder of the runs. Its subfolders are searched too.
        task: As in `evaluate`. For tasks other than "detect", the runs need no sidecar if you give `ground_truth`.
        ground_truth: The ground truth for every run, instead of the one that its sidecar points to.
        train_annotations: The training annotations for every run. Test images that are also in them are reported.
        group_by: Settings such as "architecture". Runs with the same values, such as folds or seeds, are averaged.
        resamples: The number of bootstrap resamples for the 95% confidence intervals, which need at least 20 images. 0
            turns the intervals off.
        seed: The random seed of the resamples.
        workers: As in `evaluate`.
        executor: As in `evaluate`.
        **options: Options that override the recorded ones in every run, such as `split="test"` or
            `score_threshold=0.4`.

    Returns:
        A table of the runs, and the settings in which they differ.

    Raises:
        InputError: The folder has no runs, or none of them can be scored.

    Examples:
        >>> _ = cb.convert("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", output="runs/first.json")
        >>> list(cb.runs("runs", rules="voc07").table["name"])
        ['first']
    """
    chosen = make_task(runs, task, options)
    check_resampling(resamples, seed)
    with suggesting_task(task, folder):
        listed, unlisted = list_runs(chosen, Path(folder), ground_truth)
    with working(workers, executor):
        train = None if train_annotations is None else chosen.training_set(train_annotations)
        truth = Path(ground_truth) if is_path(ground_truth) else ground_truth
        scored = Scorer(chosen, truth, train, resamples, seed).score_all(listed)
    results = {run.name: run.result for run in scored if run.result}
    first = next(iter(results.values()))
    unit, groups, found = first._metric_set.unit, _ground_truths(scored), _each_warning_once(scored)
    by = names_in(group_by)
    means, on_folds = grouped([run for run in scored if run.result], by) if by else ([], [])
    found += on_folds
    if len(groups) > 1 and not by:
        each = "; ".join(
            f"{first_few(group['runs'])} on {counted(group[f'{unit}s'], unit)} of {group['path']}" for group in groups
        )
        message = f"The runs were scored on different ground truth, so their metrics cannot be compared: {each}."
        found.append(Finding("different-ground-truth", message))
    if unlisted:
        message = f"These files were not scored, because they have no sidecar: {first_few(unlisted)}. {HOW_TO_SAVE}"
        found.append(Finding("no-sidecar", message))
    # The JSON of a run that was not scored has null for its metrics in detection, and no metrics in the other tasks.
    blank = dict.fromkeys(first._summary) if chosen.converts_runs else {"metrics": {}}
    values = {
        "task": task,
        "rules": first.rules,
        "headline": first._metric_set.headline,
        "bootstrap": describe_resampling(resamples, seed),
        "runs": [_as_row(run, unit, blank) for run in scored],
        "differences": _differences(scored),
        "differing": list(_differences([run for run in scored if run.result])),
        "ground_truths": groups,
        "without_sidecar": list(unlisted),
        **({"group_by": by, "groups": means} if by else {}),
        **{key: first._values[key] for key in ("grid", "merge", "class_agnostic") if key in first._values},
    }
    return warn_and_return(
        Runs(task=task, results=results, without_sidecar=unlisted, _findings=tuple(found), _values=values)
    )


def _as_row(run: SavedRun, unit: str, blank: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "name": run.name,
        **(run.result._summary if run.result else blank),
        "intervals": run.intervals,
        "ground_truth": run.ground_truth,
        "ground_truth_hash": run.result._values["ground_truth_hash"] if run.result else None,
        f"{unit}s": run.units,
        "settings": run.settings,
        "changed": run.changed,
        "trained_on": run.trained_on,
        "sidecar": run.sidecar,
    }


def _differences(saved: Sequence[SavedRun]) -> dict[str, dict[str, Any]]:
    """Find the settings that differ. One that is known for only some runs is included, since it may well differ."""
    names = dict.fromkeys(name for run in saved for name in run.settings)
    columns = {name: {run.name: run.settings.get(name) for run in saved} for name in names}
    return {name: each for name, each in columns.items() if any(one != each[saved[0].name] for one in each.values())}


def _ground_truths(saved: Sequence[SavedRun]) -> list[dict[str, Any]]:
    """Group the scored runs by their ground truth. The same boxes with different masks make a separate group."""
    groups: dict[object, dict[str, Any]] = {}
    first_shapes: dict[object, object] = {}
    for run in saved:
        if run.result:
            redrawn = run.shapes and first_shapes.setdefault((run.content, run.shapes[0]), run.shapes) != run.shapes
            about = {"path": run.ground_truth, "content": run.content, f"{run.result._metric_set.unit}s": run.units}
            group = groups.setdefault((run.content, run.shapes if redrawn else None), about | {"runs": []})
            group["runs"].append(run.name)
    return list(groups.values())


def _each_warning_once(saved: Sequence[SavedRun]) -> list[Finding]:
    """Merge identical warnings, and prefix each with the names of the runs that it applies to."""
    alike: dict[str, dict[str, Finding]] = {}
    for run in saved:
        for warning in run.findings:
            alike.setdefault(str(warning), {})[run.name] = warning
    return [next(iter(by_run.values())).within(first_few(list(by_run))) for by_run in alike.values()]
