"""The verdict of `compare --max-drop`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cocobridge._benchmarks.benchmark import Benchmark
from cocobridge._detection.comparison.bootstrap import METRICS
from cocobridge._model.errors import OptionError
from cocobridge._model.options import SHAPES, IouType
from cocobridge._model.output import three_places
from cocobridge._model.tables import Table, records


@dataclass(frozen=True)
class Gate:
    """How far a metric may fall below the baseline's."""

    max_drop: float
    metrics: Sequence[str]
    per_class: bool = True
    is_named: bool = True

    def __post_init__(self) -> None:
        if not 0 <= self.max_drop < 1:
            raise OptionError(f"max_drop is {self.max_drop}; give a fraction from 0 to below 1: 0.01 is one point.")
        if not self.metrics or not set(self.metrics) <= set(METRICS):
            raise OptionError(f"gate is {', '.join(self.metrics)!r}; choose from {', '.join(METRICS)}.")

    @staticmethod
    def of(
        max_drop: float | None, metrics: Sequence[str] | None, benchmark: Benchmark, per_class: bool | None = None
    ) -> "Gate | None":
        if max_drop is None:
            if metrics is not None or per_class:
                raise OptionError("--gate is what --max-drop is to judge. Add --max-drop 0.01, or nothing can fail.")
            return None
        if metrics is None:
            return Gate(max_drop, (benchmark.headline, "f1"), per_class is not False, is_named=False)
        given = metrics.split(",") if isinstance(metrics, str) else metrics
        spelt = {metric.lower(): metric for metric in METRICS}
        return Gate(max_drop, [spelt.get(word.strip().lower(), word) for word in given], per_class is not False)

    def under(self, benchmark: Benchmark) -> "Gate":
        """Judge the mAP of the rules that the files have chosen, unless the metrics were named."""
        return self if self.is_named else replace(self, metrics=(benchmark.headline, "f1"))

    def fails(self, delta: float | None) -> bool:
        """Judge the difference itself, whatever its interval. An undefined one fails."""
        return delta is None or round(-delta, 12) > self.max_drop

    def regressions(
        self, baseline: str, overall: Table, per_class: Table, output: IouType | None = None
    ) -> Iterator[dict[str, Any]]:
        """A class's figure that the baseline leaves undefined cannot fall."""
        classes = [row for row in records(per_class) if row["baseline"] is not None] if self.per_class else []
        for row in (*records(overall), *classes):
            if row["metric"] in self.metrics and self.fails(row["delta"]):
                yield of_output(regression(row, baseline, "fell", self.max_drop), output)


def of_output(verdict: dict[str, Any], output: IouType | None) -> dict[str, Any]:
    """Say that a verdict is about the masks or keypoints that a run has beside its boxes."""
    if output is None:
        return verdict
    return verdict | {"iou_type": output, "message": f"For the {SHAPES[output]}, {verdict['message']}"}


def regression(row: dict[str, Any], baseline: str, verb: str, most: float) -> dict[str, Any]:
    """Return the finding for a row of differences that failed."""
    run, metric, delta = row["run"], row["metric"], row["delta"]
    values = f"{three_places(row['value'])} against {three_places(row['baseline'])} for {baseline}"
    fault = "cannot be compared" if delta is None else f"{verb} by {abs(delta):.4g}, more than {most:g}"
    whose = run if row.get("name") is None else f"{row['name']} in {run}"
    message = f"{metric} of {whose} {fault} ({values})."
    return {"code": "regression", "runs": [run, baseline], "metric": metric, "message": message}
