"""Print lines, tables and metrics in the terminal. The text is never interpreted as markup."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from cocobridge._core.metric import COUNT_ERRORS
from cocobridge._core.output import defined
from cocobridge._core.typesetting import encodable, printable

if TYPE_CHECKING:
    from rich.console import Console

_UNLIMITED = 10_000

_HEADINGS = {"tp": "TP", "fp": "FP", "fn": "FN", "f1": "F1"}


def heading(metric: str) -> str:
    return _HEADINGS.get(metric, metric)


COUNT_HEADINGS = {name: heading(name) for name in ("tp", "fp", "fn", "precision", "recall", "f1")}


def print_counting(rows: Iterable[tuple[str, Mapping[str, object]]], title: str = "Counting error per image") -> None:
    """Print a table in which each row is a name and a mapping that holds the counting errors."""
    names = [each.name for each in COUNT_ERRORS]
    print_table(["", *names], [[name, *(each[key] for key in names)] for name, each in rows], title=title)


def print_gates(gates: Sequence[Mapping[str, object]]) -> None:
    if gates:
        print_line(f"Gates: {sum(bool(each['passed']) for each in gates)} of {len(gates)} passed.", bold=True)


def signed(delta: float) -> str:
    if type(delta) is int:
        return f"{delta:+}"
    return f"{delta:+.4f}" if abs(delta) >= 5e-5 else f"{delta:+.0e}"


def interval_text(ends: Sequence[float | None] | None, decimals: int, sign: str = "") -> str:
    if not ends or None in ends:
        return "-"
    return " to ".join(f"{end:{sign}.{decimals}f}" for end in ends)


def print_line(text: str = "", *, bold: bool = False) -> None:
    _console().print(_safe(text), style="bold" if bold else None, soft_wrap=True)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, title: str = "", prose: bool = False, decimals: int = 3
) -> None:
    """Print a table with numbers aligned right and text aligned left. Floats get `decimals`, and None is shown as "-".

    No cell is ever truncated. With `prose`, the last column wraps to fit the terminal.
    """
    from rich import box
    from rich.table import Table

    cells = [[_cell(value, decimals) for value in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, name in enumerate(header):
        numeric = all(row[index].lstrip("+-")[:1] in "0123456789" for row in cells)
        wraps = prose and index == len(header) - 1
        table.add_column(_safe(name), justify="right" if numeric else "left", no_wrap=not wraps, overflow="fold")
    for row in cells:
        table.add_row(*row)
    console = _console()
    if not prose:
        console.width = _UNLIMITED
    if title:
        print_line(title, bold=True)
    console.print(table)
    console.print()


def print_records(
    columns: Mapping[str, str], records: Iterable[Mapping[str, object]], *, title: str, decimals: int = 3
) -> None:
    """`columns` maps each key to show to its heading."""
    print_table(
        list(columns.values()), ([record[key] for key in columns] for record in records), title=title, decimals=decimals
    )


def _cell(value: object, decimals: int) -> str:
    if defined(value) is None:
        return "-"
    return f"{value:.{decimals}f}" if isinstance(value, float) else _safe(str(value))


def _safe(text: str) -> str:
    return encodable(printable(text), sys.stdout.encoding)


def _console() -> "Console":
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    console.on_broken_pipe = _raise_broken_pipe  # type: ignore[method-assign]
    return console


def _raise_broken_pipe() -> None:
    raise BrokenPipeError
