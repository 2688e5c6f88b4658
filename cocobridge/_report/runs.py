"""A folder of runs in the terminal."""

import shutil
from collections.abc import Iterator
from typing import Any

from rich.cells import cell_len

from cocobridge._detection.result import scored_as
from cocobridge._detection.runs.table import Runs
from cocobridge._model.errors import counted
from cocobridge._model.output import threshold_text
from cocobridge._report.terminal import print_line, print_table


def show_runs(found: Runs) -> None:
    payload = found.to_dict()
    groups = payload["ground_truths"]
    for group in groups:
        rows = [_row(run) for run in payload["runs"] if run["name"] in group["runs"]]
        rules = scored_as(found.results[group["runs"][0]])
        print_table(
            ["run", "type", "AP", "AP50", "score", "IoU", "precision", "recall", "F1"],
            rows,
            title=f"On {counted(group['images'], 'image')} of {group['path']}, by {rules}",
        )
    if unscored := [run["name"] for run in payload["runs"] if run["metrics"] is None]:
        print_line(f"Not scored: {', '.join(unscored)}")
        print_line()

    names, differences = [run["name"] for run in payload["runs"]], payload["differences"]
    if len(names) == 1:
        differences = {key: {names[0]: v} for key, v in payload["runs"][0]["settings"].items() if v is not None}
    if not differences:
        print_line("No recorded setting differs.")
        return
    print_line("Settings" if len(names) == 1 else "Settings that differ (- is unknown)", bold=True)
    cells = {name: [setting_text(values[name]) for values in differences.values()] for name in names}
    for some in _side_by_side(cells, max(map(cell_len, differences))):
        print_table(["", *some], zip(differences, *(cells[name] for name in some), strict=True))


def setting_text(value: Any) -> str:
    if isinstance(value, dict) and all(isinstance(each, float) for each in value.values()):
        return "per class"
    return (
        "-" if value is None else threshold_text(value).removesuffix(".0") if isinstance(value, float) else str(value)
    )


def _row(run: dict[str, Any]) -> list[Any]:
    settings, micro = run["settings"], run["fixed"]["micro"]
    return [
        run["name"],
        settings["iou_type"],
        *(run["metrics"][key] for key in ("AP", "AP50")),
        threshold_text(settings["score_threshold"]),
        setting_text(settings["iou_threshold"]),
        *(micro[key] for key in ("precision", "recall", "f1")),
    ]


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
