"""Text files with one record a line: finding them, splitting their lines, and reading their numbers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cocobridge._formats.io.folders import child, files_in, is_folder, stem_under
from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Keys
from cocobridge._model.arrays import Floats, Ints, offsets
from cocobridge._model.columns import Key
from cocobridge._model.errors import InputError, excerpt
from cocobridge._model.places import LineNamer, Where
from cocobridge._model.progress import track

_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf)", re.IGNORECASE)
_WHOLE = re.compile(r"(-?[0-9]{1,18})(?:[.,]0+)?")
_SCIENTIFIC = re.compile(r"[0-9]\.[0-9]+e\+[0-9]+")
_SPACED_NUMBERS = re.compile(r"\d\s+[-+.\d]")
_NOT_LABELS = re.compile(r"(predefined_)?classes|labels?|names|readme.*|notes|license|train(val)?|val(id)?|test")
SAMPLE_LINES = 2000
_ALREADY_READ: "WeakKeyDictionary[Source, Lines]" = WeakKeyDictionary()
_SAMPLED: "WeakKeyDictionary[Source, Lines]" = WeakKeyDictionary()
_LISTED: "WeakKeyDictionary[Source, list[tuple[Path, str]]]" = WeakKeyDictionary()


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
        if may_hold_no_labels(source.path) and not any(is_record(words) for _, words in records):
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


def read_files(files: Iterable[tuple[Path, str]]) -> Lines:
    """Read pairs of a path and the stem that it stands for."""
    lines = Lines()
    for path, stem in track(list(files), "Reading text files"):
        lines.add(Source(path), stem)
    return lines


def text_files(source: Source) -> list[tuple[Path, str]]:
    """List a file, or the `.txt` files of a folder (of its `labels`, if it has one), each with its stem."""
    if source.path is None:
        raise InputError(f"{source.name} is not a path. Give a folder of .txt files.")
    if source.is_file:
        return [(source.path, source.path.stem)]
    if source not in _LISTED:
        labels = child(source.path, "labels")
        folder = labels if labels and is_folder(labels) else source.path
        _LISTED[source] = [(path, stem_under(folder, path)) for path in files_in(folder, {".txt"})]
    return _LISTED[source]


def read_lines(source: Source) -> Lines:
    """Read all of `text_files`, once for all readers."""
    if source not in _ALREADY_READ:
        files = text_files(source)
        if source.is_file:
            lines = Lines()
            lines.add(source, files[0][1])
        else:
            lines = read_files(files)
        _ALREADY_READ[source] = lines
    return _ALREADY_READ[source]


def first_lines(source: Source) -> Lines:
    """Read as many whole files as it takes to tell their format."""
    if not source.is_folder:
        return read_lines(source)
    if source not in _SAMPLED:
        lines = Lines()
        for path, stem in text_files(source):
            if len(lines.words) >= SAMPLE_LINES:
                break
            lines.add(Source(path), stem)
        _SAMPLED[source] = lines
    return _SAMPLED[source]


def holds_records(source: Source) -> bool:
    """Say whether this is a folder of text files whose lines end in numbers, or one such file without a header."""
    if source.path is None:
        return False
    if source.is_file:
        start = [line for _, line in numbered(source.head.decode(errors="replace")) if not line.startswith("#")]
        if source.path.suffix.lower() != ".txt" or not start or not is_record(split(start[0])):
            return False
    lines = first_lines(source)
    return bool(lines.paths) and lines.mostly(is_record)


def may_hold_no_labels(path: Path) -> bool:
    """Say whether a file is called like a list of classes or images, or like a README."""
    return _NOT_LABELS.fullmatch(path.stem.lower()) is not None


def numbered(text: str) -> list[tuple[int, str]]:
    """Return the lines that are not blank, trimmed, with the numbers that an editor shows."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").split("\n")
    return [(number, line) for number, line in enumerate(map(str.strip, lines), 1) if line]


def split(line: str) -> list[str]:
    """Split at white space and semicolons, and at commas unless something else already separates the numbers."""
    if line.startswith('"'):  # A spreadsheet quotes every cell, or a whole line that it took for one.
        line = line.replace('"', "")
    if "," in line or ";" in line:
        line = line.replace(";", " ")
        return (line if _SPACED_NUMBERS.search(line) else line.replace(",", " ")).split()
    return line.split()


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def is_record(words: list[str]) -> bool:
    return len(words) >= 5 and sum(map(is_number, words[-5:])) >= 3


def class_key(name: str) -> Key:
    """Take "3", "3.0" and "3.0e+00" for the class number 3, and anything else for a name."""
    whole = _WHOLE.fullmatch(repr(float(name)) if _SCIENTIFIC.fullmatch(name) else name)
    return int(whole[1]) if whole else name


def class_keys(names: Sequence[str]) -> Keys:
    keys = {name: class_key(name) for name in set(names)}
    return Keys.of([keys[name] for name in names])


def to_floats(cells: Sequence[str], where: Where) -> Floats:
    """Read numbers. A comma is a decimal comma only if no number has a point, for else it may mark thousands."""
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        pass
    has_point = any("." in cell for cell in cells)
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            values[index] = float(cell if has_point else cell.replace(",", "."))
        except ValueError:
            mixed = "Write every number with the same decimal mark, and without a mark for thousands."
            advice = mixed if "," in cell else "Correct the value, or remove the record."
            raise InputError(f"{where(index)}: {excerpt(cell)} is not a number. {advice}") from None
    return values
