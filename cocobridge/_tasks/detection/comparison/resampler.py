"""AP and F1 on resamples of the images, without matching again.

Matching never looks beyond one image, so a resample only changes how often each image counts: its *weight*.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Ints, offsets, ratio, stable_order
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.task import Scores
from cocobridge._engine.matching import Matches
from cocobridge._engine.rules import always_averaged
from cocobridge._engine.summary import Readout
from cocobridge._engine.sweep import rate_columns
from cocobridge._engine.verdicts import Verdicts
from cocobridge._tasks.detection.comparison.weighted_curves import WeightedCurves
from cocobridge._tasks.detection.comparison.weighted_sums import Spans, packed


class Resampler:
    """One run's matches, laid out for weighting."""

    def __init__(self, matches: Matches, verdicts: Verdicts, kept: Bools, readouts: Mapping[str, Readout]) -> None:
        """`verdicts` and `kept` are those of the operating point, and `readouts` the benchmark's APs and ARs."""
        gt, detections, rules = matches.gt, matches.detections, matches.rules
        self.images, self.classes = len(gt.images), len(gt.classes)
        self._curves = [WeightedCurves(matches)]
        if rules.headline_max_dets and matches.ranking.rank.max(initial=0) >= rules.headline_max_dets:
            self._curves.append(
                WeightedCurves(replace(matches, rules=replace(rules, max_dets=rules.headline_max_dets)))
            )
        self._always_averaged = always_averaged(gt, detections, rules)
        self._rules = rules
        self._readouts = {
            name: each
            for name, each in readouts.items()
            if each.is_precision and each.size == "all" and each.cap in (rules.max_dets, rules.headline_max_dets or -1)
        }
        """The APs that the weighted curves give."""
        self._rows_by_image = np.bincount(np.append(detections.image, gt.image), minlength=self.images)
        self._tallies = (
            _by_class(detections, kept & verdicts.true, self.classes),
            _by_class(detections, kept & verdicts.false, self.classes),
            _by_class(gt, verdicts.countable, self.classes),
            _by_class(gt, matches.countable[0], self.classes),
        )

    def compute(self, batch: Sequence[Ints]) -> Scores:
        """Return precision, recall, F1 and the APs over all sizes, for each set of weights."""
        counts, aps = [], []
        for weights in packed(batch, self._rows_by_image):
            sums = np.array([tally.sums(weights) for tally in self._tallies])
            counts.append(np.stack([weights.field(sums, number) for number in range(weights.sets)], axis=1))
            aps.append([curves.average_precision(weights, counts[-1][3]) for curves in self._curves])
        tp, fp, objects, objects_for_ap = np.concatenate(counts, axis=1)
        by_curves, averaged = np.concatenate(aps, axis=1), _with_sum((objects_for_ap > 0) | self._always_averaged)
        rates = rate_columns(_with_sum(tp), _with_sum(fp), _with_sum(objects))
        values = {name: rates[name] for name in ("precision", "recall", "f1")}
        for name, readout in self._readouts.items():
            if readout.iou is None:
                ap = by_curves.mean(axis=2)
            elif (index := self._rules.index_of(readout.iou)) is not None:
                ap = np.ascontiguousarray(by_curves[:, :, index])
            else:
                continue
            sums = _with_sum(ap[0])
            if readout.cap != self._rules.max_dets:  # The headline has a cap of its own, which classes do not have.
                sums[:, -1] = ap[-1].sum(axis=1)
            values[name] = ratio(sums, averaged)
        overall = {name: each[:, -1] for name, each in values.items()}
        return Scores(overall, {name: each[:, :-1] for name, each in values.items()})


def _with_sum(by_class: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([by_class, np.sum(by_class, axis=-1, keepdims=True)], axis=-1)


def _by_class(rows: GroundTruth | Detections, marked: Bools, classes: int) -> Spans:
    label = rows.label[marked]
    bounds = offsets(np.bincount(label, minlength=classes))
    return Spans(rows.image[marked][stable_order(label)], bounds[:-1], bounds[1:])
