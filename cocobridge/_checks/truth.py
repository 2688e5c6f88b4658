"""Ground truth that makes a figure meaningless, whatever the predictions."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from cocobridge._engine.geometry import Geometry
from cocobridge._model.advice import advise
from cocobridge._model.arrays import Bools
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import counted, first_few
from cocobridge._model.findings import Finding
from cocobridge._model.shapes.boxes import LARGEST_FRACTION

_OVERHANG = 0.05
"""Of an image's side. Less is careless drawing."""


def check_truth(gt: GroundTruth, geometry: Geometry) -> Iterator[Finding]:
    yield from _spellings(gt)
    yield from _crowds(gt)
    yield from _beyond_size(gt)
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
        finding, fix = "are fractions of the image, none over 2 pixels", {"gt_relative": True}
        fix |= {"relative": True} if boxes is not None and boxes.max(initial=0) <= LARGEST_FRACTION else {}
        return Finding("ground-truth-boxes", f"The boxes in {gt.source} {finding}. {advise(fix)}", fix)
    if (gt.boxes_xywh[:, 2] < gt.boxes_xywh[:, 0]).any() or (gt.boxes_xywh[:, 3] < gt.boxes_xywh[:, 1]).any():
        return None
    outside = overhanging(gt).sum()
    if outside < max(4, len(gt) / 10) or (gt.boxes_xywh[:, 2:] > gt.images.sizes_wh[gt.image] + 1).any():
        return None
    layout = {"gt_box_format": "xyxy"}
    layout |= {"box_format": "xyxy"} if boxes is not None and (boxes[:, 2:] >= boxes[:, :2]).all() else {}
    finding = f"look like corners (xyxy): as x, y, width, height, {outside} of {len(gt)} reach outside their image"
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


def _such(gt: GroundTruth, rows: Bools) -> str:
    return f"{rows.sum():,} of the {counted(len(gt), 'object')}, such as {gt.where(int(rows.argmax()))},"


def _spellings(gt: GroundTruth) -> Iterator[Finding]:
    """Single letters are left alone: in a set of characters, "a" and "A" are two classes."""
    labels = defaultdict(list)
    for label, name in enumerate(gt.classes.names):
        if len(name) > 1 and (label or not gt.classes.has_parent):
            labels[name.casefold()].append(label)
    names = gt.classes.names
    split = [group for group in labels.values() if len({names[label] for label in group}) > 1]
    if split and len(rows := np.flatnonzero(np.isin(gt.label, np.concatenate(split)))):
        rarest = rows[np.bincount(gt.label)[gt.label[rows]].argmin()]
        groups = first_few([" and ".join(repr(names[label]) for label in group) for group in split], 3)
        message = (
            f"{gt.source} has classes that differ only in letter case ({groups}). Each is scored apart, so detections "
            f"of one miss the objects of the other, such as {gt.where(int(rarest))}. Spell them alike."
        )
        yield Finding("class-spellings", message)


def _crowds(gt: GroundTruth) -> Iterator[Finding]:
    """A lone crowd of a rare class is ordinary in a part of a data set."""
    crowds = np.bincount(gt.label[gt.crowd], minlength=len(gt.classes))
    void = (crowds == np.bincount(gt.label, minlength=len(gt.classes))) & (crowds > (0 if gt.crowd.all() else 1))
    if void.any():
        names = first_few([repr(gt.classes.names[label]) for label in np.flatnonzero(void)])
        message = (
            f"Every object of {names} is a crowd, such as {gt.where(int(void[gt.label].argmax()))}. Crowds need not be "
            "found, so such a class has no AP and no recall. Set iscrowd to 0 on single objects, whatever form their "
            "mask has."
        )
        yield Finding("only-crowds", message)


def _beyond_size(gt: GroundTruth) -> Iterator[Finding]:
    """Boxes that include hidden parts overhang on every side, and a wrong size only right and below."""
    if not (outside := overhanging(gt)).any():
        return
    corner, sizes = gt.boxes_xywh[:, :2], gt.images.sizes_wh[gt.image]
    turned = turned_images(gt)[gt.image] & outside
    beyond = turned | (outside & (corner + gt.boxes_xywh[:, 2:] / 2 > sizes).any(axis=1))
    if beyond.sum() <= 10 * np.sum((corner < -_OVERHANG / 2 * sizes).any(axis=1)):
        return
    width, height = sizes[beyond.argmax()]
    cause = "Correct the size, or the boxes."
    if 2 * turned.sum() > beyond.sum():
        cause = "They fit with width and height swapped, as when a photo's EXIF rotation is overlooked. Swap those."
    message = (
        f"{_such(gt, beyond)} lie beyond the stated size of their image ({width:g}x{height:g}). Predictions are scaled "
        f"or clipped to a size, and may miss them. {cause}"
    )
    yield Finding("objects-outside", message)


def _areas(gt: GroundTruth, geometry: Geometry) -> Iterator[Finding]:
    box_area = gt.boxes_xywh[:, 2] * gt.boxes_xywh[:, 3]
    zero = (gt.area == 0) & (box_area > 0) & ~gt.crowd & ~geometry.unscorable(gt)
    unlike = (gt.area < box_area / 200) | (gt.area > box_area * 10)
    if geometry.shape == "masks" and gt.masks is not None and zero.any():
        zero[zero] = gt.masks[zero].areas > 0
    wrong, what = (zero, "an area of 0") if zero.any() else (unlike, "an area that is nothing like their box's")
    if zero.any() or unlike.sum() > len(gt) / 2:
        message = f"{_such(gt, wrong)} have {what}, so {geometry.wrong_area_means}. Pass --recompute-area."
        yield Finding("object-areas", message, {"recompute_area": True})


def _empty_boxes(gt: GroundTruth, geometry: Geometry) -> Iterator[Finding]:
    flat = (gt.boxes_xywh[:, 2] * gt.boxes_xywh[:, 3] == 0) & ~gt.crowd & ~gt.difficult & ~geometry.unscorable(gt)
    if geometry.shape == "boxes" and flat.any():
        message = (
            f"{_such(gt, flat)} have a box with an area of 0, which nothing can match. They count as missed. Correct "
            "or remove them."
        )
        yield Finding("empty-boxes", message)
    if geometry.shape == "keypoints" and (flat := flat & (gt.area == 0)).any():
        message = (
            f"{_such(gt, flat)} have an area of 0 and an empty box. Keypoint similarity divides distances by the area, "
            "so only an exact hit finds them. Give each the area of the thing that its keypoints mark."
        )
        yield Finding("empty-boxes", message)


def _keypoints_at_origin(gt: GroundTruth) -> Iterator[Finding]:
    if gt.keypoints is None or not len(gt):
        return
    x, y, visibility = np.moveaxis(gt.keypoints, 2, 0)
    far = (gt.boxes_xywh[:, :2] > gt.boxes_xywh[:, 2:] / 10).any(axis=1)
    rows = ((x == 0) & (y == 0) & (visibility > 0)).any(axis=1) & far & ~gt.unlabelled
    if rows.any():
        message = (
            f"{_such(gt, rows)} have a keypoint at 0, 0, outside their box, that is scored as a real one. If it stands "
            "for a missing keypoint, give it a visibility of 0, or in YOLO labels without visibility write -1 -1."
        )
        yield Finding("keypoints-at-origin", message)
