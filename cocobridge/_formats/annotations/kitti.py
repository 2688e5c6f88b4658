"""KITTI's object labels, a text file per image. The 2D box is the object, and the 3D one is among its attributes."""

import numpy as np

from cocobridge._formats.annotations.fixed_lines import EVERY_CLASS, object_fields
from cocobridge._formats.annotations.numbering import image_fields, named_class_fields
from cocobridge._formats.annotations.objects import refuse_scores
from cocobridge._formats.io.folders import child
from cocobridge._formats.io.image_files import fill_sizes, with_suffix
from cocobridge._formats.io.lists import given_names
from cocobridge._formats.io.source import Source
from cocobridge._formats.line_layouts import KITTI, read_layout
from cocobridge._formats.raw import Annotations, ImageEntry
from cocobridge._model.options import InputOptions

recognises = KITTI.recognises


def read(source: Source, options: InputOptions) -> Annotations:
    columns = read_layout(KITTI, source)
    refuse_scores(columns.numbers["score"], columns.where, options, "kitti")
    cared = np.array([name.lower() != "dontcare" for name in columns.names], dtype=bool)
    classes = named_class_fields(
        [name for name, kept in zip(columns.names, cared, strict=True) if kept], (), given_names(options)
    )
    ids = np.full(len(cared), EVERY_CLASS)
    ids[cared] = np.array(classes["classes"].values, dtype=np.int64)[classes["classes"].index]
    labels = KITTI.files(source).path
    folder = options.image_dir or (labels and child(labels.absolute().parent, "image_2"))
    images = fill_sizes(
        [ImageEntry(0, with_suffix(stem, "a.png")) for stem in columns.lines.stems], folder, rename=True
    )
    fields = object_fields(
        columns,
        image_fields(images, columns.lines.file),
        classes["class_list"],
        ids,
        box="x1 y1 x2 y2",
        attributes="truncated occluded alpha height width length x y z rotation_y",
    )
    return Annotations(source=source.name, box_format="xyxy", **fields)
