"""Step from a task's default rules to those of a framework, changing one convention at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from cocobridge._core.counts import OperatingPoint
from cocobridge._core.findings import Finding
from cocobridge._core.metric import Summary, value_of
from cocobridge._core.result import Result

if TYPE_CHECKING:
    import pandas as pd

_ROUNDING = 1e-13
"""A change of this size or less comes only from summing in another order."""


class Step(NamedTuple):
    cause: str
    message: str
    before: Summary
    after: Summary


def steps_from(start: Summary, conventions: Iterable[tuple[str, str, Summary]]) -> list[Step]:
    """Each convention is a cause, its message, and the metrics once it is switched too."""
    steps: list[Step] = []
    for cause, message, after in conventions:
        steps.append(Step(cause, message, steps[-1].after if steps else start, after))
    return steps


@dataclass(frozen=True, eq=False)
class Waterfall:
    standard: Summary
    steps: Sequence[Step]
    """Every rule that differs, whether or not it changes a metric."""
    framework: Summary
    headline: str
    undefined_is_zero: bool = False
    """Whether an undefined value counts as 0. Otherwise, a step to or from an undefined value has no size."""

    def entry(self, metric: str, label: int | None = None) -> dict[str, Any]:
        """Return what the JSON says of an overall metric, or of a class's."""
        causes = []
        for step in self.steps if metric in self.standard.overall else ():
            before, after = value_of(step.before, metric, label), value_of(step.after, metric, label)
            if self.undefined_is_zero:
                before, after = before or 0.0, after or 0.0
            delta = None if before is None or after is None else after - before
            if before != after and (delta is None or abs(delta) > _ROUNDING):
                causes.append({"id": step.cause, "delta": delta, "message": step.message})
        return {
            "standard": value_of(self.standard, metric, label),
            "framework": value_of(self.framework, metric, label),
            "reported": None,
            "causes": causes,
            "bounded_causes": [],
            "unexplained": None,
            "tolerance": None,
        }


@dataclass(frozen=True, eq=False)
class Explanation:
    """What a task returns to `diff`."""

    waterfall: Waterfall
    values: Mapping[str, Any]
    """The keys of the JSON, with the waterfall's entries in `metrics`."""
    findings: Sequence[Finding]
    ends: Mapping[str, Result] = field(default_factory=dict)
    """The whole results under the "standard" rules and under those of the "framework"."""
    fixed: OperatingPoint | None = None
    flips: "Callable[[], pd.DataFrame] | None" = None
    other_outputs: "Mapping[str, Explanation]" = field(default_factory=dict)
    """By IoU type: the same for the masks and keypoints of a report."""
