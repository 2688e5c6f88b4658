"""A table with a row for each image or point: a CSV file however it was saved, or a DataFrame."""

import io
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from cocobridge._formats.io.source import Source
from cocobridge._formats.tables.named_columns import plain
from cocobridge._formats.tables.table import Table, text_of
from cocobridge._model.errors import InputError, excerpt

IMAGE = ("image", "filename", "file", "path", "imagepath", "imagename", "filepath", "img", "imageid", "id")
CLASS = ("label", "class", "classname", "classid", "category", "categoryid", "cls", "target")

_SEPARATORS = ",;\t|"
_TITLE_LINES = 20
_HEADER_BYTES = 2**16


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
    table = Table.of_frame(source) if source.path is None else Table.of_file(source, *_find_header(source))
    named = [position for position, name in enumerate(table.header) if text_of(name)]  # pandas' index has no name.

    def rows() -> Iterator[tuple[str, list[Any]]]:
        count = 0
        for columns, lines in table.chunks:
            for row, cells in enumerate(zip(*(columns[position] for position in named), strict=True)):
                count += 1
                yield f"{source.name} {f'row {count}' if lines is None else f'line {lines[row]}'}", list(cells)

    return Rows(source.name, [text_of(table.header[position]) for position in named], rows())


def _find_header(source: Source) -> tuple[int, str]:
    """Return the number of lines above the header, and its separator."""
    with source.open() as file:
        start = file.read(_HEADER_BYTES).decode(errors="replace")
    for skipped, line in enumerate(islice(io.StringIO(start, newline=None), _TITLE_LINES)):
        for separator in _SEPARATORS:
            if separator in line and set(map(plain, line.split(separator))) & set(IMAGE):
                return skipped, separator
    raise InputError(f"{source.name} has no header with a column 'image'. Add one, as in `image,label`.")
