"""A table with a row for each image or point: a CSV file however it was saved, or a DataFrame."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from cocobridge._formats.io.source import Source
from cocobridge._formats.named_columns import plain
from cocobridge._model.errors import InputError, excerpt

IMAGE = ("image", "filename", "file", "path", "imagepath", "imagename", "filepath", "img", "imageid", "id")
CLASS = ("label", "class", "classname", "classid", "category", "categoryid", "cls", "target")

_SEPARATORS = ",;\t|"
_TITLE_LINES = 20


class Rows(NamedTuple):
    source: str
    header: list[str]
    rows: Iterator[tuple[str, list[Any]]]
    """Each row's place, and its cells. They are read as they are asked for."""

    def column(self, names: Sequence[str]) -> int | None:
        header = list(map(plain, self.header))
        return next((header.index(name) for name in names if name in header), None)

    def require(self, names: Sequence[str]) -> int:
        if (position := self.column(names)) is None:
            raise InputError(f"{self.source} has no column {names[0]!r}, only {excerpt(self.header, 160)}. Add one.")
        return position


def is_table(source: Source) -> bool:
    return hasattr(source.value, "columns") or (source.is_file and not source.head.startswith((b"[", b"{")))


def read_table(source: Source) -> Rows:
    if source.path is None:
        frame = source.value.reset_index() if getattr(getattr(source.value, "index", 0), "name", 0) else source.value
        cells = zip(*(frame[name].to_list() for name in frame.columns), strict=True)
        rows = ((f"{source.name} row {number}", list(row)) for number, row in enumerate(cells, 1))
        return Rows(source.name, list(map(str, frame.columns)), rows)
    for skipped, line in enumerate(islice(io.StringIO(source.text, newline=None), _TITLE_LINES)):
        for separator in _SEPARATORS:
            if separator in line and set(map(plain, line.split(separator))) & set(IMAGE):
                read = _read_rows(source, skipped, separator)
                return Rows(source.name, next(read)[1], read)
    raise InputError(f"{source.name} has no header with a column 'image'. Add one, as in `image,label`.")


def _read_rows(source: Source, skipped: int, separator: str) -> Iterator[tuple[str, list[Any]]]:
    """Yield the header, and then the rows that are neither blank nor repeats of it."""
    lines = islice(io.StringIO(source.text, newline=None), skipped, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        header = [cell.strip() for cell in next(reader)]
        named = [position for position, name in enumerate(header) if name]  # pandas saves its index without a name.
        yield "", [header[position] for position in named]
        for row in reader:
            place, cells = f"{source.name} line {skipped + reader.line_num}", [cell.strip() for cell in row]
            if cells == header or not any(cells) or (cells[0].startswith("#") and len(cells) <= named[-1]):
                continue
            if len(cells) <= named[-1] or any(cells[len(header) :]):
                raise InputError(
                    f"{place}: {excerpt(row)} has {len(row)} cells, but the header has {len(header)}. Complete the "
                    f"row, and quote any cell that holds {separator!r}."
                )
            yield place, [cells[position] for position in named]
    except csv.Error as error:
        raise InputError(f"{source.name} line {skipped + reader.line_num}: not valid CSV ({error}).") from error
