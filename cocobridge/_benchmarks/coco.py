"""pycocotools."""

from collections.abc import Sequence

from cocobridge._benchmarks.benchmark import Benchmark, Keys, spell
from cocobridge._engine.geometry import Geometry


class Coco(Benchmark):
    name = "coco"
    aliases = ("pycocotools",)
    checked = (2, 0, 11)
    has_own_keys = False
    key_precedence = 1

    def reported_keys(self, geometry: Geometry, paths: Sequence[str] = ()) -> Keys:
        return spell("mAP{}", " 50 75 50-95", ("AP", "AP50", "AP75", "AP")) | self.keys(geometry)
