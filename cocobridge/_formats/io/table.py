"""A table with a header, read a few thousand rows at a time so that only its columns of numbers stay in memory."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cocobridge._formats.io.lines import to_floats
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Keys
from cocobridge._model.arrays import Floats, Ints, offsets
from cocobridge._model.errors import InputError, excerpt
from cocobridge._model.places import LineNamer, RecordNamer, Where

_CHUNK_ROWS = 2**11


class Chunk(NamedTuple):
    columns: Sequence[Sequence[Any]]
    lines: Ints | None
    """Each row's line in the file. None in a DataFrame."""


@dataclass
class Table:
    source: str
    place: str
    """Where the header stands."""
    header: Sequence[object]
    chunks: Iterator[Chunk]
    """Can be gone through once."""

    @staticmethod
    def of_frame(source: Source) -> "Table":
        frame: Any = source.value
        if any(name not in (None, *frame.columns) for name in getattr(getattr(frame, "index", None), "names", ())):
            frame = frame.reset_index(allow_duplicates=True)
        header = list(frame.columns)
        columns = [frame.iloc[:, n] if hasattr(frame, "iloc") else frame[name] for n, name in enumerate(header)]
        parts = (slice(start, start + _CHUNK_ROWS) for start in range(0, len(frame), _CHUNK_ROWS))
        chunks = (Chunk([_rows_of(column, part) for column in columns], None) for part in parts)
        return Table(source.name, source.name, header, chunks)

    @staticmethod
    def of_file(source: Source, skipped: int, separator: str, header: Sequence[str] = ()) -> "Table":
        """Read below `skipped` lines. `header` stands in for one that the file lacks."""
        batches = _batches(source, skipped, separator, first_alone=not header)
        header = header or next(batches, ([[]], None))[0][0]
        chunks = (_tidied(source, list(header), rows, lines, separator) for rows, lines in batches)
        return Table(source.name, f"{source.name} line {skipped + 1}", header, (c for c in chunks if c.columns))

    def first_row(self) -> Sequence[Any]:
        """Return the first row without using it up, or blanks."""
        first = next(self.chunks, None)
        if first is None:
            return [""] * len(self.header)
        self.chunks = chain([first], self.chunks)
        return [column[0] for column in first.columns]

    def scan(self, take: Callable[[Sequence[Sequence[Any]], Where], None]) -> Where:
        """Hand each chunk's columns to `take`, with the names of its rows. Return the names of all rows."""
        lines, count = [], 0
        rows = RecordNamer(f"{self.source} row")
        for chunk in self.chunks:
            if chunk.lines is None:
                take(chunk.columns, lambda row, first=count: rows(first + row))  # type: ignore[misc]
            else:
                take(chunk.columns, LineNamer([self.source], None, chunk.lines))
                lines.append(chunk.lines.astype(np.uint32))
            count += len(chunk.columns[0])
        return LineNamer([self.source], None, np.concatenate(lines)) if lines else rows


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


@cache
def _csv() -> Any:
    """Return a copy of the module behind `csv`, whose limit on a cell can be lifted without changing anyone else's."""
    spec = find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


def _batches(
    source: Source, skipped: int, separator: str, *, first_alone: bool
) -> Iterator[tuple[list[list[str]], Ints]]:
    """Yield rows, and the line on which each starts."""
    with source.open() as stream, io.TextIOWrapper(stream, "utf-8") as file:
        reader = _csv().reader(islice(file, skipped, None), delimiter=separator, skipinitialspace=True)
        read, size = 0, 1 if first_alone else _CHUNK_ROWS
        try:
            while rows := list(islice(reader, size)):
                starts = np.arange(len(rows))
                if reader.line_num - read > len(rows):
                    starts = offsets(np.array([1 + "".join(row).count("\n") for row in rows]))[:-1]
                yield rows, starts + skipped + read + 1
                read, size = reader.line_num, _CHUNK_ROWS
        except UnicodeDecodeError:
            _ = source.text  # This names the line.
            raise
        except _csv().Error as error:
            raise InputError(f"{source.name} line {skipped + reader.line_num}: not valid CSV ({error}).") from error


def _tidied(source: Source, header: list[str], rows: list[list[str]], lines: Ints, separator: str) -> Chunk:
    """Pass over blank rows, comments and repeats of the header."""
    named = max((position + 1 for position, name in enumerate(header) if name.strip()), default=0)
    if named and set(map(len, rows)) == {len(header)}:
        columns = list(zip(*rows, strict=True))
        if header[0] not in columns[0] and any(map(all, columns)):
            return Chunk(columns, lines)
    kept = []
    for index, row in enumerate(rows):
        if row == header or not "".join(row).strip() or (row[0].startswith("#") and len(row) < named):
            continue
        if len(row) < named or "".join(row[len(header) :]).strip():
            advice = f"Complete the row, and quote any cell that holds {separator!r}."
            raise InputError(
                f"{source.name} line {lines[index]}: {excerpt(row)} has {len(row)} cells, but the header has "
                f"{len(header)}. " + ("Look for an unclosed quote." if "\n" in row[-1] else advice)
            )
        kept.append(index)
    return Chunk(list(zip(*(rows[index][:named] for index in kept), strict=True)), lines[kept])


def rows_as_table(source: str, header: Sequence[str], rows: Iterable[tuple[int, Sequence[str]]]) -> Table:
    """Take pairs of a line's number and its cells."""
    lines, cells = zip(*rows, strict=True)
    return Table(source, source, header, iter([Chunk(list(zip(*cells, strict=True)), np.array(lines))]))
