"""Ground truth and detections as immutable columns.

A box is float64 `x, y, width, height` in pixels of the original image, from its top left corner.
`image` and `label` are indices into `Images` and `Classes`, which are both in ascending order of id.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.attributes import Attributes
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import Angles, BoxFormat
from cocobridge._core.places import RecordNamer, Where
from cocobridge._core.shapes.masks import Masks

Key = int | str
"""How a file refers to an image or a class."""
NOTHING = -(2**31)
"""Stands for "no class": the prediction for a missed object, or the truth for a false prediction."""

TableT = TypeVar("TableT", bound="_Table")


@dataclass(frozen=True, eq=False)
class Images:
    """The images of a data set."""

    ids: tuple[Key, ...]
    file_names: tuple[str, ...]
    """Empty where unknown."""
    sizes_wh: Floats
    """0 where unknown."""
    attributes: Attributes = field(default_factory=Attributes)
    order: tuple[Key, ...] = ()
    """If the source is a library's data set object: the ids in the order in which it iterates over them."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Ints) -> "Images":
        ids, file_names = tuple(self.ids[i] for i in rows), tuple(self.file_names[i] for i in rows)
        return Images(ids, file_names, self.sizes_wh[rows], self.attributes.take(rows))

    @property
    def in_fractions(self) -> bool:
        """Whether every image is treated as 1 by 1, because the sizes are unknown."""
        return bool((self.sizes_wh == 1).all())

    def called(self, image: int) -> Key:
        """Return the image's file name, or its id if it has none."""
        return self.file_names[image] or self.ids[image]


@dataclass(frozen=True, eq=False)
class Classes:
    """The classes of a data set. A class's index is its label."""

    ids: tuple[Key, ...]
    names: tuple[str, ...]
    listed: tuple[int, ...]
    """The labels in the order of the annotation file."""
    attributes: Attributes = field(default_factory=Attributes)
    numbered: bool = False
    """Whether each id is the source's class number plus 1, even if unused numbers are left out."""
    assumed: bool = False
    """Whether the source lists no classes, so that its benchmark's are assumed. Some may be in neither input."""
    has_parent: bool = False
    """Label 0 only groups the others, as in Roboflow's COCO export. It has no objects, and may share a class's name."""

    @property
    def own_names(self) -> tuple[str, ...]:
        """The names without the parent's."""
        return self.names[1:] if self.has_parent else self.names

    @staticmethod
    def unnamed(count: int) -> "Classes":
        return Classes(tuple(range(count)), ("",) * count, tuple(range(count)))

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Table:
    """The columns that objects and detections share."""

    _SHAPES: ClassVar = ("masks", "keypoints", "corners")
    _COLUMNS: ClassVar[tuple[str, ...]] = ("image", "label", "record", "area", "outside", *_SHAPES)

    image: Ints
    label: Ints
    record: Ints
    """Each row's position in its source, from 0."""
    area: Floats
    """The area that decides which size range a row is in."""
    masks: Masks | None = None
    keypoints: Floats | None = None
    """Rows by keypoints by (x, y, visibility or score)."""
    corners: Floats | None = None
    """Rotated boxes, as rows by four corners by (x, y)."""
    angles: Angles | None = None
    """How the angles were read, if the source has five numbers for each box."""
    outside: Bools | None = None
    """Marks the rows outside the slice being scored. Such objects, and such unmatched detections, are ignored."""
    source: str = ""
    """The file name, or what kind of object it was."""
    format: str = "coco"
    findings: tuple[Finding, ...] = ()
    """What was noticed while the source was read."""

    def __len__(self) -> int:
        return len(self.image)

    def take(self: TableT, rows: Ints | Bools) -> TableT:
        """Keep these rows, in this order."""
        columns = {name: getattr(self, name) for name in self._COLUMNS}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})

    def has_rows_of(self: TableT, other: TableT) -> bool:
        """Say whether all columns are equal. Masks have to be the very same column, since comparing them is slow."""
        pairs = ((getattr(self, name), getattr(other, name)) for name in self._COLUMNS)
        return all(one is two or (isinstance(one, np.ndarray) and np.array_equal(one, two)) for one, two in pairs)

    def _on_images(self: TableT, keep: Bools) -> TableT:
        kept = self.take(keep[self.image])
        return replace(kept, image=(np.cumsum(keep) - 1)[kept.image])


