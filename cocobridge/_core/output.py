"""What every result shares: its JSON, and its look in a notebook."""

import json
import math
import pickle
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Decimal
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._core.advice import with_flags
from cocobridge._core.arrays import Floats
from cocobridge._core.errors import InputWarning
from cocobridge._core.findings import Finding, Note, notes_among, settle, warnings_among
from cocobridge._core.typesetting import as_latex, as_markdown

if TYPE_CHECKING:
    import pandas as pd

SCHEMA_VERSION = 1
"""The version of every command's JSON. Keys may be added without raising it."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Output:
    """The base class of what the public functions return. It can be pickled."""

    _findings: tuple[Finding, ...] = ()

    _SHOWN: ClassVar[tuple[str, ...]] = ("_overview",)
    """The DataFrames that a notebook shows."""

    def __post_init__(self) -> None:
        settle(self._findings)  # A result must never hold metrics together with a stop.

    @property
    def notes(self) -> tuple[Note, ...]:
        """The notes, which say how the input was read."""
        return notes_among(self._findings)

    @property
    def warnings(self) -> tuple[InputWarning, ...]:
        """The warnings about the input. The metrics are right for that input despite them."""
        return warnings_among(self._findings)

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with `--json`."""
        return payload(pickle.loads(pickle.dumps(self._body())), self._findings)  # A deep copy, many times faster.

    def to_json(self) -> str:
        """Return `to_dict()` as a JSON string."""
        return as_json(self.to_dict())

    def to_markdown(self) -> str:
        """Return the main tables as Markdown."""
        return "\n".join(map(as_markdown, self._main_tables()))

    def to_latex(self) -> str:
        """Return the main tables as LaTeX. They need the package booktabs."""
        return "\n".join(map(as_latex, self._main_tables()))

    def _main_tables(self) -> "list[pd.DataFrame]":
        """Leave out the tables and columns that are empty."""
        tables = (getattr(self, name).dropna(axis=1, how="all") for name in self._SHOWN)
        return [table for table in tables if len(table)]

    def _body(self) -> Mapping[str, Any]:
        """Return the command's own keys."""
        raise NotImplementedError

    @property
    def _overview(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([{key: value for key, value in self._body().items() if np.isscalar(value)}])

    def _repr_html_(self) -> str:
        from html import escape

        found = (f"{each.outcome.title()}: [{each.code}] {each.message}" for each in self._findings)
        lines = [repr(self).strip("<>"), *found]
        tables = self._main_tables() or [getattr(self, self._SHOWN[0])]
        return "".join(f"<p>{escape(line)}</p>" for line in lines) + "".join(
            table.to_html(index=False, float_format=three_places, na_rep="-") for table in tables
        )


def payload(body: Mapping[str, Any], findings: Sequence[Finding]) -> dict[str, Any]:
    """Put a command's own keys between those that every command's JSON has."""
    return {
        "schema_version": SCHEMA_VERSION,
        **body,
        "notes": [{"code": each.code, "message": with_flags(each.text)} for each in findings if each.outcome == "note"],
        "warnings": [warning.to_dict() for warning in warnings_among(findings)],
    }


def as_json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, indent=1, allow_nan=False, default=np.generic.item)  # Options may be NumPy's numbers.


def loggable(metrics: Mapping[tuple[str, ...], Any]) -> dict[str, float]:
    """Name each defined metric by its path, in characters that MLflow and TensorBoard accept. Names are unique."""
    flat: dict[str, float] = {}
    for path, value in metrics.items():
        name = "/".join(re.sub(r"[^\w .-]|^\.|\.$", "_", part)[:100] or "_" for part in path)
        while name in flat:
            name += "_"
        if defined(value) is not None:
            flat[name] = value
    return flat


def defined(value: Any) -> Any:
    """Turn NaN into None, and leave anything else."""
    return None if isinstance(value, float) and math.isnan(value) else value


def three_places(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.3f}"


def threshold_text(threshold: float | Mapping[str, float], scores: Floats | None = None) -> str:
    """Format a score threshold so that typing it back keeps the same detections, which plain rounding might not.

    If all the `scores` are given, it gets the fewest decimals that achieve this, but at least two. Otherwise it is
    written in full.
    """
    if isinstance(threshold, Mapping):
        return "per class"
    exact = repr(float(threshold))
    if scores is None or not abs(threshold) < 1e9:
        return exact
    below = scores[scores < threshold].max(initial=-np.inf)
    shorter = (float(Decimal(exact).quantize(Decimal(10) ** -places, ROUND_FLOOR)) for places in range(2, 16))
    return next((repr(each) for each in shorter if each > below), exact)
