"""The charts of counts: bars, the confusion matrix, and predicted against true counts."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, count, pairwise
from typing import Any

import numpy as np

from cocobridge._core.output import threshold_text
from cocobridge._core.result import Result
from cocobridge._report.charts import (
    FALSE,
    MISSED,
    NEUTRAL,
    TRUE,
    Bar,
    Bars,
    Dots,
    Matrix,
    Row,
    Scatter,
    cell_text,
    colours,
)
from cocobridge._report.evaluation import on_the_grid
from cocobridge._report.terminal import signed
from cocobridge._tasks.detection.errors.confusion import confusion
from cocobridge._tasks.detection.errors.result import find_errors
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.plotted import under_threshold
from cocobridge._tasks.detection.tuning.goal import bin_edges, score_bins

MOST_CLASSES = 100
"""A chart with more classes would be illegible, so it keeps those with the most objects and detections."""

_OUTCOMES = (("TP", TRUE), ("FP", FALSE), ("FN", MISSED))


def ap_by_class(runs: Sequence[Evaluation]) -> Bars:
    first, metric = runs[0], runs[0].benchmark.headline
    labels, left_out = largest_classes([counts.objects for counts in first.counts])
    values = np.array([run.result.per_class[metric] for run in runs])
    labels.sort(key=lambda each: -values[0, each])
    rows = [(first.gt.classes.names[each], f"class={each}", values[:, each]) for each in labels]
    note = (
        f"Computed by the {first.benchmark.label} rules{on_the_grid(first.result)}, for the classes that have "
        f"objects.{left_out}"
    )
    words = {"title": f"{metric} per class", "note": note, "axis": metric}
    return bars_by_run([run.name for run in runs], rows, 1, 3, name="ap_by_class", section="classes", **words)


def counts_by_class(run: Evaluation) -> Bars:
    labels, left_out = largest_classes([counts.objects + counts.fp for counts in run.counts])
    counts = [(each.tp, each.fp, each.fn) for each in run.counts]
    rows = [(run.gt.classes.names[each], f"class={each}", counts[each]) for each in labels]
    note = f"At the operating point.{left_out}"
    return _stacked(
        rows,
        _OUTCOMES,
        name="counts_by_class",
        section="classes",
        title="TP, FP and FN by class",
        note=note,
        axis="count",
    )


def counts_by_score(run: Evaluation) -> Bars:
    bins = score_bins(run.sweep, bin_edges(run.sweep.score))
    rows = [
        (f"{threshold_text(low)} to {threshold_text(high)}", "", (tp, fp))
        for low, high, tp, fp in zip(*(bins[key].tolist() for key in ("low", "high", "tp", "fp")), strict=True)
    ]
    words = {
        "title": "TP and FP by score",
        "note": "All detections are counted, whatever the threshold.",
        "axis": "detections",
    }
    return _stacked(rows, _OUTCOMES[:2], name="counts_by_score", section="curves", **words)


def errors_by_type(runs: Sequence[Evaluation]) -> tuple[Bars, Bars]:
    """Return a chart of the count of each error type, and a chart of its cost in AP at the one IoU threshold."""
    tables, names = [find_errors(run).types for run in runs], [run.name for run in runs]
    types = [(name.replace("_", " "), f"type={name}") for name in tables[0]["type"]]
    counts, costs = (np.array([table[key] for table in tables]).T for key in ("count", "AP_cost"))
    low = ("of those, under threshold", "type=under_threshold", [int(under_threshold(run).sum()) for run in runs])
    threshold = runs[0].scoring.iou_threshold
    metric, meaning = f"AP{100 * threshold:g}", f"AP at {runs[0].geometry.overlap} ≥ {threshold:g}"
    return (
        bars_by_run(
            names,
            [*((*each, values) for each, values in zip(types, counts, strict=True)), low],
            None,
            name="error_types",
            section="errors",
            title="Errors by type",
            note="At the operating point.",
            axis="errors",
        ),
        bars_by_run(
            names,
            [(*each, values) for each, values in zip(types, costs, strict=True)],
            np.nanmax(costs, initial=0.01),
            name="error_costs",
            section="errors",
            title=f"The {metric} that each type costs",
            note=f"How much {meaning} would rise if only that type were corrected. No score threshold applies.",
            axis=meaning,
        ),
    )


def confusion_matrix(run: Evaluation) -> Matrix:
    found = confusion(run)
    cells = list(zip(found.actual.tolist(), found.predicted.tolist(), found.count.tolist(), strict=True))
    note = "Counted at the operating point. The diagonal is TP, and a deeper colour means a larger share of the row."
    return Matrix(
        name="confusion",
        section="errors",
        title="Confusion matrix",
        note=note,
        names=run.gt.classes.names,
        cells=cells,
    )


def predicted_counts(results: Mapping[str, Result]) -> list[Scatter]:
    """Plot each image's number of objects, if the task counts objects."""
    series = []
    for (name, result), colour in zip(results.items(), colours(len(results)), strict=True):
        if result._counts is None:
            return []
        table = result._counts[0].table(result._counts[1])
        spots, weights = np.unique([table["true"], table["predicted"]], axis=1, return_counts=True)
        errors = ", ".join(f"{key} {cell_text(value, 2)}" for key, value in result.counting.items())
        series.append(Dots(f"{name}: {errors}", colour, spots[0].tolist(), spots[1].tolist(), weights.tolist()))
    largest = max([1, *(value for each in series for value in (*each.x, *each.y))])
    step = next(lead * 10**power for power in count() for lead in (1, 2, 5) if 5 * lead * 10**power >= largest)
    chart = Scatter(
        name="predicted_counts",
        section="errors",
        title="Predicted against true counts",
        note="Each dot is an image, and a larger dot stands for several. Above the diagonal, the model counts too many "
        "objects.",
        series=series,
        across="true objects",
        up="predicted objects",
        step=step,
        most=step * -(-largest // step),
    )
    return [chart]


def waterfall(metric: str, entry: Mapping[str, Any], against: str) -> Bars:
    """`entry` is one of a `Diff`'s metrics. The ends are marks and not bars, since the axis does not start at 0."""
    levels = list(accumulate((cause["delta"] for cause in entry["causes"]), initial=entry["standard"]))
    steps = [
        Row(cause["id"], [Bar([(min(ends), max(ends), TRUE if cause["delta"] > 0 else FALSE)], signed(cause["delta"]))])
        for cause, ends in zip(entry["causes"], pairwise(levels), strict=True)
    ]
    first, last = (
        Row(name, [Bar([(at, at, NEUTRAL)], f"{at:.4f}")])
        for name, at in (("COCO's rules", levels[0]), (against, entry["framework"]))
    )
    margin = max((max(levels) - min(levels)) * 0.05, 2e-4)
    return Bars(
        name=f"waterfall_{metric}",
        title=f"{metric} from COCO to {against}",
        rows=[first, *steps, last],
        axis=metric,
        limits=(min(levels) - margin, max(levels) + margin),
    )


def largest_classes(weights: Sequence[int]) -> tuple[list[int], str]:
    """Return the labels that have any weight, largest first, and a sentence about the classes that do not fit."""
    labels = sorted((each for each, value in enumerate(weights) if value), key=lambda each: -weights[each])
    if len(labels) <= MOST_CLASSES:
        return labels, ""
    return labels[:MOST_CLASSES], f" Only the {MOST_CLASSES} largest of {len(labels):,} classes are drawn."


def bars_by_run(
    runs: Sequence[str], rows: Sequence[tuple[str, str, Any]], most: float | None, decimals: int = 3, **words: str
) -> Bars:
    """Each row has a name, its examples and a value per run: metrics up to `most`, or else counts."""
    paint = colours(len(runs))

    def bar(value: float, colour: str) -> Bar:
        parts = [(0, min(value, most or value), colour)] if value > 0 else []
        return Bar(parts, cell_text(float(value) if most else int(value), decimals))

    return Bars(
        rows=[Row(name, list(map(bar, values, paint)), examples) for name, examples, values in rows],
        limits=(0, most or max([1, *(max(values) for _, _, values in rows)])),
        legend=list(zip(runs, paint, strict=True)) if len(runs) > 1 else [],
        **words,
    )


def _stacked(rows: Sequence[tuple[str, str, Sequence[int]]], legend: Sequence[tuple[str, str]], **words: str) -> Bars:
    def bar(counts: Sequence[int]) -> Bar:
        spans = zip(pairwise(accumulate(counts, initial=0)), legend, strict=True)
        parts = [(start, end, colour) for (start, end), (_, colour) in spans if end > start]
        return Bar(parts, " / ".join(f"{each:,}" for each in counts))

    most = max((sum(counts) for _, _, counts in rows), default=0)
    drawn = [Row(name, [bar(counts)], examples) for name, examples, counts in rows]
    return Bars(rows=drawn, limits=(0, most or 1), legend=legend, **words)
