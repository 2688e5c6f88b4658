"""Find the file of each image of a ground truth. A name cannot lead out of the folder of the images."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions, PathLike, is_path
from cocobridge._io.files.folders import child, is_file, is_folder
from cocobridge._io.files.image_files import SUFFIXES, ImageFolder
from cocobridge._io.formats.yolo_layout import find_layout


class Photos(NamedTuple):
    paths: list[Path | None]
    """None stands for an image that is not found, or that lies outside the folder."""
    findings: list[Finding]


def find_photos(given: Any, gt: GroundTruth, options: InputOptions) -> Photos:
    """Find the photos that may be shown or copied. `given` is what `gt` was read from.

    Without --image-dir, names are only joined to the usual folders and never searched for, since another split may
    well have an image of the same name.
    """
    names = _names(gt)
    named, folder = _as_named(given, gt, options)
    return confined(names, named, folder, search=options.image_dir is not None and gt.format != "yolo")


def find_pictures(given: Any, gt: GroundTruth, options: InputOptions) -> list[Path | None]:
    """Find the images to run a model on. They are not shown or copied, so only --image-dir limits where they may be."""
    return _as_named(given, gt, options)[0] if options.image_dir is None else find_photos(given, gt, options).paths


def confined(names: Sequence[str], named: Sequence[Path | None], folder: PathLike | None, *, search: bool) -> Photos:
    """Keep the files that lie in `folder`, if there is one. With `search`, look there for the others by their stems."""
    if folder is None:
        return Photos(list(named), [])
    paths = [path and _inside(Path(folder), path) for path in named]
    if search:
        images = ImageFolder(folder)
        paths = [path or images.find(name) for name, path in zip(names, paths, strict=True)]
    if not (outside := [name for name, led_to, path in zip(names, named, paths, strict=True) if led_to and not path]):
        return Photos(paths, [])
    message = (
        f"The files of {counted(len(outside), 'image')}, such as {outside[0]!r}, are outside {folder}, so they are not "
        f"used. If they belong to the data set, pass {flag('image_dir')} with a folder that holds them, or link them "
        "into the folder."
    )
    return Photos(paths, [Finding("photos-outside", message)])


def _names(gt: GroundTruth) -> list[str]:
    return [str(gt.images.called(image)) for image in range(len(gt.images))]


def _as_named(given: Any, gt: GroundTruth, options: InputOptions) -> tuple[list[Path | None], PathLike | None]:
    """Return the files that the names lead to, and the folder of the images.

    A YOLO data set lists its images itself, and a live one lies in no folder, so these have none but --image-dir.
    """
    names, path = _names(gt), Path(given) if is_path(given) else None
    if path and gt.format == "yolo":
        by_name = {sample.name: sample.image for sample in find_layout(path, options).samples}
        return [by_name.get(name) for name in names], options.image_dir
    if options.image_dir is not None or path is None:
        return [_joined(Path(options.image_dir or ""), name) for name in names], options.image_dir
    if is_folder(path) and gt.format == "coco":
        path = Path(gt.source)
    sample = names[:: max(len(names) // 20, 1)]

    def holding(folder: Path) -> tuple[int, int]:
        found = [file for name in sample if (file := _joined(folder, name))]
        return len(found), sum(_inside(folder, file) is not None for file in found)

    best = max(usual_folders(path), key=holding)
    return [_joined(best, name) for name in names], best


def _inside(folder: Path, path: Path) -> Path | None:
    """Return the file if its path leads down from the folder, possibly through links inside that folder."""
    if path.is_relative_to(folder) and os.pardir not in (below := path.relative_to(folder)).parts and not below.anchor:
        return path
    parts = path.absolute().parts
    turn = max((place + 1 for place, part in enumerate(parts) if part == os.pardir), default=0)
    downward = Path(os.path.realpath(Path(*parts[:turn])), *parts[turn:]) if turn else Path(*parts)
    with suppress(OSError):
        if any(parent.samefile(folder) for parent in downward.parents):
            return downward
    return None


def usual_folders(path: Path) -> Iterator[Path]:
    """Yield likely image folders, the most specific first: `val2017/` for `instances_val2017.json`, then `images/`."""
    home = path if is_folder(path) else path.parent
    roots = [home, home.absolute().parent]
    splits = [path.stem, path.stem.rpartition("_")[2]]
    for inner in (*splits, *(f"images/{name}" for name in splits), *(f"{name}/images" for name in splits)):
        yield from (root / inner for root in roots)
    for root in roots:
        yield root
        yield from filter(None, (child(root, name) for name in ("images", "JPEGImages", "data")))


def _joined(folder: Path, name: str) -> Path | None:
    path = folder / name.replace("\\", "/")
    return path if path.suffix.lower() in SUFFIXES and is_file(path) else None
