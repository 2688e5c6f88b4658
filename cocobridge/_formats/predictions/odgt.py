"""CrowdHuman's results, as CrowdDet writes them a line per image, or MMDetection as one list."""

import re

import msgspec

from cocobridge._formats.io.json_files import as_list, has_mark
from cocobridge._formats.io.source import Source
from cocobridge._formats.predictions.nested import OnImage, nested_fields
from cocobridge._formats.raw import Predictions
from cocobridge._model.options import InputOptions

_MARK = re.compile(rb'"dtboxes"\s*:')


class _Box(msgspec.Struct, gc=False):
    box: tuple[float, float, float, float]
    score: float
    tag: int | str = 1


class _Image(msgspec.Struct, rename={"name": "ID"}, gc=False):
    name: str | int
    dtboxes: list[_Box]
    width: float = 0
    height: float = 0


def recognises(source: Source) -> bool:
    return source.is_file and has_mark(source, _MARK)


def read(source: Source, options: InputOptions) -> Predictions:
    listed = as_list(source)
    images = listed.decode(list[_Image])
    classless = {box.tag for image in images for box in image.dtboxes} <= {1}
    fields = nested_fields(
        OnImage(
            listed.place(row), each.name, [("person" if classless else b.tag, b.score, b.box) for b in each.dtboxes]
        )
        for row, each in enumerate(images)
    )
    sizes = {image.name: (image.width, image.height) for image in images}
    return Predictions(source=source.name, **fields, labels="index+1", classless=classless, image_sizes=sizes)
