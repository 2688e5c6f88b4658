"""Lists that group the boxes by image: keras-yolo's, WIDER FACE's, Create ML's and darkflow's.

Each is read as the table that it would be with a row per box.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.options import InputOptions
from cocobridge._io.files.folders import files_in, folder_of_split, stem_under
from cocobridge._io.files.json_files import has_mark, json_files
from cocobridge._io.files.lines import may_hold_no_labels
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import is_number, numbered, split, to_floats
from cocobridge._io.formats.concatenation import OnImage, each_image_once, nested_fields
from cocobridge._io.raw import Annotations, Predictions, Reader

_KERAS_MARK = re.compile(rb"(?im)^[^\n]+\.(jpe?g|png|bmp)([ \t]+-?[\d.]+(,-?[\d.]+){4})+\s*$")
_KERAS_LINE = re.compile(r"(.+?\.(?:jpe?g|png|bmp|tiff?|webp))(\s.*)?", re.IGNORECASE)
_WIDER_MARK = re.compile(rb"\A([^\n]*\n){1,4}\s*(\d+\s*\n\s*-?[\d.]+([ \t,;]+-?[\d.]+){3}|0\s*\Z)")
_WIDER_COLUMNS = ("x", "y", "w", "h", "blur", "expression", "illumination", "difficult", "occlusion", "pose")
"""WIDER FACE's own word for a face that is ignored is `invalid`."""
_CREATE_ML_MARK = re.compile(rb'"coordinates"\s*:\s*\{\s*"(x|y|width|height)"')
_DARKFLOW_MARK = re.compile(rb'"topleft"\s*:')
_SAMPLE_BYTES = 2**13

_Rows = Sequence[tuple[str, Sequence[Any]]]
"""Where each box stands, and its cells."""


def _as_table(
    source: Source, header: Sequence[str], images: Iterable[tuple[str, Key, _Rows]], options: InputOptions, name: str
) -> Annotations:
    """Take each image's place, name and rows. `header` names the cells of a row, and `name` the format."""
    from cocobridge._io.formats.csv import read_truth_table
    from cocobridge._io.tables.table import Table

    listed = list(images)
    once = {place for place, _, _ in each_image_once((at, key, [cells for _, cells in own]) for at, key, own in listed)}
    blank = [""] * len(header)
    rows = [
        (at, [image, *cells]) for start, image, own in listed if start in once for at, cells in own or [(start, blank)]
    ]
    table = Table.of_rows(
        source.name,
        ("image", *header),
        [list(map(str, cells)) for _, cells in rows],
        [at for at, _ in rows].__getitem__,
    )
    return read_truth_table(table, options, name)


def _lines(source: Source) -> list[tuple[str, str]]:
    return [(f"{source.name} line {number}", line) for number, line in numbered(source.text) if line[:2] != "# "]


def _starts_with(source: Source, mark: re.Pattern[bytes]) -> bool:
    is_text = source.is_file and source.name.lower().endswith(".txt")
    return is_text and mark.search(source.head[:_SAMPLE_BYTES]) is not None


def _read_keras_yolo(source: Source, options: InputOptions) -> Annotations:
    """A line is an image, and then `x1,y1,x2,y2,class` for each of its objects."""
    images: list[tuple[str, Key, _Rows]] = []
    for place, line in _lines(source):
        parts = _KERAS_LINE.fullmatch(line)
        if not parts and not images and not re.search(r"\d", line):  # A title.
            continue
        boxes = [box.split(",") for box in (parts[2] or "").split()] if parts else []
        if not parts or any(len(box) != 5 for box in boxes):
            raise InputError(
                f"{place}: {excerpt(line)} is not an image followed by groups of `x1,y1,x2,y2,class`. Correct the line."
            )
        images.append((place, parts[1], [(place, box) for box in boxes]))
    return _as_table(source, ("x1", "y1", "x2", "y2", "class"), images, options, "keras-yolo")


KERAS_YOLO = Reader(lambda source: _starts_with(source, _KERAS_MARK), _read_keras_yolo)


def _counted_boxes(source: Source) -> Iterator[tuple[str, str, list[tuple[str, list[str]]]]]:
    """WIDER FACE has a line with an image, one with the number of its faces, and then a line for each."""
    lines = _lines(source)
    at = next((row for row, (_, line) in enumerate(lines[1:4]) if line.isdigit()), 0)  # Skip any title.
    while at < len(lines):
        place, image = lines[at]
        start = at = at + 2
        while at < len(lines) and len(words := split(lines[at][1])) >= 4 and is_number(words[0]):
            at += 1
        rows = [(where, split(line)) for where, line in lines[start:at]]
        count = lines[start - 1][1] if start <= len(lines) else ""
        if count == "0" and len(rows) == 1 and set(rows[0][1]) == {"0"}:  # An image without faces has a line of zeros.
            rows = []
        if count != str(len(rows)):
            raise InputError(
                f"{place}: {excerpt(image)} is followed by {excerpt(count)} and {len(rows):,} lines of numbers. Each "
                "image needs a line with its name, a line with the number of its boxes, and then a line for each box."
            )
        yield place, image, rows


