"""Describe where each record is in its source, using objects that are small and can be pickled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cocobridge._core.arrays import Ints

Where = Callable[[int], str]
"""Names a record for a message, as in "labels/a.txt line 3"."""


class SmallNamer:
    """Holds on to nothing that a reader parsed."""


@dataclass(frozen=True)
class RecordNamer(SmallNamer):
    """Names a record by its number, counted from 1."""

    prefix: str

    def __call__(self, row: int) -> str:
        return f"{self.prefix} {row + 1}"


@dataclass(frozen=True, eq=False)
class LineNamer(SmallNamer):
    """Names a record by its file and line."""

    files: Sequence[object]
    file: Ints | None
    """Per record: an index into `files`. None if there is one file."""
    line: Ints

    def __call__(self, row: int) -> str:
        return f"{self.files[0 if self.file is None else self.file[row]]} line {self.line[row]}"


@dataclass(frozen=True, eq=False)
class TakenNamer:
    """Names some rows of another table."""

    where: Where
    rows: Ints

    def __call__(self, row: int) -> str:
        return self.where(int(self.rows[row]))


@dataclass(frozen=True, eq=False)
class PartNamer:
    """Names the rows of several tables that stand end to end."""

    namers: Sequence[Where]
    starts: Ints

    def __call__(self, row: int) -> str:
        part = int(self.starts.searchsorted(row, side="right")) - 1
        return self.namers[part](row - int(self.starts[part]))


def detached(where: Where, count: int) -> Where:
    """Return the same names without holding on to what the reader parsed."""
    return where if _is_small(where) else list(map(where, range(count))).__getitem__


def _is_small(where: Where) -> bool:
    if isinstance(where, PartNamer):
        return all(map(_is_small, where.namers))
    return _is_small(where.where) if isinstance(where, TakenNamer) else isinstance(where, SmallNamer)
