"""Text files with one record a line: finding them, and reading each once for all readers.

Lines that are all numbers are read without a Python object for each.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cocobridge._core.arrays import Floats, Ints, offsets
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.places import LineNamer
from cocobridge._core.progress import track
from cocobridge._io.files.folders import descend, files_in, stem_under
from cocobridge._io.files.source import Source, once_each
from cocobridge._io.files.words import SPREADSHEET_ERROR, empty_cells_after, is_number, numbered, split, to_floats
from cocobridge._io.raw import Keys

_NOT_LABELS = re.compile(r"(predefined_)?classes|labels?|names|readme.*|notes|license|train(val)?|val(id)?|test")
_EMPTY_CELL = re.compile(r'[^\s,;"][ "]*[,;][ "]*[,;][\s,;"]*[^\s,;"]')
_SUSPECT = re.compile(r'#|Err:|[,;][ "]*[,;]|^[ "]*[,;]', re.MULTILINE)
"""A file that does not match this pattern needs no search for missing values."""
SAMPLE_LINES = 2000
_BATCH_BYTES = 2**19
_AS_JSON = bytes.maketrans(b" \n", b",,")
_TYPES: tuple[Any, ...] = (np.int64, np.int32, np.float64, np.int32)
"""The dtypes of the arrays in a `_Batch`."""
_NUMBERS = msgspec.json.Decoder(list[float])


@dataclass(eq=False)
class Lines:
    """The records of some files, without blank lines, comments and titles."""

    paths: list[Path] = field(default_factory=list)
    stems: list[str] = field(default_factory=list)
    """Per file: its path from the folder, without the suffix."""
    file: list[int] = field(default_factory=list)
    """Per record: an index into `paths`."""
    number: list[int] = field(default_factory=list)
    words: list[list[str]] = field(default_factory=list)
    empty_cells: dict[tuple[int, int], int] = field(default_factory=dict)
    """By file and line number: how many empty cells a line ends in, if any."""

    def add(self, source: Source, stem: str) -> None:
        assert source.path is not None
        lines = [each for each in numbered(source.text) if each[1][0] != "#" or SPREADSHEET_ERROR.match(each[1])]
        records = [(number, words) for number, line in lines if (words := split(line))]
        if may_hold_no_labels(source.path) and not any(_is_record(words) for _, words in records):
            return
        titles = next((row for row, (_, words) in enumerate(records) if any(map(is_number, words))), None)
        if titles is None:  # The file may hold only a header, but a short line may be a cut-off record.
            titles = len(records) if records and len(records[-1][1]) >= 5 else 0
        if _SUSPECT.search(source.text):
            numbers = {number for number, _ in records[titles:]}
            _refuse_lost_cells(source, [each for each in lines if each[0] in numbers or each[1][0] == "#"])
        self.empty_cells |= {(len(self.paths), n): empty_cells_after(line) for n, line in lines if line[-1] in ',;"'}
        self.file += [len(self.paths)] * (len(records) - titles)
        self.number += [number for number, _ in records[titles:]]
        self.words += [words for _, words in records[titles:]]
        self.paths.append(source.path)
        self.stems.append(stem)

    def where(self, row: int) -> str:
        return f"{self.paths[self.file[row]]} line {self.number[row]}"

    def places(self) -> LineNamer:
        """Return `where` without the words, to be kept."""
        return LineNamer(self.paths, np.array(self.file, dtype=np.int64), np.array(self.number, dtype=np.int64))

    def refuse(self, row: int, problem: str, fix: Mapping[str, Any] | None = None) -> InputError:
        return InputError(f"{self.where(row)}: {problem} The line is {excerpt(' '.join(self.words[row]))}.", fix=fix)

    def by_file(self) -> Keys:
        return Keys(self.stems, np.array(self.file, dtype=np.int64))

    def mostly(self, test: Callable[[list[str]], bool]) -> bool:
        """Say whether at least half of the first lines pass, so that one faulty line does not hide the format."""
        sample = self.words[:SAMPLE_LINES]
        return 2 * sum(map(test, sample)) >= len(sample)

    def numbers(self, rows: Sequence[Sequence[str]]) -> tuple[Floats, Ints]:
        """Read some words of every record. Return them end to end, and where each record's start."""
        bounds = offsets(np.fromiter(map(len, rows), np.int64, len(rows)))
        cells = list(chain.from_iterable(rows))
        return to_floats(cells, lambda cell: self.where(int(np.searchsorted(bounds, cell, "right")) - 1)), bounds

    def names_and_numbers(self, rows: Sequence[list[str]], count: int, expected: str) -> tuple[list[str], Floats]:
        """Split each record's words into a name, which may hold spaces, and `count` numbers."""
        for row, words in enumerate(rows):
            if len(words) <= count:
                raise self.refuse(row, f"expected {expected}.")
        table = self.numbers([words[-count:] for words in rows])[0].reshape(-1, count)
        return [" ".join(words[:-count]).strip('"') for words in rows], table


