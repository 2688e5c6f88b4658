"""What COCO annotations and COCO results share: records with a box, a mask or keypoints."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cocobridge._formats.io.record_stream import float_columns
from cocobridge._model.arrays import Bools, Floats
from cocobridge._model.errors import InputError
from cocobridge._model.places import RecordNamer as RecordNamer

_SHAPE_FIELDS = ("bbox", "area", "segmentation", "keypoints", "num_keypoints")
STANDARD_FIELDS = {
    "images": {"id", "file_name", "width", "height"},
    "categories": {"id", "name"},
    "annotations": {"id", "image_id", "category_id", "iscrowd", "difficult", *_SHAPE_FIELDS},
}
"""What has a column of its own. Every other field is an attribute."""


def list_of(record: Any) -> Any:
    """Return the type of a list of a struct that is defined at run time."""
    return list[record]


def float_table(rows: Sequence[Sequence[float]], width: int) -> Floats:
    """Stack sequences of `width` Python floats."""
    return float_columns([rows], (0.0,) * width, [width], len(rows))[0]


def box_column(boxes: Sequence[Any], where: Callable[[int], str]) -> tuple[Floats, Bools]:
    """Return the boxes, and which records have one."""
    if all(boxes) and set(map(len, boxes)) <= {4}:
        return float_table(boxes, 4), np.ones(len(boxes), dtype=bool)
    for row, box in enumerate(boxes):
        if box and len(box) != 4:
            raise InputError(
                f"{where(row)}: the bbox {list(box[:9])} has {len(box)} numbers. Give x, y, width, height."
            )
    present = np.array([bool(box) for box in boxes], dtype=bool)
    table = np.full((len(boxes), 4), np.nan)
    table[present] = float_table([box for box in boxes if box], 4)
    return table, present


def keypoint_column(lists: Sequence[Sequence[float]], length: int, where: Callable[[int], str]) -> Floats:
    """Stack lists of `length` numbers into rows by keypoints by 3."""
    if length % 3 or not length or set(map(len, lists)) - {length}:
        row = next((row for row, points in enumerate(lists) if len(points) != length), 0)
        expected = f"the first record has {length}" if len(lists[row]) != length else "each keypoint needs 3"
        raise InputError(
            f"{where(row)}: 'keypoints' has {len(lists[row])} numbers, but {expected}. "
            "Give x, y and visibility for every keypoint of one skeleton."
        )
    return float_table(lists, length).reshape(len(lists), length // 3, 3)
