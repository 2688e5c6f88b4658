"""The lines of YOLO labels and YOLO predictions: a class number, then a box, a polygon, or a box with keypoints."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, expand_ranges, middle, offsets
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.options import InputOptions
from cocobridge._core.shapes.boxes import LARGEST_FRACTION
from cocobridge._geometry.keypoints import COCO_SIGMAS
from cocobridge._io.files.lines import read_numbers
from cocobridge._io.files.lists import read_sigmas
from cocobridge._io.files.source import Source

ROTATED_BOX = 8
"""How many numbers its four corners take."""

_ENOUGH_LINES = 3


class Skeleton(NamedTuple):
    points: int
    numbers: int
    """Per point: x and y, and perhaps visibility."""

    @property
    def length(self) -> int:
        """How many numbers the box and the keypoints take."""
        return 4 + self.points * self.numbers


class YoloLines:
    """`starts` and `counts` say where in `values` the numbers after each line's class are."""

    def __init__(self, files: Sequence[tuple[Path | Source, str]]) -> None:
        self.stems, self.where, self.values, counts = read_numbers(files)
        assert self.where.file is not None
        self.file: Ints = self.where.file
        self.starts, self.counts = offsets(counts)[:-1] + 1, counts - 1
        classes = self.values[self.starts - 1]
        self.refuse(
            ~((classes >= 0) & (classes < 2**31) & (classes == np.floor(classes))),
            "the class must be a whole number of 0 or more.",
        )
        self.classes = classes.astype(np.int64)
        self.usual_count = int(middle(self.counts)) if len(self.counts) else 0

    def refuse(self, faulty: Bools, problem: str) -> None:
        if faulty.any():
            row = int(faulty.argmax())
            numbers = self.values[self.starts[row] - 1 :][: self.counts[row] + 1]
            line = " ".join(f"{number:.10g}" for number in numbers)
            raise InputError(f"{self.where(row)}: {problem} The line is {excerpt(line)}.")

    def table(self, length: int, rows: Bools | slice = slice(None)) -> Floats:
        """Return the first `length` numbers of lines that have as many."""
        if not len(starts := self.starts[rows]):
            return np.empty((0, length))
        return np.asarray(np.lib.stride_tricks.sliding_window_view(self.values, length)[starts])

    def evident_skeleton(self, candidates: Iterable[Skeleton]) -> Skeleton | None:
        """Return the first of the candidates whose points best fit their boxes, unless the lines look like polygons.

        Of a polygon read so, the "size" is a point like the others, and the "box" often reaches out of the image.
        """
        if len(self.counts) < _ENOUGH_LINES or np.ptp(self.counts) > 1 or self._are_rotated_boxes():
            return None
        best, best_share = None, 0.0
        for skeleton in (each for each in candidates if each.points > 0):
            table = self.table(skeleton.length, self.counts >= skeleton.length).clip(-9, 9)
            centre, size = table[:, None, :2], table[:, None, 2:4]
            points = table[:, 4:].reshape(len(table), *skeleton)[..., :2]
            shown = (points > 0).any(axis=2)
            inside = shown & (np.abs(points - centre) <= size * 0.6).all(axis=2)
            overhang = (np.abs(centre - 0.5) + size / 2 > 0.55).any(axis=(1, 2))
            misfit = overhang | (3 * inside.sum(axis=1) < 2 * shown.sum(axis=1))
            apart = (np.abs(size - centre) > size * 0.6).any(axis=(1, 2)) & inside.any(axis=1)
            share = inside.sum() / max(shown.sum(), 1)
            if np.sum(apart & ~misfit) > 2 * misfit.sum() and share > best_share:
                best, best_share = skeleton, share
        return best

    def shapes(self, lengths: Ints, polygon: Bools, skeleton: Skeleton | None, *, fractions: bool) -> dict[str, Any]:
        """Return the geometry fields of `raw.Rows` from each line's first `lengths` numbers."""
        boxes = self.table(4, ~polygon)
        segmentations: list[Any] | None = None
        if polygon.any():
            plain, boxes = boxes, np.zeros((len(lengths), 4))
            boxes[~polygon] = plain
            drawn = polygon & (lengths > 0)
            boxes[drawn] = self._extents(drawn, lengths)
            segmentations = [
                [self.values[start : start + length].tolist()] if is_polygon else None
                for start, length, is_polygon in zip(self.starts, lengths, polygon, strict=True)
            ]
        if fractions and not -LARGEST_FRACTION <= boxes.min(initial=0) <= boxes.max(initial=0) <= LARGEST_FRACTION:
            self.refuse(
                np.abs(boxes).max(axis=1) > LARGEST_FRACTION,
                "YOLO coordinates are fractions of the image. Divide them by its width and height.",
            )
        keypoints = None
        if skeleton:
            keypoints = self.table(skeleton.length)[:, 4:].reshape(len(lengths), *skeleton)
            if skeleton.numbers == 2:
                keypoints = np.dstack([keypoints, 2.0 * (keypoints >= 0).all(axis=2)])
        return {
            "boxes": boxes,
            "box_format": "cxcywh",
            "relative": True,
            "segmentations": segmentations,
            "keypoints": keypoints,
        }

    def _are_rotated_boxes(self) -> bool:
        if self.counts.min() - ROTATED_BOX not in (0, 1, 2):
            return False
        first, second, third, fourth = np.hsplit(self.table(ROTATED_BOX).clip(-9, 9), 4)
        return bool(np.mean(np.abs(first + third - second - fourth).max(axis=1) < 0.01) > 0.5)

    def _extents(self, rows: Bools, lengths: Ints) -> Floats:
        points = self.values[expand_ranges(self.starts[rows], lengths[rows])].reshape(-1, 2)
        firsts = offsets(lengths[rows] // 2)[:-1]
        low, high = np.minimum.reduceat(points, firsts), np.maximum.reduceat(points, firsts)
        with np.errstate(invalid="ignore", over="ignore"):
            return np.hstack([(low + high) / 2, high - low])


def flat_skeleton(options: InputOptions) -> Skeleton:
    """Return the keypoints without visibility that are expected where the lines leave it open: one per sigma."""
    return Skeleton(len(COCO_SIGMAS if options.sigmas is None else read_sigmas(options.sigmas)), 2)
