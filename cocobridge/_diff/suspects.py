"""What may lie behind a gap that the rules do not explain. Whatever can be tried is scored again, not guessed at."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cocobridge._diff.comparison import Comparison, Yardstick
from cocobridge._diff.ties import extremes, sibling, tied
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.presets import names_for, parse_name, preset
from cocobridge._engine.rules import Rules
from cocobridge._metrics.frameworks import figures_of
from cocobridge._model.arrays import Bools, first_of_run
from cocobridge._model.progress import track

Status = Literal["fits", "closer", "possible", "ruled out"]
_ORDER = ("fits", "closer", "possible", "ruled out")
_CUTS = (0.001, 0.005, 0.01, 0.02, 0.03, *(step / 20 for step in range(1, 20)))
_CAPS = (1, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000)


@dataclass(frozen=True)
class Suspect:
    """It "fits" if it reproduces the report, is "closer" if it halves the gap, and "possible" if it is untried."""

    id: str
    status: Status
    message: str
    unexplained: float | None = None
    """The largest gap that it leaves."""
    rules: str | None = None
    """The rules that it was tried under."""


class Trial(NamedTuple):
    """One way in which the framework may have been run: on other data, or with other values of some rules."""

    what: str
    matcher: Matcher
    changes: Mapping[str, Any] = {}


@dataclass(frozen=True, eq=False)
class Inquiry:
    matcher: Matcher
    yardstick: Yardstick
    candidates: dict[str, Rules]
    """The rules that the framework may have followed, by name."""
    gap: float
    """What the closest of them leaves."""

    def suspects(self) -> list[Suspect]:
        """Try everything, and return the likeliest first."""
        found = [self._best(kind, trials) for kind, trials in track(_TRIALS.items(), "Trying suspects")]
        tried = [suspect for suspect in (*found, self._other_rules(), self._ties()) if suspect]
        if not any(suspect.status == "fits" for suspect in tried):
            untried = {suspect.id: suspect for suspect in self._untried()}
            tried = [each for each in tried if each.status != "ruled out" or each.id not in untried]
            tried += [suspect for suspect in untried.values() if suspect.id not in {each.id for each in tried}]
        return sorted(tried, key=lambda suspect: (_ORDER.index(suspect.status), round(suspect.unexplained or 0, 9)))

    def _best(self, kind: str, trials: "Trials") -> Suspect | None:
        outcomes = [
            (self._compare(trial.matcher, name, replace(rules, **trial.changes)), trial.what, name)
            for trial in trials(self.matcher, self.yardstick)
            for name, rules in self.candidates.items()
        ]
        return self._judge(kind, outcomes)

    def _other_rules(self) -> Suspect | None:
        """Only the figures that both have are compared: Ultralytics can return COCO's mAP beside its own P and R."""
        iou_type = self.matcher.iou_type
        others = [name for name in names_for(iou_type) if preset(name, iou_type) not in self.candidates.values()]
        outcomes = [
            (self._compare(self.matcher, name, preset(name, iou_type)), f"under the rules of {name}", name)
            for name in others
            if not name.startswith("voc") or ("AP", None) not in self.yardstick.report.figures
        ]
        return self._judge("other-rules", outcomes)

    def _ties(self) -> Suspect | None:
        if not (count := tied(self.matcher)):
            return None
        for name, rules in self.candidates.items():
            framework = parse_name(name)[0]
            figures = figures_of(Curves(self.matcher.match(rules)), framework, self.matcher.iou_type)
            rounding_only = replace(self.yardstick, tolerance=None)
            if rounding_only.compare(figures, extremes(self.matcher, framework, rules)).fits:
                message = f"{count:,} detections tie with another of their class, and their order can move it this far."
                return Suspect("tied-scores", "fits", message, rules=name)
        return Suspect("tied-scores", "ruled out", f"No order of the {count:,} tied scores moves the figures this far.")

    def _untried(self) -> Iterator[Suspect]:
        gt, detections, report = self.matcher.gt, self.matcher.detections, self.yardstick.report
        if report.images not in (None, len(gt.images)):
            counts = f"The report counts {report.images:,} images, and the ground truth has {len(gt.images):,}."
            yield Suspect("image-subset", "possible", counts)
        elif report.images is None:
            yield Suspect("image-subset", "possible", "It may have scored another subset of the images.")
        elif report.objects != (objects := int(np.count_nonzero(~gt.crowd & ~gt.difficult))):
            counts = f"The report counts {report.objects:,} objects, and the ground truth has {objects:,}."
            yield Suspect("other-ground-truth", "possible", counts)
        if len(detections) and (lowest := detections.score.min()) >= 0.05:
            cut = f"No score in the file is below {lowest:.3g}; it may have scored lower ones that were not saved."
            yield Suspect("score-cut", "possible", cut)
        if report.framework == "ultralytics" and self.matcher.iou_type == "segm":
            yield Suspect(
                "masks-redrawn", "possible", "Ultralytics scores masks that it redraws in its network's frame."
            )
        other = "The predictions may come from another checkpoint, image size or NMS setting than the report."
        yield Suspect("other-predictions", "possible", other)

    def _compare(self, matcher: Matcher, name: str, rules: Rules) -> Comparison:
        return self.yardstick.compare(figures_of(Curves(matcher.match(rules)), parse_name(name)[0], matcher.iou_type))

    def _judge(self, kind: str, outcomes: list[tuple[Comparison, str, str]]) -> Suspect | None:
        if not outcomes:
            return None
        best, what, name = min(outcomes, key=lambda outcome: (not outcome[0].fits, round(outcome[0].worst, 9)))
        if best.fits:
            return Suspect(kind, "fits", f"Scored {what}, the reported figures come out.", best.worst, name)
        status: Status = "closer" if best.worst < self.gap / 2 else "ruled out"
        return Suspect(kind, status, f"Scored {what}, the closest tried, {best.worst:.4f} is left.", best.worst, name)


