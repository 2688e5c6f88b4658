"""Print a folder of runs in the terminal."""

import shutil
from collections.abc import Iterator
from typing import Any

from rich.cells import cell_len

from cocobridge._commands.runs import Runs
from cocobridge._core.errors import counted
from cocobridge._core.output import threshold_text
from cocobridge._core.result import Result
from cocobridge._report.evaluation import on_the_grid
from cocobridge._report.terminal import heading, interval_text, print_line, print_table


def show_runs(found: Runs) -> None:
    payload = found._plain()
    if "groups" in payload:
        _show_groups(payload, next(iter(found.results.values())))
    for group in payload["ground_truths"]:
        first = found.results[group["runs"][0]]
        rows = [_row(run, found.results[run["name"]]) for run in payload["runs"] if run["name"] in group["runs"]]
        unit, (scored, _, scored_as) = first._metric_set.unit, first._title.partition(", ")
        if all(row.get("type") == scored for row in rows):
            rows = [{key: value for key, value in row.items() if key != "type"} for row in rows]
            scored_as = f"{scored_as} for {scored}"
        title = f"On {counted(group[f'{unit}s'], unit)} of {group['path']}, with {scored_as}"
        table = [[row.get(key) for key in rows[0]] for row in rows]
        print_table(list(rows[0]), table, title=title, decimals=first._metric_set.decimals)
    if unscored := [name for name in found._names if name not in found.results]:
        print_line(f"Not scored: {', '.join(unscored)}")
        print_line()

    names, differences = found._names, payload["differences"]
    if len(names) == 1:
        differences = {key: {names[0]: v} for key, v in payload["runs"][0]["settings"].items() if v is not None}
    if not differences:
        print_line("No recorded setting differs.")
        return
    print_line("Settings" if len(names) == 1 else "Settings that differ (- means unknown)", bold=True)
    cells = {name: [setting_text(values[name]) for values in differences.values()] for name in names}
    for some in _side_by_side(cells, max(map(cell_len, differences))):
        print_table(["", *some], zip(differences, *(cells[name] for name in some), strict=True))


def _show_groups(payload: dict[str, Any], first: Result) -> None:
    def cell(mean: float | None, std: float | None) -> str | None:
        decimals = first._metric_set.decimals
        return None if mean is None else f"{mean:.{decimals}f}" + ("" if std is None else f" ± {std:.{decimals}f}")

    declared = first._metric_set
    names = dict.fromkeys([declared.headline, "AP50", "f1", "MAE"] if first._operating_point else first.metrics)
    rows = [
        [*map(setting_text, each["settings"].values()), each["count"]]
        + [cell(each["mean"].get(name), each["std"].get(name)) for name in names]
        for each in payload["groups"]
    ]
    title = f"Mean ± standard deviation{on_the_grid(first)}"
    print_table([*payload["group_by"], "runs", *map(heading, names)], rows, title=title)


def setting_text(value: Any) -> str:
    if isinstance(value, dict) and all(isinstance(each, float) for each in value.values()):
        return "per class"
    return (
        "-" if value is None else threshold_text(value).removesuffix(".0") if isinstance(value, float) else str(value)
    )


def _row(run: dict[str, Any], result: Result) -> dict[str, Any]:
    declared, values, settings = result._metric_set, result._overall, run["settings"]
    headline = {declared.headline: values[declared.headline]}
    if run["intervals"]:
        headline["95% interval"] = interval_text(run["intervals"][declared.headline], declared.decimals)
    if not result._operating_point:
        return {"run": run["name"], **headline, **result.metrics}
    point = {"score >=": threshold_text(settings["score_threshold"]), "IoU": setting_text(settings["iou_threshold"])}
    rates = {"P": values["precision"], "R": values["recall"], "F1": values["f1"]}
    return {"run": run["name"], "type": settings["iou_type"], **headline, "AP50": values["AP50"], **point, **rates}


def _side_by_side(cells: dict[str, list[str]], first_width: int) -> Iterator[list[str]]:
    """Group the runs into as many columns as the terminal takes."""
    room = shutil.get_terminal_size().columns - first_width
    some: list[str] = []
    used = 0
    for name, column in cells.items():
        width = max(map(cell_len, [name, *column])) + 2
        if some and used + width > room:
            yield some
            some, used = [], 0
        some.append(name)
        used += width
    yield some
