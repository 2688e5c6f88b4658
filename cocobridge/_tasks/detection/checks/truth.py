"""Ground truth that makes a metric meaningless, whatever the predictions."""

from collections.abc import Iterator

import numpy as np

from cocobridge._core.advice import advise, flag
from cocobridge._core.arrays import Bools, middle
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import first_few
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.boxes import LARGEST_FRACTION
from cocobridge._engine.candidates import best_boxes
from cocobridge._engine.geometry import Geometry
from cocobridge._geometry.bbox import box_iou
from cocobridge._tasks.detection.checks.inputs import Inputs

_OVERHANG = 0.05
"""How far an object may reach outside its image, as a share of the image's side.

Less than this is imprecise labelling.
"""
_FEW_LABELS = 0.005
"""The share of objects that may lie outside their image through imprecise labelling alone."""
_FEWEST_CROWDS, _MOST_CROWDS = 3, 200


def check_truth(inputs: Inputs) -> Iterator[Finding]:
    gt, geometry = inputs.matcher.gt, inputs.matcher.geometry
    yield from _crowds(gt, inputs.matcher.detections)
    yield from _beyond_size(gt, sizes_matter=_depends_on_sizes(inputs))
    yield from _areas(gt, geometry)
    yield from _empty_boxes(gt, geometry)
    if geometry.shape == "keypoints":
        yield from _keypoints_at_origin(gt)


def check_shared_layout(gt: GroundTruth, detections: Detections) -> Finding | None:
    """Find ground truth that cannot be pixel xywh. If the predictions share the fault, the two still match well."""
    sized = gt.images.sizes_wh.min() > 2 * LARGEST_FRACTION
    if gt.format != "coco" or not sized or len(gt) < 3:
        return None
    boxes = detections.given_boxes_xywh
    if gt.boxes_xywh.max() <= LARGEST_FRACTION:
        finding, fix = "look like fractions of the image, because none is over 2 pixels", {"gt_relative": True}
        fix |= {"relative": True} if boxes is not None and boxes.max(initial=0) <= LARGEST_FRACTION else {}
        return Finding("ground-truth-boxes", f"The boxes in {gt.source} {finding}. {advise(fix)}", fix)
    if (gt.boxes_xywh[:, 2] < gt.boxes_xywh[:, 0]).any() or (gt.boxes_xywh[:, 3] < gt.boxes_xywh[:, 1]).any():
        return None
    outside = overhanging(gt).sum()
    if outside < max(4, len(gt) / 10) or (gt.boxes_xywh[:, 2:] > gt.images.sizes_wh[gt.image] + 1).any():
        return None
    layout = {"gt_box_format": "xyxy"}
    layout |= {"box_format": "xyxy"} if boxes is not None and (boxes[:, 2:] >= boxes[:, :2]).all() else {}
    finding = (
        f"look like corners (xyxy). When they are read as x, y, width and height, {outside} of {len(gt)} reach outside "
        "their image"
    )
    return Finding("ground-truth-boxes", f"The boxes in {gt.source} {finding}. {advise(layout)}", layout)


def overhanging(gt: GroundTruth, *, turned: bool = False) -> Bools:
    """Mark the objects that reach outside their image, or outside it if its width and height were swapped."""
    outside = np.zeros(len(gt), dtype=bool)
    for axis in (0, 1):
        side, start = gt.images.sizes_wh[:, axis ^ turned].take(gt.image), gt.boxes_xywh[:, axis]
        reach = np.maximum(-start, start + gt.boxes_xywh[:, 2 + axis] - side)
        outside |= (reach > _OVERHANG * side) & (side > 0)
    return outside


def turned_images(gt: GroundTruth) -> Bools:
    """Mark the images whose objects fit only with width and height swapped."""
    now, turned = (np.bincount(gt.image, overhanging(gt, turned=each), len(gt.images)) for each in (False, True))
    return np.asarray((now > 0) & (turned == 0))


def _crowds(gt: GroundTruth, detections: Detections) -> Iterator[Finding]:
    """A lone crowd of a rare class is ordinary in a part of a data set, and so is a class of regions to ignore."""
    crowds = np.bincount(gt.label[gt.crowd], minlength=len(gt.classes))
    void = (crowds == np.bincount(gt.label, minlength=len(gt.classes))) & (crowds > (0 if gt.crowd.all() else 1))
    if not void.any():
        return
    names = first_few([repr(gt.classes.names[label]) for label in np.flatnonzero(void)])
    message = (
        f"Every object of {names} is a crowd, such as {gt.where(int(void[gt.label].argmax()))}. Crowds are ignored, so "
        "such a class has no AP and no recall. Set iscrowd to 0 on single objects, whether their mask is a polygon or "
        "RLE."
    )
    judged = np.flatnonzero(void & (crowds >= _FEWEST_CROWDS)).tolist()
    if (gt.crowd.all() and len(gt) >= _FEWEST_CROWDS) or any(_are_found(gt, detections, each) for each in judged):
        yield Finding("only-crowds", message)
    else:
        yield Finding("crowd-class", message)


