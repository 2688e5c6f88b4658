"""Detectron2's `COCOEvaluator` and `RotatedCOCOEvaluator`."""

from cocobridge._engine.geometry import Geometry
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


class Detectron2(Benchmark):
    name = "detectron2"
    iou_types = ("bbox", "segm", "keypoints", "obb")
    checked = (0, 6, 0)
    base_rules = Rules(detection_area="mask")
    scale = 100
    report_format = ReportFormat(
        log_pattern=r"copypaste: Task|Evaluation results for (bbox|segm|keypoints)|\| +AP +\| +AP50 ", precedence=0
    )

    def keys(self, geometry: Geometry) -> Keys:
        return {f"{geometry.logged_as}/{name}": name for name in geometry.summary if name.startswith("AP")}

    def class_key(self, geometry: Geometry) -> tuple[str, str]:
        return f"{geometry.logged_as}/AP-{{}}", "AP"
