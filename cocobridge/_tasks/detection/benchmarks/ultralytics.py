"""Ultralytics' validators, in the three generations that their rules have had."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Detections
from cocobridge._core.findings import Finding
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import COCO_SIZES, Rules, float32_grid
from cocobridge._engine.summary import Summary
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, keys_like
from cocobridge._tasks.detection.benchmarks.rectangles import FITTED, undecided_rectangles
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat
from cocobridge._tasks.detection.benchmarks.ultralytics_loader import LOADER, WITHOUT_UNLABELLED
from cocobridge._tasks.detection.benchmarks.ultralytics_peak import add_smoothed_peak

_COLUMNS = "precision recall mAP50 mAP50-95", ("precision", "recall", "AP50", "AP")
_LETTERS = {"bbox": "B", "segm": "M", "keypoints": "P"}


def _is_rounded(detections: Detections) -> bool:
    """Recognise its files, also after conversion: scores with five decimals and boxes with three."""
    if detections.format == "yolo":
        return True
    five = _has_places(detections.score, 5) and not _has_places(detections.score, 4)
    return five and _has_places(detections.boxes_xywh, 3)


def _has_places(values: Floats, places: int) -> bool:
    return bool(np.allclose(values.round(places), values, rtol=0, atol=1e-9))


class Ultralytics(Benchmark):
    name = "ultralytics"
    iou_types = ("bbox", "segm", "keypoints", "obb")
    base_rules = Rules(
        iou_thresholds=float32_grid(0.5, 0.95, 10),
        size_ranges=COCO_SIZES[:1],
        float32_iou=True,
        crowds="drop",
        difficult="drop",
        selections=LOADER,
        unlabelled="count",
        keypoint_box_share=0.53,
        equal_iou="first",
        max_dets=None,
        integration="trapezoids",
    )
    computed = ("AP", "AP50", "AP75")
    formats = ("yolo",)
    report_format = ReportFormat(
        precedence=0, keys=lambda own, *_: keys_like("{}", *_COLUMNS) | own, rounds_predictions=_is_rounded
    )
    generations: ClassVar = {
        "ultralytics@8.4.176": "8.4.176 or later",
        "ultralytics@8.4.37": "8.4.37 to 8.4.175",
        "ultralytics@8.4.36": "8.4.36 or earlier",
    }

    def rules_for(self, geometry: Geometry) -> Rules:
        rules = self.base_rules
        if geometry.shape == "keypoints" and not self._before(8, 4, 175):
            rules = replace(rules, selections=(*rules.selections, WITHOUT_UNLABELLED))
        if geometry.shape == "rotated boxes":
            rules = replace(rules, preparations=(FITTED,), probiou=True)
        if self._before(8, 4, 176):
            rules = replace(rules, second_choice=False, equal_iou="last")
        if self._before(8, 4, 37):
            rules = replace(rules, integration="trapezoids-with-ramp")
        return rules

    def summarise(self, curves: Curves) -> Summary:
        summary = self.averages(curves)
        add_smoothed_peak(summary, curves)
        return summary

    def keys(self, geometry: Geometry) -> Keys:
        return keys_like(f"metrics/{{}}({_LETTERS[geometry.logged_as]})", *_COLUMNS)

    def own_figures(self, figures: Summary, curves: Curves, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        own = super().own_figures(figures, curves, rows)
        if "metrics/mAP50-95(B)" in own and not self._before(8, 3, 253):  # Until then, it held some mAP50.
            own["fitness"] = figures.overall["AP"]
        return own | {"pr_confidence": figures.overall["pr_confidence"]}

    def caveats(self, geometry: Geometry) -> list[Finding]:
        message = (
            "Ultralytics redraws the ground truth's polygons in its network's frame, where overlapping masks hide each "
            "other. These are its rules on the masks as given, so its own mask figures can differ by several points."
        )
        return [Finding("masks-redrawn", message)] if geometry.shape == "masks" else []

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        return undecided_rectangles(matcher, rules)

    def _before(self, *version: int) -> bool:
        return self.version is not None and self.version < version
