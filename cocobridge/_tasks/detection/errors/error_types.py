"""Errors by type, and the AP that each type costs, as TIDE defines them (Bolya et al., ECCV 2020).

A detection of the type `wrong_class` or `poor_localisation` is said to be aimed at the object that it overlaps.
"""

from dataclasses import dataclass

import numpy as np

from cocobridge._core import limits
from cocobridge._core.arrays import Bools, Floats, Ints, batches, offsets, stable_order
from cocobridge._core.progress import track
from cocobridge._engine.curves import Points
from cocobridge._engine.distinct_scores import Outcomes
from cocobridge._engine.matching import Matcher
from cocobridge._engine.regrouping import across_classes, average_precision
from cocobridge._engine.rules import Rules, always_averaged
from cocobridge._engine.verdicts import Verdicts, beyond_slice, judge

TYPES = ("wrong_class", "poor_localisation", "both", "duplicate", "background", "missed")
WRONG_CLASS, POOR_LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(TYPES))

BACKGROUND_IOU = 0.1
"""A detection that overlaps no object by more than this is on the background."""


@dataclass(frozen=True, eq=False)
class ErrorTypes:
    """Why each detection is not a true positive. Neither a score threshold nor a cap changes that."""

    matcher: Matcher
    verdicts: Verdicts
    kind: Ints
    """By detection row: an index into `TYPES`, or -1 for a true positive."""
    target: Ints
    """By detection row: the object that a wrong class or a poor localisation was aimed at, else -1."""
    nearest: Ints
    """By detection row: the object that it matches or that its error concerns, or else -1."""
    overlap: Floats
    """By detection row: the overlap with `nearest`."""

    @property
    def aiming(self) -> Bools:
        """Marks the false positives, and the detections that would be false positives if they were in the slice."""
        return self.verdicts.false | (beyond_slice(self.matcher.detections) & (self.verdicts.object < 0))

    def count(self, kept: Bools) -> Ints:
        """Count the errors of the kept detections, by type and label. All types but the last add up to FP.

        An ignored detection is not an error, so the object that it is near stays missed.
        """
        gt, classes = self.matcher.gt, len(self.matcher.gt.classes)
        false = kept & self.verdicts.false
        cells = self.kind[false] * classes + self.matcher.detections.label[false]
        cells = np.append(cells, MISSED * classes + gt.label[self.missed(kept & (self.verdicts.true | self.aiming))])
        return np.bincount(cells, minlength=len(TYPES) * classes).reshape(len(TYPES), classes)

    def missed(self, kept: Bools) -> Bools:
        """Mark the objects that no kept detection found or was aimed at."""
        missed = self.verdicts.countable & ~self.verdicts.found(kept)
        missed[self.target[kept & (self.target >= 0)]] = False
        return missed

    def costs(self, rules: Rules, shares: Floats | None = None) -> tuple[float, Floats]:
        """Return AP at this IoU threshold, and how much it rises when each type alone is corrected.

        A missed object is taken out of the ground truth. A false positive is removed, except that the best one aimed
        at an object that nothing found becomes its true positive. `shares` are `Benchmark.class_shares`.
        """
        gt, detections, verdicts = self.matcher.gt, self.matcher.detections, self.verdicts
        kept = self.matcher.ranking.within(rules.cap)
        rows = np.lexsort((detections.image, -detections.score))
        rows = rows[kept[rows]]
        label, kind, target = detections.label[rows], self.kind[rows], self.target[rows]
        true, counted = verdicts.true[rows], (verdicts.true | verdicts.false)[rows]
        objects = np.bincount(gt.label[verdicts.countable], minlength=len(gt.classes))
        always = always_averaged(gt, detections, rules)
        averaged = (objects > 0) | always

        aimed = np.flatnonzero(np.append(verdicts.countable & ~verdicts.found(kept), False)[target])
        best = np.zeros(len(rows), dtype=bool)
        best[aimed[np.unique(target[aimed], return_index=True)[1]]] = True

        def mean_ap(label: Ints, true: Bools, listed: Bools, objects: Ints, among: Bools) -> float:
            by_class = _ap_by_class(label[listed], true[listed], detections.score[rows[listed]], objects, rules)
            return _mean(by_class[among]) if shares is None else float(by_class @ shares)

        def corrected(error: int) -> float:
            mended = best & (kind == error)
            relabelled = label.copy()
            relabelled[mended] = gt.label[target[mended]]
            left = mended | (counted & (kind != error))
            return mean_ap(relabelled, true | mended, left, objects, averaged)

        ap = mean_ap(label, true, counted, objects, averaged)
        fewer = objects - np.bincount(gt.label[self.missed(kept)], minlength=len(objects))
        # A class that loses all its objects leaves the mean, unless it still has false positives.
        stays = (fewer > 0) | ((objects > 0) & (np.bincount(label[counted], minlength=len(objects)) > 0))
        stays |= always
        without_missed = mean_ap(label, true, counted, fewer, stays)
        return ap, np.array([*map(corrected, range(MISSED)), without_missed]) - ap


