"""PASCAL VOC, as MMDetection's `VOCMetric` scores it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Finding
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import COCO_SIZES, Preparation, Rules
from cocobridge._engine.verdicts import judge
from cocobridge._geometry.bbox import box_iou
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

_SIGNIFICANT = 4
"""The shift has to raise the mean IoU by this many standard errors."""
_SHIFTS_XYWH = {"mmdet": (1, 1, 0, 0), "detectron2": (1, 1, -1, -1)}
"""For each prediction format, the shift that undoes what the framework's loader subtracts from the XML's corners."""


def _in_frame_of_xml(gt: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    if gt.format != "voc" or detections.format not in _SHIFTS_XYWH:
        return gt, detections
    boxes = detections.boxes_xywh + _SHIFTS_XYWH[detections.format]
    boxes[:, 2:] = boxes[:, 2:].clip(min=0)
    return gt, replace(detections, given_boxes_xywh=boxes, area=boxes[:, 2:].prod(axis=1))


_ONE_PIXEL = Preparation(
    "voc-one-pixel",
    "The framework's data loader subtracts one pixel from VOC's coordinates, so that pixel is added back to its "
    "detections.",
    _in_frame_of_xml,
)

_VOC = Rules(
    iou_thresholds=(0.5, 0.75),
    size_ranges=COCO_SIZES[:1],
    preparations=(_ONE_PIXEL,),
    plus_one_pixel=True,
    crowds="difficult",
    second_choice=False,
    equal_iou="first",
    max_dets=None,
)


def _reported_keys(own: Keys, geometry: Geometry, paths: Sequence[str]) -> Keys:
    return {"pascal_voc/mAP": "AP50"} if any("pascal_voc/" in path for path in paths) else own


class _Voc(Benchmark):
    iou_types = ("bbox",)
    is_a_program = False
    headline = "AP50"
    computed = ("AP50", "AP75")
    report_format = ReportFormat(log_pattern="pascal_voc/", key_pattern="pascal_voc/", keys=_reported_keys)

    @property
    def family(self) -> str:
        return "voc"

    def keys(self, geometry: Geometry) -> Keys:
        return {"mAP": "AP50", "mAP@0.75": "AP75"}

    def class_key(self, geometry: Geometry) -> tuple[str, str]:
        return "AP-{}", "AP50"

    def suspect(self, matcher: Matcher) -> Finding | None:
        gt, moved = _in_frame_of_xml(matcher.gt, matcher.detections)
        if moved is matcher.detections:
            return None
        verdicts = judge(matcher, 0.5)
        rows = np.flatnonzero(verdicts.true)
        objects = verdicts.object[rows]
        before = verdicts.overlap[rows]
        after = box_iou(moved.boxes_xywh[rows], gt.boxes_xywh[objects], gt.crowd[objects])
        gain = after - before
        if gain.sum() <= 0:
            return None
        message = (
            f"{moved.source} comes from {moved.format}, whose data loader subtracts one pixel from VOC's coordinates, "
            "but it is being compared with the unshifted XML. If the pixel is added back, the mean IoU of the matches "
            f"rises from {before.mean():.3f} to {after.mean():.3f}. Pass {flag(rules='voc12')} (or voc07), which "
            "adds the pixel back."
        )
        is_clear = gain.sum() > _SIGNIFICANT * np.sqrt(np.sum(gain**2)) or (len(after) >= 3 and after.mean() > 0.99)
        return Finding("voc-one-pixel", message, {"rules": "voc12"}, overruled=not is_clear)


class Voc07(_Voc):
    name = "voc07"
    base_rules = replace(_VOC, recall_grid=tuple(np.linspace(0, 1, 11).tolist()))


class Voc12(_Voc):
    name = "voc12"
    formats = ("voc",)
    base_rules = replace(_VOC, integration="area")
