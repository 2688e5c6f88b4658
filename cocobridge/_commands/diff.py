"""`cocobridge.diff`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cocobridge._commands.inputs import task_for
from cocobridge._core.advice import flag
from cocobridge._core.counts import OperatingPoint
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import DiffKeywords, TaskName, Unpack
from cocobridge._core.options import IouType, PathLike
from cocobridge._core.output import three_places
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._core.result import Result
from cocobridge._core.tables import Tabular
from cocobridge._core.waterfall import Explanation

if TYPE_CHECKING:
    import pandas as pd

_ENDS = ("standard", "framework", "reported", "unexplained")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Diff(Tabular):
    """Where the numbers disagree, and why. The causes add up to the difference, in the order given."""

    task: str
    """What was scored, such as "detect" or "depth"."""
    against: str | None
    """The rules that the causes lead to."""
    metrics: dict[str, dict[str, Any]]
    """Per metric: standard, framework, reported, unexplained and tolerance. Its `causes` each have an id, a delta and a
    message. Its `bounded_causes`, whose amount the files cannot give, have a low and a high in place of the delta."""
    iou_type: IouType | None = None
    """What was compared, in detection."""
    pr_confidence: float | None = None
    """The confidence at which Ultralytics reads its precision and recall."""
    passed: bool = True
    """False if a reported metric is further from the framework's than its tolerance."""
    reported: dict[str, Any] | None = None
    """What was read: source, framework, evaluation, the rules that fit, and notes."""
    suspects: list[dict[str, Any]] = field(default_factory=list)
    """If not `passed`, the likeliest first: id, status, message, unexplained, rules."""
    findings: list[dict[str, Any]] = field(default_factory=list)
    """Without a framework to compare with, the most important first: code, class, message, size."""
    other_outputs: "dict[str, Diff]" = field(default_factory=dict)
    """Unless an IoU type was given: the same for the masks and keypoints that `reported` has. `passed` covers them."""
    _explanation: Explanation

    @property
    def fixed(self) -> OperatingPoint | None:
        """The operating point that the findings are about."""
        return self._explanation.fixed

    @property
    def standard(self) -> Result:
        """For any task but detection: the whole result under the default rules."""
        return self._end("standard")

    @property
    def framework(self) -> Result:
        """Likewise, under the other rules."""
        return self._end("framework")

    @property
    def waterfall(self) -> "pd.DataFrame":
        """A row per metric and cause that moves it: metric, cause, delta, the value after it, and message."""
        import pandas as pd

        rows = []
        for metric, entry in self.metrics.items():
            value = entry["standard"] or 0.0
            for cause in entry["causes"]:
                value = None if value is None or cause["delta"] is None else value + cause["delta"]
                rows.append((metric, cause["id"], cause["delta"], value, cause["message"]))
        return pd.DataFrame(rows, columns=["metric", "cause", "delta", "value", "message"])

    @property
    def per_class(self) -> "pd.DataFrame":
        """In detection, a row per class and metric: standard, a column per cause, framework, reported, unexplained."""
        import pandas as pd

        rows = [
            {"id": one["id"], "name": one["name"], "metric": metric}
            | {end: entry[end] for end in _ENDS}
            | {cause["id"]: cause["delta"] for cause in entry["causes"]}
            for one in self._values.get("per_class", ())
            for metric, entry in one["metrics"].items()
        ]
        causes = [step.cause for step in self._explanation.waterfall.steps if any(step.cause in row for row in rows)]
        numbers = [_ENDS[0], *causes, *_ENDS[1:]]
        table = pd.DataFrame(rows, columns=["id", "name", "metric", *numbers]).astype(dict.fromkeys(numbers, float))
        return table.fillna(dict.fromkeys(causes, 0.0))

    @property
    def flips(self) -> "pd.DataFrame":
        """A row per cause, IoU threshold and detection whose verdict it changes. `record` counts from 0."""
        if self._explanation.flips is None:
            raise OptionError(f"{flag('flips')} lists detections, and has no meaning for the task {self.task}.")
        return self._explanation.flips()

    def _main_tables(self) -> "list[pd.DataFrame]":
        import pandas as pd

        if self.against is None:
            tables = [pd.DataFrame(self.findings, columns=["code", "class", "message"])]
        else:
            ends = [(name, entry["standard"], entry["framework"]) for name, entry in self.metrics.items()]
            tables = [pd.DataFrame(ends, columns=["metric", "default", self.against]), self.waterfall]
        return [table.dropna(axis=1, how="all") for table in tables if len(table)]

    def _end(self, name: str) -> Result:
        if name not in self._explanation.ends:
            raise AttributeError(f"A diff of the task {self.task} has no `{name}`. Its values are in `metrics`.")
        return self._explanation.ends[name]

    def __repr__(self) -> str:
        subject, metric = self.iou_type or self.task, self._explanation.waterfall.headline
        if self.against is None:
            return f"<Diff {subject}: {len(self.findings)} findings>"
        standard, framework = (three_places(self.metrics[metric][end]) for end in _ENDS[:2])
        verdict = "" if self.reported is None else "; the report fits" if self.passed else "; the report does not fit"
        return f"<Diff {subject}: {metric} {standard}, by {self.against} {framework}{verdict}>"


def diff(
    ground_truth: Any,
    predictions: Any = None,
    *,
    task: TaskName | None = None,
    against: str | None = None,
    reported: PathLike | Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[DiffKeywords],
) -> Diff:
    """Explain why a framework's metrics differ from ours or, for detection without one, where AP and F1 disagree.

    The arguments that are not listed are those of `evaluate`.

    Args:
        against: The rules to step to, such as "mmdet" or "ultralytics@8.4.36". `reported` alone also tells them.
        reported: What a detection framework reported: its metrics file, log or printed table, or a dict.
        tolerance: How much of a reported metric may stay unexplained, from 0 to 1. By default, what rounding allows.
        **options: As in `evaluate`, without `rules`. `max_dets` is the cap that the framework was run with, and the
            thresholds are only for the findings on AP and F1.

    Returns:
        The causes of each difference and their sizes, or the findings.

    Raises:
        InputError: The input cannot be scored, or `reported` cannot be read. One that does not fit sets `passed`.

    Examples:
        >>> steps = cb.diff("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", against="voc07").waterfall
        >>> "eleven-points" in set(steps["cause"])
        True
    """
    chosen = task_for(diff, task, options, ground_truth, predictions)
    if tolerance is not None and reported is None:
        raise OptionError(f"{flag('tolerance')} is for a reported metric: add {flag('reported', 'FILE')}.")
    if tolerance is not None and not 0 <= tolerance <= 1:
        raise OptionError(f"The tolerance is {tolerance}; give a fraction from 0 to 1, such as 0.001.")
    with working(workers, executor):
        found = chosen.explain(ground_truth, predictions, against, reported, tolerance)
    return warn_and_return(_as_diff(found, chosen.name))


def _as_diff(found: Explanation, task: str) -> Diff:
    others = {name: _as_diff(each, task) for name, each in found.other_outputs.items()}
    values = {
        **found.values,
        **({"other_outputs": {name: each.to_dict() for name, each in others.items()}} if others else {}),
    }
    attributes = {name: value for name, value in found.values.items() if name in Diff.__annotations__}
    attributes |= {"task": task, "other_outputs": others, "_findings": tuple(found.findings)}
    return Diff(**attributes, _values=values, _explanation=found)
