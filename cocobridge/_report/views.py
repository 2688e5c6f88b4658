"""What the figures and the page show of each run, gathered from the other commands' results."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from cocobridge._benchmarks import benchmark_named, benchmark_of
from cocobridge._benchmarks.benchmark import Benchmark
from cocobridge._detection.diff.result import diff_framework, diff_operating_point
from cocobridge._detection.errors.result import Errors, find_errors
from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.tuning.goal import bin_edges
from cocobridge._engine.regrouping import precision_at
from cocobridge._engine.rules import Rules
from cocobridge._model.arrays import Floats
from cocobridge._model.errors import InputWarning
from cocobridge._model.tables import Table, records

COLOURS = ("#2563eb", "#d97706", "#9333ea", "#0891b2", "#db2777", "#65a30d", "#78350f", "#475569")
"""Of runs, in order. None is the colour of a true or a false positive."""

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class RunView:
    """Each part is computed when it is first asked for."""

    evaluation: Evaluation
    colour: str
    framework: Benchmark | None
    """The rules that were asked for, or those of the framework that made the run."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self.evaluation, name)

    @property
    def iou_threshold(self) -> float:
        return self.evaluation.scoring.iou_threshold

    @property
    def against(self) -> str:
        """Where the waterfall leads. Without a framework, to the rules that differ most often from COCO's."""
        own = self.evaluation.benchmark
        return (self.framework or own).label if self.framework or own.has_own_keys else "ultralytics"

    @property
    def classes(self) -> list[Row]:
        """By label, as in `evaluate`'s JSON."""
        return self.evaluation.result._classes

    @cached_property
    def errors(self) -> Errors:
        return find_errors(self.evaluation)

    @property
    def error_types(self) -> list[Row]:
        return records(self.errors._tables["types"])

    @property
    def per_image(self) -> Table:
        return self.errors._tables["per_image"]

    @cached_property
    def mix_ups(self) -> list[Row]:
        """The cells of the confusion matrix between two classes, largest first."""
        cells = records(self.errors._tables["confusion"])
        mixed = [cell for cell in cells if None not in cell.values() and cell["actual"] != cell["predicted"]]
        return sorted(mixed, key=lambda cell: -cell["count"])

    @cached_property
    def best(self) -> Row | None:
        """The score threshold with the best F1 on this very set, and that F1."""
        row = self.sweep.best()
        return None if row is None else {"score": float(self.sweep.score[row]), "f1": float(self.sweep.f1[row])}

    @cached_property
    def precision(self) -> Floats:
        """Precision at the IoU threshold, by COCO's recall samples and label. NaN without objects."""
        rules = replace(self.evaluation.rules, recall_grid=Rules().recall_grid, integration="samples")
        return precision_at(self.evaluation.matcher, rules, self.iou_threshold)

    @cached_property
    def findings(self) -> list[Row]:
        return diff_operating_point(self.evaluation).findings

    @cached_property
    def waterfalls(self) -> dict[str, Row]:
        """The entries of a `Diff` for those of AP and AP50 that the framework computes."""
        metrics = diff_framework(self.evaluation, benchmark_named(self.against)).metrics
        both = (name for name in ("AP", "AP50") if None not in (metrics[name]["standard"], metrics[name]["framework"]))
        return {name: metrics[name] for name in both}

    @property
    def causes(self) -> dict[str, str]:
        return {cause["id"]: cause["message"] for entry in self.waterfalls.values() for cause in entry["causes"]}

    @property
    def caveats(self) -> list[InputWarning]:
        return benchmark_named(self.against).caveats(self.evaluation.geometry)


def view_runs(runs: Sequence[Evaluation], frameworks: Sequence[Benchmark | None] = (None,)) -> list[RunView]:
    """Where a run's entry in `frameworks` is None, the format of its predictions may tell."""
    return [
        RunView(run, colour, given or benchmark_of(run.predictions.format, run.geometry))
        for run, colour, given in zip(runs, cycle(COLOURS), cycle(frameworks))
    ]


def score_range(runs: Sequence[RunView]) -> tuple[float, float]:
    """From 0 to 1, or wider if some run's scores need it."""
    edges = np.array([bin_edges(run.sweep.score) for run in runs])
    return float(edges.min()), float(edges.max())
