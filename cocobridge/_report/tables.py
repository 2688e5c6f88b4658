"""The rows of a result that are worth printing."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from cocobridge._core.result import Result
from cocobridge._core.tables import records

Row = dict[str, Any]


def classes(result: Result) -> list[Row]:
    """Return the classes that are true or predicted somewhere, as far as their counts tell."""
    return [row for row in result._classes if is_true_or_predicted(row)]


def is_true_or_predicted(row: Row) -> bool:
    """Say whether any count in a class's row is above 0. A row without counts always passes."""
    counts = [value for key, value in row.items() if type(value) is int and key != "id"]
    return not counts or any(counts)


def worst(result: Result, most: int) -> list[Row]:
    """Return the worst images by the task's per-image metric, which may be infinite."""
    declared = result._metric_set
    if not (key := declared.per_unit_metric):
        return []
    table = result._tables[f"per_{declared.unit}"]
    order = np.argsort(-table[key] if declared.lower_is_better(key) else table[key], kind="stable")
    order = order[~np.isnan(table[key][order])][:most]
    rows = records({name: column[order] for name, column in table.items() if name != "top5"})
    if key == "rank":
        return [row | {key: int(row[key]) if math.isfinite(row[key]) else "not listed"} for row in rows]
    return rows


def confusions(result: Result, most: int) -> list[Row]:
    """Return the most common confusions between two classes, each with its share of the true class."""
    cells = records(result._tables.get("confusion", {}))
    totals = _true_counts(cells)
    wrong = [row for row in cells if row["truth"] is not None and row["predicted"] not in (None, row["truth"])]
    wrong.sort(key=lambda row: -row["count"])
    return [row | {"share": row["count"] / totals[row["truth"]]} for row in wrong[:most]]


def _true_counts(cells: Sequence[Row]) -> Counter[str | None]:
    totals = Counter[str | None]()
    for row in cells:
        totals[row["truth"]] += row["count"]
    return totals
