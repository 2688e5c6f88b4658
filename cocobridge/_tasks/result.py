"""The result of one evaluation of a task other than detection."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._model.output import loggable, three_places
from cocobridge._model.tables import Table, Tabular, frame, records
from cocobridge._tasks.state import Tally

if TYPE_CHECKING:
    import pandas as pd

    from cocobridge._tasks.base import ImageTask


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaskOutput(Tabular):
    """JSON has no infinity, so there an infinite figure is null, as an undefined one is."""

    task: str

    def _body(self) -> Mapping[str, Any]:
        def rows(table: Table) -> list[dict[str, Any]]:
            floats = {key: np.where(np.isinf(c), np.nan, c) for key, c in table.items() if c.dtype.kind == "f"}
            return records(table | floats)

        return {**_finite(dict(self._values)), **{name: rows(table) for name, table in self._tables.items()}}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TaskResult(TaskOutput):
    """The figures of one run, overall, per class and per image."""

    rules: str
    """Whose conventions were followed."""
    metrics: dict[str, float | None]
    """By name, and None where undefined. Shares are fractions from 0 to 1."""
    _task: "ImageTask[Any]"
    _tally: Tally

    _SHOWN: ClassVar = ("_overview", "per_class")

    @property
    def per_class(self) -> "pd.DataFrame":
        """A row per class, with NaN where undefined. Empty for depth and restoration."""
        return frame(self._tables.get("per_class", {}))

    @property
    def per_image(self) -> "pd.DataFrame":
        """A row per image, in the order of their names."""
        return frame(self._tables["per_image"])

    @property
    def confusion(self) -> "pd.DataFrame":
        """A row for each `truth` and `predicted` class that met, with their `count`. No class is a missing value."""
        return frame(self._tables.get("confusion", {}))

    @property
    def passed(self) -> bool:
        """False if a figure fails `require`, or is worse than the baseline's by more than `max_drop`."""
        return bool(self._values.get("passed", True))

    @property
    def gates(self) -> list[dict[str, Any]]:
        """A verdict for each figure that was judged: its `subject`, `metric`, `value`, `passed` and a `message`."""
        return [dict(each) for each in self._values.get("gates", ())]

    def flat(self, *, per_class: bool = False) -> dict[str, float]:
        """Return the finite figures as `{name: number}`, for loggers. `per_class` adds each class's main figure."""
        figures: dict[tuple[str, ...], Any] = {(name,): value for name, value in self.metrics.items()}
        if per_class and (table := self._tables.get("per_class")):
            key = self._task.of_a_class
            figures |= {("class", row["name"], key): row[key] for row in records(table)}
        return loggable({path: _finite(value) for path, value in figures.items()})

    @property
    def _overview(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([self.metrics], dtype=float)

    def __repr__(self) -> str:
        figures = ", ".join(f"{name} {three_places(value)}" for name, value in list(self.metrics.items())[:3])
        return f"<TaskResult {self.task}, {self.rules} rules: {figures}>"


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    return [_finite(each) for each in value] if isinstance(value, list | tuple) else value
