"""The confusion matrix at the operating point."""

from dataclasses import dataclass, replace

import numpy as np

from cocobridge._core.arrays import Ints
from cocobridge._core.columns import Classes
from cocobridge._core.tables import Table, pick
from cocobridge._engine.regrouping import across_classes
from cocobridge._engine.rules import Rules
from cocobridge._engine.verdicts import beyond_slice, judge
from cocobridge._tasks.detection.evaluation import Evaluation


@dataclass(frozen=True, eq=False)
class Confusion:
    """The cells that are not 0. The label after the last class is the background."""

    classes: Classes
    actual: Ints
    predicted: Ints
    count: Ints
    mixed: Ints
    """The rows of the false positives that lie on a missed object."""
    taken_for: Ints
    """The labels of those objects."""

    @property
    def matrix(self) -> Ints:
        """By actual and predicted label. The diagonal is TP; a class's row totals TP + FN, its column TP + FP."""
        matrix = np.zeros((len(self.classes) + 1,) * 2, dtype=np.int64)
        matrix[self.actual, self.predicted] = self.count
        return matrix

    def table(self) -> Table:
        names = (*self.classes.names, None)
        return {"actual": pick(names, self.actual), "predicted": pick(names, self.predicted), "count": self.count}


def confusion(run: Evaluation) -> Confusion:
    """Keep the operating point's matches, then match its false positives to its misses regardless of class.

    Matching across classes from the start would let a wrong class take an object from the right one, and the diagonal
    would no longer be TP.
    """
    gt, detections, verdicts, kept = run.gt, run.predictions, run.verdicts, run.kept
    background, iou_threshold = len(gt.classes), run.scoring.iou_threshold
    taken_before = np.isin(np.arange(len(gt)), verdicts.object[kept])
    objects = np.flatnonzero((verdicts.countable | beyond_slice(gt)) & ~taken_before)
    rows = np.flatnonzero(kept & (verdicts.false | (beyond_slice(detections) & (verdicts.object < 0))))
    missed, false = replace(gt.take(objects), outside=None), replace(detections.take(rows), outside=None)
    across = across_classes(run.matcher, missed, false, iou_threshold)
    taken = np.append(objects, -1)[judge(across, iou_threshold, Rules(crowds="count")).object]
    unseen = np.setdiff1d(objects[verdicts.countable[objects]], taken)
    inside = verdicts.false[rows] | np.append(verdicts.countable, False)[taken]  # One of the two is in the slice.
    rows, taken, hits = rows[inside], taken[inside], detections.label[kept & verdicts.true]
    actual = np.concatenate([hits, np.append(gt.label, background)[taken], gt.label[unseen]])
    predicted = np.concatenate([hits, detections.label[rows], np.full(len(unseen), background)])
    cells, count = np.unique(actual * (background + 1) + predicted, return_counts=True)
    mixed = rows[taken >= 0], gt.label[taken[taken >= 0]]
    return Confusion(gt.classes, cells // (background + 1), cells % (background + 1), count, *mixed)