def _read_wider_truth(source: Source, options: InputOptions) -> Annotations:
    def cells(place: str, words: list[str]) -> list[str]:
        """Datumaro adds a class, and may leave out the attributes."""
        *numbers, name = [*words, "face"] if is_number(words[-1]) else words
        if len(numbers) not in (4, len(_WIDER_COLUMNS)):
            raise InputError(
                f"{place}: {excerpt(' '.join(words))} is not WIDER FACE's box and six attributes. If these are "
                "predictions, give the ground truth first."
            )
        return [*numbers, *[""] * (len(_WIDER_COLUMNS) - len(numbers)), name]

    images = (
        (place, image, [(at, cells(at, words)) for at, words in rows]) for place, image, rows in _counted_boxes(source)
    )
    return _as_table(source, (*_WIDER_COLUMNS, "class"), images, options, "wider-face")


WIDER_TRUTH = Reader(lambda source: _starts_with(source, _WIDER_MARK), _read_wider_truth)


def _files(source: Source, suffix: str) -> list[Path]:
    given = source.required_path(f"a folder of {suffix} files")
    if source.is_file:
        return [given]
    return [path for path in files_in(given, {suffix}) if suffix != ".txt" or not may_hold_no_labels(path)]


def _recognises_wider_results(source: Source) -> bool:
    return source.path is not None and any(
        _starts_with(Source(path), _WIDER_MARK) for path in _files(source, ".txt")[:1]
    )


def _read_wider_results(source: Source, options: InputOptions) -> Predictions:
    def found(place: str, words: list[str]) -> tuple[Key, float, Sequence[float]]:
        if len(words) != 5:
            raise InputError(
                f"{place}: {excerpt(' '.join(words))} is not `x y w h score`. If this is the ground truth, give it "
                "before the predictions."
            )
        *box, score = to_floats(words, lambda _: place).tolist()
        return "face", score, box

    listed = [each for path in _files(source, ".txt") for each in _counted_boxes(Source(path))]
    images = [OnImage(place, image, [found(*row) for row in rows]) for place, image, rows in listed]
    once = [OnImage(*each) for each in each_image_once(images)]
    kept = {each.place for each in once}
    places = [at for place, _, rows in listed if place in kept for at, _ in rows]
    return replace(Predictions(source=source.name, **nested_fields(once), classless=True), where=places.__getitem__)


WIDER_RESULTS = Reader(_recognises_wider_results, _read_wider_results)


class _Centred(msgspec.Struct, gc=False):
    x: float
    y: float
    width: float
    height: float


class _Labelled(msgspec.Struct, gc=False):
    label: str | int
    coordinates: _Centred
    confidence: float = 1


class _Picture(msgspec.Struct, gc=False):
    """Apple's own examples say `imagefilename` and `annotation`."""

    image: str = ""
    imagefilename: str = ""
    annotations: list[_Labelled] = []
    annotation: list[_Labelled] = []


def _read_create_ml(source: Source, options: InputOptions) -> Annotations:
    images: list[tuple[str, Key, _Rows]] = []
    if source.path and source.is_folder:
        source = Source(folder_of_split(source.path, options.split, ".json"))
    for file in map(Source, json_files(source, re.compile(rb'"annotations?"\s*:'))):
        for row, picture in enumerate(file.decode(list[_Picture])):
            place, objects = file.place(row), enumerate(picture.annotations or picture.annotation, 1)
            rows: _Rows = [
                (
                    f"{place} annotation {number}",
                    (each.label, each.confidence, *msgspec.structs.astuple(each.coordinates)),
                )
                for number, each in objects
            ]
            images.append((place, picture.image or picture.imagefilename, rows))
    return _as_table(source, ("class", "score", "cx", "cy", "w", "h"), images, options, "create-ml")


CREATE_ML = Reader(lambda source: has_mark(source, _CREATE_ML_MARK), _read_create_ml)


class _Point(msgspec.Struct, gc=False):
    x: float
    y: float


class _Found(msgspec.Struct, gc=False):
    label: str
    confidence: float
    topleft: _Point
    bottomright: _Point


def _read_darkflow(source: Source, options: InputOptions) -> Predictions:
    """darkflow writes a file for each image, also where it found nothing."""

    def on_image(path: Path) -> OnImage:
        listed = Source(path).decode(list[_Found])
        found = [(f.label, f.confidence, (f.topleft.x, f.topleft.y, f.bottomright.x, f.bottomright.y)) for f in listed]
        return OnImage(str(path), stem_under(Path(source.value), path) if source.is_folder else path.stem, found)

    fields = nested_fields(map(on_image, _files(source, ".json")))
    return Predictions(source=source.name, **fields, box_format="xyxy", lists_every_image=True)


DARKFLOW = Reader(lambda source: has_mark(source, _DARKFLOW_MARK), _read_darkflow)
