"""Declarations of metrics: their bounds, which direction is better, and which ones a task has.

The commands know metrics only through these declarations.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats
from cocobridge._core.errors import OptionError

FRACTION = (0.0, 1.0)
NOT_NEGATIVE = (0.0, math.inf)


class Metric(NamedTuple):
    name: str
    higher_is_better: bool
    bounds: tuple[float, float]
    """The lowest and highest possible value, which let us refuse a gate that can never fail."""
    family: str = ""
    """The metrics of one family are printed side by side."""
    is_often_undefined: bool = False
    """True for a metric such as the AP of small objects. Any requirement on such a metric can fail."""
    zero_is_best: bool = False
    """True for a signed metric such as a bias, which is worse the further it is from 0 in either direction."""

    def merit(self, value: Any) -> Any:
        """Transform a value, or an array of values, so that higher is better."""
        return -abs(value) if self.zero_is_best else value if self.higher_is_better else -value

    @property
    def worst(self) -> float:
        return self.bounds[not self.higher_is_better]

    def worsening(self, old: float, new: float) -> float:
        """Return how much worse the new value is, rounded to remove floating-point error."""
        return round(float(self.merit(old) - self.merit(new)), 12)

    def can_worsen_by_more_than(self, amount: float) -> bool:
        return amount < self.bounds[1] - self.bounds[0]

    def check_max_drop(self, max_drop: float) -> None:
        """Refuse a limit that no two values can exceed."""
        if not self.can_worsen_by_more_than(max_drop):
            advice = "Write 0.05 for 5 points." if self.bounds[1] == 1 else "Give a smaller number."
            raise OptionError(f"{flag(max_drop=max_drop)} can never fail, since {self._range()}. {advice}")

    def check_requirement(self, sign: str, bound: float, *, may_be_undefined: bool = False) -> None:
        """Refuse a condition such as `>= 0.4` if every value meets it, or if none does."""
        low, high = self.bounds
        if bound > high == 1:
            raise OptionError(
                f"The requirement compares {self.name} with {bound:g}, but {self.name} is a fraction: write 0.4 for "
                "40%."
            )
        if may_be_undefined or self.is_often_undefined:
            return
        if {">=": bound <= low, ">": bound < low, "<=": bound >= high, "<": bound > high}[sign]:
            condition = f"{self.name}{sign}{bound:g}"
            raise OptionError(f"The requirement {condition!r} can never fail, since {self._range()}. Tighten it.")

    def _range(self) -> str:
        low, high = self.bounds
        return f"{self.name} " + (f"is {low:g} or more" if math.isinf(high) else f"runs from {low:g} to {high:g}")


def check_tolerance(tolerance: float) -> None:
    if not 0 <= tolerance <= 1:
        raise OptionError(f"The tolerance is {tolerance}; give a fraction from 0 to 1, such as 0.001.")


def fractions(*names: str, family: str = "") -> tuple[Metric, ...]:
    """Declare metrics that run from 0 to 1, and for which higher is better."""
    return tuple(Metric(name, True, FRACTION, family) for name in names)


def error_metrics(*names: str, family: str = "") -> tuple[Metric, ...]:
    """Declare metrics that are 0 or more, and for which lower is better."""
    return tuple(Metric(name, False, NOT_NEGATIVE, family) for name in names)


COUNT_ERRORS = (
    *error_metrics("MAE", "RMSE", family="counting"),
    Metric("bias", False, (-math.inf, math.inf), "counting", zero_is_best=True),
)
"""The errors of the predicted number of objects in an image, relative to the true number."""


class Group(NamedTuple):
    """Overall metrics that stand together in a result's JSON."""

    title: str
    path: tuple[str, ...]
    prefix: str = ""
    """What their names start with in gates and for loggers."""

    def read(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """Return the group's metrics. The JSON of an earlier release may not have the group, and then gives none."""
        for key in self.path:
            saved = saved.get(key, {})
        return dict(saved)


OVERALL = Group("overall", ("metrics",))
COUNTING = Group("counting", ("counting",))


@dataclass(frozen=True, kw_only=True)
class MetricSet:
    """The metrics of a task under its options, and what the commands do with them when none is named."""

    declared: tuple[Metric, ...]
    """The metrics of the run, of a class and of a unit. Any other integer in a result is a plain count."""
    main: tuple[str, ...]
    """The metrics that `--max-drop` checks by default. The first is the headline metric."""
    compared: tuple[str, ...] | None = None
    """The metrics that `compare` lists and that get an interval. None means all of a result's `metrics`."""
    per_class_metric: str = ""
    """The one metric by which classes are compared and gated. If empty, they use the same metrics as the whole run."""
    per_unit_metric: str = ""
    """The metric by which the worst images are found."""
    unit: str = "image"
    """What is resampled and sliced."""
    class_columns: tuple[str, ...] = ("name",)
    """The columns that say which class a row is. The first is the same in any two runs."""
    groups: tuple[Group, ...] = (OVERALL,)
    decimals: int = 4
    previewed: str = ""
    """A further table of the result, whose first rows are printed."""

    @property
    def headline(self) -> str:
        return self.main[0]

    def named(self, name: str) -> Metric | None:
        """Look a metric up, in any letter case."""
        return next((each for each in self.declared if each.name.lower() == name.strip().lower()), None)

    def lower_is_better(self, name: str) -> bool:
        return any(each.name == name and not each.higher_is_better for each in self.declared)

    def overall(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """Name every overall value in the JSON of a result, or of a slice."""
        return {each.prefix + name: value for each in self.groups for name, value in each.read(saved).items()}

    def in_brief(self, saved: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values for a row of a table: the `metrics`, the counts, and any other metric that is compared."""
        overall = self.overall(saved)
        counts = [name for name, value in overall.items() if isinstance(value, int)]
        return {name: overall[name] for name in (*saved["metrics"], *counts, *(self.compared or ()))}

    def of_class(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Return the metrics and the counts in a class's row."""
        names = self._names
        return {key: value for key, value in row.items() if key in names or (isinstance(value, int) and key != "id")}

    @cached_property
    def _names(self) -> set[str]:
        return {each.name for each in self.declared}


@dataclass(frozen=True, eq=False)
class Summary:
    """The values of some metrics."""

    overall: dict[str, float | None]
    per_class: dict[str, Floats]
    """The same metrics by label, NaN where undefined."""


def value_of(summary: Summary, metric: str, label: int | None = None) -> float | None:
    """Read an overall metric, or a class's. None if it is undefined or was not computed."""
    if label is None:
        return summary.overall.get(metric)
    value = summary.per_class[metric][label] if metric in summary.per_class else math.nan
    return None if math.isnan(value) else float(value)
