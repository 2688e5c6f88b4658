"""A repair that faulty input may need. Geometries and the checks offer them, and the checks try each on a sample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Detections, GroundTruth


@dataclass(frozen=True, eq=False)
class Candidate:
    """One other way of reading the input, and how to report it if it fits better."""

    code: str
    finding: str
    """What is wrong with the input if this repair helps, as a sentence without its full stop."""
    fix: Mapping[str, Any] = field(default_factory=dict)
    """The input options that make the repair. The predictions are read again with them."""
    truth: GroundTruth | None = None
    """The sample's ground truth, if the repair changes that."""
    alter: Callable[[Detections], Detections] | None = None
    """What the repair does to the detections where no option does it."""
    remedy: str = ""
    """What to do where there is no `fix`."""
    estimated: bool = False
    """Whether the repair was fitted to these same objects, so that a single object proves nothing."""
    enough: int | None = None
    """If there is other evidence of the fault, how many objects the repair must improve. If None, chance must be ruled
    out.
    """
    is_one_number: bool = False
    """Whether it changes a single number of each shape. That can fit a few objects by chance, so it gives only a
    warning.
    """


def best_boxes(gt: GroundTruth, image: Ints, boxes_xywh: Floats) -> Ints:
    """Return, for each object of a sample, the box on its image that overlaps it most; -1 if under a third."""
    best = np.full(len(gt), -1)
    for each in {*gt.image.tolist()} & {*image.tolist()}:
        objects, rows = np.flatnonzero(gt.image == each), np.flatnonzero(image == each)
        iou = mask_api.iou(gt.boxes_xywh[objects], boxes_xywh[rows], [0] * len(rows))
        best[objects] = np.where(iou.max(axis=1) >= 1 / 3, rows[iou.argmax(axis=1)], -1)
    return best
