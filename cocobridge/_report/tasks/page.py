"""One offline HTML page about runs of a task other than detection."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cocobridge._detection.comparison.bootstrap import check_resampling
from cocobridge._detection.several import by_name, gather_warnings
from cocobridge._formats.io.inputs import protecting_inputs
from cocobridge._formats.io.other_tasks import TITLES
from cocobridge._formats.io.output import check_target, write_text
from cocobridge._model.errors import OptionError
from cocobridge._model.options import PathLike, is_path
from cocobridge._model.progress import track
from cocobridge._model.tables import records
from cocobridge._model.version import __version__
from cocobridge._report.html import render
from cocobridge._report.tasks import tables
from cocobridge._report.tasks.pictures import photos_of, views
from cocobridge._tasks.comparison import compare_results
from cocobridge._tasks.result import TaskOutput, TaskResult
from cocobridge._tasks.scoring import PairedRun
from cocobridge._tasks.several import open_runs, score_runs, summary

_PICTURED = 24
"""Over all runs, which keeps the page to a few megabytes."""
_MATRIX = 20


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaskReport(TaskOutput):
    """What `report` wrote."""

    output: Path
    """The page."""
    results: dict[str, TaskResult]
    """What `evaluate` gives for each run, by name."""

    def __repr__(self) -> str:
        return f"<TaskReport of {', '.join(self.results)}: {self.output}>"


@protecting_inputs()
def report(
    task: str,
    ground_truth: Any,
    predictions: Any,
    *,
    output: PathLike,
    resamples: int = 1000,
    seed: int = 0,
    run_options: Any = None,
    **options: Any,
) -> TaskReport:
    check_resampling(resamples, seed)
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"The output is {str(output)!r}; give the name of a file that ends in .html.")
    check_target(output)
    runs = open_runs(task, ground_truth, runs_among(predictions), run_options, options)
    results = score_runs(runs)
    compared = compare_results(results, resamples, seed) if len(runs) > 1 else None
    warnings = gather_warnings(results)
    most = max(_PICTURED // max(len(runs), 2), 2)
    page = render(
        "task_page.html",
        figure=tables.figure,
        task=task,
        title=TITLES.get(task, task),
        runs=[_section(name, run, results[name], most) for name, run in runs.items()],
        headlines=[{"run": name, **each.metrics} for name, each in results.items()],
        differences=compared and tables.differences(compared),
        warnings=warnings,
        resamples=resamples,
        version=__version__,
    )
    write_text(output, page)
    values = summary(results) | {"output": str(output)}
    return TaskReport(task=task, output=Path(output), results=results, warnings=warnings, _values=values, _tables={})


def runs_among(predictions: Any) -> dict[str, Any]:
    """A list or a dict holds runs if it holds folders or tables. Arrays and image files are one run's images."""
    listed = predictions.values() if isinstance(predictions, Mapping) else predictions
    first = next(iter(listed), None) if isinstance(predictions, Mapping | list | tuple) else None
    several = is_path(first) and (Path(first).is_dir() or Path(first).suffix.lower() in (".json", ".csv", ".tsv"))
    return by_name(predictions if several else [predictions])


def _section(name: str, run: PairedRun, result: TaskResult, most: int) -> dict[str, Any]:
    pairs = {pair.name or str(row): pair for row, pair in enumerate(run.pairs)}
    rows = tables.worst_images(result, most)
    photos = photos_of(run, [row["image"] for row in rows])
    worst = [(row, views(run.task, pairs[row["image"]], photos[row["image"]])) for row in track(rows, "Drawing")]
    key = run.task.of_a_class
    return {
        "name": name,
        "about": result._values,
        "key": key,
        "ranked_by": run.task.of_an_image,
        "classes": sorted(tables.classes(result), key=lambda row: 2 if row[key] is None else row[key]),
        "confusions": tables.confusions(result, 10),
        "matrix": _matrix(result),
        "worst": worst,
    }


def _matrix(result: TaskResult) -> dict[str, Any] | None:
    """Keep the classes with the most errors. Each cell has its count, and its share of all of the true class."""
    cells = {(row["truth"], row["predicted"]): row["count"] for row in records(result._tables.get("confusion", {}))}
    totals: Counter[str | None] = Counter()
    errors: Counter[str | None] = Counter()
    for (truth, predicted), count in cells.items():
        totals[truth] += count
        for name in (truth, predicted):
            errors[name] += 0 if truth == predicted else count
    met = [name for name in result._tally.classes.values() if name in errors]
    kept = set(sorted(met, key=lambda name: -errors[name])[:_MATRIX])
    names: list[str | None] = [name for name in met if name in kept]
    columns = [*names, None] if any(predicted is None for _, predicted in cells) else names
    rows = [
        (truth, [(count := cells.get((truth, each), 0), count / totals[truth]) for each in columns])
        for truth in (*names, None)
        if truth in totals
    ]
    return {"columns": columns, "rows": rows, "hidden": len(met) - len(names)} if cells else None