@dataclass(frozen=True, eq=False, kw_only=True)
class GroundTruth(_Table):
    """One row per annotated object."""

    _COLUMNS: ClassVar = (*_Table._COLUMNS, "boxes_xywh", "crowd", "difficult", "unlabelled", "marked_ignore")

    images: Images
    classes: Classes
    boxes_xywh: Floats
    crowd: Bools
    difficult: Bools
    unlabelled: Bools
    """Objects without a labelled keypoint, which keypoint scoring ignores."""
    marked_ignore: Bools | None = None
    """Objects whose record has an `ignore` field that is set."""
    rotated: bool = False
    """The source holds rotated boxes, whether or not they are scored as such."""
    true_areas: bool = True
    """False if the areas are not in pixels of the image, so that there are no metrics by size."""
    federated: bool = False
    """Its categories have LVIS's `frequency`."""
    sigmas: Floats | None = None
    """The data set's own, one per keypoint."""
    attributes: Attributes = field(default_factory=Attributes)
    places: Where = field(default=RecordNamer("annotation"))
    """Describes where each `record` is in the source, for messages."""
    box_format: BoxFormat = "xywh"
    relative: bool = False
    """How the source's boxes were read."""

    @staticmethod
    def without_objects(images: Images, classes: Classes, source: str = "") -> "GroundTruth":
        columns: dict[str, Any] = dict.fromkeys(("image", "label", "record"), np.empty(0, np.int64))
        columns |= dict.fromkeys(("crowd", "difficult", "unlabelled"), np.empty(0, bool))
        columns |= {"area": np.empty(0), "boxes_xywh": np.empty((0, 4))}
        return GroundTruth(images=images, classes=classes, source=source, **columns)

    def where(self, row: int) -> str:
        """Say where an object stands in its source, as in "labels/a.txt line 3"."""
        return self.places(int(self.record[row]))

    def such(self, rows: Bools) -> str:
        """Start a sentence about the marked objects."""
        return f"{rows.sum():,} of the {counted(len(self), 'object')}, such as {self.where(int(rows.argmax()))},"

    def take(self, rows: Ints | Bools) -> "GroundTruth":
        return replace(super().take(rows), attributes=self.attributes.take(rows))

    def on_images(self, keep: Bools) -> "GroundTruth":
        """Keep the marked images, renumbered, and their objects."""
        return replace(self._on_images(keep), images=self.images[np.flatnonzero(keep)])


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections(_Table):
    """One row per detection, in the images and classes of one `GroundTruth`."""

    _COLUMNS: ClassVar = (*_Table._COLUMNS, "given_boxes_xywh", "score")

    score: Floats
    given_boxes_xywh: Floats | None
    """None if the source has masks alone."""
    seen: Bools
    """Per image: whether the source mentions it, with or without a detection."""
    sizes_wh: Floats | None = None
    """Per image: its size as the source states it, else 0. None if the format states none."""
    mapping: str = ""
    """In words, how images and classes were found in the ground truth."""

    @property
    def boxes_xywh(self) -> Floats:
        if self.given_boxes_xywh is not None:
            return self.given_boxes_xywh
        assert self.masks is not None
        return self.masks.boxes_xywh

    def boxes_of(self, rows: Ints) -> Floats:
        """Return some rows of `boxes_xywh`, without finding the box around every mask."""
        if self.given_boxes_xywh is not None:
            return self.given_boxes_xywh[rows]
        assert self.masks is not None
        return self.masks.boxes_of(rows)

    def display_threshold(self) -> float | None:
        """Return the lowest score if it looks like a threshold for display. For mAP, frameworks use 0.05 or less."""
        lowest = float(self.score.min(initial=np.inf))
        return lowest if lowest >= 0.1 and len(set(self.score[:10_000].tolist())) >= 10 else None

    def reaching(self, thresholds: Floats) -> Bools:
        """Mark the detections that count at an operating point, given each class's score threshold."""
        return self.score >= thresholds[self.label]

    def on_images(self, keep: Bools) -> "Detections":
        """Keep the detections of the marked images, renumbered as `GroundTruth.on_images` does."""
        sizes = None if self.sizes_wh is None else self.sizes_wh[keep]
        return replace(self._on_images(keep), seen=self.seen[keep], sizes_wh=sizes)
