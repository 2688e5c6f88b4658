"""Tables as named columns, and what the results that are made of tables share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Ints
from cocobridge._core.output import Output, defined

if TYPE_CHECKING:
    import pandas as pd

Table = dict[str, NDArray[Any]]
"""Columns of one length. An undefined number is NaN."""


def pick(values: Sequence[object], rows: Ints | slice = slice(None)) -> NDArray[np.object_]:
    """Make a column of ids or names, which stay the Python values that they are."""
    return np.array(values, dtype=object)[rows]


def stack(tables: Sequence[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def records(table: Table) -> list[dict[str, Any]]:
    """Return the rows as JSON takes them."""
    rows = zip(*(column.tolist() for column in table.values()), strict=True)
    return [dict(zip(table, map(defined, row), strict=True)) for row in rows]


def frame(table: Table) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(table).infer_objects()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tabular(Output):
    """A result whose JSON is some plain values followed by some tables."""

    _values: Mapping[str, Any]
    _tables: Mapping[str, Table] = field(default_factory=dict)

    def _plain(self) -> dict[str, Any]:
        """Return the values and the rows of the tables, with infinite metrics kept as the DataFrames have them."""
        return {**self._values, **{name: records(table) for name, table in self._tables.items()}}

    def _body(self) -> Mapping[str, Any]:
        return {**finite(dict(self._values)), **{name: records(finite(table)) for name, table in self._tables.items()}}


class Gated(Tabular):
    """A result that gates may have judged."""

    @property
    def passed(self) -> bool:
        """False if any gate has failed, such as a requirement in `require`."""
        return bool(self._values.get("passed", True))

    @property
    def gates(self) -> list[dict[str, Any]]:
        """One entry per metric that a gate checked, with its `subject`, `metric`, `value`, `passed` and `message`."""
        return [dict(each) for each in self._values.get("gates", ())]

    def _main_tables(self) -> "list[pd.DataFrame]":
        """Start with the gates that failed, so that the summary of a failed build says why."""
        failed = [each["message"] for each in self.gates if not each["passed"]]
        return [*([frame({"failed": pick(failed)})] if failed else []), *super()._main_tables()]


def finite(value: Any) -> Any:
    """Replace infinite metrics with None, because JSON cannot represent infinity."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, np.ndarray):
        return np.where(np.isinf(value), np.nan, value) if value.dtype.kind == "f" else value
    if isinstance(value, dict):
        return {key: finite(each) for key, each in value.items()}
    return [finite(each) for each in value] if isinstance(value, list | tuple) else value
