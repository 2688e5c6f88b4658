"""Where mAP and the operating point tell different stories."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cocobridge._benchmarks.frameworks import averages_of
from cocobridge._detection.diff.waterfall import Stage, standard_figures
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.operating_point import Counts, ScoreThreshold, count_by_class, thresholds_by_label
from cocobridge._engine.regrouping import precision_at
from cocobridge._engine.sweep import Sweep, sweep_by_class
from cocobridge._engine.verdicts import judge

_WIDE_GAP = 0.2
"""Between a class's F1 and its AP at the same IoU."""
_WORTH_TUNING = 0.1
"""What a better score threshold must add to F1."""
_GOOD_F1 = 0.5
_RARE_SHARE = 0.1
"""Of the objects that the other classes have on average."""
_MOVES_THE_MEAN = 0.02
_DISPLAY_CUT = 0.1
"""Frameworks evaluate down to a score of 0.05 or less."""
_ENOUGH_SCORES = 10
"""With fewer different scores, a high lowest one says nothing."""
_VISIBLE = 5e-4
"""A change that shows in three decimals."""


@dataclass(frozen=True)
class Finding:
    code: str
    class_name: str | None
    message: str
    size: float
    """Roughly how far it moves an overall figure, which is what findings are sorted by."""
    details: dict[str, float | None] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {"code": self.code, "class": self.class_name, "message": self.message, "size": self.size, **self.details}


@dataclass(frozen=True, eq=False)
class _Class:
    name: str
    counts: Counts
    sweep: Sweep
    predicted: int
    """At any score."""
    threshold: float
    ap: float
    ap_at_iou: float
    """At the operating point's IoU threshold alone."""

    @property
    def f1(self) -> float:
        return self.counts.f1 or 0.0


