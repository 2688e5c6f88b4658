"""The other tasks' results in the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from cocobridge._report.tasks import tables
from cocobridge._report.terminal import print_line, print_table
from cocobridge._tasks.result import TaskResult

_TOP = 5
_SIDE_BY_SIDE = 6


def show_result(result: TaskResult) -> None:
    print_line(f"{result.task}, {result.rules} rules", bold=True)
    names = list(result.metrics)
    width = len(names) if len(names) <= _SIDE_BY_SIDE else 3 if result.task == "panoptic" else 5
    for start in range(0, len(names), width):
        show_rows([{name: result.metrics[name] for name in names[start : start + width]}])
    shown, listed = tables.classes(result), len(result._tally.classes)
    show_rows([{"class": row.pop("name"), **row} for row in shown], "Per class", without=("id",))
    if len(shown) < listed:
        print_line(f"Not shown: {listed - len(shown)} of {listed} classes, which are neither true nor predicted.")
        print_line()
    show_rows(tables.confusions(result, _TOP), "Commonest confusions")
    show_rows(tables.worst_images(result, _TOP), "Worst images")


def show_rows(rows: Sequence[Mapping[str, Any]], title: str = "", without: Sequence[str] = ()) -> None:
    if rows:
        keys = [key for key in rows[0] if key not in without]
        print_table(keys, ([tables.figure(row[key]) for key in keys] for row in rows), title=title)
