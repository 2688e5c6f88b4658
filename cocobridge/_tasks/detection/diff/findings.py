"""Find the places where mAP and F1 disagree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cocobridge._core.advice import flag, with_flags
from cocobridge._core.counts import Counts
from cocobridge._core.errors import counted
from cocobridge._core.output import threshold_text
from cocobridge._engine.curves import Curves
from cocobridge._engine.sweep import Sweep
from cocobridge._tasks.detection.evaluation import Evaluation

_WIDE_GAP = 0.2
"""The smallest difference between a class's F1 and its AP at the same IoU that is reported."""
_WORTH_TUNING = 0.1
"""How much a better score threshold must add to F1 to be reported."""
_GOOD_F1 = 0.5
_RARE_SHARE = 0.1
"""A class is rare if it has at most this fraction of the other classes' mean number of objects."""
_MOVES_THE_MEAN = 0.02
_VISIBLE = 5e-4
"""The smallest change that shows in three decimals."""


Disagreement = dict[str, Any]
"""One entry of `findings` in the JSON."""


def _finding(code: str, class_name: str | None, message: str, size: float, **details: float) -> Disagreement:
    """Build a finding. Findings are sorted by `size`, which is roughly how much one changes an overall metric."""
    return {"code": code, "class": class_name, "message": with_flags(message), "size": size, **details}


@dataclass(frozen=True, eq=False)
class _Class:
    label: int
    name: str
    counts: Counts
    sweep: Sweep
    predicted: int
    """The number of detections at any score."""
    threshold: float
    ap: float
    ap_at_iou: float
    """AP at only the IoU threshold of the operating point."""

    @property
    def f1(self) -> float:
        return self.counts.f1 or 0.0


