"""Find files in a folder as people keep it: in any letter case, among what operating systems leave behind."""

import os
from collections.abc import Collection
from pathlib import Path

from cocobridge._model.errors import InputError
from cocobridge._model.options import PathLike


def files_in(folder: Path, suffixes: Collection[str], *, deep: bool = True) -> list[Path]:
    """List the files with these lower-case suffixes in name order, leaving out hidden ones. Links are followed once."""
    found, waiting, visited = [], [folder] * is_folder(folder), set()
    while waiting:
        current = waiting.pop()
        if (real := os.path.realpath(current)) in visited:
            continue
        visited.add(real)
        for path in entries(current):
            if path.suffix.lower() in suffixes and is_file(path):
                found.append(path)
            elif deep and is_folder(path):
                waiting.append(path)
    return sorted(found, key=Path.as_posix)


def child(folder: Path, *names: str) -> Path | None:
    """Return the entry with the first of these names that the folder has, in any letter case."""
    found = {path.name.casefold(): path for path in entries(folder)}
    return next((found[name.casefold()] for name in names if name.casefold() in found), None)


def stem_under(folder: Path, path: Path) -> str:
    """Name a file by its path from `folder`, without the suffix: "day/0001"."""
    return "/".join([*path.parts[len(folder.parts) : -1], path.stem])


def is_file(path: PathLike) -> bool:
    """Unlike `Path.is_file`, answer for any text that a data set gives as a path, however long."""
    return os.path.isfile(path)  # noqa: PTH113


def is_folder(path: PathLike) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def entries(folder: Path) -> list[Path]:
    """List what is directly in a folder and not hidden; nothing if it is no folder."""
    try:
        paths = sorted(folder.iterdir(), key=str) if is_folder(folder) else []
    except OSError as error:
        raise InputError(f"{folder} cannot be read: {error.strerror}.") from error
    return [path for path in paths if not path.name.startswith((".", "__MACOSX"))]
