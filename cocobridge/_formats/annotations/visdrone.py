"""VisDrone's annotations for detection in images, a text file each."""

import numpy as np

from cocobridge._formats.annotations.fixed_lines import EVERY_CLASS, object_fields
from cocobridge._formats.annotations.numbering import image_fields
from cocobridge._formats.annotations.objects import refuse_scores
from cocobridge._formats.io.folders import child
from cocobridge._formats.io.image_files import fill_sizes, with_suffix
from cocobridge._formats.io.source import Source
from cocobridge._formats.line_layouts import VISDRONE, read_layout
from cocobridge._formats.raw import Annotations, ImageEntry
from cocobridge._model.options import InputOptions

CLASSES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")
_IGNORED_REGION, _OTHERS = 0, 11

recognises = VISDRONE.recognises


def read(source: Source, options: InputOptions) -> Annotations:
    columns = read_layout(VISDRONE, source)
    refuse_scores(columns.numbers["score"], columns.where, options, "visdrone")
    ids = np.array(columns.whole("category", _IGNORED_REGION, _OTHERS), dtype=np.int64)
    labels = VISDRONE.files(source).path
    folder = options.image_dir or (labels and child(labels.absolute().parent, "images"))
    images = fill_sizes([ImageEntry(0, with_suffix(stem)) for stem in columns.lines.stems], folder, rename=True)
    fields = object_fields(
        columns,
        image_fields(images, columns.lines.file),
        list(enumerate(CLASSES, 1)),
        np.where(np.isin(ids, (_IGNORED_REGION, _OTHERS)), EVERY_CLASS, ids),
        box="x y w h",
        attributes="truncation occlusion",
        crowd=columns.numbers["score"] == 0,
    )
    return Annotations(source=source.name, **fields)
