"""The other tasks' results in the terminal."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cocobridge._report.tasks import tables
from cocobridge._report.terminal import print_line, print_table
from cocobridge._tasks.result import TaskResult
from cocobridge._tasks.shown import as_plain, worst_images

if TYPE_CHECKING:
    from cocobridge._tasks.comparison import TaskComparison
    from cocobridge._tasks.folder import TaskRuns
    from cocobridge._tasks.waterfall import TaskDiff

_TOP = 5
_CLASSES = 20
_SIDE_BY_SIDE = 6


def show_task_result(result: TaskResult, saved: dict[str, Any]) -> None:
    print_line(f"{result.task}, {result.rules} rules", bold=True)
    names = list(result.metrics)
    width = len(names)
    if width > _SIDE_BY_SIDE:
        width = 3 if result.task == "panoptic" else 5
    for start in range(0, len(names), width):
        _show_rows([{name: result.metrics[name] for name in names[start : start + width]}])
    shown, listed = tables.classes(saved), len(saved.get("per_class", ()))
    _show_rows([{"class": row["name"], **row} for row in shown], "Per class", without=("id", "name"))
    if len(shown) < listed:
        print_line(f"Not shown: {listed - len(shown)} of {listed} classes, which are neither true nor predicted.")
        print_line()
    _show_rows(tables.confusions(saved, _TOP), "Commonest confusions")
    _show_rows(worst_images(result, _TOP), "Worst images")


def _show_rows(rows: Sequence[Mapping[str, Any]], title: str = "", without: Sequence[str] = ()) -> None:
    if rows:
        keys = [key for key in rows[0] if key not in without]
        print_table(keys, ([tables.figure(row[key]) for key in keys] for row in rows), title=title)


def show_task_headlines(results: Mapping[str, TaskResult]) -> None:
    _show_rows(tables.headlines(results))


def show_task_comparison(comparison: "TaskComparison") -> None:
    show_task_headlines(comparison.results)
    saved = as_plain(comparison)
    resamples = saved["bootstrap"]["resamples"]
    how = f", with 95% intervals over {resamples:,} resamples of the images" if resamples else ""
    _show_rows(saved["differences"], f"Against {saved['baseline']}{how}")
    changed = [row for row in saved["per_class"] if row["verdict"] in ("better", "worse")]
    changed.sort(key=lambda row: row["delta"])
    _show_rows(changed[:_CLASSES], "Classes that clearly changed")
    if len(changed) > _CLASSES:
        print_line(f"Not shown: {len(changed) - _CLASSES} more, which --csv-dir writes.")


def show_task_diff(diff: "TaskDiff") -> None:
    metrics = as_plain(diff)["metrics"]
    messages = {cause["id"]: cause["message"] for own in metrics.values() for cause in own["causes"]}
    rows = []
    for key, own in metrics.items():
        deltas = {cause["id"]: cause["delta"] for cause in own["causes"]}
        steps = {name: "" if name not in deltas else _signed(deltas[name]) for name in messages}
        rows.append({"metric": key, "default": own["standard"], **steps, diff.against: own["framework"]})
    _show_rows(rows, f"{diff.task}: from the default rules ({diff.standard.rules}) to {diff.against}")
    for name, message in messages.items():
        print_line(f"{name}. {message}")
    if not messages:
        print_line("On these files, the two give the same figures.")


def show_task_runs(runs: "TaskRuns") -> None:
    from cocobridge._tasks.folder import run_rows

    headline = as_plain(runs)["headline"]
    _show_rows(run_rows(runs), f"{runs.task}; low to high is a 95% interval of {headline} over the images")


def _signed(delta: float | None) -> str:
    return "changes" if delta is None else f"{delta:+.4f}"
