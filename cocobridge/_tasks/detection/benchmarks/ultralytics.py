"""Ultralytics' validators, in the three generations that their rules have had.

Its COCO converter and its data loader leave out some objects and images, which it therefore never scores. YOLO labels
go straight to its loader. We assume that any other ground truth passes through its converter first.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.duplicates import repeated
from cocobridge._core.findings import Finding
from cocobridge._core.metric import Summary
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import COCO_SIZES, Rules, Scope, Selection, float32_grid
from cocobridge._engine.verdicts import verdicts_of
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, add_class_mean, keys_like
from cocobridge._tasks.detection.benchmarks.rectangles import FITTED, undecided_rectangles
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat
from cocobridge._tasks.detection.benchmarks.ultralytics_saving import unsaved

_COLUMNS = "precision recall mAP50 mAP50-95", ("precision", "recall", "AP50", "AP")
_LETTERS = {"bbox": "B", "segm": "M", "keypoints": "P"}

_SLACK = 0.01
"""How far a fraction of the image may lie outside 0 to 1."""

_CONFIDENCES = np.linspace(0, 1, 1000)
_WINDOW = 101


def _is_converted(gt: GroundTruth) -> bool:
    return gt.format != "yolo"


def _without_unlabelled(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    return scope._replace(absent=scope.absent | (gt.unlabelled & _is_converted(gt)))


def _without_empty(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    return scope._replace(absent=scope.absent | ((gt.boxes_xywh[:, 2:] <= 0).any(axis=1) & _is_converted(gt)))


def _without_repeats(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    points = [each.reshape(len(gt), -1) for each in (gt.keypoints, gt.corners) if each is not None and len(gt)]
    table = np.column_stack([scope.absent, gt.image, gt.label, gt.boxes_xywh, *points])
    again = repeated(table)
    if again.any() and gt.masks is not None and not _is_converted(gt):  # Polygons that share a box may still differ.
        outlines: dict[str, int] = {}
        numbers = [outlines.setdefault(repr(shape), len(outlines)) for shape in gt.masks.shapes]
        again = repeated(np.column_stack([table, numbers]))
    return scope._replace(absent=scope.absent | again)


def _without_invalid_images(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    """Skip the images that its loader rejects. A pose's box may be too large, and an unknown size is never rejected."""
    frame = np.where(gt.images.sizes_wh > 0, gt.images.sizes_wh, np.inf)[gt.image, None]
    corner, size = np.hsplit(gt.boxes_xywh, 2)
    box = np.stack([corner + size / 2, size], axis=1) / frame
    points = box if gt.keypoints is None else gt.keypoints[..., :2] / frame
    invalid = (box < -_SLACK).any(axis=(1, 2)) | ((points < -_SLACK) | (points > 1 + _SLACK)).any(axis=(1, 2))
    skipped = np.bincount(gt.image[invalid & ~scope.absent], minlength=len(gt.images)) > 0
    return scope._replace(absent=scope.absent | skipped[gt.image], dropped=scope.dropped | skipped[detections.image])


WITHOUT_UNLABELLED = Selection(
    "unlabelled-dropped",
    "Objects without a labelled keypoint are left out, so detections on them are false positives.",
    _without_unlabelled,
)
LOADER = (
    Selection("empty-objects", "Objects whose box has no width or no height are left out.", _without_empty),
    Selection("repeated-objects", "An object that is annotated twice counts once.", _without_repeats),
    Selection(
        "images-skipped",
        "A whole image is skipped if a box is larger than the image or centred outside it, or if a keypoint lies "
        "outside it.",
        _without_invalid_images,
    ),
)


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
        precedence=0,
        keys=lambda own, *_: keys_like("{}", *_COLUMNS) | own,
        rounds_predictions=_is_rounded,
        unsaved=unsaved,
        default_sigmas=lambda keypoints: np.full(keypoints, 1 / keypoints),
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

    def framework_metrics(self, metrics: Summary, curves: Curves, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        own = super().framework_metrics(metrics, curves, rows)
        # Before that release, fitness included a share of mAP50.
        if "metrics/mAP50-95(B)" in own and not self._before(8, 3, 253):
            own["fitness"] = metrics.overall["AP"]
        return own | {"pr_confidence": metrics.overall["pr_confidence"]}

    def caveats(self, geometry: Geometry) -> list[Finding]:
        message = (
            "Ultralytics redraws the ground truth's polygons at its network's resolution, where overlapping masks "
            "hide each other. cocobridge applies its rules to the original masks, so Ultralytics' own mask metrics "
            "can differ by several points."
        )
        return [Finding("masks-redrawn", message)] if geometry.shape == "masks" else []

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        return undecided_rectangles(matcher, rules)

    def _before(self, *version: int) -> bool:
        return self.version is not None and self.version < version


def add_smoothed_peak(summary: Summary, curves: Curves) -> None:
    """Read each class at the confidence where a moving average of the class-mean F1 at IoU 0.5 is highest."""
    matches, objects = curves.matches, curves.objects[0]
    ranking = matches.ranking
    true = verdicts_of(matches).true[ranking.rows]
    counted = curves.counted(0, matches.rules.max_dets)
    scores = matches.detections.score[ranking.rows].astype(np.float32)
    precision, recall = np.zeros((2, len(objects), len(_CONFIDENCES)))
    for label in np.flatnonzero(objects):
        start, stop = ranking.class_starts[label : label + 2]
        if len(positions := start + np.flatnonzero(counted[start:stop])):
            found, rising = np.cumsum(true[positions]), -scores[positions]
            precision[label] = np.interp(-_CONFIDENCES, rising, found / np.arange(1, len(found) + 1), left=1)
            recall[label] = np.interp(-_CONFIDENCES, rising, found / objects[label], left=0)
    f1 = 2 * precision * recall / np.maximum(precision + recall, np.spacing(1))
    mean = f1[objects > 0].sum(axis=0) / max(np.count_nonzero(objects), 1)
    best = np.convolve(np.pad(mean, _WINDOW // 2, mode="edge"), np.ones(_WINDOW) / _WINDOW, mode="valid").argmax()
    add_class_mean(summary, "precision", precision[:, best], curves)
    add_class_mean(summary, "recall", recall[:, best], curves)
    summary.overall["pr_confidence"] = float(_CONFIDENCES[best]) if objects.any() else None
