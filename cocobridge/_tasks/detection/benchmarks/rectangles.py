"""How frameworks that store a rotated box as five numbers turn a quadrilateral into a rectangle."""

from dataclasses import replace

import numpy as np

from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.corners import areas, corners, smallest_rectangles, two_smallest_rectangles, upright_xywh
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Preparation, Rules, Scope, Selection


def _fitted(gt: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    if gt.angles is None:
        gt = replace(gt, corners=smallest_rectangles(corners(gt)))
    if detections.angles is None:
        detections = replace(detections, corners=smallest_rectangles(corners(detections)))
    return gt, detections


def _clipped(gt: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    frame = np.where(gt.images.sizes_wh > 0, gt.images.sizes_wh, np.inf)[gt.image, None]
    points = corners(gt).clip(0, frame)
    return replace(gt, corners=points, boxes_xywh=upright_xywh(points), angles=None), detections


def _without_flat(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    return scope._replace(absent=scope.absent | (areas(corners(gt)) < 1e-6))


def undecided_rectangles(matcher: Matcher, rules: Rules) -> list[Finding]:
    gt = matcher.given.gt
    if FITTED not in rules.preparations:
        return []
    fitted = _clipped(gt, matcher.detections)[0] if CLIPPED in rules.preparations else gt
    if not len(rows := np.flatnonzero(two_smallest_rectangles(corners(fitted)))):
        return []
    message = (
        f"{len(rows):,} of the {len(gt):,} objects, such as {gt.where(int(rows[0]))}, are not rectangles, and two "
        "different rectangles are equally the smallest around each. The framework takes whichever one OpenCV's "
        "rounding favours, so its metrics can differ from these. This cannot happen with labels that are rectangles "
        "and lie inside their image."
    )
    return [Finding("two-rectangles", message)]


FITTED = Preparation("fitted-rectangles", "Each shape is replaced by the smallest rectangle around it.", _fitted)
CLIPPED = Preparation(
    "corners-clipped", "An object's corners that lie outside the image are moved onto its edge.", _clipped
)
WITHOUT_FLAT = Selection("flat-objects", "Objects whose corners enclose no area are left out.", _without_flat)
