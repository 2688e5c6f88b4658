"""Infer the box format from bare numbers, or use a default, which the checks may later dispute."""

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.options import BoxFormat
from cocobridge._core.shapes.boxes import LARGEST_FRACTION, to_xywh
from cocobridge._io.files.lines import Lines
from cocobridge._io.files.words import class_key, is_number

_OVERHANG = 0.05
_FRACTION_LAYOUTS: tuple[BoxFormat, ...] = ("cxcywh", "xyxy", "xywh")


def are_fractions(boxes: Floats) -> bool:
    return bool(boxes.any() and max(boxes.max(), -boxes.min()) <= LARGEST_FRACTION)


def guess_layout(boxes: Floats) -> BoxFormat:
    """Fractions get the layout that keeps most boxes inside the image. Pixels are corners unless many cannot be.

    A few impossible corners are more likely faults than another layout, and are left to be refused.
    """
    if are_fractions(boxes):
        return min(_FRACTION_LAYOUTS, key=lambda layout: _misfits(boxes, layout))
    impossible = np.count_nonzero((boxes[:, 2:] < boxes[:, :2]).any(axis=1))
    return "xywh" if impossible > max(1, len(boxes) / 10) else "xyxy"


def is_yolo_line(words: list[str]) -> bool:
    """A class number, then fractions."""
    start = words[1:5]
    return isinstance(class_key(words[0]), int) and all(
        is_number(word) and abs(float(word.replace(",", "."))) <= LARGEST_FRACTION for word in start
    )


def score_is_last(lines: Lines, table: Floats) -> bool | None:
    """Tell `box score` from `score box` in the numbers of the first lines. None if evidence lacks or conflicts.

    A score is at most 1 or 100, boxes in fractions lie inside the image, and a file lists its detections best first.
    """
    if not are_fractions(table):
        return any(np.sum(table[:, 4] > most) * 4 < np.sum(table[:, 0] > most) for most in (1, 100))
    misfits_if_first = min(_misfits(table[:, 1:], layout) for layout in _FRACTION_LAYOUTS)
    misfits_if_last = min(_misfits(table[:, :4], layout) for layout in _FRACTION_LAYOUTS)
    rises = (np.diff(table, axis=0) > 0)[np.diff(lines.file[: len(table)]) == 0].sum(axis=0)
    votes = {
        last
        for last, holds in [
            (True, misfits_if_last * 4 < misfits_if_first),
            (False, misfits_if_first * 4 < misfits_if_last),
            (True, rises[4] == 0 and rises[0] >= 3),
            (False, rises[0] == 0 and rises[4] >= 3),
        ]
        if holds
    }
    return votes.pop() if len(votes) == 1 else None


def _misfits(boxes: Floats, layout: BoxFormat) -> int:
    start, size = np.hsplit(to_xywh(boxes, layout), 2)
    return int(np.count_nonzero(((size < 0) | (start < -_OVERHANG) | (start + size > 1 + _OVERHANG)).any(axis=1)))
