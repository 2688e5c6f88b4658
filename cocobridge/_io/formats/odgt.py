"""CrowdHuman's odgt: a line of JSON per image. MMDetection writes the same results as one list.

The full body is the object, and its other boxes are attributes.
"""

import re
from typing import Any

import msgspec

from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.objects import AnnotationsBuilder, Shape
from cocobridge._io.files.image_files import with_suffix
from cocobridge._io.files.json_files import as_list, has_mark
from cocobridge._io.files.source import Source
from cocobridge._io.formats.concatenation import OnImage, each_image_once, nested_fields
from cocobridge._io.raw import Annotations, Predictions, Reader

_TRUTH_MARK = re.compile(rb'"gtboxes"\s*:')
_PREDICTIONS_MARK = re.compile(rb'"dtboxes"\s*:')


class _Object(msgspec.Struct, gc=False):
    tag: str
    fbox: tuple[float, float, float, float]
    vbox: list[float] | None = None
    hbox: list[float] | None = None
    extra: dict[str, Any] = {}
    head_attr: dict[str, Any] = {}


class _LabelledImage(msgspec.Struct, rename={"name": "ID"}, gc=False):
    name: str | int
    gtboxes: list[_Object]
    width: float = 0
    height: float = 0


def _recognises_truth(source: Source) -> bool:
    return source.is_file and has_mark(source, _TRUTH_MARK)


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    objects, listed = AnnotationsBuilder(source, options), as_list(source)
    images = listed.decode(list[_LabelledImage])
    for start, _, image in each_image_once((listed.place(row), each.name, each) for row, each in enumerate(images)):
        objects.start_image(with_suffix(str(image.name)), (image.width, image.height))
        for number, box in enumerate(image.gtboxes, 1):
            (x, y, width, height), attributes = box.fbox, msgspec.structs.asdict(box)
            del attributes["fbox"]
            place, shape = f"{start} box {number}", Shape([x, y, x + width, y + height])
            label = None if box.tag == "mask" else box.tag
            objects.add(place, label, shape, attributes, crowd=bool(box.extra.get("ignore")))
    return objects.annotations()


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)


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
        OnImage(place, name, [("person" if classless else b.tag, b.score, b.box) for b in each.dtboxes])
        for place, name, each in each_image_once(
            (listed.place(row), each.name, each) for row, each in enumerate(images)
        )
    )
    sizes = {image.name: (image.width, image.height) for image in images}
    return Predictions(source=source.name, **fields, labels="index+1", classless=classless, image_sizes=sizes)


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
