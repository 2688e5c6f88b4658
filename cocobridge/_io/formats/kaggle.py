"""A Kaggle submission: a row per image, whose `PredictionString` repeats `score box` or `class score box`."""

from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.options import InputOptions
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import as_numbers, class_key, is_number, to_floats
from cocobridge._io.formats.concatenation import OnImage, nested_fields
from cocobridge._io.raw import NO_CLASS, Predictions
from cocobridge._io.shapes.box_layout import are_fractions, guess_layout
from cocobridge._io.tables.boxes import KNOWN_NAMES, Roles
from cocobridge._io.tables.delimited import plain
from cocobridge._io.tables.table import Table, is_frame, text_of

_COLUMN = "predictionstring"


def recognises(source: Source) -> bool:
    if source.is_file:
        return b"prediction" in source.head[:4096].lower() and _COLUMN in _open(source).names
    return is_frame(source) and _COLUMN in map(plain, source.value.columns)


def read(source: Source, options: InputOptions) -> Predictions:
    table = _open(source)
    names = table.names
    others = Roles.among(names).image or [name for name in names if name not in ("", _COLUMN)]
    if _COLUMN not in names or not others:
        raise InputError(
            f"{table.place} needs a column for the image and the column PredictionString, but it has "
            f"{excerpt(table.header)}."
        )
    image, strings = names.index(others[0]), names.index(_COLUMN)
    columns = table.read([image, strings])
    pairs = zip(map(text_of, columns.cells[image]), map(text_of, columns.cells[strings]), strict=True)
    rows = [(columns.where(row), name, "" if text == "nan" else text) for row, (name, text) in enumerate(pairs)]
    width = _width(rows)
    fields = nested_fields(OnImage(place, name, _detections(place, text, width)) for place, name, text in rows)
    boxes, by_id = fields["boxes"], names[image].endswith("id")
    if by_id:
        fields |= {"images": as_numbers(fields["images"], stems=True), "images_by": "id"}
    layout, relative = guess_layout(boxes), are_fractions(boxes)
    if width == 5 and len(boxes) and not relative:  # Most such competitions ask for sizes, and a few for corners.
        layout = "xywh"
        if (boxes[:, 2:] > boxes[:, :2]).all() and options.box_format is None:
            raise InputError(
                f"The boxes of {source.name} could be two corners, or a corner and a size. Pass "
                f"{flag(box_format='xyxy')} or xywh.",
                fix={"box_format": ...},
            )
    fields |= {"labels": "index", "digits_are_names": "perhaps", "classless": width == 5}
    return Predictions(source=source.name, **fields, box_format=layout, relative=relative)


def _open(source: Source) -> Table:
    return Table.of(source, {*KNOWN_NAMES, _COLUMN})


def _width(rows: list[tuple[str, str, str]]) -> int:
    """Return the number of values per detection (5 or 6) that fits more rows. Other rows are refused when read."""
    sample = [text.split() for _, _, text in rows if text][:200]
    five, six = (sum(_fits(words, width) for words in sample) for width in (5, 6))
    if sample and five == six:
        place, _, text = next(row for row in rows if row[2])
        raise InputError(
            f"{place}: it is unclear whether {excerpt(text)} repeats `score box` or `class score box`, with scores "
            "from 0 to 1. Correct it, or write a row per detection."
        )
    return 6 if six > five else 5


def _fits(words: list[str], width: int) -> bool:
    scores, classes = words[width - 5 :: width], words[::6] if width == 6 else []
    return (
        len(words) % width == 0
        and all(is_number(word) and 0 <= float(word.replace(",", ".")) <= 1 for word in scores)
        and all(isinstance(class_key(word), int) or not is_number(word) for word in classes)
    )


def _detections(place: str, text: str, width: int) -> list[Any]:
    words = text.split()
    if len(words) % width:
        raise InputError(
            f"{place}: {excerpt(text)} has {len(words)} values, which cannot be split into groups of {width}. Correct "
            "it."
        )
    classes: list[Key] = [NO_CLASS] * (len(words) // 5)
    if width == 6:
        classes = list(map(class_key, words[::6]))
        del words[::6]
    numbers = to_floats(words, lambda _: place).reshape(-1, 5).tolist()
    return [(key, row[0], row[1:]) for key, row in zip(classes, numbers, strict=True)]
