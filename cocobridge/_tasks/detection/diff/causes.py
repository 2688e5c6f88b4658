"""The rules in which evaluators differ, in the order in which a waterfall switches them.

The order follows the data: what the ground truth holds, how overlap is measured, who takes which object, which
detections count, and how a curve becomes a number. Ids are stable, and each has an entry in docs/diff.md.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cocobridge._engine.rules import OwnMatcher, Preparation, Rules, Selection

Switch = Callable[[Rules], dict[str, Any]]
"""Given the framework's rules, the fields that one step sets."""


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
        "A crowd is an ordinary object, which has to be found.",
        _copy_if("crowds", "count"),
    ),
    Cause(
        "group-of",
        "A group is one object to find: the best detection inside it is a hit, and the others are ignored.",
        _copy_if("crowds", "group"),
    ),
    Cause(
        "crowds-as-difficult",
        "Only detections that match a crowd's whole box are ignored, and not those that lie inside it.",
        _copy("crowds"),
    ),
    Cause(
        "difficult-dropped",
        "Difficult objects are left out of the ground truth, so detections on them are false positives.",
        _copy_if("difficult", "drop"),
    ),
    Cause("difficult-counted", "A difficult object is an ordinary one, which has to be found.", _copy("difficult")),
)
_OF_MATCHING = (
    Cause(
        "unlabelled-missed",
        "Objects without a labelled keypoint count as missed, and detections on them as false positives.",
        _copy("unlabelled"),
    ),
    Cause(
        "keypoint-area",
        "Keypoint similarity is scaled by 0.53 of an object's box, not by its recorded area.",
        _copy("keypoint_box_share"),
    ),
    Cause(
        "plus-one-pixel",
        "Every box is one pixel wider and higher, which raises the IoU of small boxes.",
        _copy("plus_one_pixel"),
    ),
    Cause(
        "probiou",
        "Overlap is ProbIoU, which compares boxes as Gaussians: it is more generous, and blind to a square's angle.",
        _copy("probiou"),
    ),
    Cause(
        "rounded-thresholds",
        "The IoU thresholds are rounded another way, which decides the matches that lie right on one.",
        lambda target: {"iou_thresholds": target.iou_thresholds} if _are_round(target) else {},
    ),
    Cause(
        "float32-iou",
        "IoU thresholds are float32, which decides the matches that lie right on one.",
        _copy("iou_thresholds", "float32_iou"),
    ),
    Cause("strict-iou", "IoU has to be above the threshold, not only to reach it.", _copy("strict_iou")),
    Cause(
        "equal-iou-first",
        "Of two objects with the same IoU, a detection takes the first in the file, not the last.",
        _copy("equal_iou"),
    ),
    Cause(
        "no-second-choice",
        "A detection may take only the object that it overlaps most, even if that is taken or ignored.",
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
        "The 101 recall positions are float32, which decides the recalls that lie right on one.",
        lambda target: {"recall_grid": target.recall_grid} if len(target.recall_grid) == 101 else {},
    ),
    Cause("eleven-points", "Precision is read at 11 recalls, not at 101.", _copy("recall_grid")),
    Cause(
        "exact-area",
        "AP is the exact area under the curve, not the mean of 101 samples.",
        _copy_if("integration", "area"),
    ),
    Cause(
        "raw-curve",
        "AP is the area under the curve as it is, from its first point on, with no envelope and no samples.",
        _copy_if("integration", "raw"),
    ),
    Cause(
        "distinct-scores",
        "AP is the trapezoids under the curve as it is, with one point for each distinct score and no envelope.",
        _copy_if("integration", "distinct-scores"),
    ),
    Cause(
        "trapezoids",
        "The curve is summed by trapezoids and ends at precision 0, so a perfect class scores 0.995.",
        lambda target: {"integration": "trapezoids"} if target.integration.startswith("trapezoids") else {},
    ),
    Cause(
        "ramp-to-full-recall",
        "Past its last detection the curve slopes down to recall 1, earning area for objects never found.",
        _copy("integration"),
    ),
    Cause("empty-classes", "A class without an object to find scores 0, and is not left out.", _copy("empty_classes")),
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
