"""Detection's metrics, and the `Result` that holds them."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core.columns import Classes, GroundTruth, Images
from cocobridge._core.counts import ImageCounts, OperatingPoint
from cocobridge._core.findings import Finding
from cocobridge._core.metric import (
    COUNT_ERRORS,
    COUNTING,
    FRACTION,
    NOT_NEGATIVE,
    OVERALL,
    Group,
    Metric,
    MetricSet,
    error_metrics,
    fractions,
)
from cocobridge._core.result import Backend, Result
from cocobridge._core.tables import Table, pick
from cocobridge._engine.curves import Curves
from cocobridge._engine.fingerprint import fingerprint
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import CurveSource, Readout, metrics_of, summarise
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark

AVERAGES = ("AP", "AP50", "AP75", "AR")
"""Those of COCO's summary that each class has too."""
COUNTS = ("objects", "detections", "tp", "fp", "fn")
_RATES = (
    Metric("precision", True, FRACTION, is_often_undefined=True),
    *fractions("recall", "f1"),
    Metric("miss_rate", False, FRACTION),
    Metric("false_alarm_rate", False, FRACTION, is_often_undefined=True),
)
_AT_THE_OPERATING_POINT = (
    *_RATES,
    Metric("tp", True, NOT_NEGATIVE),
    *error_metrics("fp", "fn"),
    *(each._replace(name=f"macro_{each.name}", is_often_undefined=False) for each in _RATES),
    *COUNT_ERRORS,
)
_GROUPS = (OVERALL, Group("micro", ("fixed", "micro")), Group("macro", ("fixed", "macro"), "macro_"), COUNTING)


def metric_set(summary: Iterable[str], benchmark: Benchmark | None = None) -> MetricSet:
    """Declare the APs and ARs of a `summary`, the operating point's metrics, and the benchmark's own."""
    own = {each.name: each for each in (benchmark.own_metrics if benchmark else ())}
    headline = benchmark.headline if benchmark else "AP"
    averages = {name: Metric(name, True, FRACTION, name[:2], name[-1] in "sml") for name in (*summary, *AVERAGES)}
    return MetricSet(
        declared=(*(averages | own).values(), *_AT_THE_OPERATING_POINT),
        main=(headline, "f1"),
        compared=tuple(
            dict.fromkeys([*AVERAGES[:3], "precision", "recall", "f1", headline, *own, "MAE", "RMSE", "bias"])
        ),
        class_columns=("id", "name"),
        groups=_GROUPS,
        decimals=3,
    )


def build_result(
    curves: CurveSource,
    followed: Rules,
    geometry: Geometry,
    classes: Classes,
    counts: ImageCounts,
    *,
    images: Images,
    fixed: OperatingPoint,
    backend: Backend,
    findings: tuple[Finding, ...],
    values: Mapping[str, Any],
    rules: str = "coco",
) -> Result:
    """Summarise the curves, and set each class's averages beside its counts. `values` are further keys of the JSON."""
    readouts, by_class = metrics_of(followed, geometry), counts.by_class()
    # A class's AP is under the same cap as its AP50, even where the headline has its own.
    of_class = {
        "class AP": Readout(True, None, "all", followed.max_dets),
        "class AR": Readout(False, None, "all", followed.max_dets),
    }
    summary = summarise(curves, followed, readouts | of_class, len(classes))
    table: Table = {"id": pick(classes.ids), "name": pick(classes.names)}
    table |= {name: summary.per_class[f"class {name}" if f"class {name}" in of_class else name] for name in AVERAGES}
    table |= {name: np.array([getattr(each, name) for each in by_class], np.int64) for name in COUNTS}
    table |= {rate.name: np.array([getattr(each, rate.name) for each in by_class], np.float64) for rate in _RATES}
    about = {
        "eval_backend": backend._asdict(),
        "iou_type": geometry.name,
        "rules": rules,
        "max_dets": followed.max_dets,
    }
    return Result(
        task="detect",
        rules=rules,
        metrics={name: summary.overall[name] for name in readouts},
        _metric_set=metric_set(readouts),
        _operating_point=fixed,
        _in_truth=tuple(each.objects > 0 for each in by_class),
        _findings=findings,
        _values={**about, **values},
        _tables={"per_class": table},
    )._with_counts(counts, images)


def in_own_terms(result: Result, benchmark: Benchmark, curves: Curves) -> Result:
    """Blank the metrics that the benchmark does not compute, and add its own, under our names and under its keys."""
    summary, standard, table = benchmark.summarise(curves), curves.matches.geometry.summary, result._tables["per_class"]
    own, by_class = [each.name for each in benchmark.own_metrics], summary.per_class
    table = table | {name: table[name] * np.nan for name in AVERAGES if not benchmark.computes(name)}
    table |= {f"framework_{each.name}": by_class[each.name] for each in _RATES if each.name in by_class}
    table |= {name: by_class[name] for name in own if name in by_class}
    metrics = {
        name: value if benchmark.computes(name) else None
        for name, value in result.metrics.items()
        if name in standard or benchmark.computes(name)
    }
    metrics |= {name: summary.overall[name] for name in own}
    result = replace(result, metrics=metrics, _metric_set=metric_set(metrics, benchmark), _tables={"per_class": table})
    return replace(result, framework_metrics=benchmark.framework_metrics(summary, curves, result._classes))


def comparable_by(rules: Rules, geometry: Geometry, gt: GroundTruth | None) -> dict[str, Any]:
    """Return the keys of the JSON that, with the options, decide which results are comparable with this one."""
    caps = {"max_dets_per_image": rules.max_dets_per_image, "max_dets_per_class": rules.max_dets_per_class}
    return {
        **{name: cap for name, cap in caps.items() if cap},
        "iou_thresholds": [round(threshold, 6) for threshold in rules.iou_thresholds],
        "sigmas": None if geometry.sigmas is None else [round(float(sigma), 9) for sigma in geometry.sigmas],
        "ground_truth_hash": None if gt is None else fingerprint(gt, geometry),
    }
