"""`--require` and `--max-drop`: conditions that a result has to meet."""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple, Protocol

from cocobridge._commands.baseline import paired_classes, shown
from cocobridge._core.advice import flag
from cocobridge._core.conditions import COMPARISONS, narrowed
from cocobridge._core.errors import InputError, OptionError, first_few
from cocobridge._core.metric import NOT_NEGATIVE, Metric, MetricSet
from cocobridge._core.options import SHAPES, IouType
from cocobridge._core.output import three_places
from cocobridge._core.result import Result
from cocobridge._core.task import Run, Task

_REQUIREMENT = re.compile(r"(?:(.+):)?\s*([\w@.-]+|\|[\w@.-]+\|)\s*(>=|<=|>|<)\s*(-?\d*\.?\d+(?:e-?\d+)?)", re.DOTALL)


class Gated(Protocol):
    """The parts of a result that a requirement reads."""

    @property
    def _metric_set(self) -> MetricSet: ...

    @property
    def _overall(self) -> dict[str, Any]: ...

    @property
    def _classes(self) -> list[dict[str, Any]]: ...

    @property
    def _in_truth(self) -> tuple[bool, ...]: ...


class Requirement(NamedTuple):
    subject: str | None
    """A class, "*" for every class in the ground truth, or a condition that selects a slice. None is the whole data
    set.
    """
    metric: str
    """Between bars, as in "|bias|", it stands for its absolute value."""
    sign: str
    bound: float

    @staticmethod
    def listed(require: str | Sequence[str] | None, metrics: MetricSet) -> "list[Requirement]":
        """Parse the requirements, and refuse those that are already known to be unable to fail."""
        listed = []
        for text in [require] if isinstance(require, str) else require or ():
            if not (parts := _REQUIREMENT.fullmatch(str(text).strip())):
                raise OptionError(
                    f'{text!r} is not a valid requirement. Write it in quotes, as in "AP>=0.4", "car:recall>=0.8" or '
                    '"time=night:f1>=0.6".'
                )
            listed.append(Requirement(parts[1] and parts[1].strip(), parts[2], parts[3], float(parts[4])))
            if metric := metrics.named(parts[2].strip("|")):
                listed[-1]._check(metric)
        return listed

    @property
    def may_be_of_slice(self) -> bool:
        return any(sign in (self.subject or "") for sign in "=<>")

    def judge(self, result: Gated, source: str, run: Run | None = None) -> Iterator[dict[str, Any]]:
        """Yield a verdict for each value that the requirement covers. An undefined or infinite value fails.

        `source` names where the classes come from, for messages. Slices can be checked only if a `run` is given.
        """
        for subject, values in self._subjects(result, source, run):
            value = values[name := _spelt(self.metric.strip("|"), values)]
            if (metric := result._metric_set.named(name)) or isinstance(value, int):
                self._check(metric or Metric(name, True, NOT_NEGATIVE))
            if self.metric.startswith("|"):
                name, value = f"|{name}|", value and abs(value)
            wanted = f"{'finite and ' if value is not None and math.isinf(value) else ''}{self.sign} {self.bound:g}"
            passed = _is_number(value) and COMPARISONS[self.sign](round(value, 12), self.bound)
            yield _verdict(subject, name, value, wanted, passed)

    def _check(self, metric: Metric) -> None:
        """The metric of one class or of a slice can be undefined, which fails any requirement."""
        if self.metric.startswith("|"):
            metric = metric._replace(name=f"|{metric.name}|", bounds=(0, max(map(abs, metric.bounds))))
        metric.check_requirement(self.sign, self.bound, may_be_undefined=self.subject not in (None, "*"))

    def _subjects(self, result: Gated, source: str, run: Run | None) -> list[tuple[str | None, Mapping[str, Any]]]:
        if self.subject is None:
            return [(None, result._overall)]
        rows = result._classes
        true = [row for row, in_truth in zip(rows, result._in_truth, strict=True) if in_truth]
        # An empty class, such as the parent in Roboflow's export, may have the name of a real one.
        named = [row for row in true if row["name"] == self.subject]
        named = named or [row for row in rows if row["name"] == self.subject]
        if named or (self.subject == "*" and rows):
            return [(row["name"], result._metric_set.of_class(row)) for row in named or true]
        if run and self.may_be_of_slice:
            return [(self.subject, narrowed(run, self.subject).result._overall)]
        nearest = get_close_matches(self.subject, [row["name"] for row in rows], cutoff=0)
        advice = f"The nearest are {first_few(list(map(repr, nearest)))}." if nearest else "It has no classes."
        raise OptionError(f"A requirement names the class {self.subject!r}, but {source} has no such class. {advice}")


