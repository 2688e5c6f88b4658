"""Estimate the size of the network input in which boxes may have been left."""

from collections.abc import Iterator

import numpy as np

from cocobridge._core.arrays import Floats, Ints, expand_ranges, middle, offsets, stable_order
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Fix

_PAIRS = 20_000
_STRIDE = 32


def likely_frames(gt: GroundTruth, detections: Detections) -> Iterator[Fix]:
    """Yield options to try. Each pair of a detection and an object of like shape and place votes for a size."""
    objects = np.flatnonzero(gt.images.sizes_wh[gt.image].min(axis=1) > 0)
    objects, found, truth, sizes = _pairs(gt, detections, objects)
    same = _votes(found, truth, np.ones_like(sizes), 0)
    if len(same) >= 10 and np.abs(np.log(_peak(same))).max() < 0.02:
        unmoved = np.abs(np.log(same)).max(axis=1) < 0.1
        if unmoved.sum() > len(objects) / 3:
            return
    longest = sizes.max(axis=1, keepdims=True)
    kinds = (None, sizes, 0), ("centre", longest, (longest - sizes) / 2), ("corner", longest, 0)
    for letterbox, unit, padding in kinds:
        votes = _votes(found, truth, unit, padding)
        if not len(votes):
            continue
        size = _peak(votes)
        for step in (_STRIDE, 10):
            width, height = np.maximum(np.round((size if letterbox is None else size[[0, 0]]) / step), 1) * step
            yield {"input_size": f"{width:.0f}x{height:.0f}"} | ({"letterbox": letterbox} if letterbox else {})
            if letterbox is None and step == _STRIDE:  # A wide image is often padded only to a multiple of the stride.
                aspect = middle(sizes / longest)
                width, height = np.ceil(aspect * (width, height)[aspect.argmax()] / _STRIDE - 1e-6) * _STRIDE
                yield {"input_size": f"{width:.0f}x{height:.0f}", "letterbox": "centre"}
    yield {"input_size": "1333x800", "letterbox": "turned"}  # The default of Detectron2, MMDetection and DETR.


def common_scale(gt: GroundTruth, detections: Detections) -> Floats | None:
    """Estimate by how much the boxes are too large in x and in y. This needs no image sizes."""
    _, found, truth, sizes = _pairs(gt, detections, np.arange(len(gt)))
    return _peak(votes) if len(votes := _votes(found, truth, np.ones_like(sizes), 0)) else None


def _pairs(gt: GroundTruth, detections: Detections, objects: Ints) -> tuple[Ints, Floats, Floats, Floats]:
    """Pair some of the objects with each detection on their image. Return those, both boxes and the image's size."""
    counts = np.bincount(detections.image, minlength=len(gt.images))
    objects = objects[:: max(1, counts[gt.image].sum() // _PAIRS)]
    image = gt.image[objects]
    found = detections.boxes_xywh[stable_order(detections.image)[expand_ranges(offsets(counts)[image], counts[image])]]
    truth, sizes = (
        np.repeat(each, counts[image], axis=0) for each in (gt.boxes_xywh[objects], gt.images.sizes_wh[image])
    )
    return objects, found, truth, sizes


def _votes(found_xywh: Floats, truth_xywh: Floats, unit: Floats, padding: Floats | int) -> Floats:
    """Return the frame size that each pair implies, if its sides and its far corner agree on one."""
    with np.errstate(divide="ignore", invalid="ignore"):
        by_corner = (found_xywh[:, :2] + found_xywh[:, 2:]) / (truth_xywh[:, :2] + truth_xywh[:, 2:] + padding)
        misfit = np.abs(np.log(found_xywh[:, 2:] / truth_xywh[:, 2:] / by_corner))
        return np.asarray(by_corner * unit)[(misfit[:, 0] < 0.15) & (misfit[:, 1] < 0.15)]


def _peak(votes: Floats) -> Floats:
    """Return the median of the densest cluster."""
    logs = np.log(votes)
    probes = logs[:: max(1, len(logs) // 200)]
    near = (np.abs(probes[:, :1] - logs[:, 0]) < 0.06) & (np.abs(probes[:, 1:] - logs[:, 1]) < 0.06)
    return np.asarray(middle(votes[near[near.sum(axis=1).argmax()]]))
