"""Images that a list of detections comes back to: a sampler's repeats, or a second run that was appended."""

from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Ints, expand_ranges, first_of_run, stable_order
from cocobridge._core.columns import Detections
from cocobridge._geometry.bbox import box_iou

_MOST_VISITS = 4
"""On average. A list in the order of its scores or classes comes back to each image far more often."""
_JUDGED = 100


class Revisits(NamedTuple):
    copies: Ints
    """The rows of the few later visits that are nearly equal to the first, as when another batch rounds otherwise."""
    second_run: int | None
    """The row at which most images start again with the same objects, if they do."""


def revisits(detections: Detections) -> Revisits:
    """A visit is a stretch of rows on one image."""
    nothing = Revisits(np.empty(0, np.int64), None)
    starts = np.flatnonzero(first_of_run(detections.image))
    image = detections.image[starts]
    images = np.count_nonzero(np.bincount(image))
    if not images < len(starts) <= _MOST_VISITS * images:
        return nothing
    lengths, order = np.diff(starts, append=len(detections)), stable_order(image)
    is_first = first_of_run(image[order])
    first, later = order[is_first][np.cumsum(is_first) - 1][~is_first], order[~is_first]
    step = len(later) // _JUDGED + 1
    pairs = [
        _compared(detections, *(np.arange(starts[visit], starts[visit] + lengths[visit]) for visit in pair))
        for pair in zip(first[::step], later[::step], strict=True)
    ]
    overlap, score_ratio = np.array(pairs).T
    if len(later) >= max(5, images / 2):
        is_run = np.mean((overlap > 0.7) & (score_ratio > 0.8)) >= 0.8
        return nothing._replace(second_run=int(starts[later.min()])) if is_run else nothing
    if step > 1:
        return nothing
    alike = np.abs(lengths[later] - lengths[first]) <= lengths[first] / 10
    repeated = later[alike & (lengths[first] > 1) & (overlap > 0.95) & (score_ratio > 0.99)]
    return nothing._replace(copies=expand_ranges(starts[repeated], lengths[repeated]))


def _compared(detections: Detections, first: Ints, later: Ints) -> tuple[float, float]:
    """Find the first visit's best detection in the later one. Return their IoU, and the lower score over the higher."""
    best = first[detections.score[first].argmax()]
    if not len(alike := later[detections.label[later] == detections.label[best]]):
        return 0, 0
    boxes = detections.take(np.append(best, alike)).boxes_xywh
    overlaps = box_iou(boxes[1:], boxes[:1], np.zeros(len(alike), dtype=bool))
    scores = np.abs(detections.score[[best, alike[(overlaps + 1e-6 * detections.score[alike]).argmax()]]])
    return float(overlaps.max()), float(scores.min() / scores.max()) if scores.max() else 1
