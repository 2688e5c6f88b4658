"""Detections that belong to other images than their ids say, as when two exports number the same photos differently."""

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.findings import Finding
from cocobridge._engine.verdicts import judge
from cocobridge._tasks.detection.checks.sample import Sample

_IMAGES = 40
_DETECTIONS = 12
"""Of each image, the most confident."""
_TIGHT = 0.7


def check_numbering(sample: Sample) -> Finding | None:
    """Look for images whose boxes fit several objects of one other image. Shuffling the boxes shows what luck does."""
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
        f"The detections in {sample.inputs.detections.source} fit other images than their own: those of image "
        f"{said!r} fit {best[clearest]} objects of image {meant!r}, and {own[clearest]} of their own. The images are "
        f"numbered or ordered in another way. Use the ground truth, or the {flag('image_list')}, that they were "
        "predicted with."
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
