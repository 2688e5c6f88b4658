"""The rows that are worth showing of a result, for the terminal and the pages."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cocobridge._core.result import Result
from cocobridge._core.tables import records

Row = dict[str, Any]

_MATRIX = 20


def figure(value: Any) -> str:
    """Write a cell. Errors such as abs_rel are small, so there are four decimals."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    return f"{value:.4f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)


def headlines(results: Mapping[str, Result]) -> list[Row]:
    return [{"run": name, **each.metrics} for name, each in results.items()]


def classes(result: Result) -> list[Row]:
    """Return the classes that are true or predicted somewhere, as far as their counts tell."""
    rows = result._classes
    counts = [key for row in rows[:1] for key, value in row.items() if type(value) is int and key != "id"]
    return [row for row in rows if not counts or any(row[key] for key in counts)]


def slices(result: Result, scored: Sequence[Mapping[str, Any]]) -> list[Row]:
    """Return a row for each slice, with the interval of its headline."""
    declared, rows = result._metric_set, []
    for each in scored:
        low, high = each["intervals"][declared.headline] or (None, None)
        row = {"slice": f"{each['by']}={each['value']}", f"{declared.unit}s": each[f"{declared.unit}s"]}
        rows.append(row | {declared.headline: None, "low": low, "high": high} | each["metrics"])
    return rows


def worst(result: Result, most: int) -> list[Row]:
    """Rank the images by the task's metric for one, which may be infinite."""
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
    """Return the commonest mistakes of one class for another, each with its share of the true class."""
    cells = records(result._tables.get("confusion", {}))
    totals = _true_counts(cells)
    wrong = [row for row in cells if row["truth"] is not None and row["predicted"] not in (None, row["truth"])]
    wrong.sort(key=lambda row: -row["count"])
    return [row | {"share": row["count"] / totals[row["truth"]]} for row in wrong[:most]]


def matrix(result: Result) -> dict[str, Any] | None:
    """Keep the classes with the most errors. Each cell has its count, and its share of all of the true class."""
    listed = records(result._tables.get("confusion", {}))
    cells = {(row["truth"], row["predicted"]): row["count"] for row in listed}
    totals, errors = _true_counts(listed), Counter[str | None]()
    for (truth, predicted), count in cells.items():
        if truth != predicted:
            errors.update({truth: count, predicted: count})
    met = [row["name"] for row in classes(result)]
    kept = set(sorted(met, key=lambda name: -errors[name])[:_MATRIX])
    names = [name for name in met if name in kept]
    columns = [*names, None] if any(predicted is None for _, predicted in cells) else names
    rows = [
        (truth, [(count := cells.get((truth, each), 0), count / totals[truth]) for each in columns])
        for truth in (*names, None)
        if truth in totals
    ]
    return {"columns": columns, "rows": rows, "hidden": len(met) - len(names)} if cells else None


def _true_counts(cells: Sequence[Row]) -> Counter[str | None]:
    totals = Counter[str | None]()
    for row in cells:
        totals[row["truth"]] += row["count"]
    return totals
