"""A table with a header, read a few thousand rows at a time so that only its columns of numbers stay in memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import to_floats
from cocobridge._formats.raw import Keys
from cocobridge._formats.tables.delimited import CHUNK_ROWS, Chunk, read_chunks, read_header
from cocobridge._model.arrays import Floats
from cocobridge._model.errors import InputError
from cocobridge._model.places import LineNamer, RecordNamer, TakenNamer, Where


@dataclass
class Table:
    source: str
    place: str
    """Where the header stands."""
    header: Sequence[object]
    chunks: Iterator[Chunk]
    """Can be gone through once."""
    _lines: list[Any] = field(default_factory=list)

    @staticmethod
    def of_frame(source: Source) -> "Table":
        frame: Any = source.value
        if any(name not in (None, *frame.columns) for name in getattr(getattr(frame, "index", None), "names", ())):
            frame = frame.reset_index(allow_duplicates=True)
        header = list(frame.columns)
        columns = [frame.iloc[:, n] if hasattr(frame, "iloc") else frame[name] for n, name in enumerate(header)]
        parts = (slice(start, start + CHUNK_ROWS) for start in range(0, len(frame), CHUNK_ROWS))
        chunks = (Chunk([_rows_of(column, part) for column in columns], None) for part in parts)
        return Table(source.name, source.name, header, chunks)

    @staticmethod
    def of_file(source: Source, skipped: int, separator: str, header: Sequence[str] = ()) -> "Table":
        """Read below `skipped` lines. `header` stands in for one that the file lacks."""
        names, above = (list(header), skipped) if header else read_header(source, skipped, separator)
        chunks = read_chunks(source, above, separator, names)
        return Table(source.name, f"{source.name} line {skipped + 1}", names, chunks)

    def first_row(self) -> Sequence[Any]:
        """Return the first row without using it up, or blanks."""
        first = next(self.chunks, None)
        if first is None:
            return [""] * len(self.header)
        self.chunks = chain([first], self.chunks)
        return [column[0] for column in first.columns]

    def scan(self) -> Iterator[tuple[Sequence[Sequence[Any]], Where]]:
        """Yield each chunk's columns, with the names of its rows."""
        first = 0
        for columns, lines in self.chunks:
            if lines is None:
                yield columns, TakenNamer(self.places(), np.arange(first, first + len(columns[0])))
            else:
                yield columns, LineNamer([self.source], None, lines)
                self._lines.append(lines.astype(np.uint32))
            first += len(columns[0])

    def places(self) -> Where:
        """Return the names of all rows that `scan` has gone through."""
        if not self._lines:
            return RecordNamer(f"{self.source} row")
        return LineNamer([self.source], None, np.concatenate(self._lines))


def text_of(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


@dataclass
class Words:
    """A column of text, kept as its distinct cells."""

    _slots: dict[Any, int] = field(default_factory=dict)
    _parts: list[Any] = field(default_factory=list)

    def add(self, cells: Sequence[Any]) -> None:
        cells = cells if isinstance(cells, tuple) else list(map(text_of, cells))  # Tuples come from files.
        for cell in dict.fromkeys(cells):
            self._slots.setdefault(cell, len(self._slots))
        self._parts.append(np.fromiter(map(self._slots.__getitem__, cells), np.int32, len(cells)))

    def keys(self) -> Keys:
        distinct = Keys.of([cell.strip() for cell in self._slots])
        return Keys(distinct.values, distinct.index[np.concatenate([np.empty(0, np.int32), *self._parts])])


class Numbers:
    """Columns of numbers, which share one decimal mark."""

    def __init__(self, width: int) -> None:
        self._width, self._bytes = width, bytearray()  # It grows in place, where joining arrays needs twice the room.
        self.marks: dict[str, tuple[str, str]] = {}

    def add(self, columns: Sequence[Sequence[Any]], where: Where, names: Sequence[object]) -> None:
        self._bytes += np.column_stack([self._read(*each, where) for each in zip(columns, names, strict=True)]).data

    def table(self) -> Floats:
        return np.frombuffer(self._bytes, np.float64).reshape(-1, self._width)

    def _read(self, cells: Sequence[Any], name: object, where: Where) -> Floats:
        with suppress(ValueError, TypeError):  # Most numbers are valid JSON, whose parser is much the fastest.
            text = ",".join(cells)
            numbers = msgspec.json.decode(f"[{text}]", type=list[float])
            if len(numbers) == len(cells):
                if "." in text and "." not in self.marks:
                    self._note(".", cells, where)
                return np.fromiter(numbers, np.float64, len(numbers))
        words = list(map(text_of, cells))
        if "" in words:
            raise InputError(f"{where(words.index(''))}: {name!r} is empty. Give it a value.")
        for mark in {".", ","} - self.marks.keys():
            self._note(mark, words, where)
        return to_floats(words, where)

    def _note(self, mark: str, cells: Sequence[str], where: Where) -> None:
        row = next((row for row, cell in enumerate(cells) if mark in cell), None)
        if row is not None:
            self.marks[mark] = (cells[row], where(row))
        if len(self.marks) == 2:
            cell, place = self.marks[","]
            to_floats([cell, "0.0"], lambda _: place)  # This refuses a comma among points.


def _rows_of(column: Any, part: slice) -> list[Any]:
    return list(getattr(column, "iloc", column)[part].to_list())


def rows_as_table(source: str, header: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]]) -> Table:
    """Take pairs of a line's number and its cells."""
    lines, cells = zip(*rows, strict=True)
    return Table(source, source, header, iter([Chunk(list(zip(*cells, strict=True)), np.array(lines))]))
