"""What COCO annotations and COCO results share: records with a box, a mask or keypoints."""

from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.errors import InputError, counted
from cocobridge._core.options import Angles
from cocobridge._core.places import Where
from cocobridge._io.files.record_stream import float_columns

_SHAPE_FIELDS = ("bbox", "area", "segmentation", "keypoints", "num_keypoints")
STANDARD_FIELDS = {
    "images": {"id", "file_name", "width", "height"},
    "categories": {"id", "name"},
    "annotations": {"id", "image_id", "category_id", "iscrowd", "difficult", *_SHAPE_FIELDS},
}
"""What has a column of its own. Every other field is an attribute."""


def float_table(rows: Sequence[Sequence[float]], width: int) -> Floats:
    """Stack sequences of `width` Python floats."""
    return float_columns([rows], (0.0,) * width, [width], len(rows))[0]


class BoxField(NamedTuple):
    """Where records keep their box, and as how many numbers."""

    key: str = "bbox"
    width: int = 4
    angles: Angles | None = None

    @property
    def layout(self) -> dict[str, Any]:
        """Fields of `raw.Rows`."""
        return {"box_format": "cxcywh" if self.width == 5 else "xywh", "angles": self.angles}


ROTATED_FIELDS = (
    BoxField("poly", 8),
    BoxField("rbox", 5, "radians-clockwise"),
    BoxField("obb", 5, "radians-clockwise"),
    BoxField("obb", 8),
    BoxField("bbox", 5),
)
"""Ultralytics' two, hotcoco's, LibreYOLO's and Detectron2's."""


def length_of(numbers: Any) -> int:
    return len(numbers) if isinstance(numbers, Sized) and not isinstance(numbers, str | dict) else 0


def rotated_field(record: Mapping[str, Any]) -> BoxField | None:
    """Find a record's rotated box. A fifth number that repeats the score is no angle."""
    field = next((each for each in ROTATED_FIELDS if length_of(record.get(each.key)) == each.width), None)
    return None if field and field.key == "bbox" and record["bbox"][4] == record.get("score") != 0 else field


def box_column(boxes: Sequence[Any], where: Where, field: BoxField | None = None) -> tuple[Floats, Bools]:
    """Return the boxes, and which records have one. Every record must have a rotated one if any has."""
    key, width, _ = field or BoxField()
    if all(boxes) and set(map(len, boxes)) <= {width}:
        return float_table(boxes, width), np.ones(len(boxes), dtype=bool)
    if not any(boxes) and width == 4:
        return np.full((len(boxes), 4), np.nan), np.zeros(len(boxes), dtype=bool)
    if width > 4:
        row = next(row for row, box in enumerate(boxes) if len(box or ()) != width)
        raise InputError(
            f"{where(row)}: the {key} has {counted(len(boxes[row] or ()), 'number')}, but the first record's has "
            f"{width}. Give every box in the same format."
        )
    for row, box in enumerate(boxes):
        if box and len(box) != 4:
            raise InputError(
                f"{where(row)}: the bbox {list(box[:9])} has {counted(len(box), 'number')}. Give x, y, width, height."
            )
    present = np.array([bool(box) for box in boxes], dtype=bool)
    table = np.full((len(boxes), 4), np.nan)
    table[present] = float_table([box for box in boxes if box], 4)
    return table, present


def keypoint_column(lists: Sequence[Sequence[float]], length: int, where: Where) -> Floats:
    """Stack lists of `length` numbers into rows by keypoints by 3."""
    if length % 3 or not length or set(map(len, lists)) - {length}:
        row = next((row for row, points in enumerate(lists) if len(points) != length), 0)
        expected = f"the first record has {length}" if len(lists[row]) != length else "each keypoint needs 3"
        raise InputError(
            f"{where(row)}: 'keypoints' has {counted(len(lists[row]), 'number')}, but {expected}. "
            "Give x, y and visibility for every keypoint of one skeleton."
        )
    return float_table(lists, length).reshape(len(lists), length // 3, 3)
