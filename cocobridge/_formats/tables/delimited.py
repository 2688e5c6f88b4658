"""Split CSV text into columns, a few thousand rows at a time."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np

from cocobridge._formats.io.source import Source
from cocobridge._model.arrays import Ints
from cocobridge._model.errors import InputError, counted, excerpt

CHUNK_ROWS = 2**11


class Chunk(NamedTuple):
    columns: Sequence[Sequence[Any]]
    """Tuples of text from a file, and lists of anything from a DataFrame."""
    lines: Ints | None
    """Each row's line in the file. None in a DataFrame."""


def read_header(source: Source, skipped: int, separator: str) -> tuple[list[str], int]:
    """Return the row below `skipped` lines, and the number of lines down to its end."""
    with _lines(source, skipped) as file:
        rows, _, count = _rows(list(islice(file, 1)), file, separator)
        return next(iter(rows), []), skipped + count


def read_chunks(source: Source, skipped: int, separator: str, header: list[str]) -> Iterator[Chunk]:
    with _lines(source, skipped) as file:
        while lines := list(islice(file, CHUNK_ROWS)):
            if columns := _plain_columns(lines, separator, header):
                chunk, count = Chunk(columns, np.arange(len(lines)) + skipped + 1), len(lines)
            else:
                rows, starts, count = _rows(lines, file, separator)
                chunk = _tidied(source, header, rows, np.array(starts) + skipped + 1, separator)
            skipped += count
            if chunk.columns:
                yield chunk


@contextmanager
def _lines(source: Source, skipped: int) -> Iterator[Iterator[str]]:
    with source.open() as stream, io.TextIOWrapper(stream, "utf-8") as file:
        try:
            yield islice(file, skipped, None)
        except UnicodeDecodeError:
            _ = source.text  # This names the line.
            raise
        except _csv().Error as error:
            raise InputError(f"{source.name} is not valid CSV ({error}). Export it again.") from error


def _plain_columns(lines: list[str], separator: str, header: list[str]) -> list[tuple[str, ...]] | None:
    """Split lines that are all full rows without quotes or padding, in half the time that `csv` takes."""
    if set(map(str.count, lines, repeat(separator))) != {len(header) - 1}:
        return None
    text = separator + "".join(lines).removesuffix("\n").replace("\n", separator)
    if '"' in text or (" " in text and f"{separator} " in text):
        return None
    cells = tuple(text.split(separator))
    columns = [cells[start :: len(header)] for start in range(1, len(header) + 1)]
    return columns if header[-1] not in columns[-1] and any(map(all, columns)) else None


def _rows(lines: list[str], rest: Iterator[str], separator: str) -> tuple[list[list[str]], list[int], int]:
    """Return the rows that start in `lines`, where each starts, and how many lines they take."""
    reader = _csv().reader(chain(lines, rest), delimiter=separator, skipinitialspace=True)
    rows, starts = [], []
    while reader.line_num < len(lines):
        starts.append(reader.line_num)
        rows.append(next(reader))
    return rows, starts, reader.line_num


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


def _tidied(source: Source, header: list[str], rows: list[list[str]], lines: Ints, separator: str) -> Chunk:
    """Pass over blank rows, comments and repeats of the header."""
    named = max((position + 1 for position, name in enumerate(header) if name.strip()), default=0)
    kept = []
    for index, row in enumerate(rows):
        if row == header or not "".join(row).strip() or (row[0].startswith("#") and len(row) < named):
            continue
        if len(row) < named or "".join(row[len(header) :]).strip():
            advice = f"Complete the row, and quote any cell that holds {separator!r}."
            raise InputError(
                f"{source.name} line {lines[index]}: {excerpt(row)} has {counted(len(row), 'cell')}, but the header "
                f"has {len(header)}. " + ("Look for an unclosed quote." if "\n" in row[-1] else advice)
            )
        kept.append(index)
    return Chunk(list(zip(*(rows[index][:named] for index in kept), strict=True)), lines[kept])
