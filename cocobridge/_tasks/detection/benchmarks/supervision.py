"""supervision's `MeanAveragePrecision`."""

from cocobridge._engine.geometry import AP_NAMES, Geometry
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, keys_like
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


class Supervision(Benchmark):
    name = "supervision"
    iou_types = ("bbox", "segm")
    checked = (0, 34, 1)
    base_rules = Rules(detection_area="mask")
    computed = AP_NAMES
    report_format = ReportFormat(keys=lambda own, *_: keys_like("{}", "small medium large", AP_NAMES[3:]) | own)

    def keys(self, geometry: Geometry) -> Keys:
        return keys_like("{}", "map50_95 map50 map75 small_objects medium_objects large_objects", AP_NAMES)
