"""Precision-recall curves with one point for each distinct score, on which equal scores need no order."""

from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run, ratio
from cocobridge._engine.matching import Matches


class Outcomes(NamedTuple):
    """The true and false positives, curve after curve and best first."""

    curve: Ints
    score: Floats
    true: Bools
    image: Ints

    @staticmethod
    def of(matches: Matches, size: int, counted: Bools, cap: float) -> "Outcomes":
        """Curves are numbered as in `Points`. `counted` marks the positions that are false unless they match."""
        detections, ranking, pairs = matches.detections, matches.ranking, matches.pairs
        threshold, pair = np.nonzero(matches.matched[size] & (ranking.rank[pairs.position] < cap))
        listed = np.tile(counted, (len(matches.rules.iou_thresholds), 1))
        true = np.zeros_like(listed)
        cells = threshold, pairs.position[pair]
        listed[cells] = true[cells] = matches.countable[size, pairs.object[pair]]
        threshold, position = np.nonzero(listed)
        rows = ranking.rows[position]
        curve = threshold * len(matches.gt.classes) + detections.label[rows]
        return Outcomes(curve, detections.score[rows], true[listed], detections.image[rows])

    def heights(self, weights: Ints | None = None) -> Floats:
        """Return the height of the trapezoid that each true positive widens. A curve starts at precision 1.

        `weights` says how often each image counts.
        """
        counts = np.ones(len(self.curve)) if weights is None else weights[self.image]
        is_new = first_of_run(self.curve) | first_of_run((self.score + 0.0).view(np.int64))
        point, curve = np.cumsum(is_new) - 1, self.curve[is_new]
        starts_curve = first_of_run(curve)

        def running(values: Floats | Ints) -> Floats:
            added = np.bincount(point, values, minlength=len(curve))
            totals = np.cumsum(added)
            return np.asarray(totals - np.maximum.accumulate((totals - added) * starts_curve))

        precision = ratio(running(counts * self.true), running(counts), 1)
        before = np.where(starts_curve, 1, np.roll(precision, 1))
        return np.asarray((precision + before)[point[self.true]] / 2)

    def areas(self, weights: Ints, curves: int) -> Floats:
        """Return each curve's AP times its number of objects."""
        heights = self.heights(weights) * weights[self.image[self.true]]
        return np.bincount(self.curve[self.true], heights, minlength=curves).astype(np.float64)
