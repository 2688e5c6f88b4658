"""supervision's `MeanAveragePrecision`."""

from collections.abc import Sequence

from cocobridge._benchmarks.benchmark import Benchmark, Keys, spell
from cocobridge._engine.geometry import AP_NAMES, Geometry
from cocobridge._engine.rules import Rules


class Supervision(Benchmark):
    name = "supervision"
    iou_types = ("bbox", "segm")
    checked = (0, 34, 1)
    base_rules = Rules(detection_area="mask")

    def computes(self, metric: str) -> bool:
        return metric.startswith("AP")

    def keys(self, geometry: Geometry) -> Keys:
        return spell("{}", "map50_95 map50 map75 small_objects medium_objects large_objects", AP_NAMES)

    def reported_keys(self, geometry: Geometry, paths: Sequence[str] = ()) -> Keys:
        return spell("{}", "small medium large", AP_NAMES[3:]) | self.keys(geometry)
