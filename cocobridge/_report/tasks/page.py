"""One offline HTML page about runs of a task other than detection."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cocobridge._detection.comparison.bootstrap import check_resampling
from cocobridge._detection.given import is_evaluator
from cocobridge._detection.several import by_name
from cocobridge._formats.io.inputs import protecting_inputs
from cocobridge._formats.io.other_tasks import TITLES
from cocobridge._formats.io.output import write_text
from cocobridge._model.options import PathLike, is_path
from cocobridge._model.progress import track
from cocobridge._model.version import __version__
from cocobridge._report.html import render
from cocobridge._report.page import check_outputs
from cocobridge._report.tasks import tables
from cocobridge._report.tasks.pictures import photos_of, views
from cocobridge._tasks.comparison import compare_results
from cocobridge._tasks.result import TaskOutput, TaskResult
from cocobridge._tasks.scoring import PairedRun
from cocobridge._tasks.several import findings_of, open_runs, score_runs, summary
from cocobridge._tasks.shown import as_plain, worst_images

_PICTURED = 24
"""Over all runs, which keeps the page to a few megabytes."""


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
    predictions: Any = None,
    *,
    output: PathLike,
    resamples: int = 1000,
    seed: int = 0,
    run_options: Any = None,
    **options: Any,
) -> TaskReport:
    check_resampling(resamples, seed)
    check_outputs(Path(output), None)
    runs = open_runs(task, ground_truth, runs_among(predictions), run_options, options)
    results = score_runs(runs)
    compared = compare_results(results, resamples, seed) if len(runs) > 1 else None
    most = max(_PICTURED // max(len(runs), 2), 2)
    worst = {name: worst_images(result, most) for name, result in results.items()}
    shown = dict.fromkeys(row["image"] for rows in worst.values() for row in rows)
    photos, outside = photos_of(next(iter(runs.values())), list(shown))
    findings = (*findings_of(results), *outside)
    page = render(
        "task_page.html",
        figure=tables.figure,
        task=task,
        title=TITLES.get(task, task),
        runs=[_section(name, run, results[name], worst[name], photos) for name, run in runs.items()],
        headlines=tables.headlines(results),
        differences=compared and as_plain(compared)["differences"],
        noticed=findings,
        resamples=resamples,
        version=__version__,
    )
    write_text(output, page)
    values = summary(results) | {"output": str(output)}
    return TaskReport(task=task, output=Path(output), results=results, _findings=findings, _values=values)


def runs_among(predictions: Any) -> dict[str, Any]:
    """A list or a dict holds runs if it holds folders or tables. Arrays and image files are one run's images."""
    listed = predictions.values() if isinstance(predictions, Mapping) else predictions
    first = next(iter(listed), None) if isinstance(predictions, Mapping | list | tuple) else None
    several = is_path(first) and (Path(first).is_dir() or Path(first).suffix.lower() in (".json", ".csv", ".tsv"))
    return by_name(predictions if several or is_evaluator(first) else [predictions])


def _section(
    name: str, run: PairedRun, result: TaskResult, rows: list[dict[str, Any]], photos: Mapping[str, Path | None]
) -> dict[str, Any]:
    saved, pairs = as_plain(result), run.by_name()
    worst = [(row, views(run.task, pairs[row["image"]], photos[row["image"]])) for row in track(rows, "Drawing")]
    key = run.task.of_a_class
    return {
        "name": name,
        "about": saved,
        "key": key,
        "ranked_by": run.task.of_an_image,
        "classes": sorted(tables.classes(saved), key=lambda row: 2 if row[key] is None else row[key]),
        "confusions": tables.confusions(saved, 10),
        "matrix": tables.matrix(saved),
        "worst": worst,
    }