def error_types(matcher: Matcher, iou_threshold: float, rules: Rules, whole: ErrorTypes | None = None) -> ErrorTypes:
    """Give each unmatched detection the first type that fits it.

    For a slice of objects, pass the types of the `whole` run, so that most detections need not be measured again.
    """
    verdicts, count = judge(matcher, iou_threshold, rules), len(matcher.detections)
    if whole is None:
        asked, kind, nearest, overlap = ~verdicts.true, np.full(count, -1), np.full(count, -1), np.full(count, np.nan)
    else:
        asked = (verdicts.object < 0) & (whole.verdicts.object >= 0)
        kind, nearest, overlap = whole.kind.copy(), whole.nearest.copy(), whole.overlap.copy()
    rows = np.flatnonzero(asked)
    (own, other), (own_object, other_object) = _nearest(matcher, verdicts, rules, rows, iou_threshold)
    fits = {
        POOR_LOCALISATION: (own >= BACKGROUND_IOU) & (own <= iou_threshold),
        WRONG_CLASS: other >= iou_threshold,
        DUPLICATE: own >= iou_threshold,
        BACKGROUND: np.maximum(own, other) <= BACKGROUND_IOU,
    }
    kind[rows] = fitting = np.select(list(fits.values()), list(fits), BOTH)
    cases = [(fitting == POOR_LOCALISATION) | (fitting == DUPLICATE), fitting != BACKGROUND]
    nearest[rows] = np.select(cases, [own_object, other_object], -1)
    overlap[rows] = np.select(cases, [own, other], np.nan)
    kind[verdicts.true] = -1
    target = np.where((kind == POOR_LOCALISATION) | (kind == WRONG_CLASS), nearest, -1)
    matched = np.flatnonzero(verdicts.object >= 0)
    nearest[matched], overlap[matched] = verdicts.object[matched], verdicts.overlap[matched]
    return ErrorTypes(matcher, verdicts, kind, target, nearest, overlap)


def _nearest(
    matcher: Matcher, verdicts: Verdicts, rules: Rules, rows: Ints, iou_threshold: float
) -> tuple[Floats, Ints]:
    """Return some detections' best overlap and that object: with their own class in row 0, with any other in row 1.

    Such a low IoU floor keeps many pairs, so the detections are processed in batches that stay under the pair limit.
    """
    gt, detections, floor = matcher.gt, matcher.detections, min(BACKGROUND_IOU, iou_threshold)
    iou, nearest = np.zeros(2 * len(rows)), np.full(2 * len(rows), len(gt))
    real = verdicts.countable | (beyond_slice(gt) & ~matcher.geometry.unscorable(gt))
    rivals = np.bincount(gt.image, minlength=len(gt.images))[detections.image[rows]]
    places = np.flatnonzero(rivals)
    places = places[stable_order(detections.image[rows[places]])]
    for part in track(list(batches(rivals[places], limits.CANDIDATE_PAIRS_FREELY // 2)), "Sorting errors by type"):
        batch = across_classes(matcher, gt, detections.take(rows[places[part]]), floor)
        pairs = batch.overlaps(rules, floor)
        pairs = pairs.take(real[pairs.object])
        place = places[part][batch.ranking.rows[pairs.position]]
        slot = place + len(rows) * (detections.label[rows[place]] != gt.label[pairs.object])
        np.maximum.at(iou, slot, pairs.iou)
        best = pairs.iou == iou[slot]
        np.minimum.at(nearest, slot[best], pairs.object[best])
    return iou.reshape(2, -1), nearest.reshape(2, -1)


def _ap_by_class(label: Ints, true: Bools, score: Floats, objects: Ints, rules: Rules) -> Floats:
    """Score true and false positives that are listed best first."""
    order = stable_order(label)
    hits = np.flatnonzero(true[order])
    curve = label[order[hits]]
    detections, found = (np.bincount(labels, minlength=len(objects)) for labels in (label, curve))
    false_before = hits - np.arange(len(hits)) - offsets(detections - found)[curve]
    by_score = rules.integration == "distinct-scores"
    heights = Outcomes(label[order], score[order], true[order], order).heights() if by_score else None
    points = Points(offsets(found), curve, hits, false_before, detections - found, heights)
    return average_precision(points, objects, rules)


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan
