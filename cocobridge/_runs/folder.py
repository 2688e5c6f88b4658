"""Find the runs in a folder."""

import os
from pathlib import Path
from typing import NamedTuple

from cocobridge._formats.io.source import Source
from cocobridge._model.errors import InputError
from cocobridge._model.options import PathLike
from cocobridge._runs.paths import SUFFIX, sidecar_path

_PEEK_BYTES = 2**16


class Listing(NamedTuple):
    sidecars: list[Path]
    without_sidecar: list[Path]


def list_folder(folder: PathLike) -> Listing:
    """Look at every depth, but not in hidden folders, where unfinished output lies."""
    if not Source(folder).is_folder:
        raise InputError(f"{folder} is a file. Give the folder that holds the runs.")
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if name.lower().endswith(".json") and not name.startswith(".")]
    sidecars = sorted(path for path in files if path.name.endswith(SUFFIX) and path.is_file())
    listed = set(sidecars)
    others = (path for path in files if path not in listed and sidecar_path(path) not in listed)
    return Listing(sidecars, sorted(filter(_holds_results, others)))


def _holds_results(path: Path) -> bool:
    """Tell results from annotations and settings by how the file starts: a list that is empty or has scores."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        head = b"".join(file.read(_PEEK_BYTES).removeprefix(b"\xef\xbb\xbf").split())
    return head == b"[]" or (head.startswith(b"[") and (b'"score' in head or b'"confidence"' in head))
