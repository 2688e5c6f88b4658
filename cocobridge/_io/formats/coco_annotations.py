"""A COCO annotation file, or the same as a dict. Its further fields are read only if something asks for them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from types import GenericAlias
from typing import Any

import msgspec
import numpy as np

from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.attributes import Attributes, Objects, columns_of
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.places import RecordNamer
from cocobridge._io.files.json_files import is_json_lines
from cocobridge._io.files.source import Source
from cocobridge._io.raw import Annotations, ImageEntry, Keys
from cocobridge._io.shapes.coco_records import (
    ROTATED_FIELDS,
    STANDARD_FIELDS,
    BoxField,
    box_column,
    keypoint_column,
    rotated_field,
)
from cocobridge._io.shapes.masks import Segmentation

_LISTS = ("images", "categories")
_OWN = re.compile(rb'"images"\s*:\s*\[|"image_id"')
_FOREIGN = re.compile(
    rb'"(shapes|imageData|imagePath|from_name|shape_attributes|file_attributes|_via_settings|fileref|frames|gtboxes)"'
)


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str | int | None = None
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct, gc=False):
    id: int | str
    name: str | int | None = None
    frequency: Any = None


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    id: int | str | None = None
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None
    difficult: bool | float | None = None
    num_keypoints: int | None = None


def recognises(source: Source) -> bool:
    """Accept any JSON object that does not start like another format, so that this reader can say what it lacks."""
    if not source.head.startswith(b"{"):
        return isinstance(source.value, dict)
    return (_OWN.search(source.head) is not None or _FOREIGN.search(source.head) is None) and not is_json_lines(source)


def read(source: Source, options: InputOptions) -> Annotations:
    where = RecordNamer(f"{source.name} annotation")
    masks, keypoints = options.wants("masks"), options.wants("keypoints")
    rotated = options.shape == "rotated boxes"
    dataset, column = _decode(source, masks=masks, keypoints=keypoints, rotated=rotated)
    boxes, has_box, layout = _boxes(column, where)
    if not has_box.all() and not masks:
        masks = True
        dataset, column = _decode(source, masks=masks, keypoints=keypoints)
    ignore, difficult, crowd = (_flags(column[name]) for name in ("ignore", "difficult", "iscrowd"))
    points = _keypoints(column["keypoints"], where) if keypoints else None
    unlabelled = None
    if points is not None:
        stated = np.array(column["num_keypoints"], dtype=np.float64)
        unlabelled = np.where(np.isnan(stated), ~(points[..., 2] > 0).any(axis=1), stated == 0)
    of_images, of_classes = (further_fields(source, part, len(getattr(dataset, part))) for part in _LISTS)
    if federated := any(category.frequency in ("r", "c", "f") for category in dataset.categories):
        of_images, of_classes = read_now(source, *_LISTS)  # LVIS's rules need these, so read them now.
    return Annotations(
        source=source.name,
        where=where,
        image_list=[ImageEntry(i.id, str(i.file_name or ""), i.width or 0, i.height or 0) for i in dataset.images],
        class_list=[(c.id, str(c.id if c.name is None else c.name)) for c in dataset.categories],
        images=Keys.of(column["image_id"]),
        classes=Keys.of(column["category_id"]),
        boxes=boxes,
        **layout,
        has_box=None if has_box.all() else has_box,
        segmentations=column["segmentation"] if masks else None,
        keypoints=points,
        area=np.array(column["area"], dtype=np.float64),
        crowd=crowd,
        difficult=difficult | (ignore & bool(options.use_ignore)),
        unlabelled=unlabelled,
        marked_ignore=ignore if ignore.any() else None,
        attributes=further_fields(source, "annotations", len(boxes)),
        image_attributes=of_images,
        federated=federated,
        class_attributes=of_classes,
        findings=(*id_findings(column["id"], source.name), *_difficult(source, difficult & ~crowd)),
    )


def id_findings(ids: Sequence[Any], name: str) -> list[Finding]:
    """Report the annotation ids (0, or repeated) that make pycocotools give wrong metrics."""
    found, distinct = [], set(ids)
    if 0 in distinct or "0" in distinct:
        message = (
            f"{name} has an annotation with the id 0. It is scored like any other, while pycocotools never counts it "
            "as matched."
        )
        found.append(Finding("annotation-id-zero", message))
    if len(distinct) < len(ids) and (repeats := [key for key, n in Counter(ids).items() if n > 1 and key is not None]):
        message = (
            f"In {name}, {len(repeats)} annotation ids repeat, such as {repeats[0]!r}. Every object is scored here, "
            "whereas pycocotools replaces objects that share an id with the last of them."
        )
        found.append(Finding("annotation-ids-repeat", message))
    return found


def _difficult(source: Source, difficult: Bools) -> list[Finding]:
    found = []
    if difficult.any():
        message = (
            f"{source.name} has {counted(difficult.sum(), 'object')} marked 'difficult'. They are ignored, "
            "while pycocotools and COCOeval count them like any other."
        )
        found.append(Finding("difficult-flag", message))
    return found


def _boxes(column: dict[str, Sequence[Any]], where: RecordNamer) -> tuple[Floats, Bools, dict[str, Any]]:
    """Read the boxes. CVAT's COCO export has an upright `bbox`, with its rotation in degrees among the `attributes`."""
    field = rotated_field({key: values[0] for key, values in column.items() if values}) or BoxField()
    boxes, has_box = box_column(column[field.key], where, field)
    if field.width == 4 and has_box.all() and any(column.get("attributes", ())) and not any(column["segmentation"]):
        said = (each.get("rotation") if isinstance(each, dict) else 0 for each in column["attributes"])
        if any(turns := [each if isinstance(each, int | float) else 0 for each in said]):
            return np.c_[boxes, turns], has_box, {"angles": "degrees-clockwise"}
    return boxes, has_box, field.layout


