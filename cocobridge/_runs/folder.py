"""Find the runs in a folder."""

import os
from pathlib import Path
from typing import NamedTuple

from cocobridge._core.errors import InputError
from cocobridge._core.options import PathLike
from cocobridge._io.files.inputs import note_inputs, protecting_inputs
from cocobridge._io.files.output import SIDECAR_SUFFIX, head_of
from cocobridge._io.files.source import Source
from cocobridge._runs.paths import results_path, sidecar_path


class Listing(NamedTuple):
    sidecars: list[Path]
    without_sidecar: list[Path]


def list_folder(folder: PathLike) -> Listing:
    """Search the folder and its subfolders, except for hidden ones, which may hold unfinished output."""
    with protecting_inputs(apart=True):  # Only the runs in the folder count as inputs.
        source = Source(folder)
    if not source.is_folder:
        raise InputError(f"{folder} is a file. Give the folder that holds the runs.")
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if name.lower().endswith(".json") and not name.startswith(".")]
    sidecars = sorted(path for path in files if path.name.endswith(SIDECAR_SUFFIX) and path.is_file())
    listed = set(sidecars)
    others = (path for path in files if path not in listed and sidecar_path(path) not in listed)
    note_inputs(map(results_path, sidecars))
    return Listing(sidecars, sorted(filter(holds_results, others)))


def holds_results(path: Path) -> bool:
    """Tell results from annotations and settings by the start of the file, which is an empty list or a list with
    scores.
    """
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    head = b"".join(head_of(path).removeprefix(b"\xef\xbb\xbf").split())
    return head == b"[]" or (head.startswith(b"[") and (b'"score' in head or b'"confidence"' in head))
