"""What may lie behind a gap that the rules do not explain. Whatever can be tried is scored again, not guessed at."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from cocobridge._core.errors import InputError, counted
from cocobridge._core.progress import track
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks import benchmark_named, benchmarks_for
from cocobridge._tasks.detection.diff.gaps import Expected, Gaps
from cocobridge._tasks.detection.diff.ties import extremes, tied
from cocobridge._tasks.detection.diff.trials import TRIALS, Trials

Status = Literal["fits", "closer", "possible", "ruled out"]
_ORDER = get_args(Status)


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


@dataclass(frozen=True, eq=False)
class Search:
    matcher: Matcher
    expected: Expected
    candidates: dict[str, Rules]
    """The rules that the framework may have followed, by name."""
    gap: float
    """What the closest of them leaves."""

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
        """Only the figures that both have are compared: Ultralytics can return COCO's mAP beside its own P and R."""
        geometry, figures = self.matcher.geometry, self.expected.report.figures
        outcomes = [
            (self._compare(self.matcher, other.label, rules), f"under the rules of {other.label}", other.label)
            for other in benchmarks_for(geometry)
            if other.report_format.suits(self.matcher.gt)
            and (rules := other.rules(geometry)) not in self.candidates.values()
            and (other.computes("AP") or ("AP", None) not in figures)
        ]
        return self._judge("other-rules", outcomes)

    def _ties(self) -> Suspect | None:
        if not (count := int(tied(self.matcher).sum())):
            return None
        for name, rules in self.candidates.items():
            benchmark = benchmark_named(name)
            figures = benchmark.summarise(Curves(self.matcher.match(rules)))
            rounding_only = replace(self.expected, tolerance=None)
            if rounding_only.compare(figures, extremes(self.matcher, benchmark, rules)).fits:
                message = f"{count:,} detections tie with another of their class, and their order can move it this far."
                return Suspect("tied-scores", "fits", message, rules=name)
        return Suspect("tied-scores", "ruled out", f"No order of the {count:,} tied scores moves the figures this far.")

    def _untried(self) -> Iterator[Suspect]:
        gt, detections, report = self.matcher.gt, self.matcher.detections, self.expected.report
        if report.images not in (None, len(gt.images)):
            counts = f"{counted(report.images, 'image')}, and the ground truth has {len(gt.images):,}"
            yield Suspect("image-subset", "possible", f"The report counts {counts}.")
        elif report.images is None:
            yield Suspect("image-subset", "possible", "It may have scored another subset of the images.")
        elif report.objects != (objects := int(np.count_nonzero(~gt.crowd & ~gt.difficult))):
            counts = f"{counted(report.objects or 0, 'object')}, and the ground truth has {objects:,}"
            yield Suspect("other-ground-truth", "possible", f"The report counts {counts}.")
        if len(detections) and (lowest := detections.score.min()) >= 0.05:
            cut = f"No score in the file is below {lowest:.3g}; it may have scored lower ones that were not saved."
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
            return Suspect(kind, "fits", f"Scored {what}, the reported figures come out.", best.worst, name)
        status: Status = "closer" if best.worst < self.gap / 2 else "ruled out"
        return Suspect(kind, status, f"Scored {what}, the closest tried, {best.worst:.4f} is left.", best.worst, name)
