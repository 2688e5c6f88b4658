"""Charts as plain values, which the page and the PNG files each draw in their own way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, ClassVar, NamedTuple

TRUE, FALSE, MISSED, NEUTRAL = "#0d9467", "#e0413a", "#f0b429", "#7c8ba1"
_RUN_COLOURS = ("#3b74f0", "#d97706", "#a855f7", "#0891b2", "#db2777", "#65a30d", "#a0673a", "#64748b")
"""The colours of the runs. Each is visible on white and on black, and none is the colour of TP or FP."""


@dataclass(frozen=True, kw_only=True)
class Chart:
    kind: ClassVar[str]

    name: str
    title: str
    note: str = ""
    section: str = ""
    """The part of the report that shows it, unless the page places it by its name."""


Charts = dict[str, Chart]
"""Charts by their names."""


class Line(NamedTuple):
    name: str
    """For the legend. Lines without one are drawn faintly."""
    colour: str
    x: Sequence[float]
    y: Sequence[float]
    dot: tuple[float | None, float | None] = (None, None)


@dataclass(frozen=True, kw_only=True)
class Lines(Chart):
    """Fractions from 0 to 1, against `across`."""

    kind: ClassVar = "lines"

    lines: Sequence[Line]
    across: str
    up: str
    limits: tuple[float, float] = (0, 1)
    logarithmic: bool = False


class Dots(NamedTuple):
    name: str
    colour: str
    x: Sequence[int]
    y: Sequence[int]
    weights: Sequence[int]
    """The number of images at each point."""


@dataclass(frozen=True, kw_only=True)
class Scatter(Chart):
    """Counts against counts, from 0 to `most` both ways, with the diagonal."""

    kind: ClassVar = "scatter"

    series: Sequence[Dots]
    across: str
    up: str
    most: int
    step: int
    """The distance between two ticks."""


class Bar(NamedTuple):
    parts: Sequence[tuple[float, float, str]]
    """Each has a start, an end and a colour."""
    text: str


class Row(NamedTuple):
    name: str
    bars: Sequence[Bar]
    examples: str = ""
    """The view that shows this row's examples, written as in the page's address."""


@dataclass(frozen=True, kw_only=True)
class Bars(Chart):
    kind: ClassVar = "bars"

    rows: Sequence[Row]
    axis: str
    limits: tuple[float, float]
    legend: Sequence[tuple[str, str]] = ()
    """Names and their colours."""


@dataclass(frozen=True, kw_only=True)
class Matrix(Chart):
    kind: ClassVar = "matrix"

    names: Sequence[str]
    cells: Sequence[tuple[int, int, int]]
    """The actual label, the predicted label and a count. The label after the last name is for no class."""
    nothing: str = "(background)"
    """The name of the row and the column for no class."""
    in_percent: bool = False
    """Cells show their share of the row, since counts of pixels are too long."""


def cell_text(value: Any, decimals: int = 3, sign: str = "") -> str:
    """Write a metric, a count or a word, as every page does."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:{sign}.{decimals}f}".replace("inf", "∞")
    return f"{value:,}" if isinstance(value, int) else str(value)


def colours(count: int) -> list[str]:
    """Return the colours of the runs, in order."""
    return list(islice(cycle(_RUN_COLOURS), count))
