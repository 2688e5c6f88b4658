"""A folder of runs of one task, each with an interval over its images."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._detection.comparison.bootstrap import CONFIDENCE, FEWEST_IMAGES, check_resampling, interval
from cocobridge._formats.io.folders import entries, is_folder
from cocobridge._model.errors import InputError, OptionError, first_few_and_count
from cocobridge._model.findings import Finding, allowed_codes
from cocobridge._model.options import PathLike, is_path
from cocobridge._model.output import defined
from cocobridge._runs.folder import list_folder
from cocobridge._runs.paths import SUFFIX
from cocobridge._runs.references import locate, reading_options
from cocobridge._runs.sidecar import read_sidecar
from cocobridge._tasks.resampling import resampled
from cocobridge._tasks.result import TaskOutput, TaskResult
from cocobridge._tasks.scoring import evaluate, task_named

if TYPE_CHECKING:
    import pandas as pd

_FILES = (".json", ".csv", ".npy")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaskRuns(TaskOutput):
    """Every run in a folder. One that cannot be scored keeps its row, and has a warning."""

    results: dict[str, TaskResult]
    """What `evaluate` gives for each run, by name."""

    _SHOWN: ClassVar = ("table",)

    @property
    def table(self) -> "pd.DataFrame":
        """A row per run: its metrics, the headline's 95% interval `low` to `high`, and the settings that differ."""
        import pandas as pd

        return pd.DataFrame(run_rows(self))

    def __repr__(self) -> str:
        return f"<TaskRuns {self.task}: {', '.join(self.results)}>"


def run_rows(found: TaskRuns) -> list[dict[str, Any]]:
    """Return the rows of `table` as plain values."""
    key, rows = found._values["headline"], found._values["runs"]
    metrics = next(row["metrics"] for row in rows if row["metrics"])
    return [
        {"name": row["name"], "images": row["images"], key: row["metrics"].get(key)}
        | dict(zip(("low", "high"), row["intervals"].get(key, (None, None)), strict=True))
        | {name: row["metrics"].get(name) for name in metrics}
        | {name: row["settings"].get(name) for name in found._values["differing"]}
        for row in rows
    ]


def runs(
    task: str, folder: PathLike, *, ground_truth: Any = None, resamples: int = 1000, seed: int = 0, **options: Any
) -> TaskRuns:
    headline = task_named(task, options).headline
    check_resampling(resamples, seed)
    rows, results, found, failures = [], {}, [], []
    for name, (predictions, sidecar) in _list_runs(Path(folder), task, ground_truth).items():
        row: dict[str, Any] = {"name": name, "images": None, "metrics": {}, "intervals": {}, "settings": {}}
        rows.append(row)
        try:
            truth, recorded, row["settings"] = (None, {}, {}) if sidecar is None else _recorded(sidecar)
            if (truth := truth if ground_truth is None else ground_truth) is None:
                raise InputError("Its ground truth is not known, or not found. Pass --ground-truth GT.")
            allow = [*allowed_codes(recorded.get("allow")), *allowed_codes(options.get("allow"))]
            reading: dict[str, Any] = recorded | options | {"allow": allow}
            result = results[name] = evaluate(task, truth, predictions, **reading)
        except InputError as error:
            failures.append(error._within(name))
            found.append(Finding("not-scored", failures[-1].args[0]))
            continue
        row |= {key: result._values[key] for key in ("images", "metrics", "ground_truth_hash")}
        row["settings"] |= {"rules": result.rules, **result._values["settings"]}
        row["intervals"] = _intervals(result, resamples, seed)
        found += [each.within(name) for each in result._findings]
    if not results:
        raise failures[0]
    scored = [row for row in rows if row["metrics"]]
    groups: dict[str, list[str]] = {}
    for row in scored:
        groups.setdefault(row["ground_truth_hash"], []).append(row["name"])
    if len(groups) > 1:
        each = "; ".join(map(first_few_and_count, groups.values()))
        message = f"These groups of runs were scored on different ground truth, and cannot be compared: {each}."
        found.append(Finding("different-ground-truth", message))
    settings = dict.fromkeys(key for row in scored for key in row["settings"])
    values = {
        "task": task,
        "headline": headline,
        "bootstrap": {"resamples": resamples, "seed": seed, "confidence": CONFIDENCE},
        "runs": rows,
        "differing": [key for key in settings if len({repr(row["settings"].get(key)) for row in scored}) > 1],
    }
    return TaskRuns(task=task, results=results, _findings=tuple(found), _values=values)


def _intervals(result: TaskResult, resamples: int, seed: int) -> dict[str, list[float | None]]:
    images = len(result._tally)
    if not resamples or images < FEWEST_IMAGES:
        return {}
    with np.errstate(invalid="ignore"):
        bounds = interval(resampled(result, (), resamples, seed), images).T.tolist()
    return {key: list(map(defined, each)) for key, each in zip(result.metrics, bounds, strict=True)}


def _list_runs(folder: Path, task: str, ground_truth: Any) -> dict[str, tuple[Path, Path | None]]:
    """Return each run's predictions and sidecar. Without any sidecar, all that is directly in the folder is a run."""
    runs: dict[str, tuple[Path, Path | None]] = {}
    for sidecar in list_folder(folder).sidecars:
        if read_sidecar(sidecar)[1].get("task") == task:
            stem = sidecar.with_name(sidecar.name.removesuffix(SUFFIX))
            files = (stem.with_name(stem.name + suffix) for suffix in _FILES)
            runs[stem.relative_to(folder).as_posix()] = (next(filter(Path.is_file, files), stem), sidecar)
    if runs:
        return runs
    if ground_truth is None:
        raise OptionError(
            f"{folder} holds no sidecar of a {task} run. Pass --ground-truth GT to score all that is in it."
        )
    truth = Path(ground_truth).resolve() if is_path(ground_truth) else folder
    for path in entries(folder):
        is_run = is_folder(path) or (path.suffix.lower() in _FILES and not path.name.endswith(SUFFIX))
        if is_run and path.resolve() not in (truth, truth.with_suffix("")):
            runs[path.name if is_folder(path) else path.stem] = (path, None)
    if not runs:
        raise InputError(f"{folder} holds no runs. Give a folder with one folder, JSON or CSV file for each.")
    return runs


def _recorded(path: Path) -> tuple[Path | None, dict[str, Any], dict[str, Any]]:
    """Return a run's ground truth, its options and its settings."""
    sidecar, whole = read_sidecar(path)
    options = whole.get("task_options", {})
    if not isinstance(options, dict):
        raise InputError(f"{path}: task_options is not a mapping of options to values. Correct it.")
    reading = reading_options(sidecar.ground_truth, path.parent)
    options = {key: reading[key] for key in ("split", "image_dir") if key in reading} | options
    settings = {key: value for key, value in sidecar.settings.items() if value is not None}
    return locate(sidecar.ground_truth, path.parent), options, settings
