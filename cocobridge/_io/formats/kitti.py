"""KITTI's object labels, a text file per image. Results have the score as a sixteenth column.

The 2D box is the object, and the 3D one is among its attributes.
"""

from itertools import compress

import numpy as np

from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.numbering import images_of_files, named_class_fields
from cocobridge._io.annotations.objects import refuse_scores
from cocobridge._io.files.folders import sibling
from cocobridge._io.files.lists import given_names
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import class_keys
from cocobridge._io.formats.fixed_columns import EVERY_CLASS, KITTI, object_fields
from cocobridge._io.raw import Annotations, Predictions, Reader

_ATTRIBUTES = "truncated occluded alpha height width length x y z rotation_y"


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    columns = KITTI.read(source)
    refuse_scores(columns.numbers["score"], columns.where, options, "kitti")
    cared = np.array([name.lower() != "dontcare" for name in columns.names], dtype=bool)
    classes = named_class_fields(list(compress(columns.names, cared)), (), given_names(options))
    ids = np.full(len(cared), EVERY_CLASS)
    ids[cared] = np.array(classes["classes"].values, dtype=np.int64)[classes["classes"].index]
    folder = options.image_dir or sibling(KITTI.files(source).path, "image_2")
    images = images_of_files(columns.lines, folder, like="a.png")
    fields = object_fields(columns, images, classes["class_list"], ids, box="x1 y1 x2 y2", attributes=_ATTRIBUTES)
    return Annotations(source=source.name, box_format="xyxy", **fields)


GROUND_TRUTH = Reader(KITTI.recognises, _read_truth)


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    columns = KITTI.read(source)
    if (unscored := np.isnan(columns.numbers["score"])).any():
        raise columns.lines.refuse(
            int(unscored.argmax()),
            "no score in column 16. If this is the ground truth, give it before the predictions.",
        )
    return Predictions(
        source=source.name,
        where=columns.where,
        images=columns.lines.by_file(),
        images_by="name",
        classes=class_keys(columns.names),
        labels="index",
        scores=columns.numbers["score"],
        boxes=columns.stacked("x1 y1 x2 y2"),
        box_format="xyxy",
    )


PREDICTIONS = Reader(KITTI.recognises, _read_predictions)
