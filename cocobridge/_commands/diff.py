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
from cocobridge._core.metric import check_tolerance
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
    """An explanation of why two sets of metrics differ. Applied in order, the causes add up to the difference."""

    task: str
    """The task that was scored, such as "detect" or "depth"."""
    against: str | None
    """The name of the rules that are compared with the default rules."""
    metrics: dict[str, dict[str, Any]]
    """For each metric, its `standard`, `framework` and `reported` values, the `unexplained` remainder and the
    `tolerance`. Each of its `causes` has an `id`, a `delta` and a `message`. Its `bounded_causes` are those whose exact
    size cannot be computed from the files, so they have a `low` and a `high` instead of a `delta`.
    """
    iou_type: IouType | None = None
    """In detection, the kind of shape that was scored."""
    pr_confidence: float | None = None
    """The confidence threshold at which Ultralytics reports its precision and recall."""
    passed: bool = True
    """False if a reported metric differs from what the framework's rules give by more than the tolerance."""
    reported: dict[str, Any] | None = None
    """What was read from the report: its `source`, `framework` and `evaluation`, the rules that fit it, and `notes`."""
    suspects: list[dict[str, Any]] = field(default_factory=list)
    """If not `passed`, the possible causes, likeliest first, with `id`, `status`, `message`, `unexplained` and `rules`.
    """
    findings: list[dict[str, Any]] = field(default_factory=list)
    """Without a framework, where AP and F1 disagree, most important first, with `code`, `class`, `message` and `size`.
    """
    other_outputs: "dict[str, Diff]" = field(default_factory=dict)
    """A `Diff` for the masks and keypoints in `reported`, unless an IoU type was given. `passed` covers them too."""
    _explanation: Explanation

    @property
    def fixed(self) -> OperatingPoint | None:
        """The operating point that the findings are about."""
        return self._explanation.fixed

    @property
    def standard(self) -> Result:
        """The full result under the default rules. Detection does not have it."""
        return self._end("standard")

    @property
    def framework(self) -> Result:
        """The full result under the framework's rules. Detection does not have it."""
        return self._end("framework")

    @property
    def waterfall(self) -> "pd.DataFrame":
        """One row per metric and cause that changes it, with `metric`, `cause`, `delta`, `value` and `message`."""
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
        """In detection, one row per class and metric: `standard`, each cause, `framework`, `reported` and
        `unexplained`.
        """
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
        """One row per cause, IoU threshold and detection whose outcome that cause changes. `record` counts from 0."""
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
    """Explain why a framework's metrics differ from the standard ones.

    If you name no framework for detection, it explains where AP and F1 disagree instead.

    The arguments that are not listed here are the same as in `evaluate`.

    Args:
        against: The rules to compare with, such as "mmdet" or "ultralytics@8.4.36". If you give only `reported`, the
            rules are inferred from it.
        reported: The metrics that a detection framework reported, as its metrics file, log or printed table, or as a
            dict.
        tolerance: How large the unexplained part of a reported metric may be, from 0 to 1. By default, only rounding
            errors are tolerated.
        **options: The options of `evaluate`, except for `rules`. `max_dets` is the detection cap that the framework was
            run with. The score and IoU thresholds apply only to the findings about AP and F1.

    Returns:
        The cause and size of each difference, or the findings about AP and F1.

    Raises:
        InputError: The input cannot be scored, or `reported` cannot be read. A report that does not match raises no
            error, and sets `passed` to False instead.

    Examples:
        >>> steps = cb.diff("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", against="voc07").waterfall
        >>> "eleven-points" in set(steps["cause"])
        True
    """
    chosen = task_for(diff, task, options, ground_truth, predictions)
    if tolerance is not None and reported is None:
        raise OptionError(f"{flag('tolerance')} applies only to reported metrics. Add {flag('reported', 'FILE')}.")
    if tolerance is not None:
        check_tolerance(tolerance)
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
