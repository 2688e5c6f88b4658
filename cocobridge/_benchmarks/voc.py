"""PASCAL VOC, as MMDetection's `VOCMetric` scores it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cocobridge._benchmarks.benchmark import Benchmark, Keys
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.rules import COCO_SIZES, Rules

_VOC = Rules(
    iou_thresholds=(0.5, 0.75),
    size_ranges=COCO_SIZES[:1],
    plus_one_pixel=True,
    crowds="difficult",
    second_choice=False,
    equal_iou="first",
    max_dets=None,
)


class _Voc(Benchmark):
    iou_types = ("bbox",)
    headline = "AP50"
    log_mark = key_mark = "pascal_voc/"

    @property
    def family(self) -> str:
        return "voc"

    def computes(self, metric: str) -> bool:
        return metric in ("AP50", "AP75")

    def keys(self, geometry: Geometry) -> Keys:
        return {"mAP": "AP50", "mAP@0.75": "AP75"}

    def class_key(self, geometry: Geometry) -> tuple[str, str]:
        return "AP-{}", "AP50"

    def reported_keys(self, geometry: Geometry, paths: Sequence[str] = ()) -> Keys:
        theirs = any("pascal_voc/" in path for path in paths)
        return {"pascal_voc/mAP": "AP50"} if theirs else self.keys(geometry)


class Voc07(_Voc):
    name = "voc07"
    base_rules = replace(_VOC, recall_grid=tuple(np.linspace(0, 1, 11).tolist()))


class Voc12(_Voc):
    name = "voc12"
    formats = ("voc",)
    base_rules = replace(_VOC, integration="area")
