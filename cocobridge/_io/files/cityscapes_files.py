"""Cityscapes' labels, and its files as they are unpacked: `gtFine/SPLIT/CITY/CITY_SEQUENCE_FRAME_gtFine_KIND.png`."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputNotFoundError, first_few
from cocobridge._io.files.folders import child, descend, files_in, is_folder, spellings, stem_under


class Label(NamedTuple):
    """One of the labels that are scored. Its place in `LABELS` is its trainId."""

    id: int
    name: str
    category: str


LABELS = tuple(
    Label(label_id, name, category)
    for category, labels in {
        "flat": {7: "road", 8: "sidewalk"},
        "construction": {11: "building", 12: "wall", 13: "fence"},
        "object": {17: "pole", 19: "traffic light", 20: "traffic sign"},
        "nature": {21: "vegetation", 22: "terrain"},
        "sky": {23: "sky"},
        "human": {24: "person", 25: "rider"},
        "vehicle": {26: "car", 27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle"},
    }.items()
    for label_id, name in labels.items()
)
INSTANCE_LABELS = {label.id: label.name for label in LABELS if label.category in ("human", "vehicle")}
LAST_LABEL = LABELS[-1].id
PER_LABEL = 1000
"""An instance id is its labelId times this number, plus a counter."""

_IMAGE = re.compile(r"[^\W_]+(?:-[^\W_]+)*_\d{6}_\d{6}(?!\d)")
_PHOTO = "_leftImg8bit"
_SAMPLE = 64


def photo_of(name: str) -> str | None:
    """Return the stem of the photo that a file is named after, from the start of its name."""
    found = _IMAGE.match(name.replace("\\", "/").rpartition("/")[2])
    return None if found is None else found[0] + _PHOTO


def split_folder(path: Path, split: str | None) -> Path:
    """Go down from the data set's root, or from `gtFine`, to one split."""
    return descend(descend(path, "gtFine"), *spellings(split))


def is_map(name: str, kind: str) -> bool:
    return name.lower().endswith(f"_gtfine_{kind.lower()}.png")


def holds_maps(path: Path, kind: str) -> bool:
    """Say whether this is a map of this kind, such as "labelIds", or a folder above some. A few entries decide."""

    def holds(folder: Path, depth: int) -> bool:
        with suppress(OSError), os.scandir(folder) as found:
            sample = [each for each in islice(found, _SAMPLE) if not each.name.startswith(".")]
            inner = (holds(Path(each), depth - 1) for each in sample if depth and each.is_dir())
            return any(is_map(each.name, kind) for each in sample) or any(inner)
        return False

    return holds(descend(path, "gtFine"), 2) if is_folder(path) else is_map(path.name, kind)


def maps_in(folder: Path, kind: str, split: str | None) -> dict[str, Path]:
    """List one split's maps of one kind by the name of their photo, which has its city's folder and no suffix."""
    root, paths = (folder, files_in(folder, {".png"})) if is_folder(folder) else (folder.parent, [folder])
    maps = {stem_under(root, path).rsplit("_", 2)[0] + _PHOTO: path for path in paths if is_map(path.name, kind)}
    if not maps:
        raise InputNotFoundError(f"{folder} holds no *_gtFine_{kind}.png. Give gtFine/val as it is unpacked.")
    if splits := sorted({name.partition("/")[0] for name in maps if name.count("/") > 1}):
        raise InputNotFoundError(
            f"{folder} has no split {split or 'val'!r}, only {first_few(splits)}. Pass {flag('split')} with one.",
            fix={"split": ...},
        )
    return maps


def map_beside(path: Path, kind: str) -> Path | None:
    """Return the same image's map of another kind."""
    other = path.with_name(f"{path.name.rpartition('_')[0]}_{kind}.png")
    return other if other.exists() else child(path.parent, other.name)
