"""The VGG Image Annotator's JSON, of version 1 or 2: an export of the annotations, or a saved project."""

import re
from typing import Any

import msgspec
import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, excerpt, first_few
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.objects import AnnotationsBuilder, Shape, ellipse, turned
from cocobridge._io.files.json_files import has_mark, json_files
from cocobridge._io.files.source import Source
from cocobridge._io.formats.concatenation import each_image_once
from cocobridge._io.raw import NO_CLASS, Annotations
from cocobridge._io.tables.boxes import Roles
from cocobridge._io.tables.delimited import plain

_MARK = re.compile(rb'"(shape_attributes|file_attributes|_via_settings|_via_img_metadata|fileref)"\s*:')
_NUMBERS = {
    "rect": ("x", "y", "width", "height"),
    "circle": ("cx", "cy", "r", "r"),
    "ellipse": ("cx", "cy", "rx", "ry"),
}


class _Region(msgspec.Struct, gc=False):
    shape_attributes: dict[str, Any]
    region_attributes: dict[str, Any] | None = None


class _Image(msgspec.Struct, gc=False):
    filename: str
    regions: list[_Region | None] | dict[str, _Region | None] = []
    file_attributes: dict[str, Any] | None = None

    def listed(self) -> list[_Region]:
        return list(filter(None, self.regions.values() if isinstance(self.regions, dict) else self.regions))


class _Polygon(msgspec.Struct, gc=False):
    all_points_x: list[float]
    all_points_y: list[float]


def recognises(source: Source) -> bool:
    return has_mark(source, _MARK)


def read(source: Source, options: InputOptions) -> Annotations:
    records = (each for path in json_files(source, _MARK) for each in _images(Source(path)))
    # VIA tells images apart by name and size in bytes, and predictions have only the name.
    images = [(place, image) for place, _, image in each_image_once(records)]
    filled = [_attributes(region) for _, image in images for region in image.listed()]
    field, objects, fields = _class_field(source, filled, options), AnnotationsBuilder(source, options), iter(filled)
    for start, image in images:
        objects.start_image(image.filename, attributes=image.file_attributes)
        for number, region in enumerate(image.listed(), 1):
            place, attributes = f"{start} region {number}", next(fields)
            shape, label = _shape(region.shape_attributes, place), attributes.pop(field, None) if field else NO_CLASS
            if shape is None or label is None:
                objects.leave_out(place, f"without {field!r}" if shape else str(region.shape_attributes.get("name")))
                continue
            for name in label if isinstance(label, list) else [label]:
                objects.add(place, str(name), shape, attributes)
    return objects.annotations()


def _images(file: Source) -> list[tuple[str, str, _Image]]:
    listed = file.json.get("_via_img_metadata", file.json) if isinstance(file.json, dict) else file.json
    listed = Source(list(listed.values()) if isinstance(listed, dict) else listed, file.name)
    images = enumerate(listed.decode(list[_Image]))
    return [(f"{listed.place(row)} ({image.filename})", image.filename, image) for row, image in images]


def _attributes(region: _Region) -> dict[str, Any]:
    """Return the attributes that have a value. Check boxes give the list of those that are ticked."""
    filled = {}
    for name, given in (region.region_attributes or {}).items():
        value = [option for option, ticked in given.items() if ticked] if isinstance(given, dict) else given
        if value not in (None, []) and str(value).strip():
            filled[name] = value
    return filled


def _class_field(source: Source, filled: list[dict[str, Any]], options: InputOptions) -> str | None:
    """Find the attribute that holds the class: the only one in use, or the only one that is named like a class."""
    used = list(dict.fromkeys(name for each in filled for name in each))
    if options.class_field is not None:
        likely = [name for name in used if name == options.class_field]
    elif len(used) < 2:
        return next(iter(used), None)
    else:
        likely = [name for name in used if Roles.among([name]).classes or plain(name) == "type"]
    if len(likely) != 1:
        raise InputError(
            f"The regions of {source.name} have the attributes {first_few(list(map(repr, used)), 12)}. Pass "
            f"{flag('class_field')} with the one that holds the class.",
            fix={"class_field": ...},
        )
    return likely[0]


def _shape(given: dict[str, Any], place: str) -> Shape | None:
    kind = str(given.get("name")).strip()
    if kind in ("polygon", "polyline"):
        polygon = Source(given, place).decode(_Polygon)
        if len(polygon.all_points_x) != len(polygon.all_points_y):
            raise InputError(f"{place}: {excerpt(given)} has different numbers of x and y coordinates. Draw it again.")
        points = np.array([polygon.all_points_x, polygon.all_points_y]).T
        return Shape.around(points) if len(points) > 2 else None
    if kind not in _NUMBERS:
        return None
    numbers = {name: given.get(name) for name in _NUMBERS[kind]} | {"theta": given.get("theta") or 0}
    numbers = Source(numbers, place).decode(dict[str, float])
    x, y, across, down = (numbers[name] for name in _NUMBERS[kind])
    if kind == "rect":
        return Shape([x, y, x + across, y + down])
    return Shape.around(turned(ellipse(x, y, across, down), numbers["theta"]))
