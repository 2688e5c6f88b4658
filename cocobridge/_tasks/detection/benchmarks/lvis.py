"""LVIS (Gupta et al., 2019), and its AP-fixed (Dave et al., 2021)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.metric import FRACTION, Metric, Summary, fractions
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import AP_NAMES, Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.ranking import group_of
from cocobridge._engine.rules import Rules, Scope, Selection
from cocobridge._engine.summary import Readout
from cocobridge._engine.verdicts import judge
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, cap_in_words, keys_like
from cocobridge._tasks.detection.benchmarks.federated import ABSENT, NOT_EXHAUSTIVE, VERIFIED, listed
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

_BY_FREQUENCY = ("APr", "APc", "APf")
_RECALLS = ("AR", "ARs", "ARm", "ARl")


def _without_zero_area(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    return scope._replace(absent=scope.absent | (gt.area <= 0), dropped=scope.dropped | (detections.area <= 0))


def _ignoring_marked(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    return scope if gt.marked_ignore is None else scope._replace(ignored=scope.ignored | gt.marked_ignore)


def _ignoring_not_exhaustive(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    return scope._replace(
        ignored_if_unmatched=scope.ignored_if_unmatched | listed(gt, NOT_EXHAUSTIVE)[group_of(detections, gt)]
    )


_MATCHING = Rules(
    crowds="count",
    selections=(
        Selection("no-area", "Objects and detections of area 0 are left out.", _without_zero_area),
        Selection(
            "ignore-field",
            "Objects marked 'ignore' are ignored, and so are the detections that match them.",
            _ignoring_marked,
        ),
        VERIFIED,
        Selection(
            "not-exhaustive",
            "If a class is not exhaustively annotated in an image, its unmatched detections there are ignored.",
            _ignoring_not_exhaustive,
        ),
    ),
    max_dets=None,
    recall_caps=(),
)


def _reported_keys(own: Keys, geometry: Geometry, paths: Sequence[str]) -> Keys:
    """Add the keys of lvis-api and Detectron2, and MMDetection's keys, which start with the IoU type."""
    keys = own | keys_like("{}@300", " ".join(_RECALLS), _RECALLS)
    return keys | {f"{geometry.name}_{key}": metric for key, metric in keys.items()}


class _Lvis(Benchmark):
    iou_types = ("bbox", "segm", "boundary")
    own_metrics = (*(Metric(name, True, FRACTION, "AP", True) for name in _BY_FREQUENCY), *fractions("AR", family="AR"))
    computed = (*AP_NAMES, *_BY_FREQUENCY, *_RECALLS)
    inapplicable_codes = ("ignore-flag",)
    is_a_program = False
    report_format = ReportFormat(
        log_pattern=r"catIds= *\w+\]|APl\b.*APr\b",
        key_pattern=r"(^|[/_])APr$",
        precedence=3,
        keys=_reported_keys,
        suits=lambda gt: gt.federated,
    )

    @property
    def family(self) -> str:
        return "lvis"

    def counting_rules(self, geometry: Geometry) -> Rules:
        return _MATCHING

    def metrics(self, rules: Rules, geometry: Geometry) -> dict[str, Readout]:
        return super().metrics(rules, geometry) | {"AR": Readout(False, None, "all", rules.max_dets)}

    def averages(self, curves: Curves) -> Summary:
        summary, classes = super().averages(curves), curves.matches.gt.classes
        frequency, by_class = classes.attributes.get("frequency", np.full(len(classes), None)), summary.per_class["AP"]
        for name in _BY_FREQUENCY:
            values = by_class[(frequency == name[-1]) & ~np.isnan(by_class)]
            summary.overall[name] = float(values.mean()) if len(values) else None
        return summary

    def keys(self, geometry: Geometry) -> Keys:
        return {name: name for name in (*AP_NAMES, *_BY_FREQUENCY)}

    def evidence_for_default(self, gt: GroundTruth) -> str | None:
        if gt.federated and not self.check_ground_truth(gt):
            return "is in LVIS's format, in which each image was checked for only some of the classes."
        return None

    def check_ground_truth(self, gt: GroundTruth) -> list[Finding]:
        if any(gt.images.attributes.get(ABSENT, ())):
            return []
        message = (
            f"The images of {gt.source} list no class in {ABSENT}. Under LVIS's rules, a detection is then never a "
            "false positive in an image that has no object of its class, which raises AP. Give LVIS's own annotation "
            f"file, or pass {flag(rules='coco')}."
        )
        return [Finding("no-negative-classes", message, {"rules": "coco"})]

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        over = matcher.over_caps(rules)
        if over.any() and (cut := int(judge(matcher, 0.5, _MATCHING).true[over].sum())):
            message = (
                f"AP and AR keep {cap_in_words(vars(rules))}, which cuts {counted(cut, 'correct detection')}. "
                f"You can raise the limit with {flag('max_dets')}, but published metrics use the default."
            )
            return [Finding("cap-cuts-detections", message)]
        return []


class Lvis(_Lvis):
    name = "lvis"
    base_rules = replace(_MATCHING, max_dets_per_image=300)

    def capped(self, rules: Rules, cap: int | None) -> Rules:
        return replace(rules, max_dets_per_image=cap)

    def framework_metrics(self, metrics: Summary, curves: Curves, rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        cap = curves.matches.rules.max_dets_per_image or -1
        recalls = {f"{name}@{cap}": metrics.overall[name] for name in _RECALLS}
        return super().framework_metrics(metrics, curves, rows) | recalls


class LvisFixed(_Lvis):
    name = "lvis-fixed"
    base_rules = replace(_MATCHING, max_dets_per_class=10_000, detection_area="mask")

    def capped(self, rules: Rules, cap: int | None) -> Rules:
        return replace(rules, max_dets_per_class=cap)