def _refuse_lost_cells(source: Source, lines: Sequence[tuple[int, str]]) -> None:
    """Refuse a missing value, which would shift the later columns. Empty cells that start every line are fine."""
    margins = [len(re.findall("[,;]", line[: len(line) - len(line.lstrip(' ",;'))])) for _, line in lines]
    usual = min(margins, default=0)
    for (number, line), margin in zip(lines, margins, strict=True):
        if (error := SPREADSHEET_ERROR.search(line)) or margin > usual or _EMPTY_CELL.search(line):
            problem = f"{error[0]!r} is a spreadsheet error" if error else "a cell is empty"
            raise InputError(
                f"{source.name} line {number}: {problem}, where a value is expected. Fill it in, or remove the line. "
                f"The line is {excerpt(line)}."
            )


def read_files(files: Iterable[tuple[Path | Source, str]]) -> Lines:
    """Read pairs of a file and the stem that it stands for."""
    lines = Lines()
    for file, stem in track(list(files), "Reading text files"):
        lines.add(Source.of(file), stem)
    return lines


@once_each
def text_files(source: Source) -> list[tuple[Path, str]]:
    """List a file, or the `.txt` files of a folder (of its `labels`, if it has one), each with its stem."""
    given = source.required_path("a folder of .txt files")
    if source.is_file:
        return [(given, given.stem)]
    folder = descend(given, "labels")
    return [(path, stem_under(folder, path)) for path in files_in(folder, {".txt"})]


@once_each
def read_lines(source: Source) -> Lines:
    """Read all of `text_files`. A single file is read through its own `Source`, which may hold the bytes already."""
    return read_files([(source, source.path.stem)] if source.path and source.is_file else text_files(source))


@once_each
def first_lines(source: Source) -> Lines:
    """Read as many whole files as it takes to tell their format."""
    if not source.is_folder:
        return read_lines(source)
    lines = Lines()
    for path, stem in text_files(source):
        if len(lines.words) >= SAMPLE_LINES:
            break
        lines.add(Source(path), stem)
    return lines


def is_txt_or_folder(source: Source) -> bool:
    return source.path is not None and (source.is_folder or source.path.suffix.lower() == ".txt")


def holds_records(source: Source) -> bool:
    """Say whether this is a folder of text files whose lines end in numbers, or one such file without a header."""
    if not is_txt_or_folder(source):
        return False
    if source.is_file:
        start = [line for _, line in numbered(source.head.decode(errors="replace")) if not line.startswith("#")]
        if not start or not _is_record(split(start[0])):
            return False
    lines = first_lines(source)
    return bool(lines.paths) and lines.mostly(_is_record)


def may_hold_no_labels(path: Path) -> bool:
    """Say whether a file is called like a list of classes or images, or like a README."""
    return _NOT_LABELS.fullmatch(path.stem.lower()) is not None


def _is_record(words: list[str]) -> bool:
    return len(words) >= 5 and sum(map(is_number, words[-5:])) >= 3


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
    """Read lines of space-separated numbers quickly, as one JSON list. Return None if the files hold anything else."""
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
