"""Calibration errors: D-ECE (Küppers et al., 2020), and LaECE and LaACE (Oksuz et al., 2023; Kuzucu et al., 2024)."""

from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, ratio
from cocobridge._core.tables import Table
from cocobridge._engine.verdicts import judge
from cocobridge._tasks.detection.evaluation import Evaluation

_POOLED_BINS = 10
_CLASS_BINS = 25


class Outcomes(NamedTuple):
    """The detections that calibration is measured on: within the cap, and of classes that have objects."""

    score: Floats
    label: Ints
    true: Bools
    iou: Floats
    """0 unless it is a true positive."""
    counted: Bools
    """False if it counts neither way."""

    @staticmethod
    def of(run: Evaluation, min_score: float, iou_threshold: float) -> "Outcomes":
        verdicts, detections = judge(run.matcher, iou_threshold, run.rules), run.predictions
        has_objects = np.bincount(run.gt.label[verdicts.countable], minlength=len(run.gt.classes)) > 0
        rows = (
            run.matcher.ranking.within(run.rules.cap) & (detections.score >= min_score) & has_objects[detections.label]
        )
        columns = (verdicts.true, verdicts.overlap * verdicts.true, verdicts.true | verdicts.false)
        return Outcomes(detections.score, detections.label, *columns).take(rows)

    def take(self, rows: Bools) -> "Outcomes":
        return Outcomes._make(np.asarray(column)[rows] for column in self)

    def only_counted(self) -> "Outcomes":
        return self.take(self.counted)


def calibration_errors(at_threshold: Outcomes, at_zero: Outcomes) -> dict[str, float | None]:
    """`at_zero` is matched at an IoU of 0, where a detection takes any free object of its class in its image."""
    counted = at_threshold.only_counted()
    gaps = np.bincount(_bin_of(counted.score, _POOLED_BINS), counted.true - counted.score)
    return {
        "D-ECE": float(np.abs(gaps).sum() / len(counted.score)) if len(counted.score) else None,
        "LaECE": _binned_by_class(counted),
        "LaECE_0": _binned_by_class(at_zero.only_counted()),
        "LaACE_0": _mean_of_classes(np.bincount(at_zero.label, np.abs(at_zero.iou - at_zero.score)), at_zero.label),
    }


def reliability(outcomes: Outcomes) -> Table:
    """Tabulate ten bins of scores, lowest first. A bin includes its high edge."""
    counted, edges = outcomes.only_counted(), np.arange(_POOLED_BINS + 1) / _POOLED_BINS
    bins = _bin_of(counted.score, _POOLED_BINS)
    count = np.bincount(bins, minlength=_POOLED_BINS)
    means = {"score": counted.score, "precision": counted.true, "iou": counted.iou}
    return {
        "low": edges[:-1],
        "high": edges[1:],
        "detections": count,
        **{name: ratio(np.bincount(bins, values, minlength=_POOLED_BINS), count) for name, values in means.items()},
    }


def _bin_of(scores: Floats, bins: int) -> Ints:
    return np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], scores, side="left")


def _binned_by_class(outcomes: Outcomes) -> float | None:
    cells = outcomes.label * _CLASS_BINS + _bin_of(outcomes.score, _CLASS_BINS)
    gaps = np.abs(np.bincount(cells, outcomes.iou - outcomes.score))
    return _mean_of_classes(np.bincount(np.arange(len(gaps)) // _CLASS_BINS, gaps), outcomes.label)


def _mean_of_classes(sums: Floats | Ints, label: Ints) -> float | None:
    """As in the published code, a class whose error is exactly 0 is left out."""
    errors = sums / np.maximum(np.bincount(label), 1)
    if not len(label):
        return None
    return float(errors[errors > 0].mean()) if errors.any() else 0.0
