"""The charts of precision and recall as the score threshold moves."""

import math
from collections.abc import Sequence

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._report.charts import NEUTRAL, Line, Lines, colours
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.plotted import precision_curves, score_range, thinned_sweep

_RECALL = np.linspace(0, 1, 101)
_NAMED_CLASSES = 8


def pr_curves(runs: Sequence[Evaluation]) -> Lines:
    lines = [
        _line(f"{run.name} {run.ap_at_iou_threshold:.3f}", colour, _RECALL, np.nanmean(precision_curves(run), axis=1))
        for run, colour in zip(runs, colours(len(runs)), strict=True)
        if run.fixed.micro.objects
    ]
    note = f"The curve is the mean over classes. The legend gives {_ap(runs[0])}."
    return Lines(
        name="pr_curve",
        section="curves",
        title="Precision against recall",
        note=note,
        lines=lines,
        across="recall",
        up="precision",
    )


def class_pr_curves(run: Evaluation) -> Lines:
    curves, ap = precision_curves(run), run.precision.mean(axis=0)
    ranked = [int(each) for each in np.argsort(-ap, kind="stable") if not np.isnan(ap[each])]
    named, others, note = ranked, [], f"The legend gives {_ap(run)}."
    if len(ranked) > _NAMED_CLASSES:
        named, others = ranked[:3] + ranked[-3:], ranked[3 : -3 : len(ranked) // 100 + 1]
        note += " Only the three best and the three worst classes are named."
    lines = [_line("", NEUTRAL, _RECALL, curves[:, each]) for each in others] + [
        _line(f"{run.gt.classes.names[each]} {ap[each]:.3f}", colour, _RECALL, curves[:, each])
        for each, colour in zip(named, colours(len(named)), strict=True)
    ]
    return Lines(
        name="pr_curve_by_class",
        section="curves",
        title="Precision against recall, by class",
        note=note,
        lines=lines,
        across="recall",
        up="precision",
    )


def sweep_charts(runs: Sequence[Evaluation]) -> list[Lines]:
    """Return each rate against the score threshold, and recall against two measures of false alarms."""
    images, scores = max(len(runs[0].gt.images), 1), score_range(runs)
    drawn = list(zip(runs, colours(len(runs)), map(thinned_sweep, runs), strict=True))

    def by_threshold(rate: str) -> Lines:
        lines = []
        for run, colour, sweep in drawn:
            at = run.fixed.score_threshold
            dot = (at if isinstance(at, float) else None, getattr(run.fixed.micro, rate))
            # A rate holds from one score down to the next. Below its lowest, a run keeps everything.
            steps = np.append(sweep["score"], scores[0]).repeat(2)[1:-1]
            lines.append(_line(run.name, colour, steps, sweep[rate].repeat(2), dot))
        title, up = f"{rate.capitalize()} against threshold", f"micro {rate.replace('f1', 'F1')}"
        return Lines(
            name=f"{rate}_by_threshold", title=title, lines=lines, across="score threshold", up=up, limits=scores
        )

    most = max(int(run.sweep.fp.max(initial=1)) for run in runs) / images
    limits = 10.0 ** math.floor(math.log10(max(1 / images, 1e-3) * 0.99)), 10.0 ** math.ceil(math.log10(max(most, 1)))
    per_image, by_rate = [], []
    for run, colour, sweep in drawn:
        micro, recall = run.fixed.micro, sweep["recall"]
        dot = max(micro.fp / images, limits[0]), micro.recall
        per_image.append(_line(run.name, colour, np.maximum(sweep["fp"] / images, limits[0]), recall, dot))
        by_rate.append(_line(run.name, colour, 1 - sweep["precision"], recall, (micro.false_alarm_rate, micro.recall)))
    return [
        *map(by_threshold, ("precision", "recall", "f1")),
        Lines(
            name="recall_by_false_alarms",
            section="curves",
            title="Recall against false alarms",
            note="This shows how many false positives it takes to reach each recall. A dot is the operating point.",
            lines=per_image,
            across="false positives per image",
            up="recall",
            limits=limits,
            logarithmic=True,
        ),
        Lines(
            name="recall_by_false_alarm_rate",
            section="curves",
            title="Recall against false alarm rate",
            note="The false alarm rate is the share of detections that are false positives, over all classes.",
            lines=by_rate,
            across="false alarm rate",
            up="recall",
        ),
    ]


def _ap(run: Evaluation) -> str:
    return f"AP at {run.geometry.overlap} ≥ {run.scoring.iou_threshold:g}"


def _line(name: str, colour: str, x: Floats, y: Floats, dot: tuple[float | None, float | None] = (None, None)) -> Line:
    defined = ~np.isnan(x + y)
    return Line(name, colour, x[defined].round(5).tolist(), y[defined].round(4).tolist(), dot)
