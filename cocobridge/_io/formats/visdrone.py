"""VisDrone's annotations and results for detection in images, a text file each."""

import numpy as np

from cocobridge._core import limits
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.numbering import images_of_files
from cocobridge._io.annotations.objects import refuse_scores
from cocobridge._io.files.folders import sibling
from cocobridge._io.files.source import Source
from cocobridge._io.formats.fixed_columns import EVERY_CLASS, LEFT_OUT, VISDRONE, object_fields
from cocobridge._io.raw import Annotations, Keys, Predictions, Reader

CLASSES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")
_IGNORED_REGION, _OTHERS = 0, 11


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    columns = VISDRONE.read(source)
    refuse_scores(columns.numbers["score"], columns.where, options, "visdrone")
    ids = columns.whole("category", _IGNORED_REGION, _OTHERS)
    columns.numbers["region"] = np.where(ids == _IGNORED_REGION, ids, np.nan)
    fields = object_fields(
        columns,
        images_of_files(columns.lines, options.image_dir or sibling(VISDRONE.files(source).path, "images")),
        list(enumerate(CLASSES, 1)),
        np.select([ids == _IGNORED_REGION, ids == _OTHERS], [EVERY_CLASS, LEFT_OUT], ids),
        box="x y w h",
        attributes="truncation occlusion region",
        crowd=columns.numbers["score"] == 0,
    )
    return Annotations(source=source.name, **fields)


GROUND_TRUTH = Reader(VISDRONE.recognises, _read_truth)


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    columns = VISDRONE.read(source)
    return Predictions(
        source=source.name,
        where=columns.where,
        images=columns.lines.by_file(),
        images_by="name",
        classes=Keys.of(columns.whole("category", 0, limits.CLASSES).tolist()),
        other_labels=("index+1",),
        scores=columns.numbers["score"],
        boxes=columns.stacked("x y w h"),
    )


PREDICTIONS = Reader(VISDRONE.recognises, _read_predictions)
