"""torchmetrics' `MeanAveragePrecision`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.metric import Summary
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import AP_NAMES, AR_NAMES, Geometry
from cocobridge._engine.rules import Rules, Scope, Selection, float32_grid
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, keys_like
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


def _without_empty_images(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    empty = np.bincount(gt.image, minlength=len(gt.images)) == 0
    return scope._replace(dropped=scope.dropped | empty[detections.image])


_FOR_MASKS = Selection(
    "empty-images-skipped", "An image without objects is left out, with its false positives.", _without_empty_images
)


def _reported_keys(own: Keys, geometry: Geometry, paths: Sequence[str]) -> Keys:
    """With two IoU types at once, its keys start with the type."""
    return own | {f"{geometry.name}_{key}": metric for key, metric in own.items()}


class TorchMetrics(Benchmark):
    name = "torchmetrics"
    iou_types = ("bbox", "segm")
    checked = (1, 9, 0)
    base_rules = Rules(
        detection_area="mask", iou_thresholds=float32_grid(0.5, 0.95, 10), recall_grid=float32_grid(0, 1, 101)
    )
    report_format = ReportFormat(keys=_reported_keys)

    def rules_for(self, geometry: Geometry) -> Rules:
        return replace(self.base_rules, selections=(_FOR_MASKS,)) if geometry.shape == "masks" else self.base_rules

    def keys(self, geometry: Geometry) -> Keys:
        precisions = keys_like("{}", "map map_50 map_75 map_small map_medium map_large", AP_NAMES)
        return precisions | keys_like("mar_{}", "1 10 100 small medium large", AR_NAMES)

    def framework_metrics(self, metrics: Summary, curves: Curves, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        columns = {"map_per_class": "AP", f"mar_{curves.matches.rules.max_dets}_per_class": "AR", "classes": "id"}
        per_class = {key: [row[column] for row in rows] for key, column in columns.items()}
        return super().framework_metrics(metrics, curves, rows) | per_class
