"""Why AP and F1 put two runs in opposite order.

The two measures differ in four ways: one score threshold or none, one IoU threshold or ten, classes pooled or averaged,
and one point of the curve or all of it. They are removed in turn; the first that restores agreement is the cause.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.output import threshold_text
from cocobridge._tasks.detection.evaluation import Evaluation


class _Steps(NamedTuple):
    best_threshold: str
    best_f1: float
    best_macro_f1: float
    """Each class with objects at its own best threshold, averaged."""
    loose_ap: float
    """AP at the operating point's IoU threshold."""


def rank_reversals(runs: list[Evaluation]) -> Iterator[dict[str, Any]]:
    """Yield a finding for each pair of runs of which one has the higher AP and the other the higher micro F1."""
    steps = cache(_steps)
    for pair in combinations(runs, 2):
        by_f1, by_ap = sorted(pair, key=_ap)
        if _ap(by_ap) > _ap(by_f1) and _f1(by_ap) < _f1(by_f1):
            cause, reason = _explain(by_ap, steps(by_ap), by_f1, steps(by_f1))
            yield {
                "code": "ranking-differs",
                "runs": [by_ap.name, by_f1.name],
                "cause": cause,
                "message": (
                    f"{by_ap.name} has the higher AP ({_against(_ap(by_ap), _ap(by_f1))}), but {by_f1.name} has the "
                    f"higher F1 ({_against(_f1(by_f1), _f1(by_ap))}). {reason}"
                ),
            }


def _explain(by_ap: Evaluation, ours: _Steps, by_f1: Evaluation, theirs: _Steps) -> tuple[str, str]:
    name, other, iou = by_ap.name, by_f1.name, by_ap.result.fixed.iou_threshold
    if ours.best_f1 > theirs.best_f1:
        return "score-threshold", (
            f"The reason is that the score threshold suits {other} better. When each run uses its best threshold "
            f"({ours.best_threshold} for {name} and {theirs.best_threshold} for {other}), {name} has the higher F1 "
            f"too ({_against(ours.best_f1, theirs.best_f1)}). Use tune on a validation set to choose a threshold for "
            "each run."
        )
    if ours.loose_ap <= theirs.loose_ap:
        return "localisation", (
            f"At IoU >= {iou:g}, where F1 is computed, {name} does not have the higher AP either "
            f"({_against(ours.loose_ap, theirs.loose_ap)}). The runs differ in how closely they fit the objects, and "
            f"the lead of {name} comes from the other IoU thresholds over which AP is averaged."
        )
    if ours.best_macro_f1 > theirs.best_macro_f1:
        return "classes", (
            "AP scores each class separately and weights all classes equally, whereas micro F1 pools them. When each "
            f"class uses its best threshold, {name} has the higher macro F1 too "
            f"({_against(ours.best_macro_f1, theirs.best_macro_f1)})."
        )
    return "whole-curve", (
        f"Even when each run uses its best threshold, {other} is at least as good on F1 "
        f"({_against(theirs.best_f1, ours.best_f1)}). AP counts the whole precision-recall curve, and {name} is "
        "better on other parts of it. Either its low-scoring detections add recall, or it has fewer false positives "
        "among its highest scores."
    )


def _steps(run: Evaluation) -> _Steps:
    pooled = run.sweep
    row = pooled.best()
    by_class = [np.nanmax(each.f1, initial=0) for each in run.class_sweeps if each.objects]
    ap = run.ap_at_iou_threshold
    threshold, f1 = (np.nan, 0.0) if row is None else (float(pooled.score[row]), float(pooled.f1[row]))
    return _Steps(threshold_text(threshold, pooled.score), f1, float(np.mean(by_class)), float(ap))


def _ap(run: Evaluation) -> float:
    return run.result.metrics[run.benchmark.headline] or 0


def _f1(run: Evaluation) -> float:
    return run.result.fixed.micro.f1 or 0


def _against(first: float, second: float) -> str:
    """Use as many decimals as it takes to tell the two apart."""
    places = next((n for n in range(3, 9) if round(first, n) != round(second, n)), 3)
    return f"{first:.{places}f} against {second:.{places}f}"
