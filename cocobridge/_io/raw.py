"""What a reader hands over: the source's own values, before any id is mapped or any box converted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.attributes import Attributes
from cocobridge._core.columns import Key
from cocobridge._core.findings import Finding
from cocobridge._core.options import Angles, BoxFormat, InputOptions, IouType, LabelRule
from cocobridge._core.places import TakenNamer, Where
from cocobridge._io.shapes.masks import taken

NO_CLASS = "object"
"""The class of boxes whose source names none."""


@dataclass(frozen=True, eq=False)
class Keys:
    """A column of references to images or classes: row `i` refers to `values[index[i]]`.

    `values` may hold more than the rows use, such as the images on which nothing was detected.
    """

    values: Sequence[Key]
    index: Ints

    @staticmethod
    def of(column: Sequence[Key] | Ints) -> "Keys":
        if not isinstance(column, np.ndarray):
            slots = {value: slot for slot, value in enumerate(dict.fromkeys(column))}
            return Keys(list(slots), np.fromiter(map(slots.__getitem__, column), np.int64, len(column)))
        if len(column) and column.min() >= 0 and column.max() < 4 * len(column):
            used = np.bincount(column) > 0
            return Keys(np.flatnonzero(used).tolist(), (np.cumsum(used) - 1)[column])
        values, index = np.unique(column, return_inverse=True)
        return Keys(values.tolist(), index)

    def rows(self) -> list[Key]:
        return [self.values[slot] for slot in self.index.tolist()]

    def first_row(self, slot: int) -> int | None:
        rows = np.flatnonzero(self.index == slot)
        return int(rows[0]) if len(rows) else None


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """What objects and detections have in common."""

    source: str
    where: Where
    """Names a row for a message, as in "labels/a.txt line 3". Ground truth keeps it: see `places.detached`."""
    images: Keys
    classes: Keys
    boxes: Floats | None
    """Four numbers a row, in `box_format`; those and an angle; or x and y of four corners.

    None where masks or keypoints stand in for them all.
    """
    has_box: Bools | None = None
    """Given only if some rows have a box and others do not."""
    box_format: BoxFormat = "xywh"
    angles: Angles | None = None
    """What a fifth number means, where the format settles it. Otherwise it is Detectron2's."""
    has_unread_angles: bool = False
    """The source has a rotated box beside each upright one, and only the upright ones were asked for."""
    relative: bool = False
    """Boxes, polygons and keypoints are fractions of the image."""
    segmentations: Sequence[Any] | None = None
    """Per row: a `masks.Rle`, a list of polygons, or None."""
    keypoints: Floats | None = None
    """Rows by keypoints by (x, y, visibility or score)."""
    format: str = ""
    """The registry fills this in."""
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictions(Rows):
    """Detections, with their images and classes as the source names them."""

    scores: Floats
    images_by: Literal["id", "name", "position"] = "id"
    """What `images` holds. Ids and names are each tried as the other when they fit no image."""
    labels: LabelRule = "ids"
    """What a class number means where no name is known."""
    names: Mapping[int, str] | None = None
    """The source's own name for each class number."""
    image_ids: Sequence[Key] | None = None
    """The source's own id for each of `images.values`, where it gives ids as well as names."""
    other_labels: tuple[LabelRule, ...] = ()
    """What else a class number may mean in this format. The ground truth then decides."""
    digits_are_names: Literal["no", "perhaps", "yes"] = "no"
    """Whether a class such as 30 is the one called "30", where the ground truth has that name."""
    notes: tuple[str, ...] = ()
    """What the line on the mapping should add."""
    classless: bool = False
    """The source names no class. It means the ground truth's only one, or else the one named in `classes`."""
    image_sizes: Mapping[Key, tuple[float, float]] = field(default_factory=dict)
    """Width and height by the key in `images`, where the source states them."""

    layout_is_open: bool = False
    """The format does not say what the four numbers of a box are, so `box_format` and `relative` are guesses."""
    lists_every_image: bool = False
    """`images` should hold every image that was run, also those on which nothing was found."""
    unread: tuple[IouType, ...] = ()
    """The outputs that the source holds, but that were skipped since only boxes were asked for."""

    @property
    def outputs_beside_boxes(self) -> tuple[IouType, ...]:
        read: dict[IouType, bool] = {"segm": any(self.segmentations or ()), "keypoints": self.keypoints is not None}
        return tuple(name for name, is_read in read.items() if is_read or name in self.unread)

    def take(self, rows: Ints) -> "Predictions":
        """Keep these rows, such as a sample on which to try another reading."""
        columns: dict[str, Any] = {name: getattr(self, name) for name in ("scores", "boxes", "has_box", "keypoints")}
        columns = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(
            self,
            **columns,
            where=TakenNamer(self.where, rows),
            images=Keys(self.images.values, self.images.index[rows]),
            classes=Keys(self.classes.values, self.classes.index[rows]),
            segmentations=None if self.segmentations is None else taken(self.segmentations, rows),
        )

    def content(self, rows: Ints) -> list[Any]:
        """Return these rows as plain values, which are equal only if the detections are exact copies."""
        part = self.take(rows)
        numbers = [
            each.tobytes() for each in (part.scores, part.boxes, part.keypoints) if each is not None and each.size
        ]
        labels = [part.classes.values[slot] for slot in part.classes.index.tolist()]
        return [numbers, labels, list(part.segmentations or ()) or None]


class Reader(NamedTuple):
    """One side of a format whose module reads both ground truth and predictions."""

    recognises: Callable[[Any], bool]
    read: Callable[[Any, InputOptions], Rows]


class ImageEntry(NamedTuple):
    id: Key
    file_name: str = ""
    width: float = 0
    height: float = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotations(Rows):
    """`images` and `classes` hold ids from the two lists. A column left as None is derived, or all false."""

    image_list: Sequence[ImageEntry]
    class_list: Sequence[tuple[Key, str]]
    """Id and name, in the order of the source."""
    numbered_classes: bool = False
    """See `Classes.numbered`."""
    assumed_classes: bool = False
    """See `Classes.assumed`."""
    sigmas: Floats | None = None
    area: Floats | None = None
    """NaN where a record has none."""
    crowd: Bools | None = None
    difficult: Bools | None = None
    unlabelled: Bools | None = None
    marked_ignore: Bools | None = None
    true_areas: bool = True
    attributes: Attributes = field(default_factory=Attributes)
    image_attributes: Attributes = field(default_factory=Attributes)
    """In the order of `image_list`."""
    class_attributes: Attributes = field(default_factory=Attributes)
    """In the order of `class_list`."""
    federated: bool = False
    in_order: bool = False
    """Whether outputs that do not name their images go by the order of `image_list`."""
