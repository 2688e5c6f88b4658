"""The precision and recall that Ultralytics prints, and the confidence that it reads them at."""

import numpy as np

from cocobridge._engine.curves import Curves
from cocobridge._engine.summary import Summary
from cocobridge._engine.verdicts import verdicts_of
from cocobridge._tasks.detection.benchmarks.benchmark import add_class_mean

_CONFIDENCES = np.linspace(0, 1, 1000)
_WINDOW = 101


def add_smoothed_peak(summary: Summary, curves: Curves) -> None:
    """Read each class at the confidence where a moving average of the class-mean F1 at IoU 0.5 is highest."""
    matches, objects = curves.matches, curves.objects[0]
    ranking = matches.ranking
    true = verdicts_of(matches).true[ranking.rows]
    counted = curves.counted(0, matches.rules.max_dets)
    scores = matches.detections.score[ranking.rows].astype(np.float32)
    precision, recall = np.zeros((2, len(objects), len(_CONFIDENCES)))
    for label in np.flatnonzero(objects):
        start, stop = ranking.class_starts[label : label + 2]
        if len(positions := start + np.flatnonzero(counted[start:stop])):
            found, rising = np.cumsum(true[positions]), -scores[positions]
            precision[label] = np.interp(-_CONFIDENCES, rising, found / np.arange(1, len(found) + 1), left=1)
            recall[label] = np.interp(-_CONFIDENCES, rising, found / objects[label], left=0)
    f1 = 2 * precision * recall / np.maximum(precision + recall, np.spacing(1))
    mean = f1[objects > 0].sum(axis=0) / max(np.count_nonzero(objects), 1)
    best = np.convolve(np.pad(mean, _WINDOW // 2, mode="edge"), np.ones(_WINDOW) / _WINDOW, mode="valid").argmax()
    add_class_mean(summary, "precision", precision[:, best], curves)
    add_class_mean(summary, "recall", recall[:, best], curves)
    summary.overall["pr_confidence"] = float(_CONFIDENCES[best]) if objects.any() else None
