"""How the metrics of runs on one ground truth differ, with a paired bootstrap."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._commands.bootstrap import FEWEST_UNITS, interval, resample
from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.result import Result
from cocobridge._core.tables import Table, pick, stack
from cocobridge._core.task import Run, Scores

_ROUNDING = 1e-12


class _Cells:
    """What is compared, in one order for all runs: the overall metrics, and then each metric of each class."""

    def __init__(self, results: Sequence[Result], metrics: Sequence[str], *, per_class: bool) -> None:
        self.metrics, self._declared = metrics, results[0]._metric_set
        columns = results[0]._tables.get("per_class", {}) if per_class else {}
        only = self._declared.per_class_metric
        self.class_metrics = [name for name in ([only] if only else metrics) if name in columns]
        self._key = self._declared.class_columns[0]
        self.classes = {row[self._key]: row for each in results if columns for row in each._classes}

    def names(self) -> Table:
        blank: Mapping[str, Any] = {}
        rows = [blank] * len(self.metrics) + list(self.classes.values()) * len(self.class_metrics)
        metrics = [*self.metrics, *(name for name in self.class_metrics for _ in self.classes)]
        identity = {column: pick([row.get(column) for row in rows]) for column in self._declared.class_columns}
        return identity | {"metric": pick(metrics)}

    def values(self, result: Result) -> Floats:
        overall, table = result._overall, result._tables.get("per_class", {})
        scores = Scores(
            {name: np.array([overall[name]], np.float64) for name in self.metrics},
            {name: table[name][None].astype(np.float64) for name in self.class_metrics},
        )
        return np.asarray(self.arranged(result, scores, 1)[0])

    def arranged(self, result: Result, scores: Scores, sets: int) -> Floats:
        """Return the scores by set and cell, with NaN for a metric or a class that they lack."""
        blank, rows = np.full((sets, 1), np.nan), self._rows(result)
        columns = [scores.overall.get(name, blank) for name in self.metrics]
        for name in self.class_metrics:
            own = scores.per_class.get(name)
            columns.append(blank.repeat(len(rows), axis=1) if own is None else np.hstack([own, blank])[:, rows])
        return np.column_stack(columns)

    def support(self, run: Run) -> Ints:
        """Count the units that each cell rests on."""
        *by_class, overall = run.support().tolist()
        classes = np.array([*by_class, 0])[self._rows(run.result)]
        return np.concatenate([np.full(len(self.metrics), overall), np.tile(classes, len(self.class_metrics))])

    def _rows(self, result: Result) -> Ints:
        """Find each class in a run's own table, or give -1."""
        own = result._tables["per_class"][self._key].tolist() if self.classes else []
        rows = {key: row for row, key in enumerate(own)}
        return np.array([rows.get(key, -1) for key in self.classes], dtype=np.int64)


def differences(
    runs: Mapping[str, Run], metrics: Sequence[str], resamples: int, seed: int, *, per_class: bool = True
) -> tuple[Table, Table]:
    """Set each later run against the first. Returns a row per run and metric, and the same for each class."""
    results = [run.result for run in runs.values()]
    cells, declared = _Cells(results, metrics, per_class=per_class), results[0]._metric_set
    names, support = cells.names(), cells.support(next(iter(runs.values())))
    sign = np.array([-1 if declared.lower_is_better(name) else 1 for name in names["metric"]])
    drawn = resample(list(runs.values()), resamples, seed) if resamples else []
    samples = [cells.arranged(result, scores, resamples) for result, scores in zip(results, drawn, strict=False)]
    before, tables = cells.values(results[0]), []
    for number, name in enumerate(list(runs)[1:], 1):
        values, bounds = cells.values(results[number]), np.full((2, len(before)), np.nan)
        with np.errstate(invalid="ignore"):  # Two infinite values have no difference.
            delta = values - before
            for units in set(support.tolist()) if samples else ():
                alike = support == units
                bounds[:, alike] = interval(samples[number][:, alike] - samples[0][:, alike], units)
        low, high = np.where(np.isnan(delta), np.nan, bounds)
        least, most = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
        numbers = {"baseline": before, "value": values, "delta": delta, "low": low, "high": high}
        verdict = _verdicts(sign * delta, least, most, support < FEWEST_UNITS)
        tables.append({"run": pick([name] * len(delta)), **names, **numbers, "verdict": verdict})
    table, is_overall = stack(tables), np.tile(np.arange(len(before)) < len(metrics), len(tables))
    overall = {key: column[is_overall] for key, column in table.items() if key not in declared.class_columns}
    return overall, {key: column[~is_overall] for key, column in table.items()}


def _verdicts(gain: Floats, low: Floats, high: Floats, few_units: Bools) -> NDArray[Any]:
    fits = {
        "undefined": np.isnan(gain),
        "not tested": np.isnan(low),
        "same": np.abs([gain, low, high]).max(axis=0) < _ROUNDING,
        "too few images": few_units,
        "better": (low > _ROUNDING) & (gain > 0),
        "worse": (high < -_ROUNDING) & (gain < 0),
    }
    return np.select(list(fits.values()), list(fits), "no clear difference").astype(object)
