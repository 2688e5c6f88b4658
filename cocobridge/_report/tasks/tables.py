"""The rows that are worth showing of a task's result."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._model.tables import records
from cocobridge._tasks.result import TaskResult

if TYPE_CHECKING:
    from cocobridge._tasks.comparison import TaskComparison

Row = dict[str, Any]


def figure(value: Any) -> str:
    """Write a cell. Errors such as abs_rel are small, so there are four decimals."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.4f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def classes(result: TaskResult) -> list[Row]:
    """Return the classes that are true or predicted somewhere."""
    met = {row[side] for row in records(result._tables.get("confusion", {})) for side in ("truth", "predicted")}
    return [row for row in records(result._tables.get("per_class", {})) if row["name"] in met]


def confusions(result: TaskResult, most: int) -> list[Row]:
    """Return the commonest mistakes of one class for another, each with its share of the true class."""
    rows = [row for row in records(result._tables.get("confusion", {})) if row["truth"] is not None]
    totals: dict[str, int] = {}
    for row in rows:
        totals[row["truth"]] = totals.get(row["truth"], 0) + row["count"]
    wrong = [row for row in rows if row["predicted"] not in (None, row["truth"])]
    wrong.sort(key=lambda row: -row["count"])
    return [row | {"share": row["count"] / totals[row["truth"]]} for row in wrong[:most]]


def worst_images(result: TaskResult, most: int) -> list[Row]:
    table, key = result._tables["per_image"], result._task.of_an_image
    order = np.argsort(-table[key] if key in result._task.errors else table[key], kind="stable")
    order = order[~np.isnan(table[key][order])][:most]
    return [_whole_rank(row) for row in records({name: column[order] for name, column in table.items()})]


def _whole_rank(row: Row) -> Row:
    if "rank" not in row:
        return row
    rank = int(row["rank"]) if math.isfinite(row["rank"]) else "not listed"
    return {key: value for key, value in row.items() if key != "top5"} | {"rank": rank}


def differences(comparison: "TaskComparison") -> list[Row]:
    return records(comparison._tables["differences"])


def changed_classes(comparison: "TaskComparison") -> list[Row]:
    """Return the classes that are clearly better or worse, the greatest loss first."""
    rows = [row for row in records(comparison._tables["per_class"]) if row["verdict"] in ("better", "worse")]
    return sorted(rows, key=lambda row: row["delta"])
