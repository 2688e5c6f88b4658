"""Draw charts with matplotlib. Its settings belong to the whole process, so none of them is changed."""

from collections import Counter
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.text import Text

from cocobridge._core.typesetting import printable
from cocobridge._report.charts import FALSE, NEUTRAL, TRUE, Bars, Chart, Lines, Matrix, Scatter
from cocobridge._report.count_charts import MOST_CLASSES

_WIDE_FAMILIES = (
    *("Noto Sans", "Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Arial Unicode MS", "PingFang SC", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI"),
)
"""For the letters that matplotlib's own font lacks: on Linux, and then on macOS and Windows."""
_GRID = "#e8edf3"


def to_png(chart: Chart, path: Path) -> set[str]:
    """Save a chart, and return the letters that no font has."""
    figure = Figure(layout="constrained")
    axes = figure.add_subplot(axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(length=0, labelsize=9)
    draw: Any = {"lines": _lines, "bars": _bars, "matrix": _matrix, "scatter": _scatter}[chart.kind]
    figure.set_size_inches(*draw(axes, chart))
    figure.suptitle(_text(chart.title, 60), x=0.01, ha="left", size=11)
    families = ["DejaVu Sans", *(name for name in _WIDE_FAMILIES if name in font_manager.get_font_names())]
    fonts = [font_manager.get_font(font_manager.findfont(name)) for name in families]
    texts = figure.findobj(Text)
    letters = {letter for text in texts for letter in text.get_text()} - {"\n"}
    missing = {letter for letter in letters if not any(font.get_char_index(ord(letter)) for font in fonts)}
    boxes = dict.fromkeys(map(ord, missing), "□")
    for text in texts:
        text.set(text=text.get_text().translate(boxes), family=families, parse_math=False, usetex=False)
    figure.savefig(path, format="png", dpi=160)
    return missing


def _lines(axes: Axes, chart: Lines) -> tuple[float, float]:
    for line in chart.lines:
        axes.plot(line.x, line.y, color=line.colour, linewidth=1.8 if line.name else 0.5, alpha=1 if line.name else 0.5)
        if None not in line.dot:
            axes.plot(*np.array(line.dot), "o", color=line.colour, markersize=7, markeredgecolor="white", zorder=4)
    axes.set(xscale="log" if chart.logarithmic else "linear", xlim=chart.limits, xlabel=chart.across)
    axes.set(ylim=(0, 1.02), ylabel=chart.up)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(color=_GRID)
    return 5.5, 3.6 + _legend(axes, [(line.name, line.colour) for line in chart.lines if line.name])


def _scatter(axes: Axes, chart: Scatter) -> tuple[float, float]:
    axes.axline((0, 0), slope=1, color=NEUTRAL, linewidth=0.8)
    for dots in chart.series:
        sizes = 16 * np.sqrt(dots.weights).clip(max=12)
        axes.scatter(dots.x, dots.y, sizes, dots.colour, alpha=0.55, linewidths=0, clip_on=False)
    axes.set(xlim=(0, chart.most), ylim=(0, chart.most), xlabel=chart.across, ylabel=chart.up)
    axes.locator_params(integer=True)
    axes.grid(color=_GRID)
    return 5.5, 5 + _legend(axes, [(dots.name, dots.colour) for dots in chart.series])


def _bars(axes: Axes, chart: Bars) -> tuple[float, float]:
    names, boxes, paint = [_text(row.name) for row in chart.rows], [], []
    bars = max((len(row.bars) for row in chart.rows), default=1)
    for y, (name, row) in enumerate(zip(names, chart.rows, strict=True)):
        _beside(axes, y, name)
        for place, bar in enumerate(row.bars):
            top, bottom = y - 0.37 + 0.74 * place / bars, y - 0.37 + 0.74 * (place + 0.85) / bars
            boxes += [[(start, top), (end, top), (end, bottom), (start, bottom)] for start, end, _ in bar.parts]
            paint += [colour for _, _, colour in bar.parts]
            axes.text(1.01, (top + bottom) / 2, bar.text, size=8, va="center", transform=axes.get_yaxis_transform())
    axes.add_collection(PolyCollection(boxes, color=paint, linewidths=1))
    axes.set(xlim=chart.limits, ylim=(max(len(names), 1) - 0.5, -0.5), yticks=[], xlabel=chart.axis)
    axes.locator_params(axis="x", nbins=4)
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.grid(axis="x", color=_GRID)
    return 6.5, 1.2 + len(names) * (0.08 + 0.15 * max(bars, _height(names))) + _legend(axes, chart.legend)


def _matrix(axes: Axes, chart: Matrix) -> tuple[float, float]:
    totals, weights, background = Counter[int](), Counter[int](), len(chart.names)
    for actual, predicted, count in chart.cells:
        totals[actual] += count
        weights.update({actual: count, predicted: count})
    del weights[background]
    labels = sorted(label for label, _ in weights.most_common(MOST_CLASSES))
    place = {label: index for index, label in enumerate([*labels, background])}
    pixels = np.zeros((len(place), len(place), 4))
    for actual, predicted, count in chart.cells:
        if actual in place and predicted in place:
            alpha = 0.1 + 0.7 * (count / totals[actual]) ** 0.5
            pixels[place[actual], place[predicted]] = to_rgba_array(TRUE if actual == predicted else FALSE, alpha)
            text = f"{100 * count / totals[actual]:.0f}" if chart.in_percent else str(count)
            axes.text(place[predicted], place[actual], text, size=7, ha="center", va="center", in_layout=False)
    axes.imshow(pixels, interpolation="none", aspect="auto")
    names = [*(_text(chart.names[label]) for label in labels), chart.nothing]
    for index, name in enumerate(names):
        _beside(axes, index, name)
        axes.text(index, -0.005, name, size=9, ha="center", va="top", rotation=90, transform=axes.get_xaxis_transform())
    axes.set(xticks=[], yticks=[])
    cut = f"; the {len(labels)} largest of {len(weights):,} classes" if len(labels) < len(weights) else ""
    shares = ", in percent of the row" if chart.in_percent else ""
    axes.set_title(f"rows: actual class, columns: predicted class{shares}{cut}", size=9)
    side = 3.5 + len(names) * (0.08 + 0.15 * _height(names))
    return side, side


def _beside(axes: Axes, y: float, name: str) -> None:
    axes.text(-0.01, y, name, size=9, ha="right", va="center", transform=axes.get_yaxis_transform())


def _legend(axes: Axes, entries: Any) -> float:
    """Add the legend, and return its height in inches."""
    if not entries:
        return 0
    names = [f" {_text(name)}" for name, _ in entries]  # matplotlib would hide a name that starts with "_".
    patches = [Patch(color=colour) for _, colour in entries]
    axes.figure.legend(patches, names, loc="outside lower left", ncols=2, frameon=False, fontsize=9, handlelength=0.8)
    return 0.2 * _height(names) * -(-len(names) // 2)


def _text(text: str, width: int = 28) -> str:
    """Wrap users' text. It is not cut, since names may differ anywhere."""
    return fill(printable(text), width, max_lines=6, placeholder="…")


def _height(names: list[str]) -> int:
    return 1 + max((name.count("\n") for name in names), default=0)
