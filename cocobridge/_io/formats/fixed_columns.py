"""What KITTI, VisDrone and MOT share: text with fixed columns and no header, and regions to ignore in every class."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core import limits
from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.attributes import Attributes, Objects
from cocobridge._core.errors import InputError
from cocobridge._core.places import LineNamer, TakenNamer
from cocobridge._io.files.folders import child, descend, entry_names, files_in, is_file
from cocobridge._io.files.lines import Lines, read_files, read_lines
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import empty_cells_after, is_number, numbered, split
from cocobridge._io.raw import Keys

_SAMPLE = 50
_MOT_DEPTH = 4
EVERY_CLASS = -1
LEFT_OUT = EVERY_CLASS - 1
"""A class id that marks a line as neither an object nor a region to ignore."""


class Columns(NamedTuple):
    lines: Lines
    where: LineNamer
    names: list[str]
    """The class of each line, where lines start with one."""
    numbers: dict[str, Floats]
    """NaN where a line is too short to have the column."""

    def stacked(self, names: str) -> Floats:
        return np.column_stack([self.numbers[name] for name in names.split()])

    def whole(self, name: str, least: int, most: int) -> Ints:
        column = self.numbers[name]
        valid = (column >= least) & (column <= most) & (column == np.floor(column))
        if not valid.all():
            raise self.lines.refuse(int(valid.argmin()), f"the {name} must be a whole number from {least} to {most:,}.")
        return column.astype(np.int64)


@dataclass(frozen=True)
class LineLayout:
    title: str
    columns: str
    """The names of the numbers, of which `optional` may be missing at the end."""
    optional: int
    fits: Callable[[list[float]], bool]
    """Tells this layout's numbers from others of the same count."""
    named: bool = False
    """Whether the class's name comes first."""
    folders: tuple[str, ...] = ()
    """Where a data set keeps the files."""
    may_be_empty: int = 0
    """How many of the last columns may be empty cells."""

    def files(self, source: Source) -> Source:
        inner = source.path and reduce(descend, self.folders, source.path)
        return source if inner == source.path else Source(inner)

    def recognises(self, source: Source) -> bool:
        """Say whether at least half of the first lines fit, so that one faulty line does not hide the format."""
        return self.fits_files(_text_files(self.files(source)))

    def fits_files(self, paths: Iterable[Path]) -> bool:
        sample: list[bool] = []
        for path in filter(lambda path: path.stat().st_size, paths):
            lines = [line for _, line in numbered(Source(path).head[:4096].decode(errors="replace"))]
            sample += [self._is_line(line) for line in lines if any(map(is_number, split(line)))]
            if len(sample) > _SAMPLE:
                break
        return 2 * sum(sample) >= max(len(sample), 1)

    def read(self, source: Source) -> Columns:
        return self.columns_of(read_lines(self.files(source)))

    def columns_of(self, lines: Lines) -> Columns:
        names = self.columns.split()
        parts = [self._split(words) for words in lines.words]
        for row, (name, words) in enumerate(parts):
            empty = lines.empty_cells.get((lines.file[row], lines.number[row]), 0) if self.may_be_empty else 0
            if not self._is_whole(words, empty) or (self.named and not name):
                raise lines.refuse(row, f"expected {self.title}'s `{'class ' if self.named else ''}{self.columns}`.")
        values, bounds = lines.numbers([words for _, words in parts])
        table = np.full((len(parts), len(names)), np.nan)
        table[np.arange(len(names)) < np.diff(bounds)[:, None]] = values
        return Columns(lines, lines.places(), [name for name, _ in parts], dict(zip(names, table.T, strict=True)))

    def _split(self, words: list[str]) -> tuple[str, list[str]]:
        start = next((at for at in range(1, len(words)) if is_number(words[at])), len(words)) if self.named else 0
        return " ".join(words[:start]), words[start:]

    def _is_whole(self, words: list[str], empty_cells: int) -> bool:
        count = self.columns.count(" ") + 1
        return count - self.optional - min(empty_cells, self.may_be_empty) <= len(words) <= count

    def _is_line(self, line: str) -> bool:
        name, words = self._split(split(line))
        if not self._is_whole(words, empty_cells_after(line)) or not all(map(is_number, words)) or is_number(name):
            return False
        return self.fits([float(word.replace(",", ".")) for word in words])


KITTI = LineLayout(
    "KITTI",
    "truncated occluded alpha x1 y1 x2 y2 height width length x y z rotation_y score",
    optional=1,
    fits=lambda numbers: numbers[0] <= 2 and numbers[1] <= 4,
    named=True,
    folders=("training", "label_2", "data"),
)
VISDRONE = LineLayout(
    "VisDrone",
    "x y w h score category truncation occlusion",
    optional=0,
    fits=lambda numbers: numbers[4] <= 1 and numbers[5] in range(12) and {*numbers[6:]} <= {-1, 0, 1, 2},
    folders=("annotations",),
    may_be_empty=2,
)
MOT = LineLayout(
    "MOT",
    "frame track_id x y w h score class visibility z",
    optional=3,
    fits=lambda numbers: numbers[0].is_integer() and numbers[1].is_integer() and max(numbers[4:6]) > 2,
)


