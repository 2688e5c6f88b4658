"""Look for the cause of a gap that the rules do not explain, by scoring again wherever that is possible."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from cocobridge._core.arrays import Bools
from cocobridge._core.errors import InputError, counted
from cocobridge._core.progress import track
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.ranking import among_best
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks import benchmark_named, benchmarks_for
from cocobridge._tasks.detection.diff.gaps import Expected, Gaps, extremes, tied
from cocobridge._tasks.detection.diff.reported.report import Reported

Status = Literal["fits", "closer", "possible", "ruled out"]
_ORDER = get_args(Status)

_CUTS = (0.001, 0.005, 0.01, 0.02, 0.03, *(step / 20 for step in range(1, 20)))
_CAPS = (1, 5, 10, 20, 30, 50, 100, 200, 300, 500, 1000)


class Trial(NamedTuple):
    """One way in which the framework may have been run: on other data, or with other values of some rules."""

    what: str
    matcher: Matcher
    changes: Mapping[str, Any] = {}


def _image_subsets(matcher: Matcher, report: Reported) -> Iterator[Trial]:
    gt, detections, count = matcher.gt, matcher.detections, len(matcher.gt.images)
    subsets: list[tuple[str, Bools]] = [
        ("that have detections", np.bincount(detections.image, minlength=count) > 0),
        ("that the predictions mention", detections.seen),
        ("that have objects", np.bincount(gt.image, minlength=count) > 0),
    ]
    for first in [report.images] if report.images else [count // 2, 10, 50, 100, 500, 1000]:
        subsets.append(("that come first by id", np.arange(count) < first))
    for what, keep in subsets:
        if keep.any() and not keep.all():
            subset = matcher.on(gt.on_images(keep), detections.on_images(keep))
            yield Trial(f"on the {counted(keep.sum(), 'image')} {what}", subset)


def _score_cuts(matcher: Matcher, _: Reported) -> Iterator[Trial]:
    detections, left = matcher.detections, len(matcher.detections)
    for cut in _CUTS:
        keep = detections.score >= cut
        if 0 < keep.sum() < left:
            left = int(keep.sum())
            yield Trial(f"without scores below {cut:g}", matcher.on(detections=detections.take(keep)))


def _caps(matcher: Matcher, _: Reported) -> Iterator[Trial]:
    detections, largest = matcher.detections, matcher.ranking.rank.max(initial=0)
    for cap in (*(cap for cap in _CAPS if cap <= largest), None):
        what = f"with the detections limited to {cap or f'{largest + 1} or more'} per image and class"
        yield Trial(what, matcher, {"max_dets": cap, "headline_max_dets": None})
    for cap in _CAPS:
        if cap < np.bincount(detections.image).max(initial=0):
            best = matcher.on(detections=detections.take(among_best(detections, detections.image, cap)))
            yield Trial(f"with the detections limited to {cap} per image over all classes", best)


def _plainer_ground_truth(matcher: Matcher, _: Reported) -> Iterator[Trial]:
    """Try the ground truth as a framework sees it when it is given only boxes and labels."""
    gt = matcher.gt
    flags: dict[str, dict[str, str]] = {}
    if gt.crowd.any() or gt.difficult.any():
        flags["crowds and difficult objects left out"] = {"crowds": "drop", "difficult": "drop"}
        flags["crowds and difficult objects as ordinary ones"] = {"crowds": "count", "difficult": "count"}
    yield from (Trial(f"with {what}", matcher, changes) for what, changes in flags.items())
    if not np.allclose(area := gt.boxes_xywh[:, 2:].prod(axis=1), gt.area):
        boxed = matcher.on(replace(gt, area=area))
        yield Trial("with the area of each object's box", boxed)
        for what, changes in flags.items():
            yield Trial(f"with the area of each object's box and {what}", boxed, changes)


def _merged_classes(matcher: Matcher, _: Reported) -> Iterator[Trial]:
    gt, detections = matcher.gt, matcher.detections
    if len(gt.classes) > 1:
        merged = replace(gt, label=gt.label * 0), replace(detections, label=detections.label * 0)
        yield Trial("with all classes as one", matcher.on(*merged))


Trials = Callable[[Matcher, Reported], Iterator[Trial]]
TRIALS: dict[str, Trials] = {
    "image-subset": _image_subsets,
    "score-cut": _score_cuts,
    "another-cap": _caps,
    "other-ground-truth": _plainer_ground_truth,
    "classes-merged": _merged_classes,
}


@dataclass(frozen=True)
class Suspect:
    """A possible cause. Its status is "fits" if it reproduces the report, and "closer" if it halves the gap."""

    id: str
    status: Status
    message: str
    unexplained: float | None = None
    """The largest gap that it leaves."""
    rules: str | None = None
    """The rules that it was tried under."""


@dataclass(frozen=True, eq=False)
class Search:
    matcher: Matcher
    expected: Expected
    candidates: dict[str, Rules]
    """The rules that the framework may have followed, by name."""
    gap: float
    """The gap that remains under the closest of those rules."""

    def suspects(self) -> list[Suspect]:
        """Try everything, and return the likeliest first."""
        found = [self._best(kind, trials) for kind, trials in track(TRIALS.items(), "Trying suspects")]
        tried = [suspect for suspect in (*found, self._other_rules(), self._ties()) if suspect]
        if not any(suspect.status == "fits" for suspect in tried):
            untried = {suspect.id: suspect for suspect in self._untried()}
            tried = [each for each in tried if each.status != "ruled out" or each.id not in untried]
            tried += [suspect for suspect in untried.values() if suspect.id not in {each.id for each in tried}]
        return sorted(tried, key=lambda suspect: (_ORDER.index(suspect.status), round(suspect.unexplained or 0, 9)))

    def _best(self, kind: str, trials: Trials) -> Suspect | None:
        outcomes = []
        for trial in trials(self.matcher, self.expected.report):
            with suppress(InputError):  # Merged classes can pass the limit on overlapping pairs.
                for name, rules in self.candidates.items():
                    comparison = self._compare(trial.matcher, name, replace(rules, **trial.changes))
                    outcomes.append((comparison, trial.what, name))
        return self._judge(kind, outcomes)

    def _other_rules(self) -> Suspect | None:
        """Try all other rules on the metrics that they share with the report, which may mix two sets of rules."""
        geometry, metrics = self.matcher.geometry, self.expected.report.metrics
        outcomes = [
            (self._compare(self.matcher, other.label, rules), f"under the rules of {other.label}", other.label)
            for other in benchmarks_for(geometry)
            if other.report_format.suits(self.matcher.gt)
            and (rules := other.rules(geometry)) not in self.candidates.values()
            and (other.computes("AP") or ("AP", None) not in metrics)
        ]
        return self._judge("other-rules", outcomes)

    def _ties(self) -> Suspect | None:
        if not (count := int(tied(self.matcher).sum())):
            return None
        for name, rules in self.candidates.items():
            benchmark = benchmark_named(name)
            metrics = benchmark.summarise(Curves(self.matcher.match(rules)))
            rounding_only = replace(self.expected, tolerance=None)
            if rounding_only.compare(metrics, extremes(self.matcher, benchmark, rules)).fits:
                message = (
                    f"{count:,} detections have the same score as another of their class, and their order can explain "
                    "the gap."
                )
                return Suspect("tied-scores", "fits", message, rules=name)
        message = f"No order of the {count:,} tied scores changes the metrics enough to explain the gap."
        return Suspect("tied-scores", "ruled out", message)

    def _untried(self) -> Iterator[Suspect]:
        gt, detections, report = self.matcher.gt, self.matcher.detections, self.expected.report
        if report.images not in (None, len(gt.images)):
            counts = f"{counted(report.images, 'image')}, and the ground truth has {len(gt.images):,}"
            yield Suspect("image-subset", "possible", f"The report counts {counts}.")
        elif report.images is None:
            yield Suspect("image-subset", "possible", "The framework may have scored another subset of the images.")
        elif report.objects != (objects := int(np.count_nonzero(~gt.crowd & ~gt.difficult))):
            counts = f"{counted(report.objects or 0, 'object')}, and the ground truth has {objects:,}"
            yield Suspect("other-ground-truth", "possible", f"The report counts {counts}.")
        if len(detections) and (lowest := detections.score.min()) >= 0.05:
            cut = (
                f"No score in the file is below {lowest:.3g}. The framework may have scored lower ones that were not "
                "saved."
            )
            yield Suspect("score-cut", "possible", cut)
        if report.boxes_of_poses:
            left_out = "A pose model's boxes are scored without the objects that have no labelled keypoint."
            yield Suspect("other-ground-truth", "possible", left_out)
        for caveat in report.benchmarks[0].caveats(self.matcher.geometry):
            yield Suspect(caveat.code, "possible", caveat.message)
        other = "The predictions may come from another checkpoint, image size or NMS setting than the report."
        yield Suspect("other-predictions", "possible", other)

    def _compare(self, matcher: Matcher, name: str, rules: Rules) -> Gaps:
        return self.expected.compare(benchmark_named(name).summarise(Curves(matcher.match(rules))))

    def _judge(self, kind: str, outcomes: list[tuple[Gaps, str, str]]) -> Suspect | None:
        if not outcomes:
            return None
        best, what, name = min(outcomes, key=lambda outcome: outcome[0].rank)
        if best.fits:
            message = f"The reported metrics are reproduced when the predictions are scored {what}."
            return Suspect(kind, "fits", message, best.worst, name)
        status: Status = "closer" if best.worst < self.gap / 2 else "ruled out"
        return Suspect(kind, status, f"At best, evaluating {what} leaves a gap of {best.worst:.4f}.", best.worst, name)
