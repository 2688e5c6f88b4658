"""Turn a chart into inline SVG or a PNG file, leaving matplotlib's settings as they were.

Margins are fixed and not measured: the browser sets SVG text in a font of its own, and measuring doubles the time.
"""

import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.patches import Patch

from cocobridge._report.text import printable

INK, MUTED = "#1e293b", "#64748b"

_FONT = "DejaVu Sans"
_COLUMN = 0.074
"""Inches that an average narrow letter takes."""
_LEGEND_COLUMNS = 54
_LEGEND_ROW = 0.19
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#cbd5e1",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8edf3",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.8,
    "svg.fonttype": "none",
}


@dataclass(frozen=True)
class Chart:
    """One plot, or a long one cut into panels that stand side by side where there is room. Lengths are in inches."""

    name: str
    title: str
    note: str
    panels: Sequence[Callable[[Axes], None]]
    legend: Sequence[tuple[str, str]] = ()
    """Labels and their colours."""
    width: float = 4.6
    plot_height: float = 2.5
    left: float = 0.6
    right: float = 0.2
    bottom: float = 0.48


def columns(text: str) -> int:
    """Measure text in narrow letters, of which a Chinese character takes two."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def label(text: str, most: int = 24) -> str:
    """Fit users' text into a plot. The middle goes, since names that are alike tend to differ at either end."""
    text = printable(text)
    if columns(text) <= most:
        return text
    keep = next(n for n in range(most // 2, 0, -1) if columns(text[:n] + text[-n:]) < most)
    return f"{text[:keep]}…{text[-keep:]}"


def room_for(labels: Iterable[str]) -> float:
    return 0.25 + _COLUMN * max(map(columns, labels), default=0)


def to_svg(chart: Chart, salt: str) -> list[str]:
    """Return an element for each panel. `salt` keeps their ids apart from those of the page's other charts."""
    elements = []
    for number, panel in enumerate(chart.panels):
        with _styled({"svg.hashsalt": f"{salt}-{number}"}):
            text = io.StringIO()
            _figure(chart, [panel], titled=False).savefig(text, format="svg", transparent=True)
        svg = text.getvalue()
        svg = re.sub(r"<(metadata|style)\b.*?</\1>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
        elements.append(re.sub(r"(?<=>)\n\s*", "", re.sub(r'<g id="[^"]*"', "<g", svg)))
    return elements


def to_png(chart: Chart, path: Path, fonts: Sequence[str]) -> None:
    with _styled({"font.family": list(fonts)}):
        _figure(chart, chart.panels, titled=True).savefig(path, format="png", dpi=160)


def fonts_for(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """Return the font families that it takes to draw the texts, and the characters that no font on the machine has."""
    families = [_FONT]
    missing = _lacking(font_manager.findfont(_FONT), set(printable("".join(texts))))
    # The machine is searched anew, since matplotlib's own list dates from its first run.
    paths = font_manager.findSystemFonts() if missing else []
    for path in sorted(paths, key=lambda path: ("Regular" not in path, "Sans" not in path, path)):
        try:
            if "lastresort" not in path.lower() and (lacking := _lacking(path, missing)) != missing:
                if all(font.fname != path for font in font_manager.fontManager.ttflist):
                    font_manager.fontManager.addfont(path)
                families.append(FT2Font(path).family_name)
                missing = lacking
        except (OSError, RuntimeError):  # A broken font, or one of bitmaps.
            continue
        if not missing:
            break
    return families, missing


def _lacking(path: str, letters: set[str]) -> set[str]:
    font = FT2Font(path)
    return {letter for letter in letters if not font.get_char_index(ord(letter))}


@contextmanager
def _styled(more: dict[Any, Any]) -> Iterator[None]:
    with style.context(["default", _STYLE | more]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _figure(chart: Chart, panels: Sequence[Callable[[Axes], None]], *, titled: bool) -> Figure:
    labels = [label(text, 40) for text, _ in chart.legend]
    across = max(_LEGEND_COLUMNS // (max(map(columns, labels), default=0) + 4), 1)
    legend_top = chart.bottom + chart.plot_height + 0.14 + _LEGEND_ROW * -(-len(labels) // across)
    width, height = chart.width * len(panels), legend_top + 0.42 * titled
    figure = Figure(figsize=(width, height))
    for number, draw in enumerate(panels):
        left, plot_width = chart.width * number + chart.left, chart.width - chart.left - chart.right
        draw(figure.add_axes((left / width, chart.bottom / height, plot_width / width, chart.plot_height / height)))
    if labels:
        figure.legend(
            [Patch(color=colour) for _, colour in chart.legend],
            [f" {text}" for text in labels],  # matplotlib would hide a label that starts with "_".
            loc="upper left",
            bbox_to_anchor=(0.1 / width, legend_top / height),
            ncols=across,
            frameon=False,
            borderaxespad=0,
            borderpad=0.1,
            handlelength=0.8,
            handletextpad=0.3,
            columnspacing=1.4,
        )
    if titled:
        figure.text(0.1 / width, 1 - 0.24 / height, label(chart.title, int(width * 11)), size=10.5)
    return figure
