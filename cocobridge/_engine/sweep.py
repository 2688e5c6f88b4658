"""The operating point at every distinct score, from one matching pass."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from cocobridge._core.arrays import Floats, Ints, offsets, ratio, stable_order
from cocobridge._core.columns import Detections
from cocobridge._core.counts import Counts
from cocobridge._core.tables import Table
from cocobridge._engine.matching import Matcher
from cocobridge._engine.verdicts import Verdicts


@dataclass(frozen=True, eq=False)
class Sweep:
    """A row per distinct score, highest first, counting the detections at or above it. Undefined rates are NaN."""

    score: Floats
    tp: Ints
    fp: Ints
    objects: int
    mae: Floats | None = None
    """The mean absolute error in the number of objects per image, if it was asked for."""

    def __len__(self) -> int:
        return len(self.score)

    @property
    def fn(self) -> Ints:
        return self.objects - self.tp

    @property
    def precision(self) -> Floats:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Floats:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> Floats:
        return ratio(2 * self.tp, self.tp + self.fp + self.objects)

    def table(self) -> Table:
        table = {"score": self.score, **rate_columns(self.tp, self.fp, np.full(len(self), self.objects))}
        return table if self.mae is None else table | {"MAE": self.mae}

    def with_mae(self, scores: Floats, image: Ints, objects: Ints) -> "Sweep":
        """Take the score and image of each detection that counts, and the objects to find in each image.

        An image's best detections each bring its count one nearer to the truth, until they are as many as its objects.
        """
        falling = np.argsort(-scores, kind="stable")
        by_image, rank = stable_order(image[falling]), np.empty_like(falling)
        rank[by_image] = np.arange(len(rank)) - offsets(np.bincount(image))[image[falling][by_image]]
        errors = objects.sum() + offsets(np.where(rank < objects[image[falling]], -1, 1))
        return replace(self, mae=errors[np.searchsorted(-scores[falling], -self.score, side="right")] / len(objects))

    def at(self, threshold: float) -> Counts:
        """Count at any threshold, whether or not a detection has that score."""
        row = len(self) - 1 - int(np.searchsorted(self.score[::-1], threshold, side="left"))
        tp, fp = (int(self.tp[row]), int(self.fp[row])) if row >= 0 else (0, 0)
        return Counts.from_counts(tp, fp, self.objects - tp)

    def best(self, *, min_precision: float = 0, min_recall: float = 0) -> int | None:
        """Return the row with the best F1 among those that reach both minimums; of equals, the highest score.

        None if no such row has a true positive.
        """
        allowed = (self.tp > 0) & (self.precision >= min_precision) & (self.recall >= min_recall)
        return int(np.where(allowed, self.f1, -1).argmax()) if allowed.any() else None


def sweep(detections: Detections, verdicts: Verdicts) -> Sweep:
    """Pool all classes: the micro counts."""
    score = detections.score
    return _accumulate(score, verdicts, np.argsort(-score), int(verdicts.countable.sum()))


def sweep_by_class(matcher: Matcher, verdicts: Verdicts) -> list[Sweep]:
    """Sweep each class over its own scores, by label."""
    gt, ranking = matcher.gt, matcher.ranking
    objects = np.bincount(gt.label[verdicts.countable], minlength=len(gt.classes)).tolist()
    return [
        _accumulate(matcher.detections.score, verdicts, ranking.rows[start:stop], count)
        for (start, stop), count in zip(pairwise(ranking.class_starts.tolist()), objects, strict=True)
    ]


def rate_columns(tp: Ints, fp: Ints, objects: Ints) -> Table:
    """Tabulate counts beside their rates."""
    rates = {"precision": ratio(tp, tp + fp), "recall": ratio(tp, objects), "f1": ratio(2 * tp, tp + fp + objects)}
    return {"tp": tp, "fp": fp, "fn": objects - tp, **rates}


def _accumulate(scores: Floats, verdicts: Verdicts, falling: Ints, objects: int) -> Sweep:
    score = scores[falling]
    last = np.flatnonzero(np.diff(score, append=-np.inf))
    tp, fp = (offsets(marked[falling])[last + 1] for marked in (verdicts.true, verdicts.false))
    return Sweep(score[last], tp, fp, objects)
