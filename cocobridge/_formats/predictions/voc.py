"""PASCAL VOC devkit results: a text file per class, with lines of `image score x1 y1 x2 y2`."""

import re
from collections.abc import Callable
from dataclasses import replace

from cocobridge._formats.io.lines import first_lines, holds_records, may_hold_no_labels, read_lines, text_files
from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import class_keys, is_number
from cocobridge._formats.raw import Keys, Predictions, Reader
from cocobridge._formats.shapes.box_layout import is_yolo_line
from cocobridge._model.options import InputOptions

_PREFIX = re.compile(r"(?:comp\d.*?_)?det_[^_]+_(?=.)", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


def _recognises_predictions(source: Source) -> bool:
    """The lines look like those of a file per image, so the files' names decide.

    They have the devkit's prefix, or are plain words while every line starts with what looks like an image's number.
    """
    if not holds_records(source):
        return False
    lines = first_lines(source)
    stems = [path.stem for path, _ in text_files(source) if path in lines.paths[:1] or not may_hold_no_labels(path)]
    if all(_PREFIX.match(stem) and not _PREFIX.sub("", stem, count=1).isdigit() for stem in stems):
        return True
    return bool(lines.words) and not any(map(_DIGIT.search, stems)) and lines.mostly(_starts_with_image)


def _starts_with_image(words: list[str]) -> bool:
    """Several numbers in a row are a polygon or keypoints, and not a name with spaces."""
    name = "".join(words[:-5])
    if len(name) < 4 or not _DIGIT.search(name) or is_yolo_line(words):
        return False
    return sum(map(is_number, words[:-5])) < 4


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    expected = "an image, a score and the four corners of a box"
    return replace(read_class_files(source, _class_name, 4, expected), box_format="xyxy")


def read_class_files(source: Source, class_name: Callable[[str], str], width: int, expected: str) -> Predictions:
    """Read a file per class, whose stem gives the name, with lines of an image, a score and `width` numbers."""
    lines = read_lines(source)
    images, table = lines.names_and_numbers(lines.words, 1 + width, expected)
    classes = [class_name(path.stem) for path in lines.paths]
    return Predictions(
        source=source.name,
        where=lines.where,
        images=Keys.of(images),
        images_by="name",
        classes=class_keys([classes[file] for file in lines.file]),
        labels="index",
        scores=table[:, 0],
        boxes=table[:, 1:],
    )


def _class_name(stem: str) -> str:
    return stem[prefix.end() :] if (prefix := _PREFIX.match(stem)) else stem


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
