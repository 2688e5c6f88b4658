"""The charts of precision and recall as the score threshold moves."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from cocobridge._engine.sweep import Sweep
from cocobridge._model.arrays import Floats, Ints
from cocobridge._report.drawing import INK, MUTED, Chart, label
from cocobridge._report.views import Row, RunView

_CLASS_COLOURS = ("#0f766e", "#be123c", "#a16207", "#4338ca", "#0ea5e9", "#f97316", "#a3a300", "#e879f9")
_FAINT = "#cbd5e1"
_POINTS = 200


def pr_curves(runs: Sequence[RunView]) -> Chart:
    def draw(axes: Axes) -> None:
        for run in runs:
            if (curves := _defined(run)).size:
                axes.plot(np.linspace(0, 1, len(curves)), curves.mean(axis=1), color=run.colour)
        _frame(axes, "recall", "precision")

    legend = [
        (f"{label(run.name)}  {_defined(run).mean():.3f}" if _defined(run).size else run.name, run.colour)
        for run in runs
    ]
    note = f"The mean over classes at IoU ≥ {runs[0].iou_threshold:g}. Its area is AP there."
    return Chart("pr_curve", "Precision against recall", note, [draw], legend)


def class_pr_curves(run: RunView) -> Chart:
    area = run.precision.mean(axis=0)
    ranked = [int(each) for each in np.argsort(-area, kind="stable") if not np.isnan(area[each])]
    named = ranked if len(ranked) <= len(_CLASS_COLOURS) else ranked[:3] + ranked[-3:]
    colours = dict(zip(sorted(named), _CLASS_COLOURS, strict=False))
    recall = np.linspace(0, 1, len(run.precision))

    def draw(axes: Axes) -> None:
        others = [np.column_stack([recall, run.precision[:, each]]) for each in ranked if each not in colours]
        axes.add_collection(LineCollection(others[:: len(others) // 100 + 1], colors=_FAINT, linewidths=0.6))
        for each, colour in colours.items():
            axes.plot(recall, run.precision[:, each], color=colour, linewidth=1.4)
        _frame(axes, "recall", "precision")

    legend = [(f"{label(run.classes[each]['name'], 16)}  {area[each]:.3f}", colours[each]) for each in named]
    note = f"With AP at IoU ≥ {run.iou_threshold:g}." + " The best and worst three are named." * (named != ranked)
    return Chart("pr_curve_by_class", f"Each class's curve: {run.name}", note, [draw], legend)


def rates_by_threshold(runs: Sequence[RunView], rate: str, scores: tuple[float, float]) -> Chart:
    """`rate` is "precision", "recall" or "f1"."""
    title = rate.capitalize()

    def draw(axes: Axes) -> None:
        for run in runs:
            rows = _thinned(run.sweep)
            values = getattr(run.sweep, rate)[rows]
            # Below its lowest score, a run keeps everything.
            at = np.append(run.sweep.score[rows], [scores[0]] * bool(len(rows)))
            axes.plot(at, np.append(values, values[-1:]), color=run.colour, drawstyle="steps-post")
            if isinstance(threshold := run.result.fixed.score_threshold, float):
                _dot(axes, run, threshold, getattr(run.result.fixed.micro, rate))
        _frame(axes, "score threshold", f"micro {title if rate == 'f1' else rate}", scores)

    return Chart(f"{rate}_by_threshold", f"{title} against threshold", "", [draw], run_legend(runs))


def recall_by_false_alarms(runs: Sequence[RunView]) -> Chart:
    images = max(len(runs[0].matcher.gt.images), 1)
    most = max(int(run.sweep.fp.max(initial=1)) for run in runs) / images
    low, high = int(np.floor(np.log10(max(1 / images, 1e-3) * 0.99))), int(np.ceil(np.log10(max(most, 1))))

    def place(false_positives: Ints | int) -> Floats:
        return np.asarray(np.log10(np.maximum(false_positives / images, 10.0**low)))

    def draw(axes: Axes) -> None:
        for run in runs:
            rows, micro = _thinned(run.sweep), run.result.fixed.micro
            axes.plot(place(run.sweep.fp[rows]), run.sweep.recall[rows], color=run.colour)
            _dot(axes, run, float(place(micro.fp)), micro.recall)
        _frame(axes, "false positives per image", "recall", (low, high))
        axes.set_xticks(range(low, high + 1), [f"{10.0**power:g}" for power in range(low, high + 1)])

    note = "What more recall costs. A dot is the operating point."
    return Chart("recall_by_false_alarms", "Recall against false alarms", note, [draw], run_legend(runs))


def recall_by_false_alarm_rate(runs: Sequence[RunView]) -> Chart:
    def draw(axes: Axes) -> None:
        for run in runs:
            rows, micro = _thinned(run.sweep), run.result.fixed.micro
            axes.plot(1 - run.sweep.precision[rows], run.sweep.recall[rows], color=run.colour)
            _dot(axes, run, micro.false_alarm_rate, micro.recall)
        _frame(axes, "false alarm rate", "recall")

    note = "The rate is the share of detections that are false, with all classes pooled."
    return Chart("recall_by_false_alarm_rate", "Recall against false alarm rate", note, [draw], run_legend(runs))


def waterfall(run: RunView, metric: str, entry: Row) -> Chart:
    """`entry` is one of a `Diff`'s metrics. The ends are dots and not bars, since the axis does not start at 0."""
    deltas = [cause["delta"] for cause in entry["causes"]]
    levels = entry["standard"] + np.cumsum([0, *deltas])
    names = ["COCO's rules", *(cause["id"] for cause in entry["causes"]), run.against]
    figures = [f"{levels[0]:.4f}", *map(signed, deltas), f"{entry['framework']:.4f}"]

    def draw(axes: Axes) -> None:
        rows = np.arange(len(levels))
        axes.vlines(levels, rows, rows + 1, color=MUTED, linewidth=0.8)
        colours = ["#0f766e" if delta > 0 else "#be123c" for delta in deltas]
        axes.barh(rows[1:], deltas, 0.55, levels[:-1], color=colours, edgecolor=colours, zorder=3)
        axes.scatter([levels[0], entry["framework"]], [0, len(levels)], 60, [INK, run.colour], zorder=3)
        for row, text in enumerate(figures):
            axes.text(1.03, row, text, va="center", transform=axes.get_yaxis_transform())
        margin = max(float(np.ptp(levels)) * 0.12, 2e-4)
        axes.set(xlim=(levels.min() - margin, levels.max() + margin), ylim=(len(names) - 0.5, -0.5), xlabel=metric)
        axes.set_yticks(range(len(names)), [label(name, 22) for name in names], color=INK)
        axes.locator_params(axis="x", nbins=3)
        axes.ticklabel_format(axis="x", useOffset=False, style="plain")
        axes.grid(axis="x")

    title = f"{metric} from COCO to {run.against}: {run.name}"
    return Chart(f"waterfall_{metric}", title, "", [draw], plot_height=0.34 * len(names), left=1.6, right=0.72)


