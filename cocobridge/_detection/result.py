"""The result of one evaluation."""

import copy
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cocobridge._engine.operating_point import Counts, OperatingPoint
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import CurveSource, Metric, metrics_of, summarise
from cocobridge._model.arrays import Floats
from cocobridge._model.columns import Classes, GroundTruth
from cocobridge._model.errors import InputWarning
from cocobridge._model.fingerprint import fingerprint
from cocobridge._model.options import IouType

if TYPE_CHECKING:
    import pandas as pd

SCHEMA_VERSION = 1
"""Of every command's JSON. Keys may be added without raising it."""

AVERAGES = ("AP", "AP50", "AP75", "AR")
COUNTS = ("objects", "detections", "tp", "fp", "fn")
RATES = ("precision", "recall", "f1", "miss_rate", "false_alarm_rate")
CLASS_COLUMNS = ("id", "name", *AVERAGES, *COUNTS, *RATES)


def payload(body: Mapping[str, Any], warnings: Iterable[InputWarning]) -> dict[str, Any]:
    """Put a command's own keys between those that every command's JSON has."""
    return {"schema_version": SCHEMA_VERSION, **body, "warnings": [warning.to_dict() for warning in warnings]}


def as_json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, indent=1, allow_nan=False, default=np.generic.item)  # Options may be NumPy's numbers.


def defined(value: Any) -> Any:
    """Turn NaN into None, and leave anything else."""
    return None if isinstance(value, float) and math.isnan(value) else value


class Backend(NamedTuple):
    name: str
    version: str


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """AP and AR beside the operating point. Values are fractions from 0 to 1, and None where undefined."""

    metrics: dict[str, float | None]
    """COCO's summary by name: AP, AP50, AP75, APs, APm, APl, AR1, AR10, AR100, ARs, ARm, ARl."""
    fixed: OperatingPoint
    """Counts, precision, recall and F1 at the score and IoU threshold."""
    eval_backend: Backend
    """What computed AP and AR."""
    iou_type: IouType
    max_dets: int | None
    rules: str = "coco"
    """Whose way of computing AP and AR was followed. What that framework does not compute is None."""
    framework_metrics: dict[str, Any] | None = None
    """The same figures under that framework's own keys and on its own scale, unrounded. None under COCO's rules."""
    warnings: tuple[InputWarning, ...] = ()
    _classes: list[dict[str, Any]]
    _extras: dict[str, Any] = field(default_factory=dict)
    """Further keys of the JSON."""

    @property
    def per_class(self) -> "pd.DataFrame":
        """A row per class: AP, AP50, AP75 and AR beside its counts and rates, with NaN where undefined."""
        import pandas as pd

        extra = tuple(key for row in self._classes[:1] for key in row if key not in CLASS_COLUMNS)
        table = pd.DataFrame(self._classes, columns=list(CLASS_COLUMNS + extra))
        return table.astype(dict.fromkeys(AVERAGES + RATES + extra, float))

    def to_dict(self) -> dict[str, Any]:
        """Return what `cocobridge evaluate --json` prints."""
        body = {
            "eval_backend": self.eval_backend._asdict(),
            "iou_type": self.iou_type,
            "rules": self.rules,
            "max_dets": self.max_dets,
            **copy.deepcopy(self._extras),
            "metrics": dict(self.metrics),
            **({"framework_metrics": copy.deepcopy(self.framework_metrics)} if self.framework_metrics else {}),
            "fixed": self.fixed.to_dict(),
            "per_class": [dict(row) for row in self._classes],
        }
        return payload(body, self.warnings)

    def to_json(self) -> str:
        return as_json(self.to_dict())

    def __repr__(self) -> str:
        averages = ", ".join(f"{name} {three_places(self.metrics[name])}" for name in ("AP", "AP50", "AP75"))
        return f"<Result {self.iou_type}: {averages}; {describe_point(self.fixed)}>"

    def _repr_html_(self) -> str:
        from html import escape

        import pandas as pd

        lines = [describe_point(self.fixed), *(f"Warning: {warning}" for warning in self.warnings)]
        overall, classes = (
            table.to_html(index=False, float_format=three_places, na_rep="-")
            for table in (pd.DataFrame([self.metrics], dtype=float), self.per_class)
        )
        return overall + "".join(f"<p>{escape(line)}</p>" for line in lines) + classes


def build_result(
    curves: CurveSource,
    rules: Rules,
    iou_type: IouType,
    classes: Classes,
    by_class: list[Counts],
    fixed: OperatingPoint,
    backend: Backend,
) -> Result:
    """Summarise the curves, and set each class's averages beside its counts."""
    metrics = metrics_of(rules, iou_type)
    # A class's AP is under the same cap as its AP50, even where the headline has its own.
    of_class = {
        "class AP": Metric(True, None, "all", rules.max_dets),
        "class AR": Metric(False, None, "all", rules.max_dets),
    }
    summary = summarise(curves, rules, metrics | of_class, len(classes))
    averages = zip(
        *(summary.per_class[name].tolist() for name in ("class AP", "AP50", "AP75", "class AR")), strict=True
    )
    rows = [
        {"id": class_id, "name": name}
        | {key: defined(value) for key, value in zip(AVERAGES, values, strict=True)}
        | {key: getattr(counts, key) for key in COUNTS + RATES}
        for class_id, name, values, counts in zip(classes.ids, classes.names, averages, by_class, strict=True)
    ]
    overall = {name: summary.overall[name] for name in metrics}
    return Result(
        metrics=overall, fixed=fixed, eval_backend=backend, iou_type=iou_type, max_dets=rules.max_dets, _classes=rows
    )


def comparable_by(rules: Rules, iou_type: IouType, sigmas: Floats, gt: GroundTruth | None) -> dict[str, Any]:
    """Return the keys of the JSON that say, beside the options, which other results this one can be set against."""
    return {
        "iou_thresholds": [round(threshold, 6) for threshold in rules.iou_thresholds],
        "sigmas": [round(float(sigma), 9) for sigma in sigmas] if iou_type == "keypoints" else None,
        "ground_truth_hash": None if gt is None else fingerprint(gt, iou_type),
    }


def three_places(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.3f}"


def describe_thresholds(point: OperatingPoint) -> str:
    score = "each class's threshold" if isinstance(point.score_threshold, dict) else repr(point.score_threshold)
    return f"score >= {score}, IoU >= {point.iou_threshold:g}"


def describe_point(point: OperatingPoint) -> str:
    micro = point.micro
    return (
        f"micro F1 {three_places(micro.f1)} ({describe_thresholds(point)}; TP {micro.tp}, FP {micro.fp}, FN {micro.fn})"
    )