def _image_subsets(matcher: Matcher, yardstick: Yardstick) -> Iterator[Trial]:
    gt, detections, count = matcher.gt, matcher.detections, len(matcher.gt.images)
    subsets: dict[str, Bools] = {
        "that have detections": np.bincount(detections.image, minlength=count) > 0,
        "that the predictions mention": detections.seen,
        "that have objects": np.bincount(gt.image, minlength=count) > 0,
    }
    for first in [yardstick.report.images] if yardstick.report.images else [count // 2, 10, 50, 100, 500, 1000]:
        subsets[f"that come first by id (up to {first})"] = np.arange(count) < first
    for what, keep in subsets.items():
        if keep.any() and not keep.all():
            subset = sibling(matcher, gt.on_images(keep), detections.on_images(keep))
            yield Trial(f"on the {keep.sum():,} images {what.partition(' (')[0]}", subset)


def _score_cuts(matcher: Matcher, _: Yardstick) -> Iterator[Trial]:
    detections, left = matcher.detections, len(matcher.detections)
    for cut in _CUTS:
        keep = detections.score >= cut
        if 0 < keep.sum() < left:
            left = int(keep.sum())
            yield Trial(f"without scores below {cut:g}", sibling(matcher, detections=detections.take(keep)))


def _caps(matcher: Matcher, _: Yardstick) -> Iterator[Trial]:
    detections, largest = matcher.detections, matcher.ranking.rank.max(initial=0)
    for cap in _CAPS:
        if cap <= largest:
            yield Trial(
                f"with a cap of {cap} per image and class", matcher, {"max_dets": cap, "headline_max_dets": None}
            )
    yield Trial("with no cap", matcher, {"max_dets": None, "headline_max_dets": None})
    order, index = np.lexsort((-detections.score, detections.image)), np.arange(len(detections))
    rank = np.empty_like(index)
    rank[order] = index - np.maximum.accumulate(index * first_of_run(detections.image[order]))
    for cap in _CAPS:
        if cap <= rank.max(initial=0):
            best = sibling(matcher, detections=detections.take(rank < cap))
            yield Trial(f"with a cap of {cap} per image over all classes", best)


def _plainer_ground_truth(matcher: Matcher, _: Yardstick) -> Iterator[Trial]:
    """What a framework sees when it is handed boxes and labels alone."""
    gt = matcher.gt
    flags: dict[str, dict[str, str]] = {"": {}}
    if gt.crowd.any() or gt.difficult.any():
        flags["crowds and difficult objects left out"] = {"crowds": "drop", "difficult": "drop"}
        flags["crowds and difficult objects as ordinary ones"] = {"crowds": "count", "difficult": "count"}
    yield from (Trial(f"with {what}", matcher, changes) for what, changes in flags.items() if changes)
    if not np.allclose(area := gt.boxes_xywh[:, 2:].prod(axis=1), gt.area):
        boxed = sibling(matcher, replace(gt, area=area))
        for what, changes in flags.items():
            yield Trial(f"with the area of each object's box{' and ' * bool(what)}{what}", boxed, changes)


def _merged_classes(matcher: Matcher, _: Yardstick) -> Iterator[Trial]:
    gt, detections = matcher.gt, matcher.detections
    if len(gt.classes) > 1:
        merged = replace(gt, label=gt.label * 0), replace(detections, label=detections.label * 0)
        yield Trial("with all classes as one", sibling(matcher, *merged))


Trials = Callable[[Matcher, Yardstick], Iterator[Trial]]
_TRIALS: dict[str, Trials] = {
    "image-subset": _image_subsets,
    "score-cut": _score_cuts,
    "another-cap": _caps,
    "other-ground-truth": _plainer_ground_truth,
    "classes-merged": _merged_classes,
}