def run_legend(runs: Sequence[RunView]) -> list[tuple[str, str]]:
    return [(run.name, run.colour) for run in runs] if len(runs) > 1 else []


def signed(delta: float) -> str:
    return f"{delta:+.4f}" if abs(delta) >= 5e-5 else f"{delta:+.0e}"


def _defined(run: RunView) -> Floats:
    return run.precision[:, ~np.isnan(run.precision[0])]


def _thinned(sweep: Sweep) -> Ints:
    """Choose rows that are close together in score, in rank, and among the first few."""
    if len(sweep) <= 3 * _POINTS:
        return np.arange(len(sweep))
    by_score = np.searchsorted(-sweep.score, np.linspace(-sweep.score[0], -sweep.score[-1], _POINTS))
    by_rank = np.append(np.linspace(0, len(sweep), _POINTS), np.geomspace(1, len(sweep), _POINTS))
    return np.unique(np.minimum(np.append(by_score, by_rank.astype(np.int64)), len(sweep) - 1))


def _dot(axes: Axes, run: RunView, x: float | None, y: float | None) -> None:
    if x is not None and y is not None:
        axes.plot([x], [y], "o", color=run.colour, markersize=7, markeredgecolor="white", zorder=4)


def _frame(axes: Axes, across: str, up: str, limits: tuple[float, float] = (0, 1)) -> None:
    axes.set(xlim=limits, ylim=(0, 1.02), xlabel=across, ylabel=up)
    axes.grid()
