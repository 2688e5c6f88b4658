"""DOTA's labels and its Task 1 results, in pixels.

`labelTxt` has a text file per image, with lines of `x1 y1 x2 y2 x3 y3 x4 y4 class [difficult]`. The results have a
`Task1_CLASS.txt` per class, with lines of `image score x1 y1 x2 y2 x3 y3 x4 y4`.
"""

import re
from functools import partial

import numpy as np

from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.numbering import images_of_files, named_class_fields
from cocobridge._io.files.folders import descend, sibling
from cocobridge._io.files.lines import (
    Lines,
    first_lines,
    is_txt_or_folder,
    may_hold_no_labels,
    read_lines,
    text_files,
)
from cocobridge._io.files.lists import given_names, read_names
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import is_number
from cocobridge._io.formats.voc import read_class_files
from cocobridge._io.raw import Annotations, Predictions, Reader

CLASSES = (
    *("plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle", "large-vehicle", "ship"),
    *("tennis-court", "basketball-court", "storage-tank", "soccer-ball-field", "roundabout", "harbor"),
    *("swimming-pool", "helicopter", "container-crane", "airport", "helipad"),
)
"""In the order of the devkit and of MMRotate."""

_VERSIONS = (15, 16, 18)
"""How many of them DOTA 1.0, 1.5 and 2.0 have."""
_FOLDERS = ("labeltxt", "annfiles")
"""A split's folder holds `labelTxt`, or after MMRotate's tiling `annfiles`, beside `images`."""
_HEADER = ("imagesource", "gsd", "acquisition")
_OWN_IMAGE = re.compile(r"P\d{4,5}(__.*)?")
_PREFIX = re.compile(r"^task1_(?=.)", re.IGNORECASE)


def _recognises_truth(source: Source) -> bool:
    if not is_txt_or_folder(source):
        return False
    lines = _without_headers(first_lines(_labels(source)))
    # Elsewhere, a line whose class is a number could be of any format.
    in_own_folder = all(path.parent.name.lower() in _FOLDERS for path in lines.paths)
    return bool(lines.words) and lines.mostly(
        lambda words: len(words) > 8 and all(map(is_number, words[:8])) and (in_own_folder or not is_number(words[8]))
    )


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    labels = _labels(source)
    lines = _without_headers(read_lines(labels))
    names, flags = [], []
    for row, words in enumerate(lines.words):
        flagged = len(words) > 9 and is_number(words[-1])
        if len(words) < 9 or (len(words) > 9 and is_number(words[8]) and not words[-1].isdigit()):
            raise lines.refuse(row, "expected x and y of four corners, a class and optionally a difficult flag.")
        names.append(" ".join(words[8 : -1 if flagged else None]))
        flags.append(words[-1] if flagged else "0")
    rows = [[*words[:8], flag] for words, flag in zip(lines.words, flags, strict=True)]
    table = lines.numbers(rows)[0].reshape(-1, 9)
    images = images_of_files(lines, options.image_dir or sibling(labels.path, "images"), like="a.png")
    listed = sibling(labels.path, "classes.txt")
    given = given_names(options) or (read_names(listed) if listed else None)
    return Annotations(
        source=source.name,
        where=lines.places(),
        **images,
        **named_class_fields(names, () if given else _own_classes(set(names), lines.stems), given),
        assumed_classes=not given,
        boxes=table[:, :8],
        difficult=np.asarray(table[:, 8] != 0),
    )


def _labels(source: Source) -> Source:
    inner = source.path and descend(source.path, *_FOLDERS)
    return source if inner == source.path else Source(inner)


def _is_header(words: list[str]) -> bool:
    return words[0].lower().startswith(_HEADER) or not any(map(is_number, words))


def _without_headers(lines: Lines) -> Lines:
    rows = [row for row, words in enumerate(lines.words) if not _is_header(words)]
    file, number = [lines.file[row] for row in rows], [lines.number[row] for row in rows]
    return Lines(lines.paths, lines.stems, file, number, [lines.words[row] for row in rows])


def _own_classes(used: set[str], stems: list[str]) -> tuple[str, ...]:
    """Return the classes of the first version that has these, unless this is another data set in DOTA's format."""
    if 2 * len(used) < _VERSIONS[0] and not all(map(_OWN_IMAGE.fullmatch, stems)):
        return ()
    return next((CLASSES[:count] for count in _VERSIONS if used <= set(CLASSES[:count])), ())


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)


def _recognises_predictions(source: Source) -> bool:
    if not is_txt_or_folder(source):
        return False
    stems = [path.stem for path, _ in text_files(source) if not may_hold_no_labels(path)]
    return bool(stems) and all(map(_PREFIX.match, stems))


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    return read_class_files(source, partial(_PREFIX.sub, ""), 8, "an image, a score and x and y of four corners")


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
