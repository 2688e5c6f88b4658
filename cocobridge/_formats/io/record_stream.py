"""Read a long JSON list of records quickly and in little memory."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np

from cocobridge._formats.io.source import Source
from cocobridge._model.arrays import Floats
from cocobridge._model.progress import track

_SLICE_BYTES = 2**17
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*\{")
_PACKED_FLOAT = 9


def decode_in_slices(source: Source, decoder: "msgspec.json.Decoder[list[Any]]") -> Iterator[list[Any]]:
    """Decode a few thousand records at a time, which stay in the processor's cache and are then freed.

    A cut that falls inside a record leaves a slice that is not JSON, so it raises a `ValueError` like a faulty file.
    """
    pending = bytearray()
    with source.open() as file:
        for _ in track(range(source.size // _SLICE_BYTES), "Reading predictions"):
            pending += file.read(_SLICE_BYTES)
            start = len(pending) - _SLICE_BYTES
            if cut := _BETWEEN_RECORDS.search(pending, len(pending) - 2**11) or _BETWEEN_RECORDS.search(pending, start):
                rest = b"[" + pending[cut.end() - 1 :]
                pending[cut.start() + 1 :] = b"]"
                yield decoder.decode(pending)
                pending[:] = rest
        yield decoder.decode(pending + file.read())


def float_columns(slices: Iterable[Sequence[Any]], blank: Any, widths: Sequence[int], most: int) -> list[Floats]:
    """Turn at `most` records of floats alone into one table per field. `blank` is such a record of zeros.

    MessagePack gives every float nine bytes, so every record the same length. NumPy reads that in place, several times
    faster than it takes the floats from Python.
    """
    template = msgspec.msgpack.encode(blank)
    floats = [found.start() + 1 for found in re.finditer(re.escape(msgspec.msgpack.encode(0.0)), template)]
    starts = [floats[index] for index in np.cumsum([0, *widths[:-1]])]
    tables = [np.empty((most, width)) for width in widths]  # Pages that are never written take no memory.
    count = 0
    for records in filter(None, slices):
        packed = msgspec.msgpack.encode(records)
        header = len(packed) - len(template) * len(records)
        for table, start in zip(tables, starts, strict=True):
            shape, strides = (len(records), table.shape[1]), (len(template), _PACKED_FLOAT)
            table[count : count + len(records)] = np.ndarray(shape, ">f8", packed, header + start, strides)
        count += len(records)
    return [table[:count] for table in tables]
