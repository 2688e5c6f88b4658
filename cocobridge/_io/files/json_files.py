"""JSON in other containers than one file with one value: a line per record, or a folder of files."""

import re
from pathlib import Path

import numpy as np

from cocobridge._core.arrays import Ints
from cocobridge._io.files.folders import files_in
from cocobridge._io.files.source import Source

_TWO_LINES = re.compile(rb"\{[^\n]*\}[ \t\r]*\n\s*\{|\[[^\n]*\][ \t\r]*\n\s*\[")
_LINE_END = re.compile(rb"([}\]])(?=[ \t\r]*\n\s*[{\[])")
_SAMPLE_FILES = 10


def is_json_lines(source: Source) -> bool:
    named = source.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".odgt"))
    return (named and source.head.startswith(b"{")) or _TWO_LINES.match(source.head) is not None


class JsonLines(Source):
    """A file of JSON Lines as a JSON list, in which every record stays on its line."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.value)
        data = source.data
        breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        starts = [found.start() for found in re.finditer(rb"\S[^\n]*", data)]
        self.lines: Ints = np.searchsorted(breaks, starts) + 1
        self.data = b"[%s]" % _LINE_END.sub(rb"\1,", data)

    def place(self, record: int) -> str:
        return f"{self.name} line {self.lines[min(record, len(self.lines) - 1)]}"


def as_list(source: Source) -> Source:
    """Take records as one JSON list, or one a line."""
    return source if source.path is None or source.head.startswith(b"[") else JsonLines(source)


def json_files(source: Source, mark: re.Pattern[bytes]) -> list[Path]:
    """List the file itself, or a folder's JSON files that start with the mark of a format."""
    if source.path is None or source.is_file:
        return [source.path] if source.path else []
    return [path for path in files_in(source.path, {".json"}) if _may_have(Source(path), mark)]


def has_mark(source: Source, mark: re.Pattern[bytes]) -> bool:
    """Say whether this is JSON with the mark near its start, or a folder with such a file among its first."""
    if source.path is not None and source.is_folder:
        return any(has_mark(Source(path), mark) for path in files_in(source.path, {".json"})[:_SAMPLE_FILES])
    return source.head.startswith((b"{", b"[")) and mark.search(source.head) is not None


def _may_have(file: Source, mark: re.Pattern[bytes]) -> bool:
    """Say whether a file may belong to the format. One that does not parse raises an error instead of being skipped."""
    return has_mark(file, mark) or mark.search(file.data) is not None or (file.json is None)