class SequenceInfo(NamedTuple):
    """What MOTChallenge's `seqinfo.ini` says of a sequence. As in any INI file, keys may be in any letter case."""

    name: str
    length: int | None
    size: tuple[int, int] | None
    suffix: str

    @staticmethod
    def of(folder: Path) -> "SequenceInfo":
        path = child(folder, "seqinfo.ini")
        lines = re.findall(r"(?m)^\s*(\w+)[ \t]*[=:][ \t]*([^\s;#]+)", Source(path).text if path else "")
        stated = {key.lower(): value for key, value in lines}
        words = (stated.get(key, "") for key in ("seqlength", "imwidth", "imheight"))
        length, width, height = (int(word) if re.fullmatch(r"[0-9]{1,7}", word) else 0 for word in words)
        size = (width, height) if width and height else None
        length = length if length <= limits.FRAMES else 0
        return SequenceInfo(stated.get("name", ""), length or None, size, stated.get("imext", ".jpg"))


def mot_files(source: Source, usual: str) -> dict[str, Path]:
    """Return the text file of each sequence. `usual` is "gt" or "det", as in `SEQUENCE/gt/gt.txt`."""
    paths = [source.path] if source.path else []
    if source.path and source.is_folder:
        paths = _usual_files(source, usual) or files_in(source.path, {".txt"}, deep=False)
    files: dict[str, Path] = {}
    for path in paths:
        if path.stem.lower() != "labels" and (other := files.setdefault(_sequence(path), path)) != path:
            raise InputError(
                f"{other} and {path} both belong to the sequence {_sequence(path)!r}. Give a folder that holds only "
                "one of them."
            )
    return files


def is_mot(source: Source, usual: str) -> bool:
    """Recognise MOT files by their commas or usual name. Other lines could be a class with a polygon in pixels."""
    paths = _usual_files(source, usual) or list(islice(_text_files(source), _SAMPLE))
    distinctive = any(path.stem.lower() == usual or b"," in Source(path).head for path in paths)
    return distinctive and MOT.fits_files(paths)


def read_mot(source: Source, usual: str) -> Columns:
    lines = read_files((path, sequence) for sequence, path in mot_files(source, usual).items())
    if not lines.paths:
        raise InputError(
            f"{source.name} holds no .txt file of boxes. Give a sequence's {usual}.txt, or a folder that contains it."
        )
    return MOT.columns_of(lines)


def _text_files(source: Source) -> Iterator[Path]:
    """Yield the file itself, or those directly in the folder, without looking at more of them than are asked for."""
    if source.path is None:
        return
    folder, names = source.path.parent, [source.path.name]
    if source.is_folder:
        folder, names = source.path, entry_names(source.path)
    yield from filter(is_file, (folder / name for name in names if name.lower().endswith(".txt") and name[0] != "."))


def _usual_files(source: Source, usual: str) -> list[Path]:
    folder = source.path if source.is_folder else None
    found = (sorted(folder.glob(f"{'*/' * depth}{usual}.[tT][xX][tT]")) for depth in range(_MOT_DEPTH) if folder)
    return next(filter(None, found), [])


def _sequence(path: Path) -> str:
    path = path.absolute()
    if path.stem.lower() not in ("gt", "det"):
        return path.stem
    return path.parent.parent.name if path.parent.name.lower() in ("gt", "det") else path.parent.name


def object_fields(
    columns: Columns,
    images: Mapping[str, Any],
    class_list: Sequence[tuple[int, str]],
    class_ids: Ints,
    *,
    box: str,
    attributes: str,
    crowd: Bools | None = None,
) -> dict[str, Any]:
    """Return fields of `raw.Annotations`. A line whose id is `EVERY_CLASS` becomes a crowd in each class."""
    regions = class_ids == EVERY_CLASS
    rows = np.repeat(np.arange(len(class_ids)), np.where(regions, len(class_list), class_ids != LEFT_OUT))
    ids = class_ids[rows]
    ids[regions[rows]] = np.tile(np.array([key for key, _ in class_list], dtype=np.int64), regions.sum())
    return {
        "where": TakenNamer(columns.where, rows),
        "image_list": images["image_list"],
        "images": Keys(images["images"].values, images["images"].index[rows]),
        "class_list": class_list,
        "classes": Keys.of(ids),
        "boxes": columns.stacked(box)[rows],
        "crowd": (regions if crowd is None else regions | crowd)[rows],
        "attributes": Attributes(
            partial(_as_attributes, {name: columns.numbers[name][rows] for name in attributes.split()})
        ),
    }


def _as_attributes(columns: Mapping[str, Floats]) -> dict[str, Objects]:
    plain = {}
    for name, column in columns.items():
        known = np.abs(column) < 2**53
        if known.any():
            values = column[known]
            plain[name] = np.full(len(column), None, dtype=object)
            plain[name][known] = values.astype(np.int64) if (values == np.floor(values)).all() else values
    return plain
