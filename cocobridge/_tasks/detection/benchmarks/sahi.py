"""SAHI's `coco evaluate`."""

from cocobridge._engine.geometry import AP_NAMES, Geometry
from cocobridge._engine.rules import Rules
from cocobridge._engine.summary import Readout
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, keys_like
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


class Sahi(Benchmark):
    name = "sahi"
    iou_types = ("bbox", "segm")
    checked = (0, 12, 8)
    base_rules = Rules(max_dets=500)
    report_format = ReportFormat(log_pattern=r"(bbox|segm)_mAP50\b|IoU=0.50 +\| area= ?small")
    computed = AP_NAMES

    def metrics(self, rules: Rules, geometry: Geometry) -> dict[str, Readout]:
        by_size = {f"AP50{size[0]}": Readout(True, 0.5, size, rules.max_dets) for size in ("small", "medium", "large")}
        return super().metrics(rules, geometry) | by_size

    def keys(self, geometry: Geometry) -> Keys:
        metrics = (*AP_NAMES, "AP50s", "AP50m", "AP50l")
        return keys_like(f"{geometry.name}_{{}}", "mAP mAP50 mAP75 mAP_s mAP_m mAP_l mAP50_s mAP50_m mAP50_l", metrics)
