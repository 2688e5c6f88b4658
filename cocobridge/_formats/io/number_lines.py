"""Read text files whose lines are all numbers, without a Python object for each line."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cocobridge._formats.io.lines import Lines, may_hold_no_labels
from cocobridge._formats.io.source import Source
from cocobridge._model.arrays import Floats, Ints
from cocobridge._model.places import LineNamer
from cocobridge._model.progress import track

_BATCH_BYTES = 2**19
_AS_JSON = bytes.maketrans(b" \n", b",,")
_TYPES: tuple[Any, ...] = (np.int64, np.int32, np.float64, np.int32)
"""Of the arrays of a `_Batch`."""
_NUMBERS = msgspec.json.Decoder(list[float])


class NumberLines(NamedTuple):
    stems: list[str]
    """Per file."""
    where: LineNamer
    values: Floats
    """The numbers of all lines, end to end."""
    counts: Ints
    """Per line."""


class _Batch(NamedTuple):
    files: list[tuple[Path, str]]
    lines_per_file: Ints
    number: Ints
    values: Floats
    counts: Ints


def read_numbers(files: Sequence[tuple[Path | Source, str]]) -> NumberLines:
    """Read pairs of a file and the stem that it stands for, by the rules of `Lines`."""
    kept: list[tuple[Path, str]] = []
    columns = [bytearray() for _ in _TYPES]  # These grow in place, where joined pieces would take twice the memory.
    for sources in _batches(files):
        batch = _read_as_json(sources) or _read_as_lines(sources)
        kept += batch.files
        for column, part, kind in zip(columns, batch[1:], _TYPES, strict=True):
            column.extend(part.astype(kind, copy=False).data)
    arrays: Iterator[Any] = map(np.frombuffer, columns, _TYPES)
    lines_per_file, number, values, counts = arrays
    where = LineNamer([path for path, _ in kept], np.repeat(np.arange(len(kept)), lines_per_file), number)
    return NumberLines([stem for _, stem in kept], where, values, counts)


def _batches(files: Sequence[tuple[Path | Source, str]]) -> Iterator[list[tuple[Source, str]]]:
    batch, size = [], 0
    for file, stem in track(files, "Reading text files"):
        batch.append((source := Source.of(file), stem))
        if (size := size + len(source.data)) > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _read_as_json(batch: list[tuple[Source, str]]) -> _Batch | None:
    """Numbers with one space between them and no blank line are a JSON list but for the commas. None for others."""
    files = [(source.path, stem) for source, stem in batch if source.path and not may_hold_no_labels(source.path)]
    texts = [source.data.rstrip() for source, _ in batch]
    text = b"\n".join(filter(None, texts))
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    if len(files) < len(batch) or not text or text.translate(None, b"0123456789.eE+- \n"):
        return None
    try:
        numbers = _NUMBERS.decode(b"[%b]" % text.translate(_AS_JSON))
    except ValueError:
        return None
    characters = np.frombuffer(text, np.uint8)
    last_of_line = np.flatnonzero(characters[np.flatnonzero(characters <= ord(" "))] == ord("\n"))
    counts = np.diff(last_of_line, prepend=-1, append=len(numbers) - 1)
    per_file = np.array([each.count(b"\n") + 1 if each else 0 for each in texts])
    number = np.arange(1, len(counts) + 1) - np.repeat(np.cumsum(per_file) - per_file, per_file)
    return _Batch(files, per_file, number, np.fromiter(numbers, np.float64, len(numbers)), counts)


def _read_as_lines(batch: list[tuple[Source, str]]) -> _Batch:
    lines = Lines()
    for source, stem in batch:
        lines.add(source, stem)
    values, bounds = lines.numbers(lines.words)
    per_file = np.bincount(np.array(lines.file, dtype=np.int64), minlength=len(lines.paths))
    files = list(zip(lines.paths, lines.stems, strict=True))
    return _Batch(files, per_file, np.array(lines.number, dtype=np.int64), values, np.diff(bounds))