def _decode(
    source: Source, *, masks: bool, keypoints: bool, rotated: bool = False
) -> tuple[Any, dict[str, Sequence[Any]]]:
    """Return the data set, and its annotations by field. Polygons, most of a file, are skipped if unneeded."""
    extra: list[Any] = []
    if masks:
        extra.append(("segmentation", Segmentation, None))
    if keypoints:
        extra.append(("keypoints", tuple[float, ...] | None, None))
    if rotated:
        extra += [(key, tuple[float, ...] | None, None) for key in {each.key for each in ROTATED_FIELDS} - {"bbox"}]
        extra.append(("attributes", Any, None))
    record = msgspec.defstruct("Annotation", extra, bases=(_Annotation,), gc=False)
    fields: list[Any] = [
        ("images", list[_Image]),
        ("annotations", GenericAlias(list, record), []),
        ("categories", list[_Category], []),
    ]
    dataset = source.decode(msgspec.defstruct("Dataset", fields))
    names = record.__struct_fields__
    values = list(chain.from_iterable(map(msgspec.structs.astuple, dataset.annotations)))
    return dataset, {name: values[place :: len(names)] for place, name in enumerate(names)}


def _flags(values: Sequence[Any]) -> Bools:
    return np.fromiter(values, bool, len(values)) if any(values) else np.zeros(len(values), dtype=bool)


def _keypoints(lists: Sequence[Any], where: RecordNamer) -> Floats | None:
    """An object without the field, such as a crowd or one of another class, has no labelled keypoint."""
    length = len(next(filter(None, lists), ()))
    blank = (0.0,) * length
    return keypoint_column([points or blank for points in lists], length, where) if length else None


def further_fields(source: Source, part: str, count: int) -> Attributes:
    """`part` is "images", "categories" or "annotations", and has `count` records."""
    if source.path is None or not source.path.is_file():
        return Attributes(partial(_load, source, part, count))
    path = source.path.absolute()
    return Attributes(partial(_load_again, path, _stamp(path), part, count))


def read_now(source: Source, *parts: str) -> list[Attributes]:
    """Read the attributes of several parts now, in one pass, instead of on first use."""
    return [Attributes.of(records) for records in _further(source, parts)]


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _load_again(path: Path, stamp: tuple[int, int], part: str, count: int) -> dict[str, Objects]:
    source = Source(path)
    if _stamp(path) != stamp:
        raise _changed(source)
    return _load(source, part, count)


def _load(source: Source, part: str, count: int) -> dict[str, Objects]:
    [records] = _further(source, [part])
    if len(records) != count:
        raise _changed(source)
    return columns_of(records)


def _further(source: Source, parts: Sequence[str]) -> list[list[Any]]:
    def of(part: str, records: Iterable[Any], decode: Callable[[Any], Any]) -> list[Any]:
        standard = STANDARD_FIELDS[part]
        return [{name: decode(record[name]) for name in record if name not in standard} for record in records]

    if source.path is not None:
        with suppress(ValueError):  # Polygons stay bytes. A file with NaN in it needs Python's own parser.
            shape = msgspec.defstruct("Parts", [(part, list[dict[str, msgspec.Raw]], []) for part in parts])
            found = msgspec.json.decode(source.borrowed_data(), type=shape)
            return [of(part, getattr(found, part), msgspec.json.decode) for part in parts]
    return [of(part, source.json.get(part, ()), lambda value: value) for part in parts]


def _changed(source: Source) -> InputError:
    return InputError(f"{source.name} has changed since it was read, so its attributes are unknown. Read it again.")
