"""Optimal localisation-recall-precision error (Oksuz et al., TPAMI 2021). Lower is better."""

from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.errors import OptionError
from cocobridge._core.tables import Table
from cocobridge._engine.curves import Curves
from cocobridge._tasks.detection.evaluation import Evaluation

PARTS = ("oLRP", "oLRP_Localisation", "oLRP_false_positive", "oLRP_false_negative")


def optimal_lrp(run: Evaluation) -> tuple[dict[str, float | None], Table]:
    """Return the means over the classes, and by label the parts and the score at which the error is least."""
    iou_threshold = run.scoring.iou_threshold
    if iou_threshold == 1:
        raise OptionError("LRP is undefined at an IoU threshold of 1. Use a lower threshold, such as the usual 0.5.")
    curves = Curves(run.matcher.match(replace(run.rules, iou_thresholds=(iou_threshold,))))
    overall, *by_size = (_by_class(curves, size, iou_threshold) for size in range(len(run.rules.size_ranges)))
    means = dict(zip(PARTS, overall, strict=False))
    means |= {f"oLRP_{size.name}": each[0] for size, each in zip(run.rules.size_ranges[1:], by_size, strict=True)}
    metrics = {name: None if np.isnan(each).all() else float(np.nanmean(each)) for name, each in means.items()}
    return metrics, dict(zip((*PARTS, "oLRP_threshold"), overall, strict=True))


def _by_class(curves: Curves, size: int, iou_threshold: float) -> Floats:
    """Only a true positive can lower the error, so its least value is at one of a curve's points."""
    matches, objects = curves.matches, curves.objects[size]
    points, pairs = curves.points(size, matches.rules.max_dets), matches.pairs.take(matches.matched[size, 0])
    looseness = 1 - pairs.iou[np.searchsorted(pairs.position, points.position)]
    metrics = np.full((len(PARTS) + 1, len(objects)), np.nan)
    for label in np.flatnonzero(objects):
        span = slice(*points.starts[label : label + 2])
        loose, fp = np.cumsum(looseness[span]), points.false_positives[span]
        tp = np.arange(1, len(loose) + 1)
        if not len(tp):
            metrics[[0, 3], label] = 1
            continue
        error = (loose / (1 - iou_threshold) + fp + objects[label] - tp) / (objects[label] + fp)
        best = error.argmin()
        score = matches.detections.score[matches.ranking.rows[points.position[span][best]]]
        parts = (loose[best] / tp[best], fp[best] / (tp[best] + fp[best]), 1 - tp[best] / objects[label])
        metrics[:, label] = (error[best], *parts, score)
    return metrics
