"""The layouts of a box's four numbers."""

import numpy as np

from cocobridge._model.arrays import Floats
from cocobridge._model.options import BoxFormat

LAYOUTS: dict[BoxFormat, str] = {
    "xywh": "a corner and a size (xywh)",
    "xyxy": "corners (xyxy)",
    "cxcywh": "a centre and a size (cxcywh)",
    "yxyx": "corners with y first (yxyx)",
}


def to_xywh(boxes: Floats, box_format: BoxFormat) -> Floats:
    if box_format == "xywh":
        return boxes
    if box_format == "yxyx":
        boxes = boxes[:, [1, 0, 3, 2]]
    first, second = boxes[:, :2], boxes[:, 2:]
    return np.hstack([first - second / 2, second] if box_format == "cxcywh" else [first, second - first])
