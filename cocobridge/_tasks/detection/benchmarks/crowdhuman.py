"""CrowdHuman (Shao et al., 2018) as CrowdDet scores it: AP, log-average miss rate and Jaccard index."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.metric import FRACTION, Metric, fractions
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import COCO_SIZES, Rules
from cocobridge._engine.scope import Preparation
from cocobridge._engine.summary import Summary
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, add_class_mean
from cocobridge._tasks.detection.benchmarks.crowdhuman_figures import jaccard_index, log_average_miss_rate
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


def _sizes_wh(gt: GroundTruth, detections: Detections) -> Floats:
    """Its annotations do not state the sizes of the images, and its results do. Infinite where neither does."""
    sizes = gt.images.sizes_wh
    if detections.sizes_wh is not None:
        sizes = np.where(sizes > 0, sizes, detections.sizes_wh)
    return np.where(sizes > 0, sizes, np.inf)


def _clipped(gt: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    sizes = _sizes_wh(gt, detections)

    def clip(rows: GroundTruth | Detections) -> Floats:
        (corner, size), frame = np.hsplit(rows.boxes_xywh, 2), sizes[rows.image]
        low, high = corner.clip(0, frame - 1), (corner + size).clip(0, frame)
        return np.hstack([low, (high - low).clip(min=0)])

    return replace(gt, boxes_xywh=clip(gt)), replace(detections, given_boxes_xywh=clip(detections))


def _reported_keys(own: Keys, geometry: Geometry, paths: Sequence[str]) -> Keys:
    """MMDetection's JI depends on which of the largest pairings its solver finds, so it cannot be compared."""
    return {"mAP": "AP50", "mMR": "MR"} if any(path.endswith("mMR") for path in paths) else own


class CrowdHuman(Benchmark):
    name = "crowdhuman"
    iou_types = ("bbox",)
    base_rules = Rules(
        iou_thresholds=(0.5,),
        size_ranges=COCO_SIZES[:1],
        preparations=(Preparation("clipped", "Objects and detections are clipped to the image.", _clipped),),
        strict_iou=True,
        equal_iou="first",
        max_dets=None,
        integration="raw",
    )
    headline = "AP50"
    own_metrics = (Metric("MR", False, FRACTION), *fractions("JI"))
    computed = ("AP50", "MR", "JI")
    is_a_program = False
    report_format = ReportFormat(
        log_pattern=r"mMR: |MR: ?[\d.]+, JI:",
        key_pattern=r"(^|/)(mMR|JI)$",
        keys=_reported_keys,
        suits=lambda gt: gt.format == "odgt",
    )

    def counting_rules(self, geometry: Geometry) -> Rules:
        return self.base_rules

    def summarise(self, curves: Curves) -> Summary:
        summary = self.averages(curves)
        add_class_mean(summary, "MR", log_average_miss_rate(curves), curves)
        add_class_mean(summary, "JI", jaccard_index(curves.matches), curves)
        return summary

    def keys(self, geometry: Geometry) -> Keys:
        return {"AP": "AP50", "MR": "MR", "JI": "JI"}

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        return [*_not_clipped(matcher.gt, matcher.detections), *_tie_order(matcher.gt, matcher.detections)]


def _not_clipped(gt: GroundTruth, detections: Detections) -> Iterator[Finding]:
    unknown = _sizes_wh(gt, detections).max(axis=1) == np.inf
    if count := len(np.unique(detections.image[unknown[detections.image]])):
        message = (
            f"The size of {counted(count, 'image')} of {gt.source} is unknown, so boxes are not clipped to the right "
            "and lower edges there. Pass --image-dir with the folder of the images."
        )
        yield Finding("not-clipped", message)


def _tie_order(gt: GroundTruth, detections: Detections) -> Iterator[Finding]:
    """Unrounded scores tie too seldom to move a printed figure."""
    tied = len(detections) - len(np.unique(detections.score))
    if tied > len(detections) / 20 and (np.diff(gt.image) < 0).any():
        message = (
            f"{counted(tied, 'detection')} in {detections.source} repeat another's score. They are taken in order of "
            f"image name, and by CrowdHuman's code in the order of {gt.source}, so AP and MR can differ a little from "
            "its own. Save the scores unrounded."
        )
        yield Finding("tie-order", message)