class Findings:
    """Compares each class's AP with its F1 at the operating point."""

    def __init__(self, run: Evaluation) -> None:
        self._run, self._iou = run, run.scoring.iou_threshold
        self._verdicts, self.metrics = run.verdicts, run.benchmark.averages(run.curves)
        columns = (
            np.diff(run.matcher.ranking.class_starts).tolist(),
            run.thresholds.tolist(),
            self.metrics.per_class[run.benchmark.headline].tolist(),
            run.precision.mean(axis=0).tolist(),
        )
        rows = zip(run.gt.classes.names, run.counts, run.class_sweeps, *columns, strict=True)
        self._classes = [_Class(label, *row) for label, row in enumerate(rows)]
        self._averaged = [each for each in self._classes if each.counts.objects and not np.isnan(each.ap)]
        self._total, self._over_cap = run.fixed.micro, ~run.matcher.ranking.within(run.rules.cap)

    def listed(self) -> list[Disagreement]:
        """List the disagreements, the most important first. A high export threshold leads, since it lowers every AP."""
        if self._total.objects and not len(self._run.predictions):
            message = (
                "There are no predictions at any score, but the ground truth has "
                f"{counted(self._total.objects, 'object')}."
            )
            return [_finding("never-predicted", None, message, 1.0, objects=self._total.objects)]
        found = [*self._outside_map(), *self._cap()]
        for each in self._averaged:
            if not each.predicted:
                found.append(self._never_predicted(each))
            else:
                found += [*self._good_ap_poor_f1(each), *self._good_f1_poor_ap(each), *self._rare(each)]
        return [*self._cut(), *sorted(found, key=lambda finding: -finding["size"])]

    def _weight(self, one: _Class) -> float:
        """Return a class's share of a macro mean or of the pooled counts, whichever is larger."""
        return max(1 / len(self._averaged), one.counts.objects / self._total.objects)

    def _good_ap_poor_f1(self, one: _Class) -> Iterator[Disagreement]:
        if one.ap_at_iou - one.f1 < _WIDE_GAP or (row := one.sweep.best()) is None:
            return
        best, best_f1 = float(one.sweep.score[row]), float(one.sweep.f1[row])
        if best_f1 - one.f1 >= _WORTH_TUNING:
            cause = f"lets in {counted(one.counts.fp, 'false positive')}"
            if best < one.threshold:
                cause = f"cuts off {counted(int(one.sweep.tp[-1]) - one.counts.tp, 'true positive')}"
            message = (
                f"{one.name}: AP at IoU {self._iou:g} is {one.ap_at_iou:.3f} but F1 is {one.f1:.3f}, because a score "
                f"threshold of {threshold_text(one.threshold)} {cause}. At a threshold of "
                f"{threshold_text(best, one.sweep.score)}, F1 is {best_f1:.3f}."
            )
            details = {"AP": one.ap, "f1": one.f1, "best_threshold": best, "best_f1": best_f1}
            yield _finding("good-ap-poor-f1", one.name, message, (best_f1 - one.f1) * self._weight(one), **details)

    def _good_f1_poor_ap(self, one: _Class) -> Iterator[Disagreement]:
        """Report AP that is far below F1. Some gap is normal, since AP averages over ten IoU thresholds."""
        at_iou, stricter = one.f1 - one.ap_at_iou, one.ap_at_iou - one.ap
        if one.f1 < _GOOD_F1 or (at_iou < _WIDE_GAP and one.ap >= one.f1 / 2):
            return
        if at_iou < _WIDE_GAP or stricter > at_iou:
            cause = (
                f"its matches are imprecise: AP is {one.ap_at_iou:.3f} at IoU {self._iou:g} and falls at higher IoU "
                "thresholds"
            )
        elif dropped := int(self._verdicts.true[self._over_cap & (self._run.predictions.label == one.label)].sum()):
            cause = f"mAP's limit on the number of detections drops {counted(dropped, 'true positive')}"
        else:
            cause = (
                "AP depends on the order of the scores, and its true positives are mixed with "
                f"{counted(one.counts.fp, 'false positive')}"
            )
        message = f"{one.name}: F1 is {one.f1:.3f} but AP is {one.ap:.3f}, because {cause}."
        size = (one.f1 - one.ap) * self._weight(one)
        yield _finding("good-f1-poor-ap", one.name, message, size, AP=one.ap, f1=one.f1)

    def _outside_map(self) -> Iterator[Disagreement]:
        total = self._total
        absent = [one for one in self._classes if one.counts.fp and not one.counts.objects]
        if sum(one.counts.fp for one in absent) >= _VISIBLE * total.detections:
            for one in absent:
                without = Counts.from_counts(total.tp, total.fp - one.counts.fp, total.fn).f1 or 0.0
                cost = without - (total.f1 or 0.0)
                message = (
                    f"{one.name}: micro F1 is {cost:.4f} lower because of {counted(one.counts.fp, 'false positive')} "
                    f"at score >= {threshold_text(one.threshold)}. mAP is not affected, because it leaves out classes "
                    "without objects."
                )
                yield _finding("false-positives-outside-map", one.name, message, cost, fp=one.counts.fp)

    def _never_predicted(self, one: _Class) -> Disagreement:
        message = (
            f"{one.name}: this class is never predicted at any score, but it has "
            f"{counted(one.counts.objects, 'object')}."
        )
        size = self._weight(one)
        if len(self._averaged) > 1:
            ap = abs(self._pull(one, "ap"))
            f1 = Counts.from_counts(self._total.tp, self._total.fp, self._total.fn - one.counts.fn).f1 or 0.0
            if (size := max(ap, f1 - (self._total.f1 or 0))) >= _VISIBLE:
                message += f" That lowers mAP by {ap:.3f} and micro F1 by {f1 - (self._total.f1 or 0):.3f}."
        return _finding("never-predicted", one.name, message, size, objects=one.counts.objects)

    def _rare(self, one: _Class) -> Iterator[Disagreement]:
        objects, others = one.counts.objects, len(self._averaged) - 1
        if others and objects <= _RARE_SHARE * (self._total.objects - objects) / others:
            ap, f1 = self._pull(one, "ap"), self._pull(one, "f1")
            if (size := max(abs(ap), abs(f1))) >= _MOVES_THE_MEAN:
                message = (
                    f"{one.name}: this class has only {objects:,} of the {self._total.objects:,} objects, but it "
                    f"changes mAP by {ap:+.3f} and macro F1 by {f1:+.3f}, because both give every class the same "
                    "weight. It hardly affects micro F1."
                )
                yield _finding("rare-class", one.name, message, size, objects=objects, AP=one.ap, f1=one.f1)

    def _pull(self, one: _Class, metric: str) -> float:
        """Return how much this class changes the mean of a metric."""
        return (float(getattr(one, metric)) - self._means[metric]) / (len(self._averaged) - 1)

    @cached_property
    def _means(self) -> dict[str, float]:
        return {name: float(np.mean([getattr(each, name) for each in self._averaged])) for name in ("ap", "f1")}

    def _cap(self) -> Iterator[Disagreement]:
        matches, benchmark = self._run.curves.matches, self._run.benchmark
        if not len(rows := np.flatnonzero(self._over_cap)) or not self._averaged:
            return
        kept = int(self._run.kept[rows].sum())
        uncapped = replace(matches, rules=replace(matches.rules, max_dets=None, headline_max_dets=None))
        free = benchmark.averages(Curves(uncapped)).overall[benchmark.headline] or 0.0
        gain = free - (self.metrics.overall[benchmark.headline] or 0.0)
        if kept or abs(gain) >= _VISIBLE:
            message = (
                f"mAP's limit of {matches.rules.cap} detections per image and class drops "
                f"{counted(len(rows), 'detection')}. They include "
                f"{counted(int(self._verdicts.true[rows].sum()), 'true positive')}, and F1 counts the {kept:,} at or "
                f"above the score threshold. With {flag(max_dets=int(matches.ranking.rank.max()) + 1)}, AP is "
                f"{free:.4f} ({gain:+.4f})."
            )
            yield _finding("cap-drops-detections", None, message, abs(gain), dropped=len(rows), AP=free)

    def _cut(self) -> Iterator[Disagreement]:
        lowest, total = self._run.predictions.display_threshold(), self._total
        missed = total.objects - int(self._verdicts.true.sum())
        if missed and lowest is not None:
            message = (
                f"No score is below {lowest:.3g}, so the predictions seem to have been saved with a confidence "
                "threshold meant for display. Detections with lower scores would find some of the "
                f"{counted(missed, 'missed object')}, so this mAP cannot be compared with a published one. Export "
                "again with a threshold of 0.001."
            )
            yield _finding("cut-at-threshold", None, message, missed / total.objects, lowest_score=lowest)
