"""One offline HTML page about runs of a task other than detection."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cocobridge._commands.compare import compare_runs
from cocobridge._commands.several import gather_findings
from cocobridge._commands.slices import score_slices
from cocobridge._core.options import PathLike
from cocobridge._core.progress import track
from cocobridge._core.task import Task
from cocobridge._core.version import __version__
from cocobridge._io.files.output import write_text
from cocobridge._report.html import render
from cocobridge._report.page import Report, as_report
from cocobridge._report.tasks import tables
from cocobridge._report.tasks.pictures import photos_of, views
from cocobridge._tasks.common.scoring import SampleRun

_PICTURED = 24
"""Over all runs, which keeps the page to a few megabytes."""


def write_task_report(
    task: Task, runs: Mapping[str, SampleRun], output: PathLike, by: Sequence[str], resamples: int, seed: int
) -> Report:
    results = {name: run.result for name, run in runs.items()}
    compared = compare_runs(task, runs, resamples, seed) if len(runs) > 1 else None
    first, most = next(iter(runs.values())), max(_PICTURED // max(len(runs), 2), 2)
    worst = {name: tables.worst(result, most) for name, result in results.items()}
    shown = dict.fromkeys(row[first.unit] for rows in worst.values() for row in rows)
    photos, outside = photos_of(first, list(shown))
    findings = (*gather_findings(results), *outside)
    page = render(
        "task_page.html",
        figure=tables.figure,
        task=task.name,
        title=task.title,
        unit=first.unit,
        runs=[
            _section(name, run, worst[name], photos)
            | {"slices": tables.slices(run.result, score_slices(run, by, resamples, seed))}
            for name, run in runs.items()
        ],
        headlines=tables.headlines(results),
        differences=compared and compared._plain()["differences"],
        noticed=findings,
        resamples=resamples,
        version=__version__,
    )
    write_text(output, page)
    return as_report(results, output, (), findings)


def _section(name: str, run: SampleRun, rows: list[tables.Row], photos: Mapping[str, Path | None]) -> dict[str, Any]:
    """An evaluator keeps no predictions, so its worst images are shown only as photos."""
    result, key, pairs = run.result, run.task.per_class_metric, run.paired.by_name() if run.paired else {}
    names = [row[run.unit] for row in rows]
    drawn = [views(run.task, pairs.get(each), photos[each]) for each in track(names, "Drawing")]
    return {
        "name": name,
        "about": result._values,
        "key": key,
        "ranked_by": run.task.per_unit_metric,
        "classes": sorted(tables.classes(result), key=lambda row: 2 if row.get(key) is None else row[key]),
        "confusions": tables.confusions(result, 10),
        "matrix": tables.matrix(result),
        "worst": list(zip(rows, drawn, strict=True)),
    }
