"""The rules in which evaluators differ, in the order in which a waterfall switches them.

The order follows the data: what the ground truth holds, how overlap is measured, who takes which object, which
detections count, and how a curve becomes a number. Ids are stable, and each has an entry in docs/diff.md.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cocobridge._engine.rules import OwnMatcher, Preparation, Rules, Selection

Switch = Callable[[Rules], dict[str, Any]]
"""A function that takes the framework's rules and returns the fields that one step changes."""


class Cause(NamedTuple):
    id: str
    message: str
    switch: Switch


def _copy(*fields: str) -> Switch:
    return lambda target: {name: getattr(target, name) for name in fields}


def _copy_if(field: str, value: str) -> Switch:
    return lambda target: {field: value} if getattr(target, field) == value else {}


def _set(**fields: Any) -> Switch:
    return lambda _: fields


def _are_round(target: Rules) -> bool:
    """Say whether the IoU thresholds differ from round numbers by no more than float64's rounding."""
    return not target.float32_iou and all(abs(each - round(each, 6)) < 1e-12 for each in target.iou_thresholds)


_OF_GROUND_TRUTH = (
    Cause(
        "crowds-dropped",
        "Crowds are left out of the ground truth, so detections on them are false positives.",
        _copy_if("crowds", "drop"),
    ),
    Cause(
        "crowds-counted",
        "A crowd counts as an ordinary object that has to be found.",
        _copy_if("crowds", "count"),
    ),
    Cause(
        "group-of",
        "A group counts as one object. The best detection inside it is a true positive, and the others are ignored.",
        _copy_if("crowds", "group"),
    ),
    Cause(
        "crowds-as-difficult",
        "A detection is ignored only if it matches a crowd's whole box, and not if it merely lies inside the crowd.",
        _copy("crowds"),
    ),
    Cause(
        "difficult-dropped",
        "Difficult objects are left out of the ground truth, so detections on them are false positives.",
        _copy_if("difficult", "drop"),
    ),
    Cause(
        "difficult-counted", "A difficult object counts as an ordinary one that has to be found.", _copy("difficult")
    ),
)
_OF_MATCHING = (
    Cause(
        "unlabelled-missed",
        "Objects without a labelled keypoint count as missed, and detections on them count as false positives.",
        _copy("unlabelled"),
    ),
    Cause(
        "keypoint-area",
        "Keypoint similarity (OKS) is scaled by 0.53 of the area of an object's box, instead of by its annotated area.",
        _copy("keypoint_box_share"),
    ),
    Cause(
        "plus-one-pixel",
        "Every box is one pixel wider and higher, which raises the IoU of small boxes.",
        _copy("plus_one_pixel"),
    ),
    Cause(
        "probiou",
        "Overlap is measured by ProbIoU, which compares boxes as Gaussians. It is more generous than IoU, and ignores "
        "the angle of a square.",
        _copy("probiou"),
    ),
    Cause(
        "rounded-thresholds",
        "The IoU thresholds are rounded differently, which changes matches whose IoU is exactly at a threshold.",
        lambda target: {"iou_thresholds": target.iou_thresholds} if _are_round(target) else {},
    ),
    Cause(
        "float32-iou",
        "The IoU thresholds are stored in float32, which changes matches whose IoU is exactly at a threshold.",
        _copy("iou_thresholds", "float32_iou"),
    ),
    Cause("strict-iou", "The IoU must be strictly above the threshold.", _copy("strict_iou")),
    Cause(
        "equal-iou-first",
        "If two objects have the same IoU, a detection matches the first in the file instead of the last.",
        _copy("equal_iou"),
    ),
    Cause(
        "no-second-choice",
        "A detection can match only the object that it overlaps most, even if that object is already matched or "
        "ignored.",
        _copy("second_choice"),
    ),
)
_OF_COUNTING = (
    Cause(
        "mask-area",
        "A detection's size range comes from its mask, not from the box saved beside it.",
        _copy_if("detection_area", "mask"),
    ),
    Cause(
        "keypoint-extent",
        "A detection's size range comes from the extent of its keypoints, not from the box saved beside them.",
        _copy("detection_area"),
    ),
    Cause(
        "max-dets",
        "It scores {cap} per image and class, where COCO stops at {standard_cap}.",
        _copy("max_dets", "headline_max_dets"),
    ),
    Cause(
        "cap-per-image",
        "It keeps the best {target.max_dets_per_image} detections of an image, over all classes.",
        _copy("max_dets_per_image"),
    ),
    Cause(
        "cap-per-class",
        "It keeps the best {target.max_dets_per_class} detections of a class, over all images.",
        _copy("max_dets_per_class"),
    ),
    Cause(
        "float32-recall",
        "The 101 recall points are stored in float32, which matters when a recall is exactly at one of them.",
        lambda target: {"recall_grid": target.recall_grid} if len(target.recall_grid) == 101 else {},
    ),
    Cause("eleven-points", "Precision is sampled at 11 recall points instead of 101.", _copy("recall_grid")),
    Cause(
        "exact-area",
        "AP is the exact area under the curve, not the mean of 101 samples.",
        _copy_if("integration", "area"),
    ),
    Cause(
        "raw-curve",
        "AP is the area under the curve from its first point on, without interpolating or sampling the precision.",
        _copy_if("integration", "raw"),
    ),
    Cause(
        "distinct-scores",
        "The curve has one point per distinct score, and is integrated with trapezoids without interpolation.",
        _copy_if("integration", "distinct-scores"),
    ),
    Cause(
        "trapezoids",
        "The curve is integrated with trapezoids and ends at precision 0, so a perfect class scores 0.995.",
        lambda target: {"integration": "trapezoids"} if target.integration.startswith("trapezoids") else {},
    ),
    Cause(
        "ramp-to-full-recall",
        "After the last detection, the curve is extended to recall 1, which adds area for objects that were never "
        "found.",
        _copy("integration"),
    ),
    Cause(
        "empty-classes",
        "A class without objects scores 0 instead of being left out of the mean.",
        _copy("empty_classes"),
    ),
)


def causes(
    preparations: Sequence[Preparation], selections: Sequence[Selection], matchers: Sequence[OwnMatcher] = ()
) -> list[Cause]:
    """List every cause in order, with a step for each of a benchmark's preparations and selections, and its matcher."""
    return [
        *_steps("preparations", preparations),
        *_OF_GROUND_TRUTH,
        *_steps("selections", selections),
        *_OF_MATCHING,
        *(Cause(each.id, each.message, _set(own_matcher=each)) for each in matchers),
        *_OF_COUNTING,
    ]


def _steps(field: str, listed: Sequence[Preparation | Selection]) -> list[Cause]:
    return [Cause(each.id, each.message, _set(**{field: tuple(listed[:upto])})) for upto, each in enumerate(listed, 1)]


def path(standard: Rules, target: Rules) -> Iterator[tuple[Cause, Rules]]:
    """Yield each rule that differs, with its message filled in, and the rules once it is switched."""
    cap = "every detection" if target.max_dets is None else f"up to {target.max_dets} detections"
    rules = standard
    for cause in causes(target.preparations, target.selections, [target.own_matcher] if target.own_matcher else []):
        before, rules = rules, replace(rules, **cause.switch(target))
        if rules != before:
            message = cause.message.format(cap=cap, standard_cap=standard.max_dets, target=target)
            yield cause._replace(message=message), rules
    assert rules == target, "a rule without a cause"
