"""A doubt about a label, and the correction that it proposes."""

from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Floats, Ints

KINDS = ("missing", "wrong_class", "badly_placed", "repeated", "empty", "off_image")
MISSING, WRONG_CLASS, BADLY_PLACED, REPEATED, EMPTY, OFF_IMAGE = range(len(KINDS))


class Suspects(NamedTuple):
    """Columns with a row per doubt. A row of -1 is none."""

    kind: Ints
    suspicion: Floats
    """From 0 to 1."""
    object: Ints
    detection: Ints
    """The one that disagrees with the labels."""
    twin: Ints
    """The earlier object that this one repeats."""
    overlap: Floats
    """With that detection or object; for `OFF_IMAGE`, the share of the box that is inside."""

    @staticmethod
    def of(kind: int, suspicion: Floats, overlap: Floats, **rows: Ints) -> "Suspects":
        columns = dict.fromkeys(("object", "detection", "twin"), np.full(len(suspicion), -1)) | rows
        return Suspects(kind=np.full(len(suspicion), kind), suspicion=suspicion, overlap=overlap, **columns)

    @staticmethod
    def ranked(parts: "list[Suspects]") -> "Suspects":
        """Join them, the most suspect first. An object or a detection stands only in its strongest doubt."""
        joined = Suspects(*map(np.concatenate, zip(*parts, strict=True)))
        rows = np.argsort(-joined.suspicion, kind="stable")
        for column in (joined.object, joined.detection):
            first = np.zeros(len(rows), dtype=bool)
            first[np.unique(column[rows], return_index=True)[1]] = True
            rows = rows[first | (column[rows] < 0)]
        return joined.take(rows)

    def take(self, rows: Ints) -> "Suspects":
        return Suspects._make(np.asarray(column)[rows] for column in self)