class Drop(NamedTuple):
    """One value that `--max-drop` has checked."""

    subject: str | None
    metric: Metric
    old: float | None
    new: float | None
    limit: float
    output: IouType | None = None
    """Set if the value belongs to the masks or keypoints of a run that also has boxes."""
    is_lost: bool = False
    """Whether the baseline has that output and the run does not."""

    @property
    def worsening(self) -> float | None:
        """None if either value is undefined or infinite."""
        if self.old is None or self.new is None or not (_is_number(self.old) and _is_number(self.new)):
            return None
        return self.metric.worsening(self.old, self.new)

    @property
    def passed(self) -> bool:
        return self.worsening is not None and self.worsening <= self.limit

    def as_verdict(self) -> dict[str, Any]:
        """Return the entry for the `gates` of `evaluate`."""
        side = (
            "further from 0 than" if self.metric.zero_is_best else "below" if self.metric.higher_is_better else "above"
        )
        wanted = f"at most {self.limit:g} {side} the baseline's {shown(self.old)}"
        wanted = "defined. The baseline has this output, and this run has none" if self.is_lost else wanted
        return self._of_output(_verdict(self.subject, self.metric.name, self.new, wanted, self.passed))

    def as_regression(self, run: str, baseline: str) -> dict[str, Any]:
        """Return the entry for the `findings` of `compare`."""
        found = {"code": "regression", "runs": [run, baseline], "metric": self.metric.name}
        if self.is_lost and self.output:
            message = f"{baseline} has {SHAPES[self.output]}, and {run} has none."
            return found | {"iou_type": self.output, "message": message}
        fault = "cannot be compared"
        if self.worsening is not None:
            verb = "fell" if self.metric.higher_is_better else "rose"
            verb = "moved away from 0" if self.metric.zero_is_best else verb
            fault = f"{verb} by {self.worsening:.4g}, which is more than the allowed {self.limit:g}"
        whose = run if self.subject is None else f"{self.subject} in {run}"
        new, old = (str(each) if type(each) is int else three_places(each) for each in (self.new, self.old))
        values = f"{new} against {old} for {baseline}"
        return self._of_output(found | {"message": f"{self.metric.name} of {whose} {fault} ({values})."})

    def _of_output(self, entry: dict[str, Any]) -> dict[str, Any]:
        if self.output is None:
            return entry
        return entry | {"iou_type": self.output, "message": f"For the {SHAPES[self.output]}, {entry['message']}"}


class MaxDrop(NamedTuple):
    """How much worse than a baseline's some metrics may get, in their own unit."""

    task: Task
    limit: float
    named: Sequence[str]
    per_class: bool

    @staticmethod
    def of(
        task: Task, max_drop: float | None, gate: str | Sequence[str] | None, per_class: bool | None = None
    ) -> "MaxDrop | None":
        """Build the limit, and refuse one that is already known to be unable to fail."""
        if max_drop is None:
            if gate is not None or per_class:
                option = flag("per_class" if gate is None else "gate")
                raise OptionError(
                    f"{option} only chooses what {flag('max_drop')} checks, so nothing can fail without it. Add "
                    f"{flag(max_drop=0.01)}."
                )
            return None
        if not max_drop >= 0:
            raise OptionError(f"max_drop is {max_drop}; give 0 or more, in the unit of the metric.")
        named, metrics = gate.split(",") if isinstance(gate, str) else gate, task.metric_set()
        if named is not None and not named:
            raise OptionError("gate names no metric. Name one, or leave it out.")
        for metric in filter(None, map(metrics.named, named or metrics.main)):
            metric.check_max_drop(max_drop)
        return MaxDrop(task, max_drop, named or (), per_class is not False)

    def metrics(self, result: Result) -> list[Metric]:
        """Return the metrics to check. They come from the result, because the files may have determined the rules."""
        declared = {each.name: each for each in result._metric_set.declared if each.name in result._overall}
        chosen = [declared[_spelt(name, declared)] for name in self.named or result._metric_set.main]
        for metric in chosen:
            metric.check_max_drop(self.limit)
        return chosen

    def judge(self, old: Mapping[str, Any], result: Result, outputs: Collection[str]) -> Iterator[Drop]:
        """Compare a result, and the listed `outputs` among its other outputs, with the JSON of a baseline."""
        metrics = self.metrics(result)
        if lacking := [each.name for each in metrics if each.name not in result._metric_set.overall(old)]:
            raise InputError(f"The baseline was saved without {lacking[0]}. To check that metric, save a new baseline.")
        yield from self._judge(metrics, old, result)
        for output in (each for each in SHAPES if each in outputs):
            if other := result.other_outputs.get(output):
                judged = self._judge(metrics, old["other_outputs"][output], other)
                yield from (each._replace(output=output) for each in judged)
            else:
                yield Drop(None, metrics[0], None, None, self.limit, output, is_lost=True)

    def _judge(self, metrics: Sequence[Metric], old: Mapping[str, Any], result: Result) -> Iterator[Drop]:
        declared, new = result._metric_set, result._plain()
        before, after = declared.overall(old), declared.overall(new)
        for metric in metrics:
            if metric.name in after:  # Keypoints, for one, have no APs.
                yield Drop(None, metric, before.get(metric.name), after[metric.name], self.limit)
            for subject, *values in self.task.further_drops(metric.name, old, new):
                yield Drop(subject, metric, values[0], values[1], self.limit)
        if only := declared.named(declared.per_class_metric):
            metrics = [only] if only.can_worsen_by_more_than(self.limit) else []
        key = declared.class_columns[0]
        true = {row[key] for row, in_truth in zip(result._classes, result._in_truth, strict=True) if in_truth}
        for was, now in paired_classes(old, new, declared) if self.per_class else ():
            for metric in metrics:
                # Skip a class that is not in the ground truth, unless its baseline value is better than the worst
                # possible.
                if was.get(metric.name) is not None and (was[key] in true or was[metric.name] != metric.worst):
                    yield Drop(was["name"], metric, was[metric.name], now.get(metric.name), self.limit)


def _spelt(name: str, known: Collection[str]) -> str:
    if found := [each for each in known if each.lower() == name.strip().lower()]:
        return found[0]
    raise OptionError(f"There is no metric {name!r} to check. Choose from {', '.join(known)}.")


def _is_number(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _verdict(subject: str | None, metric: str, value: float | None, wanted: str, passed: bool) -> dict[str, Any]:
    name = metric if subject is None else f"{metric} of {subject}"
    message = f"{name} is {shown(value)}, but it must be {wanted}."
    return {"subject": subject, "metric": metric, "value": value, "passed": bool(passed), "message": message}
