"""What the figures and the page show of each run, gathered from the other commands' results."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from cocobridge._api.diff import diff_framework, diff_operating_point
from cocobridge._api.errors import Errors, find_errors
from cocobridge._api.evaluate import score
from cocobridge._benchmarks.frameworks import caveats
from cocobridge._benchmarks.presets import names_for, parse_name, preset
from cocobridge._detection.loading import Inputs
from cocobridge._detection.result import Result
from cocobridge._detection.several import NamedInputs
from cocobridge._detection.tuning.goal import bin_edges
from cocobridge._engine.matching import Matcher
from cocobridge._engine.operating_point import ScoreThreshold, thresholds_by_label
from cocobridge._engine.regrouping import precision_at
from cocobridge._engine.sweep import Sweep, sweep
from cocobridge._engine.verdicts import Verdicts, judge
from cocobridge._model.arrays import Bools, Floats
from cocobridge._model.errors import InputWarning
from cocobridge._model.options import IouType
from cocobridge._model.tables import Table, records

COLOURS = ("#2563eb", "#d97706", "#9333ea", "#0891b2", "#db2777", "#65a30d", "#78350f", "#475569")
"""Of runs, in order. None is the colour of a true or a false positive."""

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class RunView:
    """Each part is computed when it is first asked for."""

    name: str
    colour: str
    inputs: Inputs
    score_threshold: ScoreThreshold
    iou_threshold: float
    max_dets: int | None
    framework: str | None
    """The rules that were asked for, or those of the framework that made the run."""

    @property
    def against(self) -> str:
        """Where the waterfall leads. Without a framework, to the rules that differ most often from COCO's."""
        return self.framework or "ultralytics"

    @property
    def matcher(self) -> Matcher:
        return self.inputs.matcher

    @property
    def verdicts(self) -> Verdicts:
        return judge(self.matcher, self.iou_threshold)

    @cached_property
    def kept(self) -> Bools:
        """Marks the detections that reach their score threshold."""
        return self.matcher.detections.reaching(thresholds_by_label(self.score_threshold, self.matcher.gt.classes))

    @cached_property
    def result(self) -> Result:
        return score(self.inputs, self.score_threshold, self.iou_threshold, max_dets=self.max_dets)

    @property
    def classes(self) -> list[Row]:
        """By label, as in `evaluate`'s JSON."""
        return self.result._classes

    @cached_property
    def errors(self) -> Errors:
        return find_errors(self.inputs, self.score_threshold, self.iou_threshold, max_dets=self.max_dets)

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
    def sweep(self) -> Sweep:
        return sweep(self.matcher, self.verdicts)

    @cached_property
    def best(self) -> Row | None:
        """The score threshold with the best F1 on this very set, and that F1."""
        row = self.sweep.best()
        return None if row is None else {"score": float(self.sweep.score[row]), "f1": float(self.sweep.f1[row])}

    @cached_property
    def precision(self) -> Floats:
        """COCO's interpolated precision at the IoU threshold, by recall sample and label. NaN without objects."""
        return precision_at(self.matcher, preset("coco", self.matcher.iou_type, self.max_dets), self.iou_threshold)

    @cached_property
    def findings(self) -> list[Row]:
        views = diff_operating_point(self.inputs, self.score_threshold, self.iou_threshold, max_dets=self.max_dets)
        return views.findings

    @cached_property
    def waterfalls(self) -> dict[str, Row]:
        """The entries of a `Diff` for those of AP and AP50 that the framework computes."""
        metrics = diff_framework(self.inputs, self.against, max_dets=self.max_dets).metrics
        both = (name for name in ("AP", "AP50") if None not in (metrics[name]["standard"], metrics[name]["framework"]))
        return {name: metrics[name] for name in both}

    @property
    def causes(self) -> dict[str, str]:
        return {cause["id"]: cause["message"] for entry in self.waterfalls.values() for cause in entry["causes"]}

    @property
    def caveats(self) -> list[InputWarning]:
        return caveats(self.against, self.matcher.iou_type)


def view_runs(
    runs: Sequence[NamedInputs],
    iou_threshold: float,
    max_dets: int | None = None,
    frameworks: Sequence[str | None] = (None,),
) -> list[RunView]:
    """Where a run's entry in `frameworks` is None, the format of its predictions may tell."""
    return [
        RunView(
            run.name,
            colour,
            run.inputs,
            run.score_threshold,
            iou_threshold,
            max_dets,
            given or rules_of(run.inputs.matcher.detections.format, run.inputs.matcher.iou_type),
        )
        for run, colour, given in zip(runs, cycle(COLOURS), cycle(frameworks))
    ]


def rules_of(origin: str | None, iou_type: IouType) -> str | None:
    """Name the rules of a format or framework, if it has its own for this kind of overlap."""
    name = str(origin).lower()
    name = {"yolo": "ultralytics", "mmdetection": "mmdet", "voc": "voc12"}.get(name, name)
    return name if name != "coco" and name in {parse_name(each)[0] for each in names_for(iou_type)} else None


def score_range(runs: Sequence[RunView]) -> tuple[float, float]:
    """From 0 to 1, or wider if some run's scores need it."""
    edges = np.array([bin_edges(run.sweep.score) for run in runs])
    return float(edges.min()), float(edges.max())
