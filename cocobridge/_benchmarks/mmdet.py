"""MMDetection's `CocoMetric`."""

from collections.abc import Sequence

from cocobridge._benchmarks.benchmark import Benchmark, Keys, keys_like
from cocobridge._engine.geometry import AP_NAMES, Geometry
from cocobridge._engine.rules import Rules


class MMDetection(Benchmark):
    name = "mmdet"
    aliases = ("mmdetection",)
    iou_types = ("bbox", "segm")
    checked = (3, 3, 0)
    base_rules = Rules(detection_area="mask", max_dets=1000, headline_max_dets=100, recall_caps=(100, 300, 1000))
    log_mark = r"(bbox|segm)_mAP|maxDets=300 \].*\s+.*maxDets=1000 \]"
    misnomer = ("_precision", "MMDetection's <class>_precision is that class's AP.")
    misnames_classes = (
        "MMDetection put the wrong names on its class figures, as the categories are not listed in id order."
    )

    def computes(self, metric: str) -> bool:
        return metric not in ("AR1", "AR10")

    def keys(self, geometry: Geometry) -> Keys:
        return keys_like(f"coco/{geometry.name}_{{}}", "mAP mAP_50 mAP_75 mAP_s mAP_m mAP_l", AP_NAMES)

    def class_key(self, geometry: Geometry) -> tuple[str, str]:
        return "coco/{}_precision", "AP"

    def reported_class_key(self, geometry: Geometry, paths: Sequence[str]) -> tuple[str, str] | None:
        """The figures of masks overwrite those of boxes."""
        overwritten = geometry.shape != "masks" and any(path.endswith("segm_mAP") for path in paths)
        return None if overwritten else self.class_key(geometry)
