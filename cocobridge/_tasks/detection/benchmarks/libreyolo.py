"""LibreYOLO's validators, which follow COCO's rules under Ultralytics' keys, except for rotated boxes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core.findings import Finding
from cocobridge._core.metric import Summary
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import AP_NAMES, AR_NAMES, Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import COCO_SIZES, Rules
from cocobridge._engine.sweep import sweep
from cocobridge._engine.verdicts import verdicts_of
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, add_class_mean, keys_like
from cocobridge._tasks.detection.benchmarks.rectangles import CLIPPED, FITTED, WITHOUT_FLAT, undecided_rectangles
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

_MISNAMED = "precision recall mAP50 mAP50-95", ("AP", "AR100", "AP50", "AP")
_ROTATED_KEYS = _MISNAMED[0], ("precision", "recall", "AP50", "AP")
_SUMMARY = keys_like(
    "metrics/{}",
    "mAP50-95 mAP50 mAP75 mAP_small mAP_medium mAP_large AR1 AR10 AR100 AR_small AR_medium AR_large",
    AP_NAMES + AR_NAMES,
)
_KEYS = {
    "bbox": keys_like("metrics/{}(B)", *_MISNAMED) | keys_like("metrics/{}", *_MISNAMED) | _SUMMARY,
    "segm": keys_like("metrics/{}(M)", *_MISNAMED) | _SUMMARY,
    "keypoints": keys_like(
        "metrics/keypoints_{}",
        "mAP50-95 mAP50 mAP75 mAP_M mAP_L AR50-95 AR50 AR75 AR_M AR_L",
        ("AP", "AP50", "AP75", "APm", "APl", "AR", "AR50", "AR75", "ARm", "ARl"),
    ),
    "obb": keys_like("metrics/{}(OBB)", *_ROTATED_KEYS)
    | keys_like("metrics/{}", *_ROTATED_KEYS)
    | {"metrics/mAP75": "AP75"},
}


def _grid_for_float32() -> tuple[float, ...]:
    """LibreYOLO rounds recall to float32. Return the lowest recall that then reaches each of COCO's 101 thresholds."""
    grid = np.array(Rules().recall_grid)
    nearest = grid.astype(np.float32)
    above = np.where(nearest >= grid, nearest, np.nextafter(nearest, np.float32(2)))
    return tuple(((above.astype(float) + np.nextafter(above, np.float32(0))) / 2).tolist())


_ROTATED = Rules(
    iou_thresholds=tuple(percent / 100 for percent in range(50, 100, 5)),
    size_ranges=COCO_SIZES[:1],
    preparations=(CLIPPED, FITTED),
    float32_iou=True,
    crowds="drop",
    difficult="count",
    selections=(WITHOUT_FLAT,),
    second_choice=False,
    equal_iou="first",
    max_dets=None,
    recall_grid=_grid_for_float32(),
)


def _reported_keys(own: Keys, geometry: Geometry, paths: Sequence[str]) -> Keys:
    """When a report also has mask metrics, the keys without a suffix hold those, and not the box metrics."""
    if geometry.shape == "boxes" and any(path.endswith("(M)") for path in paths):
        return {key: metric for key, metric in own.items() if key.endswith("(B)")}
    return {"mAP": "AP"} | own


class LibreYolo(Benchmark):
    name = "libreyolo"
    iou_types = ("bbox", "segm", "keypoints", "obb")
    checked = (1, 6, 0)
    base_rules = Rules(detection_area="keypoints")
    report_format = ReportFormat(
        keys=_reported_keys, misleading_key=("precision", "LibreYOLO's precision is AP, and its recall is AR100.")
    )

    def rules_for(self, geometry: Geometry) -> Rules:
        return _ROTATED if geometry.shape == "rotated boxes" else self.base_rules

    def summarise(self, curves: Curves) -> Summary:
        """For rotated boxes, add precision and recall: the class means at IoU 0.5, with every detection."""
        summary, matches = self.averages(curves), curves.matches
        if matches.geometry.shape == "rotated boxes":
            points, objects = curves.points(0, matches.rules.max_dets), curves.objects[0]
            true, false = np.diff(points.starts)[: len(objects)], points.all_false_positives[: len(objects)]
            add_class_mean(summary, "precision", true / np.maximum(true + false, 1), curves)
            add_class_mean(summary, "recall", true / np.maximum(objects, 1), curves)
        return summary

    def keys(self, geometry: Geometry) -> Keys:
        return _KEYS[geometry.name]

    def framework_metrics(self, metrics: Summary, curves: Curves, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        own = super().framework_metrics(metrics, curves, rows)
        if curves.matches.geometry.shape == "boxes":
            own["metrics/best_conf"], own["metrics/best_conf_f1"] = _best_pooled_f1(curves)
        return own

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        return undecided_rectangles(matcher, rules)


def _best_pooled_f1(curves: Curves) -> tuple[float | None, float | None]:
    """Return the score threshold with the best micro F1 at IoU 0.5 among the detections under the cap, and that F1."""
    matches = curves.matches
    verdicts, kept = verdicts_of(matches), matches.ranking.within(matches.rules.cap)
    pooled = sweep(matches.detections, replace(verdicts, true=verdicts.true & kept, false=verdicts.false & kept))
    row = pooled.best()
    return (None, None) if row is None else (float(pooled.score[row]), float(pooled.f1[row]))
