"""labelme's JSON, a file per image, which AnyLabeling writes too."""

import base64
import io
import math
import re
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import numpy as np

from cocobridge._core import limits
from cocobridge._core.errors import InputError
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.objects import AnnotationsBuilder, Shape, ellipse
from cocobridge._io.files.folders import stem_under
from cocobridge._io.files.image_files import with_suffix
from cocobridge._io.files.json_files import has_mark, json_files
from cocobridge._io.files.source import Source
from cocobridge._io.raw import Annotations, ImageEntry

_MARK = re.compile(rb'"(shapes"\s*:\s*\[|imagePath"|imageData")')
_POINTS = {"rectangle": (2, 4), "circle": (2,), "mask": (2,), "oriented_rectangle": (4,), "rotation": (4,)}


class _Shape(msgspec.Struct, gc=False):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    flags: dict[str, Any] | None = None
    attributes: dict[str, Any] | None = None
    description: str | None = None
    difficult: bool | None = None
    mask: str | None = None


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    flags: dict[str, Any] | None = None
    image_path: str | None = None
    image_width: float | None = None
    image_height: float | None = None


def recognises(source: Source) -> bool:
    return has_mark(source, _MARK)


def read(source: Source, options: InputOptions) -> Annotations:
    objects = AnnotationsBuilder(source, options)
    for path in json_files(source, _MARK):
        file = Source(path).decode(_File)
        stem = stem_under(Path(source.value), path) if source.is_folder else path.stem
        name = with_suffix(stem, PurePosixPath(file.image_path or "").name)
        image = objects.start_image(name, (file.image_width or 0, file.image_height or 0), file.flags)
        groups: dict[Any, list[tuple[str, _Shape, Shape]]] = {}
        for number, drawn in enumerate(file.shapes, 1):
            place = f"{path} 'shapes' record {number}"
            if shape := _shape(drawn, image, place):
                alone = drawn.group_id is None
                groups.setdefault(number if alone else (drawn.label, drawn.group_id), []).append((place, drawn, shape))
            else:
                objects.leave_out(place, drawn.shape_type or "polygon")
        for parts in groups.values():
            place, drawn, shape = parts[0]
            if len(parts) > 1 or (shape.outline is None and options.shape == "masks"):
                shape = Shape.joined([part for _, _, part in parts], image, place)
            attributes = {"group_id": drawn.group_id, "description": drawn.description or None}
            attributes |= (drawn.flags or {}) | (drawn.attributes or {})
            label = None if drawn.label == "__ignore__" else str(drawn.label)
            objects.add(place, label, shape, attributes, difficult=bool(drawn.difficult))
    return objects.annotations()


def _shape(drawn: _Shape, image: ImageEntry, place: str) -> Shape | None:
    kind, points = drawn.shape_type or "polygon", np.array(drawn.points, dtype=np.float64).reshape(-1, 2)
    if kind == "polygon":
        return Shape.around(points) if len(points) > 2 else None
    if kind not in _POINTS:
        return None
    if len(points) not in _POINTS[kind]:
        raise InputError(f"{place}: a {kind} has {_POINTS[kind][0]} points, not {len(points)}. Draw it again.")
    if kind == "circle":
        radius = math.dist(*drawn.points)
        return Shape.around(ellipse(*drawn.points[0], radius, radius))
    if kind == "mask":
        return _mask(drawn, image, place)
    return Shape(Shape.around(points).box_xyxy) if kind == "rectangle" else Shape.around(points)


def _mask(drawn: _Shape, image: ImageEntry, place: str) -> Shape | None:
    """`mask` is a PNG of the box whose corners are the points. None if it lies wholly outside the image."""
    from PIL import Image

    try:
        patch = np.asarray(Image.open(io.BytesIO(base64.b64decode(drawn.mask or ""))).convert("L")) > 0
        left, top = (round(min(max(each, -limits.COORDINATE), limits.COORDINATE)) for each in drawn.points[0])
    except Exception as error:  # Pillow's many decoders each fail in their own way.
        raise InputError(f"{place}: the mask is not an image in base64. Save the file again.") from error
    shape = Shape.pasted(patch, left, top, image, place)
    return shape if np.less(shape.box_xyxy[:2], shape.box_xyxy[2:]).all() else None
