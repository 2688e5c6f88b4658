"""How a sidecar points to annotations, so that they are found again, and a change in them is noticed."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from cocobridge._formats.io.lists import read_names, read_sigmas
from cocobridge._model.columns import GroundTruth
from cocobridge._model.options import InputOptions, PathLike, is_path
from cocobridge._runs.hashes import content_hash, file_hash, numbering_hash, shape_hashes

_PATH_OPTIONS = ("image_dir", "image_labels", "hierarchy")


class ReadingOptions(msgspec.Struct, omit_defaults=True):
    """The input options that bear on annotations. Names and sigmas are kept by value."""

    gt_format: str | None = None
    gt_box_format: str | None = None
    gt_relative: bool | None = None
    gt_angles: str | None = None
    split: str | None = None
    class_field: str | None = None
    use_ignore: bool | None = None
    recompute_area: bool | None = None
    resize_masks: bool | None = None
    names: dict[int, str] | None = None
    sigmas: list[float] | None = None
    image_dir: str | None = None
    image_labels: str | None = None
    hierarchy: str | None = None


READING_OPTIONS: tuple[str, ...] = ReadingOptions.__struct_fields__
_PLAIN_OPTIONS = [name for name in READING_OPTIONS if name not in ("names", "sigmas", *_PATH_OPTIONS)]


class Reference(msgspec.Struct):
    path: str | None = None
    """From the sidecar's folder, with forward slashes. None for a live object."""
    sha256: str | None = None
    """Of the file. None for a folder or a live object."""
    content: str | None = None
    """`content_hash` of what was read."""
    options: ReadingOptions = msgspec.field(default_factory=ReadingOptions)
    numbering: str | None = None
    """`numbering_hash` of what was read."""
    shapes: dict[str, str] = {}
    """`shape_hashes` of what was read."""


def refer_to(given: Any, gt: GroundTruth, options: InputOptions, folder: Path) -> Reference:
    """Describe annotations that were read from `given`, for a sidecar in `folder`."""
    paths: dict[str, Any] = {
        name: relative_path(path, folder) for name in _PATH_OPTIONS if (path := getattr(options, name)) is not None
    }
    reading = ReadingOptions(
        **{name: getattr(options, name) for name in _PLAIN_OPTIONS},
        names=None if options.names is None or gt.format == "coco" else read_names(options.names),
        sigmas=None if options.sigmas is None else read_sigmas(options.sigmas).tolist(),
        **paths,
    )
    path, sha256 = (relative_path(given, folder), file_hash(Path(given))) if is_path(given) else (None, None)
    return Reference(path, sha256, content_hash(gt), reading, numbering_hash(gt), shape_hashes(gt))


def reading_options(reference: Reference, folder: Path) -> dict[str, Any]:
    """Return the recorded options that are set, as keyword arguments."""
    options: dict[str, Any] = msgspec.to_builtins(reference.options)
    return options | {name: locate(Reference(options[name]), folder) for name in _PATH_OPTIONS if name in options}


def locate(reference: Reference, folder: Path) -> Path | None:
    """Find what a sidecar in `folder` points to.

    If the folder was moved without it, the path is also tried from each folder above, and from the working
    directory, whole and by its last name; a file found there counts only if its hash is the recorded one.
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


def relative_path(path: PathLike, folder: Path) -> str:
    """Spell the way from `folder` to `path`, through the user's symbolic links where that leads to the same place."""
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
