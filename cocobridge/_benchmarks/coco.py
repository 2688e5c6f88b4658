"""pycocotools."""

from collections.abc import Sequence

from cocobridge._benchmarks.benchmark import Benchmark, Keys
from cocobridge._engine.geometry import Geometry


class Coco(Benchmark):
    name = "coco"
    aliases = ("pycocotools",)
    checked = (2, 0, 11)
    has_own_keys = False
    key_precedence = 1

    def reported_keys(self, geometry: Geometry, paths: Sequence[str] = ()) -> Keys:
        return {"mAP": "AP", "mAP50": "AP50", "mAP75": "AP75", "mAP50-95": "AP"} | self.keys(geometry)
