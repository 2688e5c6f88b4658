"""BDD100K's detection benchmark (Yu et al., 2020): COCO's rules, with its own classes and inclusive corners."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.columns import Detections, GroundTruth, Key
from cocobridge._core.errors import InputError, first_few
from cocobridge._core.findings import Finding
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Preparation, Rules
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.benchmarks.class_lists import ClassList, marked
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


def _classes() -> ClassList:
    from cocobridge._io.formats.bdd import CLASSES, IGNORED, SYNONYMS

    return ClassList(CLASSES, SYNONYMS | IGNORED)


def _is_its_json(gt: GroundTruth) -> bool:
    return gt.format == "bdd"


def _renamed(gt: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    from cocobridge._io.formats.bdd import IGNORED

    return _classes().merged(replace(gt, crowd=gt.crowd | marked(gt, IGNORED)[gt.label]), detections)


def _with_last_pixel(gt: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    """Add a pixel to each width and height. In other formats, BDD100K's converter has added it already."""
    if not _is_its_json(gt):
        return gt, detections
    true, found = (rows.boxes_xywh + np.array([0, 0, 1, 1]) for rows in (gt, detections))
    return (
        replace(gt, boxes_xywh=true, area=true[:, 2:].prod(axis=1)),
        replace(detections, given_boxes_xywh=found, area=found[:, 2:].prod(axis=1)),
    )


class Bdd100k(Benchmark):
    name = "bdd100k"
    iou_types = ("bbox",)
    base_rules = Rules(
        preparations=(
            Preparation(
                "related-classes",
                "Old and related class names are merged into the ten classes. 'other person', 'other vehicle' and "
                "'trailer' become crowds.",
                _renamed,
            ),
            Preparation(
                "inclusive-corners",
                "Corners are inclusive, so every box is one pixel wider and higher when its IoU and its size are "
                "computed.",
                _with_last_pixel,
            ),
        )
    )
    differs_in = "BDD100K's inclusive corners and its fixed list of ten classes"
    inapplicable_codes = ("inclusive-corners", "ignored-classes")
    skips_unknown_images = True
    is_a_program = False
    report_format = ReportFormat(precedence=4, suits=_is_its_json)

    def owns(self, gt: GroundTruth) -> bool:
        return _is_its_json(gt)

    def with_own_classes(self, gt: GroundTruth) -> GroundTruth:
        classes = _classes()
        known = marked(gt, [*classes.names, *classes.other_names])
        if others := [repr(gt.classes.names[label]) for label in np.unique(gt.label[~known[gt.label]])]:
            raise InputError(
                f"{gt.source} has objects of classes that are not in BDD100K ({first_few(others)}). BDD100K's classes "
                f"are {', '.join(classes.names)}. Rename or remove the other classes, or pass {flag(rules='coco')}.",
                fix={"rules": "coco"},
            )
        return classes.completed(gt)

    def other_names(self, gt: GroundTruth, predicted_format: str) -> Mapping[Key, Key]:
        return _classes().renamed(gt)

    def counting_rules(self, geometry: Geometry) -> Rules:
        return self.base_rules

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        if self.owns(matcher.gt):
            return []
        message = (
            f"{matcher.gt.source} is not in BDD100K's JSON format, so the true and the predicted boxes are scored as "
            "they are written. The metrics equal the benchmark's only if each width and height already includes the "
            "last pixel, as it does in files from BDD100K's converter."
        )
        return [Finding("rules-approximate", message)]
