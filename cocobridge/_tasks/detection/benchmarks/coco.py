"""pycocotools."""

from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

_USUAL_KEYS = {"mAP": "AP", "mAP50": "AP50", "mAP75": "AP75", "mAP50-95": "AP"}


class Coco(Benchmark):
    name = "coco"
    aliases = ("pycocotools",)
    checked = (2, 0, 11)
    has_own_keys = False
    report_format = ReportFormat(precedence=1, keys=lambda own, *_: _USUAL_KEYS | own)
