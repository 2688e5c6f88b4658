"""Find the file of each image of a ground truth."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cocobridge._formats.annotations.yolo_layout import find_layout
from cocobridge._formats.io.folders import child, is_file, is_folder
from cocobridge._formats.io.image_files import SUFFIXES, ImageFolder
from cocobridge._model.columns import GroundTruth
from cocobridge._model.options import InputOptions, is_path


def find_pictures(given: Any, gt: GroundTruth, options: InputOptions) -> list[Path | None]:
    """`given` is what `gt` was read from. None stands for an image that is not found.

    Without --image-dir, names are only joined to the usual folders and never searched for, since another split may
    well have an image of the same name.
    """
    names = [str(gt.images.called(image)) for image in range(len(gt.images))]
    path = Path(given) if is_path(given) else None
    if path and gt.format == "yolo":
        by_name = {sample.name: sample.image for sample in find_layout(path, options).samples}
        return [by_name.get(name) for name in names]
    if options.image_dir is not None:
        images = ImageFolder(options.image_dir)
        return [_joined(images.folder, name) or images.find(name) for name in names]
    if path and is_folder(path) and gt.format == "coco":
        path = Path(gt.source)
    folders = list(usual_folders(path)) if path else [Path()]
    sample = names[:: max(len(names) // 20, 1)]
    best = max(folders, key=lambda folder: sum(_joined(folder, name) is not None for name in sample))
    return [_joined(best, name) for name in names]


def usual_folders(path: Path) -> Iterator[Path]:
    """Yield the most telling first: `val2017/` for `annotations/instances_val2017.json`, before any `images/`."""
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
