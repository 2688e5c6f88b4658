"""A result in several files of one format: a folder of them, or a list of their paths.

Each file is read and freed before the next. A distributed sampler pads its ranks with repeated images, so an image
whose detections are identical in several shards counts once.
"""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import offsets
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions, is_path
from cocobridge._core.parallel.mapping import parallel_map
from cocobridge._core.shapes.boxes import to_xywh
from cocobridge._geometry.bbox import box_iou
from cocobridge._io.files.folders import entries, is_folder
from cocobridge._io.files.lists import read_image_list
from cocobridge._io.files.record_stream import BYTES_A_SECOND
from cocobridge._io.files.source import Source
from cocobridge._io.formats.concatenation import concatenate, counts, repeats, with_keys
from cocobridge._io.raw import Keys, Predictions
from cocobridge._io.registry import read_predictions_in

_JUDGED_IMAGES = 50
_SHARD_NAME = re.compile(r".*(?<!\.meta)\.(jsonl?|pkl|pickle|pth|pt|csv)(\.gz)?", re.IGNORECASE)


class Shards(NamedTuple):
    name: str
    files: list[Source]
    options: InputOptions
    """The options for reading each file."""

    @property
    def size(self) -> int:
        return sum(file.path.stat().st_size for file in self.files if file.path)


def recognises(source: Source) -> bool:
    return bool(_paths(source))


def read(source: Source, options: InputOptions) -> Predictions:
    shards = listed(source, options)
    seconds = shards.size / BYTES_A_SECOND
    parts = parallel_map(partial(read_shard, shards.options), shards.files, "Reading shards", seconds=seconds)
    return joined(_named(parts, options), shards.name)


def listed(source: Source, options: InputOptions) -> Shards:
    lists = (options.image_list, options.names)
    beside = [Path(path).resolve() for path in lists if is_path(path)]
    paths = [path for path in _paths(source) if path.resolve() not in beside]
    if not paths:
        raise InputError(f"{source.name} holds no result files. Give a folder of them, or a list of their paths.")
    name = source.name if source.is_folder else str(paths[0])
    if len(paths) > 1 and not source.is_folder:
        name += f" and {len(paths) - 1} more"
    each = replace(options, format=None) if options.format == "shards" else options
    return Shards(name, list(map(Source, paths)), each)


def joined(shards: Sequence[Predictions], name: str) -> Predictions:
    whole = concatenate(shards, name)
    whole = replace(whole, notes=(*whole.notes, counted(len(shards), "shard")))
    return whole if whole.images_by == "position" else _without_copies(whole, shards)


def read_shard(options: InputOptions, file: Source) -> Predictions:
    """Read a copy of the source, which is freed with the file's bytes."""
    return read_predictions_in(copy(file), options)


def _paths(source: Source) -> list[Path]:
    """A folder's files go in the order of the numbers in their names, so that rank 10 follows rank 9."""
    if source.path is None:
        are_paths = isinstance(source.value, list | tuple) and all(is_path(path) for path in source.value)
        return [Path(path) for path in source.value] if are_paths else []
    files = [path for path in entries(source.path) if _SHARD_NAME.fullmatch(path.name) and not is_folder(path)]
    return sorted(files, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name))


def _named(shards: list[Predictions], options: InputOptions) -> list[Predictions]:
    """Hand `--image-list` out over shards that do not name their images, so that repeats can be seen."""
    sizes = np.array([len(shard.images.values) for shard in shards])
    if options.image_list is None or any(shard.images.values and shard.images_by != "position" for shard in shards):
        return shards
    images = read_image_list(options.image_list)
    if len(images) != sizes.sum():
        return shards
    return [
        replace(shard, images=Keys(images[start : start + count], shard.images.index), images_by="id")
        for shard, start, count in zip(shards, offsets(sizes).tolist(), sizes.tolist(), strict=False)
    ]


def _without_copies(whole: Predictions, shards: Sequence[Predictions]) -> Predictions:
    """Drop the images that a sampler repeated, and report those that two runs have both predicted."""
    keys, index = whole.images.values, whole.images.index
    origins = [shard.source for shard in shards for _ in shard.images.values]
    starts = offsets(np.array([len(shard.scores) for shard in shards])).tolist()
    # A list of records that is cut into files can be cut in the middle of an image.
    cuts = {(index[start - 1], index[start]) for start in starts if 0 < start < len(index)}
    found = list(repeats([key if count else None for key, count in zip(keys, counts(whole), strict=True)], whole))
    copies = {slot for slot, _, exact in found if exact}
    if split := [(slot, earlier) for slot, earlier, exact in found if not exact and (earlier, slot) not in cuts]:
        judged = split[:: len(split) // _JUDGED_IMAGES + 1]
        twice = 2 * sum(_finds_the_same(whole, *slots) for slots in judged) >= len(judged)
        if twice and len(split) < min(len(shards), len(set(keys)) / 2):  # Batches can round differently.
            copies |= {slot for slot, _ in split}
        else:
            slot, earlier = split[0]
            message = (
                f"Image {keys[slot]!r} has different detections in {origins[earlier]} and {origins[slot]}, and all of "
                f"them would be counted. This affects {counted(len({keys[slot] for slot, _ in split}), 'image')}. If "
                "these files are not shards of one run, give a single file, or a folder with only that run's shards."
            )
            whole = replace(whole, findings=(*whole.findings, Finding("shards-overlap", message, overruled=not twice)))
    if not copies:
        return whole
    repeated = counted(len({keys[slot] for slot in copies}), "image")
    note = Finding("repeated-detections", f"The shards of {whole.source} repeat {repeated}, and each counts once.")
    whole = with_keys(whole, [None if slot in copies else key for slot, key in enumerate(keys)])
    return replace(whole, findings=(*whole.findings, note))


def _finds_the_same(whole: Predictions, slot: int, other: int) -> bool:
    """Say whether one shard's best detection on an image is in the other too. In one run, NMS would remove it."""
    if whole.boxes is None or whole.boxes.shape[1] != 4:
        return True
    rows, others = (np.flatnonzero(whole.images.index == each) for each in (slot, other))
    best = rows[whole.scores[rows].argmax()]
    classes = whole.classes.index
    boxes = to_xywh(whole.boxes[np.append(best, others[classes[others] == classes[best]])], whole.box_format)
    return bool((box_iou(boxes[1:], boxes[:1], np.zeros(len(boxes) - 1, dtype=bool)) > 0.7).any())
