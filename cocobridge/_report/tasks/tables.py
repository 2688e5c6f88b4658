"""The rows that are worth showing of a task's result. `saved` holds its tables, as its JSON does."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from cocobridge._tasks.result import TaskResult

Row = dict[str, Any]

_MATRIX = 20


def figure(value: Any) -> str:
    """Write a cell. Errors such as abs_rel are small, so there are four decimals."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.4f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def headlines(results: Mapping[str, TaskResult]) -> list[Row]:
    return [{"run": name, **each.metrics} for name, each in results.items()]


def classes(saved: Mapping[str, Any]) -> list[Row]:
    """Return the classes that are true or predicted somewhere."""
    met = {row[side] for row in saved.get("confusion", ()) for side in ("truth", "predicted")}
    return [row for row in saved.get("per_class", ()) if row["name"] in met]


def confusions(saved: Mapping[str, Any], most: int) -> list[Row]:
    """Return the commonest mistakes of one class for another, each with its share of the true class."""
    cells, totals = saved.get("confusion", ()), _true_counts(saved)
    wrong = [row for row in cells if row["truth"] is not None and row["predicted"] not in (None, row["truth"])]
    wrong.sort(key=lambda row: -row["count"])
    return [row | {"share": row["count"] / totals[row["truth"]]} for row in wrong[:most]]


def matrix(saved: Mapping[str, Any]) -> dict[str, Any] | None:
    """Keep the classes with the most errors. Each cell has its count, and its share of all of the true class."""
    cells = {(row["truth"], row["predicted"]): row["count"] for row in saved.get("confusion", ())}
    totals, errors = _true_counts(saved), Counter[str | None]()
    for (truth, predicted), count in cells.items():
        if truth != predicted:
            errors.update({truth: count, predicted: count})
    met = [row["name"] for row in classes(saved)]
    kept = set(sorted(met, key=lambda name: -errors[name])[:_MATRIX])
    names = [name for name in met if name in kept]
    columns = [*names, None] if any(predicted is None for _, predicted in cells) else names
    rows = [
        (truth, [(count := cells.get((truth, each), 0), count / totals[truth]) for each in columns])
        for truth in (*names, None)
        if truth in totals
    ]
    return {"columns": columns, "rows": rows, "hidden": len(met) - len(names)} if cells else None


def _true_counts(saved: Mapping[str, Any]) -> Counter[str | None]:
    totals = Counter[str | None]()
    for row in saved.get("confusion", ()):
        totals[row["truth"]] += row["count"]
    return totals
