"""Find files by name and then by the folders above them, as quickly where all have one name as where none do."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")


class PathIndex(Generic[T]):
    """A tree of paths, read from their ends. A branch is made when it is first looked into."""

    def __init__(self) -> None:
        self._branches: dict[tuple[str, ...], list[tuple[Sequence[str], T]]] = defaultdict(list)
        self._divided: set[tuple[str, ...]] = set()

    def add(self, name: str, folders: Sequence[str], item: T) -> None:
        """Add every file before the first search."""
        self._branches[name,].append((folders, item))

    def nearest(self, names: Iterable[str], folders: Sequence[str]) -> tuple[list[T], int]:
        """Return the files with any of the names that share the most folders, counted upwards, and how many."""
        tails: list[tuple[str, ...]] = [(name,) for name in names if (name,) in self._branches]
        shared = 0
        for folder in reversed(folders):
            for tail in tails:
                self._divide(tail)
            if not (longer := [(*tail, folder) for tail in tails if (*tail, folder) in self._branches]):
                break
            tails, shared = longer, shared + 1
        return [item for tail in tails for _, item in self._branches[tail]], shared

    def _divide(self, tail: tuple[str, ...]) -> None:
        if tail not in self._divided:
            branches = defaultdict(list)
            for folders, item in self._branches[tail]:
                if len(folders) >= len(tail):
                    branches[(*tail, folders[-len(tail)])].append((folders, item))
            self._branches.update(branches)
            self._divided.add(tail)
