"""`--require` and `--max-drop`: conditions that a result has to meet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from cocobridge._detection.baseline import outputs_of, read_baseline, shown
from cocobridge._detection.comparison.gate import Gate, of_output
from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.result import COUNTS, Result, class_figures, overall_figures
from cocobridge._detection.slices.conditions import COMPARISONS, narrowed
from cocobridge._model.errors import OptionError, first_few
from cocobridge._model.findings import Finding
from cocobridge._model.metric import FRACTION, NOT_NEGATIVE, Metric
from cocobridge._model.options import SHAPES, PathLike

_REQUIREMENT = re.compile(r"(?:(.+):)?\s*([\w@.-]+)\s*(>=|<=|>|<)\s*(\d*\.?\d+(?:e-?\d+)?)", re.DOTALL)

Figures = Mapping[str, float | None]


class Requirement(NamedTuple):
    subject: str | None
    """A class, "*" for each class with objects, or a condition that picks a slice. None is the whole."""
    metric: str
    sign: str
    bound: float

    @staticmethod
    def parse(text: str, *, fractions: bool = True) -> "Requirement":
        if not (parts := _REQUIREMENT.fullmatch(str(text).strip())):
            raise OptionError(
                f"{text!r} is no requirement. Write one as in 'AP>=0.4', 'car:recall>=0.8' or 'time=night:f1>=0.6', "
                "between quotes."
            )
        requirement = Requirement(parts[1] and parts[1].strip(), parts[2], parts[3], float(parts[4]))
        if fractions:
            bounds = NOT_NEGATIVE if requirement.metric.lower() in COUNTS else FRACTION
            # The metric of a class or a size can be undefined, which fails any requirement.
            is_partial = requirement.subject is not None or re.fullmatch(r"(?i)A[PR][sml]", requirement.metric)
            if not is_partial or requirement.bound > bounds[1]:
                Metric(requirement.metric, True, bounds).check_requirement(requirement.sign, requirement.bound)
        return requirement

    @staticmethod
    def listed(require: str | Sequence[str] | None, *, fractions: bool = True) -> "list[Requirement]":
        texts = [require] if isinstance(require, str) else require or ()
        return [Requirement.parse(text, fractions=fractions) for text in texts]

    @property
    def may_be_of_slice(self) -> bool:
        return any(sign in (self.subject or "") for sign in "=<>")

    def judge(self, run: Evaluation, result: Result) -> Iterator[dict[str, Any]]:
        """Yield a verdict for each figure that is judged. An undefined one fails."""
        for subject, figures in self._subjects(run, result):
            names = {name.lower(): name for name in figures}
            if (metric := names.get(self.metric.lower())) is None:
                raise OptionError(f"There is no figure {self.metric!r} to require. Choose from {', '.join(figures)}.")
            yield self.verdict_on(subject, metric, figures[metric])

    def verdict_on(self, subject: str | None, metric: str, value: float | None) -> dict[str, Any]:
        passed = value is not None and COMPARISONS[self.sign](round(value, 12), self.bound)
        return verdict(subject, metric, value, f"{self.sign} {self.bound:g}", passed)

    def _subjects(self, run: Evaluation, result: Result) -> list[tuple[str | None, Figures]]:
        saved, names = result.to_dict(), run.gt.classes.names
        if self.subject is None:
            return [(None, overall_figures(saved))]
        if self.subject in names:
            rows = saved["per_class"]
            if self.subject in run.gt.classes.own_names and run.gt.classes.has_parent:
                rows = rows[1:]  # The empty parent may share the name.
            return [(self.subject, class_figures(row)) for row in rows if row["name"] == self.subject]
        if self.subject == "*":
            return [(row["name"], class_figures(row)) for row in saved["per_class"] if row["objects"]]
        if self.may_be_of_slice:
            return [(self.subject, overall_figures(narrowed(run, self.subject).result.to_dict()))]
        nearest = first_few([repr(name) for name in get_close_matches(self.subject, names, cutoff=0)])
        raise OptionError(f"{run.gt.source} has no class {self.subject!r} to require. The nearest are {nearest}.")


def drops(drop: Gate, baseline: PathLike, result: Result, *, every_output: bool) -> list[dict[str, Any]]:
    """Judge the result, and with `every_output` the masks and keypoints that the baseline has beside its boxes."""
    now = result.to_dict()
    saved = read_baseline(baseline, now)
    verdicts = list(_drops(drop, saved, now))
    for output, old in saved.get("other_outputs", {}).items() if every_output else ():
        if new := now.get("other_outputs", {}).get(output):
            verdicts += [of_output(each, output) for each in _drops(drop, old, new)]
        else:
            wanted = "there, since the baseline has those. This run has none"
            verdicts.append(of_output(verdict(None, drop.metrics[0], None, wanted, False), output))
    return verdicts


def not_in_baseline(baseline: PathLike, result: Result) -> Iterator[Finding]:
    saved = outputs_of(baseline)
    for output in (each for each in result.other_outputs if each not in saved):
        message = (
            f"{baseline} has no metrics for {SHAPES[output]}, so those of this run are not judged. Save a baseline "
            "that has them, or pass --iou-type bbox."
        )
        yield Finding("output-not-judged", message, {"iou_type": "bbox"})


def _drops(drop: Gate, saved: dict[str, Any], now: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A metric that the baseline leaves undefined, such as the AP of a class without objects, cannot fall."""
    classes = ((new["name"], old, new) for old, new in zip(saved["per_class"], now["per_class"], strict=False))
    for subject, old, new in [(None, overall_figures(saved), overall_figures(now)), *classes]:
        for metric in drop.metrics:
            if subject is None or (old["objects"] and old[metric] is not None):
                delta = None if None in (old[metric], new[metric]) else new[metric] - old[metric]
                wanted = f"at most {drop.max_drop:g} below the baseline's {shown(old[metric])}"
                yield verdict(subject, metric, new[metric], wanted, not drop.fails(delta))


def check_drop(baseline: PathLike | None, drop: object) -> None:
    if (baseline is None) != (drop is None):
        raise OptionError("--baseline and --max-drop need each other. To allow no drop at all, pass --max-drop 0.")


def verdict(subject: str | None, metric: str, value: float | None, wanted: str, passed: bool) -> dict[str, Any]:
    name = metric if subject is None else f"{metric} of {subject}"
    message = f"{name} is {shown(value)}, and has to be {wanted}."
    return {"subject": subject, "metric": metric, "value": value, "passed": bool(passed), "message": message}
