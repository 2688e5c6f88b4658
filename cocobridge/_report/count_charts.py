"""The bar charts, and the confusion matrix."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from cocobridge._detection.errors.error_types import TYPES
from cocobridge._detection.errors.result import BACKGROUND
from cocobridge._detection.tuning.goal import bin_edges, score_bins
from cocobridge._model.arrays import Floats
from cocobridge._report.curve_charts import run_legend
from cocobridge._report.drawing import INK, MUTED, Chart, label, room_for
from cocobridge._report.views import RunView

TRUE, FALSE, MISSED = "#0d9467", "#e0413a", "#f0b429"

MOST_CLASSES = 100
"""More than this are not legible in a chart, which then keeps those with the most objects and detections."""

_PANEL_ROWS = 14
_NUMBERED_CELLS = 16


class _Series(NamedTuple):
    colour: str
    values: Floats
    """NaN is undefined."""


def ap_by_class(runs: Sequence[RunView]) -> Chart:
    labels, left_out = _shown(runs, lambda row: row["objects"])
    labels.sort(key=lambda each: -(runs[0].classes[each]["AP"] or 0))
    series = [_series(run.colour, [run.classes[each]["AP"] for each in labels]) for run in runs]
    names = [runs[0].classes[each]["name"] for each in labels]
    note = "Over IoU 0.50 to 0.95, for the classes that have objects." + left_out
    return _bars("ap_by_class", "AP per class", note, names, series, run_legend(runs), "AP", most=1)


def counts_by_class(run: RunView) -> Chart:
    labels, left_out = _shown([run], lambda row: row["objects"] + row["fp"])
    rows = [run.classes[each] for each in labels]
    parts = (("TP", TRUE), ("FP", FALSE), ("FN", MISSED))
    series = [_series(colour, [row[key.lower()] for row in rows]) for key, colour in parts]
    title, note = f"TP, FP and FN by class: {run.name}", "At the operating point." + left_out
    return _bars("counts_by_class", title, note, [row["name"] for row in rows], series, parts, "count", stacked=True)


def counts_by_score(run: RunView) -> Chart:
    bins = score_bins(run.sweep, bin_edges(run.sweep.score))
    names = [f"{low:.3g} to {high:.3g}" for low, high in zip(bins["low"], bins["high"], strict=True)]
    series, legend = [_series(TRUE, bins["tp"]), _series(FALSE, bins["fp"])], (("TP", TRUE), ("FP", FALSE))
    title, note = f"TP and FP by score: {run.name}", "Every detection, whatever the threshold."
    return _bars("counts_by_score", title, note, names, series, legend, "detections", stacked=True)


def error_counts(runs: Sequence[RunView]) -> Chart:
    series = [_series(run.colour, [row["count"] for row in run.error_types]) for run in runs]
    names, note = [name.replace("_", " ") for name in TYPES], "At the operating point."
    return _bars("error_types", "Errors by type", note, names, series, run_legend(runs), "errors")


def error_costs(runs: Sequence[RunView]) -> Chart:
    series = [_series(run.colour, [row["AP_cost"] for row in run.error_types]) for run in runs]
    names, note = [name.replace("_", " ") for name in TYPES], "What AP would gain if that type alone were corrected."
    most = max(max(np.nan_to_num(each.values).max() for each in series), 0.01)
    axis = f"AP at IoU ≥ {runs[0].iou_threshold:g}"
    return _bars("error_costs", "The AP that each type costs", note, names, series, run_legend(runs), axis, most=most)


def confusion_matrix(run: RunView) -> Chart:
    labels, left_out = _shown([run], lambda row: row["objects"] + row["fp"])
    rows = [*sorted(labels), len(run.classes)]
    names = [*(label(run.classes[each]["name"], 20) for each in rows[:-1]), BACKGROUND]
    cells = run.errors._confusion
    place = np.full(len(run.classes) + 1, -1)
    place[rows] = range(len(rows))
    inside = (place[cells.actual] >= 0) & (place[cells.predicted] >= 0)
    down, across, count = place[cells.actual[inside]], place[cells.predicted[inside]], cells.count[inside]
    share = count / np.bincount(cells.actual, cells.count)[cells.actual[inside]]
    pixels = np.zeros((len(rows), len(rows), 4))
    pixels[down, across] = to_rgba_array([TRUE, FALSE])[(down != across).astype(int)]
    pixels[down, across, 3] = 0.1 + 0.7 * np.sqrt(share)
    numbered = len(rows) <= _NUMBERED_CELLS
    size = 9 if numbered else 7

    def draw(axes: Axes) -> None:
        axes.imshow(pixels, interpolation="none", aspect="auto")
        edges = np.arange(len(rows) + 1) - 0.5
        for lines in (axes.hlines, axes.vlines):
            lines(edges, edges[0], edges[-1], color="#e8edf3", linewidth=0.5)
        for row, name in enumerate(names):
            axes.text(-0.01, row, name, size=size, ha="right", va="center", transform=axes.get_yaxis_transform())
            turned: dict[str, Any] = {"rotation": 45 if numbered else 90, "rotation_mode": "anchor", "size": size}
            axes.text(row, -0.015, name, ha="right", va="center", transform=axes.get_xaxis_transform(), **turned)
        for y, x, value in zip(down, across, count, strict=True) if numbered else ():
            axes.text(x, y, str(value), size=9 if value < 10_000 else 7, ha="center", va="center")
        axes.set(xticks=[], yticks=[], xlim=edges[[0, -1]], ylim=edges[[-1, 0]])
        axes.set_title("actual class down, predicted class across", size=8, color=MUTED, pad=3)

    margin = room_for(names) * size / 9
    side = max(4.4 - margin, len(rows) * (0.42 if numbered else 0.125))
    note = "At the operating point. The diagonal is TP, and a deeper colour is a larger share of its row." + left_out
    title = f"Confusion matrix: {run.name}"
    bottom = margin * (0.78 if numbered else 1)
    return Chart("confusion", title, note, [draw], (), margin + side + 0.2, side, margin, bottom=bottom)


def _shown(runs: Sequence[RunView], weight: Callable[[dict[str, Any]], int]) -> tuple[list[int], str]:
    """Return the labels with any weight, heaviest first, and a sentence on those that there is no room for."""
    weights = [weight(row) for row in runs[0].classes]
    labels = sorted((each for each, value in enumerate(weights) if value), key=lambda each: -weights[each])
    cut = f" Only the {MOST_CLASSES} largest of {len(labels):,} classes are drawn." * (len(labels) > MOST_CLASSES)
    return labels[:MOST_CLASSES], cut


def _series(colour: str, values: Any) -> _Series:
    return _Series(colour, np.array(values, dtype=float))


def _bars(
    name: str,
    title: str,
    note: str,
    names: Sequence[str],
    series: Sequence[_Series],
    legend: Sequence[tuple[str, str]],
    axis: str,
    *,
    stacked: bool = False,
    most: float | None = None,
) -> Chart:
    """Draw a row per name, with its values written at the end. They are fractions up to `most`, or else counts."""
    names = [label(each, 20) for each in names]
    values = np.array([each.values for each in series])
    lengths = np.nan_to_num(values)
    starts = lengths.cumsum(axis=0) - lengths if stacked else lengths * 0
    panels = min(max(-(-len(names) // _PANEL_ROWS), 1), 3)
    rows = max(-(-len(names) // panels), 1)
    lanes = 1 if stacked else len(series)
    written = np.vectorize(lambda value: "-" if np.isnan(value) else f"{value:{'.3f' if most else ',.0f'}}", "O")(
        values
    )
    if stacked:
        written = np.array([[" / ".join(column) for column in written.T]], dtype=object)

    def draw(first: int, axes: Axes) -> None:
        shown = range(first, min(first + rows, len(names)))
        for index, each in enumerate(series):
            thickness = 0.74 / lanes
            tops = np.arange(len(shown)) - 0.37 + thickness * (index % lanes)
            boxes = [
                [(x, y), (x + length, y), (x + length, y + thickness * 0.9), (x, y + thickness * 0.9)]
                for x, length, y in zip(starts[index, shown], lengths[index, shown], tops, strict=True)
            ]
            axes.add_collection(PolyCollection(boxes, facecolors=each.colour, linewidths=0))
            for row, y in zip(shown, tops + thickness / 2, strict=True) if index < lanes else ():
                at = (starts + lengths)[-1 if stacked else index, row]
                axes.text(at, y, "\u00a0" + written[index, row], size=7.5, color=MUTED, va="center")
        for y, row in enumerate(shown):
            axes.text(-0.02, y, names[row], ha="right", va="center", color=INK, transform=axes.get_yaxis_transform())
        longest = (starts + lengths)[:, shown].max(initial=1)
        axes.set(xlim=(0, most or longest), ylim=(rows - 0.5, -0.5), yticks=[], xlabel=axis)
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=not most, steps=[1, 2, 2.5, 5, 10], min_n_ticks=2))
        axes.xaxis.set_major_formatter("{x:,g}" if most else "{x:,.0f}")
        axes.grid(axis="x")

    tips = (starts + lengths)[-lanes:]
    overhang = 0.15 + 0.058 * max((len(text) for text in written[tips >= tips.max(initial=0) * 0.7]), default=0)
    height = rows * max(0.14 * lanes + 0.07, min(2.5 / rows, 0.42))
    draws = [partial(draw, first) for first in range(0, rows * panels, rows)]
    note += " Each panel has its own scale." * (panels > 1 and not most)
    return Chart(name, title, note, draws, legend, plot_height=height, left=room_for(names), right=overhang)
