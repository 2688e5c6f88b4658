"""A table with a header, for every task: a CSV file however it was saved, or a pandas or Polars DataFrame."""

import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.errors import InputError, excerpt, first_few
from cocobridge._core.places import LineNamer, RecordNamer, TakenNamer, Where
from cocobridge._io.files.image_files import has_image_suffix
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import to_floats
from cocobridge._io.raw import Keys
from cocobridge._io.tables.delimited import Header, find_header, plain, read_columns

BLANK = ("", "nan", "None", "<NA>")
"""What a cell without a value becomes when Python or pandas writes it as text."""

_TOTAL = re.compile(
    r"((grand|sub|.*\.[a-z]{3,4}) ?)?(totals?|sum|summe|gesamt|average|avg|mean|count):?", re.IGNORECASE
)


@dataclass(frozen=True)
class Table:
    """Only the header has been read so far."""

    source: str
    place: str
    """Where the header stands."""
    header: Sequence[str]
    _read: Callable[[Collection[int], Collection[int]], "Columns"]
    renamed: Mapping[int, str] = field(default_factory=dict)
    """By position, the names that `for_side` gave. A column of the other side has none."""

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
        header = list(map(text_of, frame.columns))
        return Table(source.name, source.name, header, partial(_read_frame, frame, source.name))

    @staticmethod
    def of_file(source: Source, header: Header) -> "Table":
        place, names = f"{source.name} line {header.start + 1}", list(map(text_of, header.cells))

        def read(text: Collection[int], numbers: Collection[int]) -> Columns:
            cells, lines = read_columns(source, header, text, numbers)
            return Columns(names, cells, LineNamer([source.name], None, lines), is_file=True)

        return Table(source.name, place, names, read)

    @staticmethod
    def of_rows(source: str, header: Sequence[str], rows: Sequence[Sequence[str]], where: Where) -> "Table":
        """Take the cells that a reader found in a file of another layout."""
        cells = dict(enumerate(np.array(rows, object).reshape(len(rows), len(header)).T))
        return Table(source, source, header, lambda *_: Columns(header, cells, where, is_file=True))

    @staticmethod
    def of_lines(source: str, header: Sequence[str], rows: Sequence[tuple[int, Sequence[str]]]) -> "Table":
        """Take pairs of a line's number and its cells."""
        lines = np.array([number for number, _ in rows], np.int64)
        return Table.of_rows(source, header, [cells for _, cells in rows], LineNamer([source], None, lines))

    @cached_property
    def names(self) -> list[str]:
        """The `plain` name by which each column is found."""
        return [self.renamed.get(position, plain(title)) for position, title in enumerate(self.header)]

    @property
    def named(self) -> list[int]:
        """The positions of the columns with a name. pandas saves its index without one."""
        return [position for position, name in enumerate(self.header) if name]

    def find(self, names: Sequence[str]) -> int | None:
        """Return the position of the first of these `plain` names that the header has."""
        return next(iter(self.find_all(names)), None)

    def find_all(self, names: Sequence[str]) -> list[int]:
        return [position for name in names for position, own in enumerate(self.names) if own == name]

    def require(self, names: Sequence[str]) -> int:
        if (position := self.find(names)) is None:
            raise InputError(f"{self.place} has no column {names[0]!r}, only {excerpt(self.header, 160)}. Add one.")
        return position

    def titles(self, positions: Iterable[int]) -> str:
        return first_few([repr(self.header[position]) for position in positions], 8)

    def read(self, text: Iterable[int | None], numbers: Collection[int] = (), *, image: int | None = None) -> "Columns":
        """Read the columns at these positions. None stands for one that the table lacks.

        Given the column of the `image`, a spreadsheet's rows of totals are left out.
        """
        columns = self._read({position for position in (*text, image) if position is not None}, numbers)
        return columns if image is None else _without_totals(columns, image)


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
        if self.is_file and (pandas := sys.modules.get("pandas")):  # pandas is faster, but not imported for logs.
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


def _without_totals(columns: Columns, image: int) -> Columns:
    """Remove a spreadsheet's rows of totals. If images have no suffix, such a row could be an image and is refused."""
    cells = columns.cells[image]
    if not any(_TOTAL.fullmatch(text_of(cell)) for cell in (*cells[:1], *cells[-3:])):
        return columns
    names = list(map(text_of, cells))
    is_total = np.array([_TOTAL.fullmatch(name) is not None for name in names])
    if is_total.all():
        return columns
    if not all(has_image_suffix(name) or name.isdigit() for name in set(compress(names, ~is_total))):
        row = int(is_total.argmax())
        raise InputError(
            f"{columns.where(row)}: {names[row]!r} looks like a row of totals. Remove it. If it is an image, write its "
            "name with the file extension."
        )
    rows = np.flatnonzero(~is_total)
    kept = {position: column[rows] for position, column in columns.cells.items()}
    return replace(columns, cells=kept, where=TakenNamer(columns.where, rows))


def _read_frame(frame: Any, source: str, text: Collection[int], numbers: Collection[int]) -> Columns:
    def cells(position: int) -> NDArray[Any]:
        column = frame.iloc[:, position] if hasattr(frame, "iloc") else frame[frame.columns[position]]
        if position in numbers and (array := np.asarray(column.to_numpy())).dtype.kind in "iuf":
            return array
        values = np.fromiter(column.to_list(), object, len(column))
        if hasattr(column, "isna"):  # pandas has several marks for a missing value, where Polars has None.
            values[column.isna().to_numpy()] = None
        return values

    read = {position: cells(position) for position in (*text, *numbers)}
    return Columns(list(map(text_of, frame.columns)), read, RecordNamer(f"{source} row"), is_file=False)
