"""KITTI's object labels, a text file per image. The 2D box is the object, and the 3D one is among its attributes."""

from itertools import compress

import numpy as np

from cocobridge._formats.annotations.fixed_lines import EVERY_CLASS, object_fields
from cocobridge._formats.annotations.numbering import images_of_files, named_class_fields
from cocobridge._formats.annotations.objects import refuse_scores
from cocobridge._formats.io.folders import sibling
from cocobridge._formats.io.lists import given_names
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Annotations, Reader
from cocobridge._formats.tables.line_layouts import KITTI
from cocobridge._model.options import InputOptions

_ATTRIBUTES = "truncated occluded alpha height width length x y z rotation_y"


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    columns = KITTI.read(source)
    refuse_scores(columns.numbers["score"], columns.where, options, "kitti")
    cared = np.array([name.lower() != "dontcare" for name in columns.names], dtype=bool)
    classes = named_class_fields(list(compress(columns.names, cared)), (), given_names(options))
    ids = np.full(len(cared), EVERY_CLASS)
    ids[cared] = np.array(classes["classes"].values, dtype=np.int64)[classes["classes"].index]
    images = images_of_files(columns.lines, options.image_dir or sibling(KITTI.files(source).path, "image_2"), "a.png")
    fields = object_fields(columns, images, classes["class_list"], ids, box="x1 y1 x2 y2", attributes=_ATTRIBUTES)
    return Annotations(source=source.name, box_format="xyxy", **fields)


GROUND_TRUTH = Reader(KITTI.recognises, _read_truth)
