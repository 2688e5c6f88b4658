"""Detections that belong to other images than their ids say, or that fit their own images no better than others."""

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._checks.chance import (
    OFFSETS,
    Agreement,
    at_chance,
    boxes_agree,
    in_name_order,
    neighbouring_image,
    spread_out,
)
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run
from cocobridge._core.findings import Finding
from cocobridge._engine.verdicts import judge
from cocobridge._tasks.detection.checks.inputs import Inputs
from cocobridge._tasks.detection.checks.sample import Sample

_IMAGES = 40
_DETECTIONS = 12
"""How many of each image's most confident detections are used."""
_TIGHT = 0.7
_OBJECTS, _MOST_DETECTIONS = 60, 1000


def check_neighbours(inputs: Inputs) -> Finding | None:
    """Take the images in the order of their ids, and in that of their file names if that is another."""
    images, usable = inputs.gt.images, _usable(inputs)
    if usable.sum() < 4:
        return None
    by_id, by_name = np.arange(len(images)), in_name_order(images.file_names)
    for order in (by_id, by_name) if (by_name != by_id).any() else (by_id,):
        rows = spread_out(np.flatnonzero(usable[order]), _IMAGES * 3 // 2)
        near = order[(rows[:, None] + (0, *OFFSETS)).clip(0, len(order) - 1).ravel()]
        agreement = _agreement(_objects_on(inputs, near), _detections_on(inputs, order[rows]), order)
        if found := neighbouring_image(agreement, rows, len(order)):
            said, meant = (images.ids[order[found.clearest + step]] for step in (found.offset, 0))
            message = (
                f"The detections in {inputs.detections.source} {found.in_words()}. For example, those of image "
                f"{said!r} fit image {meant!r}. Check that the ground truth and the predictions start counting frames "
                "at the same number, and that a missing image has not shifted its neighbours."
            )
            return Finding("image-numbering", message)
    return None


def check_chance(sample: Sample) -> Finding | None:
    """Compare the predictions with the objects of other images, which they should fit worse than their own."""
    inputs, rows = sample.inputs, spread_out(sample.images, 8 * _IMAGES)
    if len(rows) < 5:
        rows = spread_out(np.flatnonzero(_usable(inputs)), _IMAGES)
    if len(rows) < 5 or len(sample.gt) < 20:
        return None
    objects, order = _objects_on(inputs, rows), np.arange(len(inputs.gt.images))
    agreement, between_truths = (_agreement(objects, each, order) for each in (_detections_on(inputs, rows), objects))
    if not at_chance(agreement, between_truths, rows):
        return None
    message = (
        f"On the {len(rows):,} images that were checked, the boxes in {inputs.detections.source} fit the objects of "
        "their own image no better than those of a random other image, even when classes are ignored. The result is "
        "therefore no better than chance. Unless the model is untrained, check the unit, layout and coordinate frame "
        "of the boxes, and which image each box belongs to."
    )
    return Finding("at-chance", message)


def _usable(inputs: Inputs) -> Bools:
    has_objects = np.bincount(inputs.gt.image, minlength=len(inputs.gt.images)) > 0
    return np.asarray(has_objects & inputs.detections.seen & (True if inputs.images is None else inputs.images))


def _rows_on(image: Ints, images: Ints, count: int) -> Ints:
    chosen = np.zeros(count, dtype=bool)
    chosen[images] = True
    return np.flatnonzero(chosen[image])


def _by_image(image: Ints, boxes_xywh: Floats, most: int) -> dict[int, Floats]:
    """Group boxes by image. `image` is sorted."""
    starts = np.flatnonzero(first_of_run(image))
    return {
        key: each[:most] for key, each in zip(image[starts].tolist(), np.split(boxes_xywh, starts)[1:], strict=True)
    }


def _objects_on(inputs: Inputs, images: Ints) -> dict[int, Floats]:
    gt = inputs.gt
    rows = _rows_on(gt.image, images, len(gt.images))
    rows = rows[np.argsort(gt.image[rows], kind="stable")]
    return _by_image(gt.image[rows], gt.boxes_xywh[rows], _OBJECTS)


def _detections_on(inputs: Inputs, images: Ints) -> dict[int, Floats]:
    """Keep as many of the most confident as the fullest of these images could need."""
    found, count = inputs.detections, len(inputs.gt.images)
    rows = _rows_on(found.image, images, count)
    rows = rows[np.lexsort((-found.score[rows], found.image[rows]))]
    most = min(2 * int(np.bincount(inputs.gt.image, minlength=count)[images].max()) + 3, _MOST_DETECTIONS)
    rows = rows[np.arange(len(rows)) - found.image[rows].searchsorted(found.image[rows]) < most]
    return _by_image(found.image[rows], found.boxes_of(rows), most)


def _agreement(objects: dict[int, Floats], boxes: dict[int, Floats], order: Ints) -> Agreement:
    """Two images agree by the mean IoU of the objects of one with the boxes of the other, where those find them."""

    def of_pair(one: int, other: int) -> float:
        return boxes_agree(objects[one], boxes[other]) if one in objects and other in boxes else 0

    return lambda truths, found: np.array([*map(of_pair, order[truths].tolist(), order[found].tolist())])


def check_numbering(sample: Sample) -> Finding | None:
    """Look for images whose boxes fit several objects of one other image. Shuffled boxes give the chance level."""
    matcher = sample.inputs.matcher
    if np.count_nonzero(judge(matcher, 0.5).true) > 0.6 * len(matcher.gt):
        return None
    images, boxes, own = _survey(sample)
    if 2 * np.count_nonzero(own) >= len(images):
        return None
    gt = sample.inputs.gt
    if len(images) < _IMAGES / 2 and not sample.is_whole:  # Crowded images make a sample of few.
        wider = _survey(Sample(sample.inputs, _IMAGES * len(sample.gt) // len(sample.images)))
        images, boxes, own = wider if wider[0] else (images, boxes, own)

    def votes(each: Floats) -> Ints:
        return np.bincount(gt.image[_fitted(gt.boxes_xywh, each)], minlength=len(gt.images))

    pooled = np.random.default_rng(0).permutation(np.concatenate(boxes))
    shuffled = np.split(pooled, np.cumsum([len(each) for each in boxes])[:-1])
    best, luck = (np.array([votes(each).max() for each in groups]) for groups in (boxes, shuffled))
    if best.sum() < 2 * own.sum() or (best > luck).sum() < 8 + 4 * (best < luck).sum():
        return None
    clearest = int((best - own).argmax())
    said, meant = (gt.images.ids[image] for image in (images[clearest], votes(boxes[clearest]).argmax()))
    message = (
        f"The detections in {sample.inputs.detections.source} fit other images better than their own. For example, "
        f"those of image {said!r} fit {best[clearest]} objects of image {meant!r}, and {own[clearest]} of their own. "
        "The images seem to be numbered or ordered differently. Use the same ground truth, or the same "
        f"{flag('image_list')}, as when the predictions were made."
    )
    return Finding("image-numbering", message)


def _survey(sample: Sample) -> tuple[list[int], list[Floats], Ints]:
    """Return some images, the best boxes of each, and how many of its own objects those fit."""
    gt, found = sample.gt, sample.given
    if found is None:
        return [], [], np.empty(0, np.int64)
    found = found.take(np.argsort(-found.score, kind="stable"))
    images = sample.images[:: max(len(sample.images) // _IMAGES, 1)].tolist()
    boxes = [found.boxes_xywh[found.image == image][:_DETECTIONS] for image in images]
    own = [_fitted(gt.boxes_xywh[gt.image == image], each).sum() for image, each in zip(images, boxes, strict=True)]
    return images, boxes, np.array(own, dtype=np.int64)


def _fitted(objects_xywh: Floats, boxes_xywh: Floats) -> Bools:
    """Mark the objects that some box fits tightly."""
    if not len(objects_xywh) or not len(boxes_xywh):
        return np.zeros(len(objects_xywh), dtype=bool)
    return np.asarray(mask_api.iou(objects_xywh, boxes_xywh, [0] * len(boxes_xywh)).max(axis=1) >= _TIGHT)
