"""A text file per image, as Cartucho/mAP and Padilla's toolkit take them.

Ground truth has lines of `class x1 y1 x2 y2 [difficult]`, and predictions of `class score box`.
"""

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.numbering import class_fields, images_of_files
from cocobridge._io.files.lines import holds_records, read_lines
from cocobridge._io.files.lists import given_names
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import class_keys, first_ending_in_number, is_number
from cocobridge._io.raw import Annotations, Keys, Predictions, Reader
from cocobridge._io.shapes.box_layout import are_fractions, guess_layout, score_is_last

_EXPECTED = "a class, a score and the four numbers of a box"


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    lines, given = read_lines(source), given_names(options)
    difficult = [words[-1].lower() == "difficult" for words in lines.words]
    rows = [words[:-1] if flagged else words for words, flagged in zip(lines.words, difficult, strict=True)]
    names, boxes = lines.names_and_numbers(rows, 4, "a class, the four corners of a box and optionally 'difficult'")
    if (row := first_ending_in_number(names, (given or {}).values())) is not None:
        raise lines.refuse(
            row,
            "there are more numbers than the four of a box. If these are predictions, give the ground truth first. If "
            f"the class name ends in a number, list it in {flag('names')}.",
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


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    lines = read_lines(source)
    if lines.words and all(_lacks_score(words) for words in lines.words):
        raise lines.refuse(
            0,
            "no score column. Write each line as `class score box`. If this is the ground truth, give it before "
            "the predictions.",
        )
    names, table = lines.names_and_numbers(lines.words, 5, _EXPECTED)
    plausible = {name for name in set(names) if name.rpartition(" ")[2].isdigit() and not is_number(name.split()[0])}
    if (row := first_ending_in_number(names, plausible)) is not None:
        raise lines.refuse(row, f"too many numbers: expected {_EXPECTED}.")
    # For boxes in fractions, an explicit --format text means that the score comes first.
    last = not (options.format and are_fractions(table)) and score_is_last(lines, table)
    scores, boxes = (table[:, 4], table[:, :4]) if last else (table[:, 0], table[:, 1:])
    return Predictions(
        source=source.name,
        where=lines.where,
        images=lines.by_file(),
        images_by="name",
        classes=class_keys(names),
        labels="index",
        digits_are_names="perhaps",
        scores=scores,
        boxes=boxes,
        box_format=guess_layout(boxes),
        relative=are_fractions(boxes),
        layout_is_open=True,
    )


def _lacks_score(words: list[str]) -> bool:
    return sum(map(is_number, words[1:])) == 4 and (len(words) == 5 or not is_number(words[1]) or words[-1].isalpha())


PREDICTIONS = Reader(holds_records, _read_predictions)
