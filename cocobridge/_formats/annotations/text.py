"""A text file per image, with lines of `class x1 y1 x2 y2 [difficult]`, as Cartucho/mAP takes them."""

import numpy as np

from cocobridge._formats.annotations.numbering import (
    class_fields,
    images_of_files,
)
from cocobridge._formats.io.lines import holds_records, read_lines
from cocobridge._formats.io.lists import given_names
from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import first_ending_in_number
from cocobridge._formats.raw import Annotations, Keys, Reader
from cocobridge._formats.shapes.box_layout import are_fractions
from cocobridge._model.options import InputOptions


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    lines, given = read_lines(source), given_names(options)
    difficult = [words[-1].lower() == "difficult" for words in lines.words]
    rows = [words[:-1] if flagged else words for words, flagged in zip(lines.words, difficult, strict=True)]
    names, boxes = lines.names_and_numbers(rows, 4, "a class, the four corners of a box and perhaps 'difficult'")
    if (row := first_ending_in_number(names, (given or {}).values())) is not None:
        raise lines.refuse(
            row,
            "more numbers than the four of a box. If these are predictions, give the ground truth first; if the "
            "class name ends in a number, list it in --names.",
            fix={"names": ...},
        )
    return Annotations(
        source=source.name,
        where=lines.places(),
        **images_of_files(lines, options.image_dir),
        **class_fields(Keys.of(names), given, lines.where),
        boxes=boxes,
        box_format="xyxy",
        relative=are_fractions(boxes),
        difficult=np.array(difficult, dtype=bool),
    )


GROUND_TRUTH = Reader(holds_records, _read_truth)
