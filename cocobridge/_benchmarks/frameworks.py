"""The figures that a framework gives: which they are, and under its own keys and scale."""

from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._benchmarks.keys import class_key, computes, keys_of, scale_of
from cocobridge._benchmarks.peak import smoothed_peak
from cocobridge._benchmarks.presets import parse_name
from cocobridge._detection.result import AVERAGES, Result
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.summary import Metric, Summary, metrics_of, summarise, value_of
from cocobridge._engine.sweep import sweep
from cocobridge._engine.verdicts import verdicts_of
from cocobridge._model.errors import InputWarning
from cocobridge._model.options import IouType

_CHECKED = {
    "coco": (2, 0, 11),
    "detectron2": (0, 6, 0),
    "mmdet": (3, 3, 0),
    "torchmetrics": (1, 9, 0),
    "supervision": (0, 34, 1),
    "libreyolo": (1, 6, 0),
    "sahi": (0, 12, 8),
}
"""The release that each framework's only rules were compared with."""


def averages_of(curves: Curves, framework: str, iou_type: IouType) -> Summary:
    """Compute the framework's APs and ARs. A class's AP is under the general cap, as frameworks tabulate it."""
    rules = curves.matches.rules
    metrics = {name: metric for name, metric in metrics_of(rules, iou_type).items() if computes(framework, name)}
    if framework == "sahi":
        metrics |= {f"AP50{size[0]}": Metric(True, 0.5, size, rules.max_dets) for size in ("small", "medium", "large")}
    classes = len(curves.matches.gt.classes)
    summary = summarise(curves, rules, metrics, classes)
    if rules.headline_max_dets and "AP" in metrics:
        summary.per_class.update(
            summarise(curves, rules, {"AP": Metric(True, None, "all", rules.max_dets)}, classes).per_class
        )
    return summary


def figures_of(curves: Curves, framework: str, iou_type: IouType) -> Summary:
    """Add Ultralytics' "precision", "recall" and "pr_confidence" to `averages_of`."""
    summary = averages_of(curves, framework, iou_type)
    if framework == "ultralytics":
        peak, present = smoothed_peak(curves), curves.objects[0] > 0
        for name, values in (("precision", peak.precision), ("recall", peak.recall)):
            summary.per_class[name] = values
            summary.overall[name] = float(values[present].mean()) if present.any() else None
        summary.overall["pr_confidence"] = peak.confidence if present.any() else None
    return summary


def as_framework(result: Result, curves: Curves) -> Result:
    """Blank what the framework of `result.rules` does not compute, and add what it does under its own keys."""
    framework, _ = parse_name(result.rules)
    figures = figures_of(curves, framework, result.iou_type)
    rows = result.to_dict()["per_class"]
    for label, row in enumerate(rows):
        row.update({name: None for name in AVERAGES if not computes(framework, name)})
        if framework == "ultralytics":
            row.update({f"framework_{r}": value_of(figures, r, label) for r in ("precision", "recall")})
    standard = keys_of("coco", result.iou_type)
    metrics = {
        name: value if computes(framework, name) else None
        for name, value in result.metrics.items()
        if name in standard or computes(framework, name)
    }
    own = _own_keys(result, figures, rows)
    if (framework, result.iou_type) == ("libreyolo", "bbox"):
        own["metrics/best_conf"], own["metrics/best_conf_f1"] = _best_pooled_f1(curves.matches)
    return replace(result, metrics=metrics, framework_metrics=own, _classes=rows)


def caveats(name: str, iou_type: IouType) -> list[InputWarning]:
    """Warn where the rules called `name` may not give that framework's figure."""
    framework, version = parse_name(name)
    found = []
    if version and version != _CHECKED.get(framework, version):
        checked = ".".join(map(str, _CHECKED[framework]))
        message = (
            f"{name} is scored by the rules of {framework} {checked}, the only release that they were run against."
        )
        found.append(InputWarning("unchecked-version", message))
    if framework == "ultralytics" and iou_type == "segm":
        message = (
            "Ultralytics redraws the ground truth's polygons in its network's frame, where overlapping masks hide each "
            "other. These are its rules on the masks as given, so its own mask figures can differ by several points."
        )
        found.append(InputWarning("masks-redrawn", message))
    return found


def _best_pooled_f1(matches: Matches) -> tuple[float | None, float | None]:
    """Return the score threshold with the best micro F1 at IoU 0.5 among the detections under the cap, and that F1."""
    verdicts, ranking = verdicts_of(matches), matches.ranking
    kept = np.zeros(len(ranking.rows), dtype=bool)
    kept[ranking.rows] = ranking.rank < matches.rules.cap
    capped = replace(verdicts, true=verdicts.true & kept, false=verdicts.false & kept)
    pooled = sweep(Matcher(matches.gt, matches.detections), capped)
    row = pooled.best()
    return (None, None) if row is None else (float(pooled.score[row]), float(pooled.f1[row]))


def _own_keys(result: Result, figures: Summary, rows: list[dict[str, Any]]) -> dict[str, Any]:
    framework, version = parse_name(result.rules)
    values = {key: figures.overall[name] for key, name in keys_of(framework, result.iou_type).items()}
    if per_class := class_key(framework, result.iou_type):
        values |= {per_class[0].format(row["name"]): row[per_class[1]] for row in rows}
    own: dict[str, Any] = {key: value and value * scale_of(framework) for key, value in values.items()}
    if framework == "torchmetrics":
        for key, column in (("map_per_class", "AP"), (f"mar_{result.max_dets}_per_class", "AR"), ("classes", "id")):
            own[key] = [row[column] for row in rows]
    if framework == "ultralytics":
        if result.iou_type == "bbox" and (version is None or version >= (8, 3, 253)):  # Before, it held some mAP50.
            own["fitness"] = figures.overall["AP"]
        own["pr_confidence"] = figures.overall["pr_confidence"]
    return own
