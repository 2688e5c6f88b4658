"""Each image's points: the centres of YOLO boxes, LibreYOLO's JSON, a table, or arrays."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._io.files.source import Source
from cocobridge._io.formats.yolo_layout import Layout
from cocobridge._io.live import tensors
from cocobridge._io.samples.maps import list_live
from cocobridge._io.samples.pairing import (
    CLASS_COLUMNS,
    IMAGE_COLUMNS,
    Dataset,
    as_table,
    class_name,
    given_name,
    image_name,
)
from cocobridge._io.shapes.yolo_lines import YoloLines
from cocobridge._io.tables.choice import (
    Side,
    called_like_classes,
    check_class_column,
    choose_numbers,
    for_side,
    sharing_names,
    side_notes,
)
from cocobridge._io.tables.table import Table

_NUMBERS = {
    "x": ("x", "pointx", "cx", "xcenter", "centerx"),
    "y": ("y", "pointy", "cy", "ycenter", "centery"),
    "score": ("score", "confidence", "conf", "probability", "prob"),
    "width": ("imagewidth", "imgwidth", "width"),
    "height": ("imageheight", "imgheight", "height"),
}
_ROLES = [CLASS_COLUMNS, *_NUMBERS.values()]


class PointList(NamedTuple):
    """One image."""

    xy: Floats
    classes: Sequence[Key | None]
    """None where the source gives none."""
    scores: Floats | None = None
    size: tuple[float, float] | Path | None = None
    """Width and height, or the image that has them."""
    fractions: bool = False
    names: Sequence[str | None] | None = None
    """Beside class numbers, where a file has both."""
    source: str = ""
    has_row: bool = True
    """False for an image that a table does not mention."""

    def where(self, image: str) -> str:
        return f"{image} in {self.source}"


NO_POINTS = PointList(np.empty((0, 2)), (), np.empty(0), has_row=False)


class _Point(msgspec.Struct):
    point_xy: tuple[float, float]
    confidence: float
    class_id: int = 0
    name: str | None = msgspec.field(name="class", default=None)


class _Result(msgspec.Struct):
    path: str
    detections: list[_Point]
    original_shape: tuple[int, int] | None = None


class _Results(msgspec.Struct):
    results: list[_Result]


def box_centres(layout: Layout, source: str) -> Dataset:
    """Take the centre of each box, after clipping it to the image. A box with no area in the image gives no point."""
    samples = [sample for sample in layout.samples if sample.image] or layout.samples
    rows = YoloLines([(sample.label, str(row)) for row, sample in enumerate(samples) if sample.label])
    rows.refuse((rows.counts < 4) | (rows.counts % 2 == 1), "expected a class and the four numbers of a box.")
    boxes = rows.shapes(rows.counts, rows.counts > 4, None, fractions=True)["boxes"]
    rows.refuse(~np.isfinite(boxes).all(axis=1), "a coordinate is NaN.")
    low, high = ((boxes[:, :2] + sign * boxes[:, 2:] / 2).clip(0, 1) for sign in (-1, 1))
    has_area = (high > low).all(axis=1)
    own = defaultdict(list)
    for row in np.flatnonzero(has_area):
        own[int(rows.stems[rows.file[row]])].append(row)
    found = []
    if not has_area.all():
        message = (
            f"{rows.where(int(has_area.argmin()))} has no area inside its image. As in LibreYOLO, such a row does not "
            f"count as a point ({counted(int(np.sum(~has_area)), 'such row')}). Give each point a small box."
        )
        found.append(Finding("empty-boxes", message))
    if unpaired := [
        sample.name for sample in layout.samples if not sample.image and len(samples) < len(layout.samples)
    ]:
        message = (
            f"{counted(len(unpaired), 'label file')} of {source}, such as {unpaired[0]!r}, had no image and could not "
            "be scored."
        )
        found.append(Finding("images-absent", message))
    centres = (low + high) / 2
    entries = [
        (
            sample.name,
            PointList(centres[own[row]], rows.classes[own[row]].tolist(), None, sample.image, True, source=source),
        )
        for row, sample in enumerate(samples)
    ]
    photos = {image_name(sample.name): sample.image for sample in samples if sample.image}
    return Dataset.named(source, entries, photos=photos, findings=found)


def read_points(given: Any, role: str) -> Dataset:
    side = _read(given, role)
    return side._replace(items=[item._replace(source=side.source) for item in side.items])


def _read(given: Any, role: str) -> Dataset:
    source = Source(given, given_name(role))
    if source.is_folder:
        raise InputError(f"{source.name} is a folder. Give a CSV of `image,x,y,class,score`, or LibreYOLO's JSON.")
    if table := as_table(source):
        return _of_table(table, "truth" if role == "truth" else "predictions")
    if source.path is not None or (isinstance(given, Mapping) and "results" in given):
        return Dataset.named(source.name, ((each.path, _of_result(each)) for each in source.decode(_Results).results))
    side = list_live([given] if isinstance(given, Mapping) and "points" in given else given, role)
    return side._replace(items=[_of_live(item, f"{side.source}, image {row}") for row, item in enumerate(side.items)])


def _of_result(result: _Result) -> PointList:
    found = result.detections
    return PointList(
        np.array([each.point_xy for each in found]).reshape(-1, 2),
        [each.class_id for each in found],
        np.array([each.confidence for each in found]),
        result.original_shape and result.original_shape[::-1],
        names=[each.name for each in found],
    )


def _of_table(table: Table, side: Side) -> Dataset:
    """An image without rows has no points, and neither has one whose row is empty."""
    table = for_side(table, side, _ROLES, {"": "label"})
    image, labels = table.require(IMAGE_COLUMNS), table.find_all(CLASS_COLUMNS)
    xy = [table.require(_NUMBERS[axis]) for axis in "xy"]
    chosen = {key: choose_numbers(table, names) for key, names in _NUMBERS.items()}
    numbers = {key: position for key, (position, _) in chosen.items() if position is not None}
    is_open = side == "predictions" and table.renamed.keys().isdisjoint(labels)
    suspects = [position for position in called_like_classes(table) if is_open and position not in labels]
    columns = table.read([*labels, *suspects], numbers.values(), image=image)
    found = [*side_notes(table, [*xy, *labels[:1]]), *(note for _, notes in chosen.values() for note in notes)]
    filled = ~columns.blank([*xy, *([numbers["score"]] if "score" in numbers else [])])
    values = dict(zip(numbers, columns.numbers(list(numbers.values()), filled).T, strict=True))
    by_image: dict[str, list[int]] = {}
    points = np.cumsum(filled) - 1
    for row, name in enumerate(columns.text(image, required=True).rows()):
        by_image.setdefault(str(name), []).extend([points[row]] if filled[row] else [])
    classes: Sequence[str | None] = [None] * len(values["x"])
    if labels and any(columns.text(labels[0]).values):
        classes = list(map(class_name, compress(columns.text(labels[0], required=filled).rows(), filled)))
        found += check_class_column(table, columns, labels[0], [*labels, *sharing_names(columns, labels[0], suspects)])
    has_size = {"width", "height"} <= values.keys()
    lists = [
        PointList(
            np.column_stack([values["x"][own], values["y"][own]]),
            [classes[row] for row in own],
            values["score"][own] if "score" in values else None,
            (values["width"][own[0]], values["height"][own[0]]) if has_size and own else None,
        )
        for own in by_image.values()
    ]
    return Dataset.named(table.source, zip(by_image, lists, strict=True), absent=NO_POINTS, findings=found)


def _of_live(item: Any, where: str) -> PointList:
    given = item if isinstance(item, Mapping) else {"points": item}
    given = {key: each for key, each in given.items() if each is not None}
    try:
        xy = tensors.to_floats(given["points"])
        xy = xy.reshape(len(xy), 2)
        classes = tensors.to_numpy(given.get("labels", np.full(len(xy), None))).reshape(len(xy)).tolist()
        if not all(isinstance(each, str | int | float | np.generic | None) for each in classes):
            raise TypeError("a label is not a name or a number")
        scores = tensors.to_floats(given["scores"]).reshape(len(xy)) if "scores" in given else None
        size = None
        if "orig_size" in given:
            height, width = tensors.to_floats(given["orig_size"]).tolist()
            size = (width, height)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{where} is not a dict with `points` (x, y), the same number of `labels` and `scores`, and `orig_size` "
            "(height, width)."
        ) from error
    return PointList(xy, classes, scores, size)
