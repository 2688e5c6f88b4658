"""How a sidecar points to annotations, so that they are found again, and a change in them is noticed."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from cocobridge._core.columns import GroundTruth
from cocobridge._core.options import InputOptions, PathLike, is_path
from cocobridge._io.files.lists import read_names, read_sigmas
from cocobridge._runs.hashes import content_hash, file_hash, numbering_hash, shape_hashes

RECORDED = {
    name: option
    for name, option in InputOptions.declared().items()
    if option.side in ("truth", "both") and option.recorded != "no"
}
"""The options with which annotations were read."""
_BY_VALUE = {"names": dict[int, str], "sigmas": list[float]}
"""These may be given as files, whose content is kept."""
_Recorded: Any = msgspec.defstruct(
    "_Recorded",
    [(name, _BY_VALUE.get(name, bool if each.is_switch else str) | None, None) for name, each in RECORDED.items()],
    module=__name__,
    omit_defaults=True,
)


class Reference(msgspec.Struct):
    path: str | None = None
    """From the sidecar's folder, with forward slashes. None for a live object."""
    sha256: str | None = None
    """The hash of the file. None for a folder or a live object."""
    content: str | None = None
    """`content_hash` of what was read."""
    options: _Recorded = msgspec.field(default_factory=_Recorded)
    numbering: str | None = None
    """`numbering_hash` of what was read."""
    shapes: dict[str, str] = {}
    """`shape_hashes` of what was read."""


def refer_to(given: Any, gt: GroundTruth, options: InputOptions, folder: Path) -> Reference:
    """Describe annotations that were read from `given`, for a sidecar in `folder`."""
    values = {name: getattr(options, name) for name in RECORDED}
    values["names"] = None if options.names is None or gt.format == "coco" else read_names(options.names)
    values["sigmas"] = None if options.sigmas is None else read_sigmas(options.sigmas).tolist()
    reference = point_to(given, values, folder)
    reference.content, reference.numbering, reference.shapes = content_hash(gt), numbering_hash(gt), shape_hashes(gt)
    return reference


def point_to(given: Any, options: Mapping[str, Any], folder: Path) -> Reference:
    """Record where annotations are, and the options that they are read with."""
    kept = {
        name: relative_path(value, folder) if RECORDED[name].recorded == "path" else value
        for name, value in options.items()
        if value is not None
    }
    path, sha256 = (relative_path(given, folder), file_hash(Path(given))) if is_path(given) else (None, None)
    return Reference(path, sha256, options=_Recorded(**kept))


def reading_options(reference: Reference, folder: Path) -> dict[str, Any]:
    """Return the recorded options that are set, as keyword arguments."""
    return {
        name: locate(Reference(value), folder) if RECORDED[name].recorded == "path" else value
        for name, value in msgspec.to_builtins(reference.options).items()
    }


def locate(reference: Reference, folder: Path) -> Path | None:
    """Find the file that a sidecar in `folder` points to.

    If the folder was moved without that file, the path is also tried from each parent folder and from the working
    directory, both in full and by its last part. A file found in this way is accepted only if it has the recorded hash.
    A folder has no hash, so it is looked for only by its full path.
    """
    if reference.path is None:
        return None
    recorded, home = folder / reference.path, folder.resolve()
    if os.path.exists(recorded):  # noqa: PTH110 (Path.exists raises on a name too long)
        return _tidy(recorded)
    parts = [part for part in PurePosixPath(reference.path).parts if part not in ("..", "/")]
    tails = [parts, parts[-1:]] if reference.sha256 else [parts]
    for candidate in (base.joinpath(*tail) for tail in tails if tail for base in (home, *home.parents, Path())):
        if os.path.exists(candidate) and file_hash(candidate) == reference.sha256:  # noqa: PTH110
            return _tidy(candidate)
    return None


def is_same_file(given: Any, reference: Reference) -> bool:
    """Say whether annotations are the recorded ones, moved or not, so that they are read in the same way."""
    if not is_path(given) or reference.path is None:
        return False
    return Path(given).name == Path(reference.path).name or file_hash(Path(given)) == (reference.sha256 or "")


def relative_path(path: PathLike, folder: Path) -> str:
    """Return the relative path from `folder` to `path`. Keep symbolic links if they lead to the same place."""
    try:
        way = os.path.relpath(path, folder)
        if (folder.resolve() / way).resolve() != Path(path).resolve():
            way = os.path.relpath(Path(path).resolve(), folder.resolve())
    except ValueError:  # On Windows, no relative path leads to another drive.
        way = Path(path).name
    return Path(way).as_posix()


def _tidy(path: Path) -> Path:
    """Shorten a path for messages."""
    shorter = Path(relative_path(path, Path()))
    return shorter if shorter.parts[:2] != ("..", "..") else path.resolve()
