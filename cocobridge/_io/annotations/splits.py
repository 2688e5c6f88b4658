"""Find the COCO file of a split in an export's folder, and the split that an image belongs to."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from cocobridge._core.advice import flag, quoted
from cocobridge._core.arrays import Bools
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError, InputNotFoundError, first_few
from cocobridge._core.options import InputOptions
from cocobridge._io.files.folders import SPLITS, child, entries, files_in, is_file, is_folder, spellings
from cocobridge._io.files.image_files import without_suffix
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import numbered
from cocobridge._io.registry import ANNOTATIONS, reader_at

_USUAL_SPLITS = ("train", "val", "test")
_OWN_LAYOUTS = ("mrlabeler", "cvat", "voc", "yolo", "text")
_COCO_KEY = re.compile(
    rb'"(images|categories)"\s*:\s*\[|"annotations"\s*:\s*\[\s*\{[^\]]*"(image_id|bbox|segmentation)"'
)
_MOST_FILES = 50
"""A folder with more JSON files or subfolders than this is not searched, as it has one per image or case."""


def within_export(source: Source, options: InputOptions) -> Source:
    """Return the COCO file that a folder holds, unless that folder is a data set in a layout of its own."""
    if source.path is None or not source.is_folder or options.gt_format not in (None, "coco"):
        return source
    if not _coco_files(source.path):
        return source
    readers = (reader_at(ANNOTATIONS[name]) for name in _OWN_LAYOUTS)
    if options.gt_format is None and any(reader.recognises(source) for reader in readers):
        return source
    return Source(coco_file(source.path, options))


def coco_file(folder: Path, options: InputOptions) -> Path | None:
    """Return the folder's COCO file for `options.split`; without one, for the validation split if it has any."""
    if not (files := _coco_files(folder)):
        return None
    found = [file for file in files if is_named_for(file, options.split, folder)]
    if not found and not options.split:  # The folder is itself one split.
        found = [file for file in files if file.parent == folder]
    # The folder's own name can only contradict a split that was asked for.
    top = folder.absolute().parent if options.split else folder.absolute()
    if not any(_has_word(file.absolute().relative_to(top).as_posix(), SPLITS) for file in files):
        found = found or files
    if not found:
        names = first_few([file.relative_to(folder).as_posix() for file in files])
        raise InputNotFoundError(
            f"{folder} has no COCO file for the split {options.split or 'val'!r}, only {names}. Pass {flag('split')} "
            "with another split, or give the path of a file.",
            fix={"split": ...},
        )
    kind = "person_keypoints_" if options.shape == "keypoints" else "instances_"  # As COCO and CVAT name them.
    found = [file for file in found if file.name.startswith(kind)] or found
    if len(found) > 1:
        raise InputError(
            f"{folder} has several files for that split, such as {found[0]} and {found[1]}. Give the path of one of "
            "them."
        )
    return found[0]


def is_named_for(file: Path, split: str | None, root: Path | None = None) -> bool:
    """Say whether the split stands as a word in the file's name, or failing any there, in that of a folder above it.

    `val` does in `instances_val2017.json` and in `valid/_annotations.coco.json`.
    """
    parts = file.absolute().parts
    depth = len(file.parts) - len(root.parts) + 1 if root else 3
    for part in reversed(parts[-depth:]):
        if _has_word(part, spellings(split)):
            return True
        if _has_word(part, SPLITS):
            return False
    return False


def _has_word(text: str, words: tuple[str, ...]) -> bool:
    ends = (rf"{re.escape(word)}(?![{'0-9' if word[-1].isdigit() else 'a-z'}])" for word in words)
    return re.search(rf"(?<![a-z])({'|'.join(ends)})", text, re.IGNORECASE) is not None


def _coco_files(folder: Path) -> list[Path]:
    """Look in the folder itself and one level down, where Roboflow has its splits and CVAT its `annotations`."""
    inner = list(filter(is_folder, entries(folder)))
    found: list[Path] = []
    for place in (folder, *inner) if len(inner) <= _MOST_FILES else (folder,):
        if place != folder and place.name.lower() in ("images", "jpegimages", "labels"):
            continue
        files = [file for file in files_in(place, {".json"}, deep=False) if not file.name.endswith(".meta.json")]
        found += filter(_is_coco, files if len(files) <= _MOST_FILES else ())
    return found


def _is_coco(file: Path) -> bool:
    if not is_file(file):
        return True  # A broken link, which is refused if it is the split's.
    head = Source(file).head
    return head.startswith(b"{") and _COCO_KEY.search(head) is not None


def has_split(path: Path, split: str) -> bool:
    """Say whether a folder of COCO files, or of a folder for each split, has this one."""
    return is_folder(path) and (
        child(path, *spellings(split)) is not None or any(is_named_for(file, split, path) for file in _coco_files(path))
    )


def other_splits(source: str, format: str, options: InputOptions) -> Iterator[tuple[str, list[str]]]:
    """Yield the splits around a ground truth: how to ask for each, and the names of its images."""
    path = Path(source)
    if format == "coco" and is_file(path):
        home, shape = path.absolute().parent, msgspec.defstruct("Images", [("images", list[dict[str, Any]], [])])
        for file in _coco_files(home.parent if _has_word(home.name, SPLITS) else home):
            if not file.samefile(path) and any(is_named_for(file, split) for split in _USUAL_SPLITS):
                names = [str(each.get("file_name") or "") for each in Source(file).decode(shape).images]
                yield f"Give {quoted(str(file))}", names
    elif format in ("yolo", "voc", "mrlabeler"):
        from cocobridge._io.formats.yolo_layout import find_layout

        for split in _USUAL_SPLITS:
            if listed := _listed_in(path, split):
                yield f"Pass {flag(split=split)}", listed
            elif format == "yolo":
                try:
                    samples = find_layout(path, replace(options, split=split, image_dir=None)).samples
                except InputError:
                    continue
                yield f"Pass {flag(split=split)}", [sample.name for sample in samples]


def splits_within(gt: GroundTruth) -> Iterator[tuple[str, Bools]]:
    """Mark the images of each split of a VOC folder. Without a split it is read whole, unlike the other exports."""
    if gt.format not in ("voc", "mrlabeler"):
        return
    stems = list(map(without_suffix, gt.images.file_names))
    for split in SPLITS:
        listed = {*map(without_suffix, _listed_in(Path(gt.source), split))}
        yield split, np.array([stem in listed or stem.lower().startswith(f"{split}/") for stem in stems])


def _listed_in(root: Path, split: str) -> list[str]:
    listing = root / "ImageSets" / "Main" / f"{split}.txt"
    return [line for _, line in numbered(Source(listing).text)] if is_file(listing) else []