def _are_found(gt: GroundTruth, detections: Detections, label: int) -> bool:
    """Say whether the model finds most crowds of a class with one box each, as it would single objects."""
    crowds, found = (
        gt.take(np.flatnonzero(gt.label == label)[:_MOST_CROWDS]),
        detections.take(detections.label == label),
    )
    best = best_boxes(crowds, found.image, found.boxes_xywh)
    overlaps = box_iou(found.boxes_xywh[best[best >= 0]], crowds.boxes_xywh[best >= 0], ~crowds.crowd[best >= 0])
    return bool(np.count_nonzero(overlaps >= 0.7) >= max(_FEWEST_CROWDS, len(crowds) / 2))


def _depends_on_sizes(inputs: Inputs) -> bool:
    """Boxes in pixels are scored alike whatever size is stated, and so are fractions on both sides."""
    options, predictions = inputs.options, inputs.reader.predictions
    relative = predictions.relative if options.relative is None else options.relative
    return not inputs.gt.relative and bool(relative or options.input_size or options.shape == "masks")


def _beyond_size(gt: GroundTruth, *, sizes_matter: bool) -> Iterator[Finding]:
    """Find wrong image sizes. They cause overhang only at the right and the bottom, unlike amodal boxes."""
    if not (outside := overhanging(gt)).any():
        return
    corner, sizes = gt.boxes_xywh[:, :2], gt.images.sizes_wh[gt.image]
    turned = turned_images(gt)[gt.image] & outside
    beyond = turned | (outside & (corner + gt.boxes_xywh[:, 2:] / 2 > sizes).any(axis=1))
    if beyond.sum() <= 10 * np.sum((corner < -_OVERHANG / 2 * sizes).any(axis=1)):
        return
    width, height = sizes[beyond.argmax()]
    cause = "Correct the image size or the boxes."
    if 2 * turned.sum() > beyond.sum():
        cause = (
            "The objects fit if the width and height are swapped, as happens when a photo's EXIF rotation is "
            "overlooked. Swap the stated width and height."
        )
    found = f"{gt.such(beyond)} lie beyond the stated size of their image ({width:g}x{height:g})."
    if sizes_matter and beyond.sum() >= max(2, len(gt) * _FEW_LABELS):
        yield Finding(
            "wrong-sizes", f"{found} The predictions are scaled to that size, so they would miss these objects. {cause}"
        )
    else:
        yield Finding(
            "objects-outside", f"{found} Predictions that are clipped to that size may miss these objects. {cause}"
        )


def _areas(gt: GroundTruth, geometry: Geometry) -> Iterator[Finding]:
    """Find impossible areas. Even a thin wire has an area of about its box's longer side."""
    box_area, longer = gt.boxes_xywh[:, 2] * gt.boxes_xywh[:, 3], np.maximum(gt.boxes_xywh[:, 2], gt.boxes_xywh[:, 3])
    larger = 1.5 if geometry.shape == "boxes" and len(gt) >= 10 else 10
    impossible = (gt.area < np.minimum(box_area / 200, longer / 4)) | (gt.area > box_area * larger)
    impossible &= (gt.area > 0) & (box_area > 0)
    if impossible.sum() > len(gt) / 2:
        message = (
            f"{gt.such(impossible)} state an area that is far from the area of their box, so "
            f"{geometry.wrong_area_means}. Pass {flag(recompute_area=True)}."
        )
        # The box of a few keypoints can be far smaller than the thing that they mark.
        too_few = impossible.sum() < max(10, 0.9 * len(gt))
        unsure = too_few or (geometry.shape == "keypoints" and middle(gt.area - box_area) > 0)
        yield Finding("wrong-areas", message, {"recompute_area": True}, overruled=bool(unsure))


def _empty_boxes(gt: GroundTruth, geometry: Geometry) -> Iterator[Finding]:
    flat = (gt.boxes_xywh[:, 2] * gt.boxes_xywh[:, 3] == 0) & ~gt.crowd & ~gt.difficult & ~geometry.unscorable(gt)
    if geometry.shape == "boxes" and flat.any():
        message = (
            f"{gt.such(flat)} have a box with an area of 0, which nothing can match. They count as missed. Correct "
            "or remove them."
        )
        yield Finding("empty-boxes", message)
    if geometry.shape == "keypoints" and (flat := flat & (gt.area == 0)).any():
        message = (
            f"{gt.such(flat)} have an area of 0 and an empty box. Keypoint similarity (OKS) divides distances by the "
            "area, so only an exact prediction can match them. Give each object the area of the person or thing that "
            "its keypoints mark."
        )
        yield Finding("keypoints-without-area", message)


def _keypoints_at_origin(gt: GroundTruth) -> Iterator[Finding]:
    if gt.keypoints is None or not len(gt):
        return
    x, y, visibility = np.moveaxis(gt.keypoints, 2, 0)
    far = (gt.boxes_xywh[:, :2] > gt.boxes_xywh[:, 2:] / 10).any(axis=1)
    rows = ((x == 0) & (y == 0) & (visibility > 0)).any(axis=1) & far & ~gt.unlabelled
    if rows.any():
        message = (
            f"{gt.such(rows)} have a keypoint at 0, 0, outside their box, that is scored as a real keypoint. If it "
            "stands for a missing keypoint, give it a visibility of 0. In YOLO labels without visibility, write -1 -1 "
            "instead."
        )
        yield Finding("keypoints-at-origin", message)
