"""A table with a header, for every task: a CSV file however it was saved, or a pandas or Polars DataFrame."""

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.places import LineNamer, RecordNamer, Where
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import to_floats
from cocobridge._io.raw import Keys
from cocobridge._io.tables.delimited import Header, find_header, plain, read_columns

BLANK = ("", "nan", "None", "<NA>")
"""What a DataFrame's cell without a value is as text."""

_Read = tuple[Mapping[int, NDArray[Any]], Ints | None]
"""Columns by their position, and the line of each row unless they are a DataFrame's."""


@dataclass(frozen=True)
class Table:
    """Only the header has been read so far."""

    source: str
    place: str
    """Where the header stands."""
    header: Sequence[str]
    _read: Callable[[Collection[int], Collection[int]], _Read]

    @staticmethod
    def of(source: Source, names: Collection[str]) -> "Table":
        """A file's header is the line with most of these `plain` names."""
        if source.is_file:
            return Table.of_file(source, find_header(source, names))
        if not is_frame(source):
            raise InputError(f"{source.name} is not a table. Give a CSV file or a DataFrame.")
        frame: Any = source.value
        if any(name not in (None, *frame.columns) for name in getattr(getattr(frame, "index", None), "names", ())):
            frame = frame.reset_index(allow_duplicates=True)
        return Table(source.name, source.name, list(map(text_of, frame.columns)), partial(_read_frame, frame))

    @staticmethod
    def of_file(source: Source, header: Header) -> "Table":
        place, names = f"{source.name} line {header.start + 1}", list(map(text_of, header.cells))
        return Table(source.name, place, names, partial(read_columns, source, header))

    @staticmethod
    def of_lines(source: str, header: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]]) -> "Table":
        """Take pairs of a line's number and its cells."""
        lines, cells = zip(*rows, strict=True)
        return Table(source, source, header, lambda *_: (dict(enumerate(np.array(cells, object).T)), np.array(lines)))

    @property
    def named(self) -> list[int]:
        """The positions of the columns with a name. pandas saves its index without one."""
        return [position for position, name in enumerate(self.header) if name]

    def find(self, names: Sequence[str]) -> int | None:
        """Return the position of the first of these `plain` names that the header has."""
        header = list(map(plain, self.header))
        return next((header.index(name) for name in names if name in header), None)

    def require(self, names: Sequence[str]) -> int:
        if (position := self.find(names)) is None:
            raise InputError(f"{self.place} has no column {names[0]!r}, only {excerpt(self.header, 160)}. Add one.")
        return position

    def read(self, text: Iterable[int | None], numbers: Collection[int] = ()) -> "Columns":
        """Read the columns at these positions. None stands for one that the table lacks."""
        columns, lines = self._read([position for position in text if position is not None], numbers)
        where = RecordNamer(f"{self.source} row") if lines is None else LineNamer([self.source], None, lines)
        return Columns(self.header, columns, where, is_file=lines is not None)


@dataclass(frozen=True)
class Columns:
    header: Sequence[str]
    cells: Mapping[int, NDArray[Any]]
    """By position. A file's are text, or floats with NaN for an empty cell. A DataFrame's may be anything."""
    where: Where
    is_file: bool

    def text(self, position: int, required: Bools | bool = False) -> Keys:
        """Return a column as trimmed text. It may be `required` to have a value in every row, or in some."""
        cells = self.cells[position]
        if self.is_file and (pandas := sys.modules.get("pandas")):  # It is quicker, but a log is read without it.
            index, distinct = pandas.factorize(cells)
        else:
            index, distinct = np.arange(len(cells)), cells
        trimmed = Keys.of(list(map(text_of, distinct)))
        keys = Keys(trimmed.values, trimmed.index[index])
        if "" in keys.values and (empty := (keys.index == keys.values.index("")) & required).any():
            raise self._empty(self.where(int(empty.argmax())), position)
        return keys

    def numbers(self, positions: Sequence[int], rows: Bools | slice = slice(None)) -> Floats:
        """Return these columns side by side. All their numbers have to use the same decimal mark."""
        table = np.column_stack([self.cells[position][rows] for position in positions])
        if table.dtype.kind in "iuf" and not (self.is_file and np.isnan(table).any()):
            return table.astype(np.float64, copy=False)

        def where(cell: int) -> str:
            return self.where(int(np.arange(len(self.cells[positions[0]]))[rows][cell // len(positions)]))

        is_text = table.dtype.kind == "O"
        words = list(map(text_of, table.ravel().tolist())) if is_text else []
        if not is_text or "" in words:
            cell = words.index("") if is_text else int(np.isnan(table).argmax())
            raise self._empty(where(cell), positions[cell % len(positions)])
        return to_floats(words, where).reshape(table.shape)

    def blank(self, positions: Sequence[int]) -> Bools:
        """Mark the rows in which none of these columns has a value."""
        columns = (self.cells[position] for position in positions)
        marks = [np.isnan(each) if each.dtype.kind == "f" else [text_of(c) in BLANK for c in each] for each in columns]
        return np.asarray(np.all(marks, axis=0))

    def _empty(self, place: str, position: int) -> InputError:
        return InputError(f"{place}: {self.header[position]!r} is empty. Give it a value.")


def is_frame(source: Source) -> bool:
    return source.path is None and hasattr(source.value, "columns")


def text_of(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def _read_frame(frame: Any, text: Collection[int], numbers: Collection[int]) -> _Read:
    def cells(position: int) -> NDArray[Any]:
        column = frame.iloc[:, position] if hasattr(frame, "iloc") else frame[frame.columns[position]]
        if position in numbers and (array := np.asarray(column.to_numpy())).dtype.kind in "iuf":
            return array
        return np.fromiter(column.to_list(), object, len(column))

    return {position: cells(position) for position in (*text, *numbers)}, None
