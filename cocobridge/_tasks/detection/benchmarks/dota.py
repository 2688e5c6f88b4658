"""DOTA's Task 1 (Xia et al., 2018), as its devkit scores versions 1.0 and 1.5."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from cocobridge._core.errors import first_few
from cocobridge._core.findings import Finding
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import COCO_SIZES, Rules, always_averaged
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


class Dota(Benchmark):
    name = "dota"
    iou_types = ("obb",)
    base_rules = Rules(
        iou_thresholds=(0.5,),
        size_ranges=COCO_SIZES[:1],
        strict_iou=True,
        crowds="difficult",
        second_choice=False,
        equal_iou="first",
        max_dets=None,
        recall_grid=tuple(step * 0.1 for step in range(11)),
        empty_classes="zero",
    )
    is_a_program = False
    headline = "AP50"
    computed = ("AP50",)
    report_format = ReportFormat(log_pattern=r"classaps:|ap of each class:", precedence=3)
    generations: ClassVar = {"dota@1.0": "1.0", "dota@1.5": "1.5"}

    def rules_for(self, geometry: Geometry) -> Rules:
        return replace(self.base_rules, difficult="count") if self.version == (1, 5, 0) else self.base_rules

    def counting_rules(self, geometry: Geometry) -> Rules:
        return self.rules_for(geometry)

    def keys(self, geometry: Geometry) -> Keys:
        return {"mAP": "AP50"}

    def class_key(self, geometry: Geometry) -> tuple[str, str]:
        return "AP-{}", "AP50"

    def caveats(self, geometry: Geometry) -> list[Finding]:
        if self.version in (None, (1, 0, 0), (1, 5, 0)):
            return []
        checked = "Only the rules of DOTA 1.0 and dota@1.5 were checked against the devkit."
        return [Finding("unchecked-version", f"{self.label} is scored by the rules of DOTA 1.0. {checked}")]

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        gt = matcher.gt
        counted = ~gt.crowd & ~(gt.difficult & (rules.difficult == "ignore"))
        met = np.flatnonzero(always_averaged(gt, matcher.detections, rules))
        empty = [gt.classes.names[label] for label in np.setdiff1d(met, gt.label[counted])]
        if not empty:
            return []
        message = (
            f"DOTA's rules give an AP of 0 to a class that has no objects, and {len(empty)} of the {len(met)} classes "
            f"in the mean have no objects in {gt.source} ({first_few(empty)}). COCO's rules leave such classes out."
        )
        return [Finding("empty-classes", message)]
