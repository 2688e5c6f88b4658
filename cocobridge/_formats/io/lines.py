"""Text files with one record a line: finding them, and reading each once for all readers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._formats.io.folders import descend, files_in, stem_under
from cocobridge._formats.io.once import once_each
from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import is_number, numbered, split, to_floats
from cocobridge._formats.raw import Keys
from cocobridge._model.arrays import Floats, Ints, offsets
from cocobridge._model.errors import InputError, excerpt
from cocobridge._model.places import LineNamer
from cocobridge._model.progress import track

_NOT_LABELS = re.compile(r"(predefined_)?classes|labels?|names|readme.*|notes|license|train(val)?|val(id)?|test")
SAMPLE_LINES = 2000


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

    def add(self, source: Source, stem: str) -> None:
        assert source.path is not None
        records = [(number, split(line)) for number, line in numbered(source.text) if not line.startswith("#")]
        records = [record for record in records if record[1]]
        if may_hold_no_labels(source.path) and not any(_is_record(words) for _, words in records):
            return
        titles = next((row for row, (_, words) in enumerate(records) if any(map(is_number, words))), None)
        if titles is None:  # A header may stand alone, but a few words may be what is left of a record.
            titles = len(records) if records and len(records[-1][1]) >= 5 else 0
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
        """Judge by half of the first lines, so that a faulty line is reported as such and not as an unknown format."""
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


def read_files(files: Iterable[tuple[Path | Source, str]]) -> Lines:
    """Read pairs of a file and the stem that it stands for."""
    lines = Lines()
    for file, stem in track(list(files), "Reading text files"):
        lines.add(Source.of(file), stem)
    return lines


@once_each
def text_files(source: Source) -> list[tuple[Path, str]]:
    """List a file, or the `.txt` files of a folder (of its `labels`, if it has one), each with its stem."""
    if source.path is None:
        raise InputError(f"{source.name} is not a path. Give a folder of .txt files.")
    if source.is_file:
        return [(source.path, source.path.stem)]
    folder = descend(source.path, "labels")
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
