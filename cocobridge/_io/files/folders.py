"""Find files in a folder regardless of letter case, and skip the hidden files that operating systems add."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, InputNotFoundError
from cocobridge._core.options import PathLike

VALIDATION = ("val", "valid", "validation")
SPLITS = ("train", *VALIDATION, "test")
_BYTES_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
T = TypeVar("T")


def files_in(folder: Path, suffixes: Collection[str], *, deep: bool = True) -> list[Path]:
    """List the files with these lower-case suffixes in name order, leaving out hidden ones. Links are followed once.

    A broken link that could stand for such a file, or for a folder of them, is listed too, and refused once opened.
    """
    found: list[Path] = []
    waiting, visited = [folder], set()
    while waiting and is_folder(current := waiting.pop()):
        if (real := os.path.realpath(current)) in visited:
            continue
        visited.add(real)
        for path in entries(current):
            if is_folder(path):
                if deep:
                    waiting.append(path)
            elif path.suffix.lower() in suffixes:
                if is_file(path) or is_broken_link(path):
                    found.append(path)
            elif deep and not path.suffix and is_broken_link(path):
                found.append(path)
    return sorted(found, key=Path.as_posix)


def child(folder: Path, *names: str) -> Path | None:
    """Return the entry with the first of these names that the folder has, in any letter case but best in this one."""
    listed = entry_names(folder)
    found = {name.casefold(): name for name in (*listed, *(name for name in names if name in listed))}
    path = next((folder / found[name.casefold()] for name in names if name.casefold() in found), None)
    if path:
        refuse_broken_link(path)
    return path


def descend(folder: Path, *names: str) -> Path:
    """Return the subfolder with the first of these names, or else the folder itself."""
    inner = child(folder, *names)
    return inner if inner and is_folder(inner) else folder


def sibling(path: Path | None, name: str) -> Path | None:
    """Return the entry of this name beside a path, such as `images` beside a folder of labels."""
    return path and child(path.absolute().parent, name)


def spellings(split: str | None) -> tuple[str, ...]:
    """Return what a split may be called, the given name first. None is the validation split."""
    name = split or "val"
    return (name, *VALIDATION) if name.lower() in VALIDATION else (name,)


def folder_of_split(folder: Path, split: str | None, suffix: str) -> Path:
    """Go down to one split, if the folder has a subfolder of such files for each, as Roboflow's exports do."""
    inner = {name: child(folder, name) for name in (*spellings(split), *SPLITS)}
    found = {name: path for name, path in inner.items() if path and files_in(path, {suffix})}
    if own := next((found[name] for name in spellings(split) if name in found), None):
        return own
    if not found or (not split and files_in(folder, {suffix}, deep=False)):
        return folder
    if not split and len(found) == 1:
        return found.popitem()[1]
    raise InputNotFoundError(
        f"{folder} has no split {split or 'val'!r}, only {', '.join(found)}. Pass {flag('split')} with one of those.",
        fix={"split": ...},
    )


def stem_under(folder: Path, path: Path) -> str:
    """Name a file by its path from `folder`, without the suffix: "day/0001"."""
    return as_text("/".join([*path.parts[len(folder.parts) : -1], path.stem]))


def as_text(name: str) -> str:
    """Make a file's name fit to print and store. Bytes that are not UTF-8 become Latin-1's letters."""
    return name if name.isascii() else name.translate(_BYTES_AS_LATIN_1)


def is_file(path: PathLike) -> bool:
    """Unlike `Path.is_file`, answer for any text that a data set gives as a path, however long."""
    return os.path.isfile(path)  # noqa: PTH113


def is_folder(path: PathLike) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def is_broken_link(path: PathLike) -> bool:
    return os.path.islink(path) and not os.path.exists(path)  # noqa: PTH110, PTH114


def refuse_broken_link(path: Path) -> None:
    """Refuse a path that is absent because it, or a folder above it, is a link to nowhere."""
    if os.path.exists(path):  # noqa: PTH110
        return
    if link := next(filter(is_broken_link, (path, *path.parents)), None):
        raise InputNotFoundError(
            f"{link} is a link to {link.readlink()}, which does not exist. Restore the target, or remove the link."
        )


def entries(folder: Path) -> list[Path]:
    """List what is directly in a folder and not hidden; nothing if it is no folder."""
    return [folder / name for name in entry_names(folder)]


def entry_names(folder: Path) -> list[str]:
    try:
        names = sorted(os.listdir(folder)) if is_folder(folder) else []  # noqa: PTH208 (no Path for each name)
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from error
    return [name for name in names if not name.startswith((".", "__MACOSX"))]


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
