"""CrowdHuman's results, as CrowdDet writes them a line per image, or MMDetection as one list."""

import re

import msgspec

from cocobridge._formats.io.json_files import as_list, has_mark
from cocobridge._formats.io.source import Source
from cocobridge._formats.predictions.nested import OnImage, nested_fields
from cocobridge._formats.raw import Predictions, Reader
from cocobridge._model.options import InputOptions

_PREDICTIONS_MARK = re.compile(rb'"dtboxes"\s*:')


class _Detection(msgspec.Struct, gc=False):
    box: tuple[float, float, float, float]
    score: float
    tag: int | str = 1


class _PredictedImage(msgspec.Struct, rename={"name": "ID"}, gc=False):
    name: str | int
    dtboxes: list[_Detection]
    width: float = 0
    height: float = 0


def _recognises_predictions(source: Source) -> bool:
    return source.is_file and has_mark(source, _PREDICTIONS_MARK)


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    listed = as_list(source)
    images = listed.decode(list[_PredictedImage])
    classless = {box.tag for image in images for box in image.dtboxes} <= {1}
    fields = nested_fields(
        OnImage(
            listed.place(row), each.name, [("person" if classless else b.tag, b.score, b.box) for b in each.dtboxes]
        )
        for row, each in enumerate(images)
    )
    sizes = {image.name: (image.width, image.height) for image in images}
    return Predictions(source=source.name, **fields, labels="index+1", classless=classless, image_sizes=sizes)


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
