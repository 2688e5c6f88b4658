"""MMDetection's `CocoMetric`."""

from collections.abc import Sequence

from cocobridge._engine.geometry import AP_NAMES, Geometry
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, keys_like
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


def _has_class_keys(geometry: Geometry, paths: Sequence[str]) -> bool:
    """The metrics of masks overwrite those of boxes."""
    return geometry.shape == "masks" or not any(path.endswith("segm_mAP") for path in paths)


class MMDetection(Benchmark):
    name = "mmdet"
    aliases = ("mmdetection",)
    iou_types = ("bbox", "segm")
    checked = (3, 3, 0)
    base_rules = Rules(detection_area="mask", max_dets=1000, headline_max_dets=100, recall_caps=(100, 300, 1000))
    report_format = ReportFormat(
        log_pattern=r"(bbox|segm)_mAP|maxDets=300 \].*\s+.*maxDets=1000 \]",
        has_class_keys=_has_class_keys,
        misleading_key=("_precision", "MMDetection's <class>_precision is that class's AP."),
        wrong_class_names=(
            "MMDetection put the wrong names on its per-class metrics, because the categories are not listed in "
            "id order."
        ),
    )

    def computes(self, metric: str) -> bool:
        return metric not in ("AR1", "AR10")

    def keys(self, geometry: Geometry) -> Keys:
        return keys_like(f"coco/{geometry.name}_{{}}", "mAP mAP_50 mAP_75 mAP_s mAP_m mAP_l", AP_NAMES)

    def class_key(self, geometry: Geometry) -> tuple[str, str]:
        return "coco/{}_precision", "AP"
