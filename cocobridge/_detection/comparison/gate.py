"""The verdict of `compare --max-drop`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cocobridge._benchmarks.benchmark import Benchmark
from cocobridge._detection.comparison.bootstrap import METRICS
from cocobridge._model.errors import OptionError
from cocobridge._model.output import three_places
from cocobridge._model.tables import Table, records


@dataclass(frozen=True)
class Gate:
    """How far a metric may fall below the baseline's."""

    max_drop: float
    metrics: Sequence[str]

    def __post_init__(self) -> None:
        if not 0 <= self.max_drop < 1:
            raise OptionError(f"max_drop is {self.max_drop}; give a fraction from 0 to below 1: 0.01 is one point.")
        if not self.metrics or not set(self.metrics) <= set(METRICS):
            raise OptionError(f"gate is {', '.join(self.metrics)!r}; choose from {', '.join(METRICS)}.")

    @staticmethod
    def of(max_drop: float | None, metrics: Sequence[str] | None, benchmark: Benchmark) -> "Gate | None":
        if max_drop is None:
            if metrics is not None:
                raise OptionError("--gate is what --max-drop is to judge. Add --max-drop 0.01, or nothing can fail.")
            return None
        if metrics is None:
            return Gate(max_drop, (benchmark.headline, "f1"))
        return Gate(max_drop, [metrics] if isinstance(metrics, str) else metrics)

    def regressions(self, baseline: str, overall: Table) -> Iterator[dict[str, Any]]:
        """Judge the difference itself, whatever its interval. An undefined one fails."""
        for row in records(overall):
            run, metric, delta = row["run"], row["metric"], row["delta"]
            if metric in self.metrics and (delta is None or round(-delta, 12) > self.max_drop):
                values = f"{three_places(row['value'])} against {three_places(row['baseline'])} for {baseline}"
                fault = "cannot be compared" if delta is None else f"fell by {-delta:.4g}, more than {self.max_drop:g}"
                message = f"{metric} of {run} {fault} ({values})."
                yield {"code": "regression", "runs": [run, baseline], "metric": metric, "message": message}
