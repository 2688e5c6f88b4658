"""Read a long JSON list of records quickly and in little memory."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.parallel.mapping import parallel_map
from cocobridge._core.parallel.workers import current
from cocobridge._core.progress import track
from cocobridge._io.files.source import Source

R = TypeVar("R")

_SLICE_BYTES = 2**18
SPAN_BYTES = 2**22
_MOST_SPANS = 512
BYTES_A_SECOND = 150e6
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*\{")
_PACKED_FLOAT = 9
_READING = "Reading predictions"


class Span(NamedTuple):
    """Whole records of a list, from one byte up to another. The first and the last span hold the list's brackets."""

    source: Source
    start: int
    stop: int | None

    @property
    def size(self) -> int:
        return (self.source.size if self.stop is None else self.stop) - self.start

    def slices(self, decoder: "msgspec.json.Decoder[list[Any]]") -> Iterator[list[Any]]:
        """Decode a few thousand records at a time, which stay in the processor's cache and are then freed.

        A cut that falls inside a record leaves a slice that is not JSON, so it raises a `ValueError` as a fault does.
        """
        pending = bytearray(b"[" if self.start else b"")
        whole, rest = divmod(self.size, _SLICE_BYTES)
        with self.source.open() as file:
            file.seek(self.start, os.SEEK_CUR)
            for _ in range(whole) if self.start or self.stop else track(range(whole), _READING):
                pending += file.read(_SLICE_BYTES)
                near, far = len(pending) - 2**11, len(pending) - _SLICE_BYTES
                if cut := _BETWEEN_RECORDS.search(pending, near) or _BETWEEN_RECORDS.search(pending, far):
                    following = b"[" + pending[cut.end() - 1 :]
                    pending[cut.start() + 1 :] = b"]"
                    yield decoder.decode(pending)
                    pending[:] = following
            yield decoder.decode(pending + (file.read() if self.stop is None else file.read(rest) + b"]"))


def read_spans(source: Source, read: Callable[[Span], R]) -> list[R]:
    """Let each worker read its own bytes of the file. What only this process has, such as a pipe's, stays here."""
    if current.get().are_none:
        return [read(Span(source, 0, None))]
    seconds = source.size / BYTES_A_SECOND
    return parallel_map(read, _spans(source), _READING, seconds=seconds, portable=source.streams)


def _spans(source: Source) -> list[Span]:
    step = max(SPAN_BYTES, source.size // _MOST_SPANS)
    spans, start = [], 0
    with source.open() as file:
        first = file.tell()
        for place in range(step, source.size, step):
            file.seek(first + place)
            if place >= start and (cut := _BETWEEN_RECORDS.search(file.read(2**13))):
                spans.append(Span(source, start, place + cut.start() + 1))
                start = place + cut.end() - 1
    return [*spans, Span(source, start, None)]


def float_columns(slices: Iterable[Sequence[Any]], blank: Any, widths: Sequence[int], most: int) -> list[Floats]:
    """Turn at `most` records of floats alone into one table per field. `blank` is such a record of zeros.

    MessagePack gives every float nine bytes, so every record the same length. NumPy reads that in place, several times
    faster than it takes the floats from Python.
    """
    template = msgspec.msgpack.encode(blank)
    floats = [found.start() + 1 for found in re.finditer(re.escape(msgspec.msgpack.encode(0.0)), template)]
    starts = [floats[index] for index in np.cumsum([0, *widths[:-1]])]
    tables = [np.empty((most, width)) for width in widths]  # Pages that are never written take no memory.
    count, encoder, packed = 0, msgspec.msgpack.Encoder(), bytearray()
    for records in filter(None, slices):
        encoder.encode_into(records, packed)
        header = len(packed) - len(template) * len(records)
        for table, start in zip(tables, starts, strict=True):
            shape, strides = (len(records), table.shape[1]), (len(template), _PACKED_FLOAT)
            table[count : count + len(records)] = np.ndarray(shape, ">f8", packed, header + start, strides)
        count += len(records)
    return [table[:count] for table in tables]


def stacked(parts: list[list[Floats]]) -> list[Floats]:
    """Join each table of all parts. The list is emptied from its end meanwhile, so that no row is held twice."""
    if len(parts) == 1:
        return parts.pop()
    stop = sum(len(part[0]) for part in parts)
    tables = [np.empty((stop, table.shape[1])) for table in parts[0]]
    while parts:
        part = parts.pop()
        for table, rows in zip(tables, part, strict=True):
            table[stop - len(rows) : stop] = rows
        stop -= len(part[0])
    return tables
