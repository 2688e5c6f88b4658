"""PASCAL VOC devkit results: a text file per class, with lines of `image score x1 y1 x2 y2`."""

import re

from cocobridge._formats.io.lines import class_keys, holds_records, read_lines
from cocobridge._formats.io.named_lines import names_and_numbers
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Keys, Predictions
from cocobridge._model.options import InputOptions

_PREFIX = re.compile(r"(?:comp\d.*?_)?det_[^_]+_(?=.)", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


def recognises(source: Source) -> bool:
    """The lines look like those of a file per image, so the files' names decide.

    They have the devkit's prefix, or are plain words while every line starts with what looks like an image's number.
    """
    if not holds_records(source):
        return False
    lines = read_lines(source)
    stems = [path.stem for path in lines.paths]
    if all(_PREFIX.match(stem) and not _PREFIX.sub("", stem, count=1).isdigit() for stem in stems):
        return True
    return (
        bool(lines.words)
        and not any(map(_DIGIT.search, stems))
        and lines.mostly(lambda words: len(name := "".join(words[:-5])) >= 4 and bool(_DIGIT.search(name)))
    )


def read(source: Source, options: InputOptions) -> Predictions:
    lines = read_lines(source)
    images, table = names_and_numbers(lines, lines.words, 5, "an image, a score and the four corners of a box")
    classes = [path.stem[prefix.end() if (prefix := _PREFIX.match(path.stem)) else 0 :] for path in lines.paths]
    return Predictions(
        source=source.name,
        where=lines.where,
        images=Keys.of(images),
        images_by="name",
        classes=class_keys([classes[file] for file in lines.file]),
        labels="index",
        scores=table[:, 0],
        boxes=table[:, 1:],
        box_format="xyxy",
    )
