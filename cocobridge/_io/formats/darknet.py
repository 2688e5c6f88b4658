"""The `result.json` of `darknet detector test ... -out result.json`: centres and sizes in fractions."""

import re

import msgspec
from msgspec.structs import astuple

from cocobridge._core.options import InputOptions
from cocobridge._io.files.json_files import has_mark
from cocobridge._io.files.source import Source
from cocobridge._io.formats.concatenation import OnImage, nested_fields
from cocobridge._io.raw import Predictions

_MARK = re.compile(rb'"relative_coordinates"\s*:|"frame_id"\s*:[^{]*"objects"\s*:')


class _Box(msgspec.Struct, gc=False):
    center_x: float
    center_y: float
    width: float
    height: float


class _Object(msgspec.Struct, gc=False):
    class_id: int
    name: str
    relative_coordinates: _Box
    confidence: float


class _Frame(msgspec.Struct, gc=False):
    objects: list[_Object]
    frame_id: int = 0
    filename: str | None = None
    """A video's frames have none."""


def recognises(source: Source) -> bool:
    return source.is_file and has_mark(source, _MARK)


def read(source: Source, options: InputOptions) -> Predictions:
    frames = source.decode(list[_Frame])
    fields = nested_fields(
        OnImage(
            source.place(row),
            frame.filename or frame.frame_id,
            [(each.class_id, each.confidence, astuple(each.relative_coordinates)) for each in frame.objects],
        )
        for row, frame in enumerate(frames)
    )
    names = {each.class_id: each.name.strip() for frame in frames for each in frame.objects}
    return Predictions(source=source.name, **fields, labels="index", names=names, box_format="cxcywh", relative=True)