class Views:
    """Both views of one run: `standard` has COCO's figures, and `counts` each class's operating point."""

    def __init__(
        self, matcher: Matcher, score_threshold: ScoreThreshold, iou_threshold: float, max_dets: int | None = None
    ) -> None:
        gt, detections = matcher.gt, matcher.detections
        self._matcher, self._iou = matcher, iou_threshold
        self._thresholds = thresholds_by_label(score_threshold, gt.classes)
        self._verdicts = judge(matcher, iou_threshold)
        self.standard: Stage = standard_figures(matcher, max_dets)
        self.counts = count_by_class(gt, detections, self._verdicts, self._thresholds)
        columns = (
            np.diff(matcher.ranking.class_starts).tolist(),
            self._thresholds.tolist(),
            self.standard.figures.per_class["AP"].tolist(),
            precision_at(matcher, self.standard.matches.rules, iou_threshold).mean(axis=0).tolist(),
        )
        rows = zip(gt.classes.names, self.counts, sweep_by_class(matcher, self._verdicts), *columns, strict=True)
        self._classes = [_Class(*row) for row in rows]
        self._averaged = [each for each in self._classes if each.counts.objects and not np.isnan(each.ap)]
        self._total = Counts.pooled(self.counts)

    def findings(self) -> list[Finding]:
        """List the disagreements, the most important first. A cut comes before all, since it taints every AP."""
        found = [*self._outside_map(), *self._cap()]
        for each in self._averaged:
            if not each.predicted:
                found.append(self._never_predicted(each))
            else:
                found += [*self._good_ap_poor_f1(each), *self._good_f1_poor_ap(each), *self._rare(each)]
        return [*self._cut(), *sorted(found, key=lambda finding: -finding.size)]

    def _weight(self, one: _Class) -> float:
        """A class's share of a macro mean or of the pooled counts, whichever is larger."""
        return max(1 / len(self._averaged), one.counts.objects / self._total.objects)

    def _good_ap_poor_f1(self, one: _Class) -> Iterator[Finding]:
        if one.ap_at_iou - one.f1 < _WIDE_GAP or (row := one.sweep.best()) is None:
            return
        best, best_f1 = float(one.sweep.score[row]), float(one.sweep.f1[row])
        if best_f1 - one.f1 >= _WORTH_TUNING:
            cause = f"lets in {_count(one.counts.fp, 'false positive')}"
            if best < one.threshold:
                cause = f"cuts off {_count(int(one.sweep.tp[-1]) - one.counts.tp, 'true positive')}"
            message = (
                f"{one.name}: AP at IoU {self._iou:g} is {one.ap_at_iou:.3f} but F1 is {one.f1:.3f}, because a score "
                f"threshold of {one.threshold:g} {cause}. At {_rounded_down(best, one.sweep)}, F1 is {best_f1:.3f}."
            )
            details = {"AP": one.ap, "f1": one.f1, "best_threshold": best, "best_f1": best_f1}
            yield Finding("good-ap-poor-f1", one.name, message, (best_f1 - one.f1) * self._weight(one), {**details})

    def _good_f1_poor_ap(self, one: _Class) -> Iterator[Finding]:
        """AP over ten IoU thresholds is usually some way below F1 at one, so only less than half of it stands out."""
        at_iou, stricter = one.f1 - one.ap_at_iou, one.ap_at_iou - one.ap
        if one.f1 < _GOOD_F1 or (at_iou < _WIDE_GAP and one.ap >= one.f1 / 2):
            return
        if at_iou < _WIDE_GAP or stricter > at_iou:
            cause = f"its matches are loose: AP is {one.ap_at_iou:.3f} at IoU {self._iou:g} and falls at higher ones"
        elif self._dropped(one.name):
            cause = f"mAP's cap drops {_count(self._dropped(one.name), 'true positive')}"
        else:
            cause = f"AP also counts order, and {_count(one.counts.fp, 'false positive')} score among its true ones"
        message = f"{one.name}: F1 is {one.f1:.3f} but AP is {one.ap:.3f}, because {cause}."
        size = (one.f1 - one.ap) * self._weight(one)
        yield Finding("good-f1-poor-ap", one.name, message, size, {"AP": one.ap, "f1": one.f1})

    def _dropped(self, name: str) -> int:
        ranking, label = self._matcher.ranking, self._matcher.gt.classes.names.index(name)
        span = slice(*ranking.class_starts[label : label + 2])
        over = ranking.rank[span] >= self.standard.matches.rules.cap
        return int(self._verdicts.true[ranking.rows[span][over]].sum())

    def _outside_map(self) -> Iterator[Finding]:
        total = self._total
        absent = [one for one in self._classes if one.counts.fp and not one.counts.objects]
        if sum(one.counts.fp for one in absent) >= _VISIBLE * total.detections:
            for one in absent:
                without = Counts.from_counts(total.tp, total.fp - one.counts.fp, total.fn).f1 or 0.0
                cost = without - (total.f1 or 0.0)
                message = (
                    f"{one.name}: {_count(one.counts.fp, 'false positive')} at score >= {one.threshold:g} cost micro "
                    f"F1 {cost:.4f} and mAP nothing, because it leaves out classes without objects."
                )
                yield Finding("false-positives-outside-map", one.name, message, cost, {"fp": one.counts.fp})

    def _never_predicted(self, one: _Class) -> Finding:
        message = f"{one.name}: never predicted at any score, with {_count(one.counts.objects, 'object')} to find."
        size = self._weight(one)
        if len(self._averaged) > 1:
            ap = abs(self._pull(one, "ap"))
            f1 = Counts.from_counts(self._total.tp, self._total.fp, self._total.fn - one.counts.fn).f1 or 0.0
            message += f" That costs mAP {ap:.3f} and micro F1 {f1 - (self._total.f1 or 0):.3f}."
            size = max(ap, f1 - (self._total.f1 or 0))
        return Finding("never-predicted", one.name, message, size, {"objects": one.counts.objects})

    def _rare(self, one: _Class) -> Iterator[Finding]:
        objects, others = one.counts.objects, len(self._averaged) - 1
        if others and objects <= _RARE_SHARE * (self._total.objects - objects) / others:
            ap, f1 = self._pull(one, "ap"), self._pull(one, "f1")
            if (size := max(abs(ap), abs(f1))) >= _MOVES_THE_MEAN:
                message = (
                    f"{one.name}: with {objects:,} of {self._total.objects:,} objects it moves mAP by {ap:+.3f} and "
                    f"macro F1 by {f1:+.3f}, because both weigh every class alike. Micro F1 hardly sees it."
                )
                yield Finding("rare-class", one.name, message, size, {"objects": objects, "AP": one.ap, "f1": one.f1})

    def _pull(self, one: _Class, figure: str) -> float:
        """Return the mean of a figure with this class, less the mean without it."""
        return (float(getattr(one, figure)) - self._means[figure]) / (len(self._averaged) - 1)

    @cached_property
    def _means(self) -> dict[str, float]:
        return {name: float(np.mean([getattr(each, name) for each in self._averaged])) for name in ("ap", "f1")}

    def _cap(self) -> Iterator[Finding]:
        matches, detections = self.standard.matches, self._matcher.detections
        cap = matches.rules.cap
        if not len(rows := matches.ranking.rows[matches.ranking.rank >= cap]) or not self._averaged:
            return
        counted = int(detections.reaching(self._thresholds)[rows].sum())
        uncapped = replace(matches, rules=replace(matches.rules, max_dets=None))
        free = averages_of(Curves(uncapped), "coco", self._matcher.iou_type).overall["AP"] or 0.0
        gain = free - (self.standard.figures.overall["AP"] or 0.0)
        if counted or abs(gain) >= _VISIBLE:
            message = (
                f"mAP's cap of {cap} per image and class drops {_count(len(rows), 'detection')}: "
                f"{self._verdicts.true[rows].sum():,} true, and {counted:,} at or above the score threshold, where F1 "
                f"counts them. With --max-dets {matches.ranking.rank.max() + 1}, AP is {free:.4f} ({gain:+.4f})."
            )
            yield Finding("cap-drops-detections", None, message, abs(gain), {"dropped": len(rows), "AP": free})

    def _cut(self) -> Iterator[Finding]:
        scores, total = self._matcher.detections.score, self._total
        missed = total.objects - int(self._verdicts.true.sum())
        lowest = float(scores.min(initial=np.inf))
        if missed and lowest >= _DISPLAY_CUT and len(np.unique(scores)) >= _ENOUGH_SCORES:
            message = (
                f"No score is below {lowest:.3g}, so the predictions look cut at a display threshold. mAP needs the "
                f"lower ones to find some of the {_count(missed, 'missed object')}, and cannot be set beside a "
                "published figure. Export again with a threshold of 0.001."
            )
            yield Finding("cut-at-threshold", None, message, missed / total.objects, {"lowest_score": lowest})


def _rounded_down(score: float, sweep: Sweep) -> str:
    """Write a threshold with the fewest decimals, from two, that keep the same detections."""
    shorter = (math.floor(score * 10**places + 1e-9) / 10**places for places in range(2, 8))
    return str(next((each for each in shorter if sweep.at(each) == sweep.at(score)), score))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
