"""A result in several files of one format: a folder of them, or a list of their paths.

Each file is read and freed before the next. A distributed sampler pads its ranks with repeated images, so an image
whose detections are identical in several shards counts once.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from cocobridge._formats.detections import read_predictions
from cocobridge._formats.io.folders import entries, is_file
from cocobridge._formats.io.lists import read_image_list
from cocobridge._formats.io.source import Source
from cocobridge._formats.predictions.concatenation import concatenate
from cocobridge._formats.raw import Keys, Predictions
from cocobridge._model.arrays import Ints, offsets, stable_order
from cocobridge._model.columns import Key
from cocobridge._model.errors import InputError, InputWarning
from cocobridge._model.options import InputOptions, is_path
from cocobridge._model.progress import track

_SHARD_NAME = re.compile(r".*(?<!\.meta)\.(json|pkl|pickle|pth|pt|csv)(\.gz)?", re.IGNORECASE)


def recognises(source: Source) -> bool:
    return bool(_paths(source))


def read(source: Source, options: InputOptions) -> Predictions:
    lists = (options.image_list, options.names)
    beside = [Path(path).resolve() for path in lists if is_path(path)]
    paths = [path for path in _paths(source) if path.resolve() not in beside]
    if not paths:
        raise InputError(f"{source.name} holds no result files. Give a folder of them, or a list of their paths.")
    each = replace(options, format=None) if options.format == "shards" else options
    shards = _named([read_predictions(path, each) for path in track(paths, "Reading shards")], options)
    name = source.name if source.is_folder else f"{paths[0]}" + f" and {len(paths) - 1} more" * (len(paths) > 1)
    kept, repeated, split = _without_repeats(shards)
    whole = concatenate(kept, name)
    notes = [f"{len(shards):,} shards"]
    if repeated:
        notes.append(f"{len(repeated):,} repeated image{'s' * (len(repeated) > 1)} counted once")
    return replace(whole, notes=(*whole.notes, *notes), warnings=(*whole.warnings, *_overlap_warning(split)))


def _paths(source: Source) -> list[Path]:
    """A folder's files go in the order of the numbers in their names, so that rank 10 follows rank 9."""
    if source.path is None:
        listed = isinstance(source.value, list | tuple) and all(is_path(path) for path in source.value)
        return [Path(path) for path in source.value] if listed else []
    files = [path for path in entries(source.path) if _SHARD_NAME.fullmatch(path.name) and is_file(path)]
    return sorted(files, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name))


def _named(shards: list[Predictions], options: InputOptions) -> list[Predictions]:
    """Hand `--image-list` out over shards that do not name their images, so that repeats can be seen."""
    counts = np.array([len(shard.images.values) for shard in shards])
    if options.image_list is None or any(shard.images.values and shard.images_by != "position" for shard in shards):
        return shards
    listed = read_image_list(options.image_list)
    if len(listed) != counts.sum():
        return shards
    return [
        replace(shard, images=Keys(listed[start : start + count], shard.images.index), images_by="id")
        for shard, start, count in zip(shards, offsets(counts).tolist(), counts.tolist(), strict=False)
    ]


def _without_repeats(shards: list[Predictions]) -> tuple[list[Predictions], set[Key], dict[Key, tuple[str, str]]]:
    """Return the shards less their copies, the images that were copied, and those that differ between two shards."""
    versions: dict[Key, list[tuple[Predictions, Ints]]] = {}
    kept: list[Predictions] = []
    repeated: set[Key] = set()
    split: dict[Key, tuple[str, str]] = {}
    for shard in shards:
        keep = np.ones(len(shard.scores), dtype=bool)
        for key, rows in _rows_by_image(shard):
            earlier = versions.setdefault(key, [])
            if earlier and shard.content(rows) in (other.content(its_rows) for other, its_rows in earlier):
                keep[rows] = False
                repeated.add(key)
                continue
            if earlier and not _continues(*earlier[-1], rows):
                split[key] = (earlier[-1][0].source, shard.source)
            earlier.append((shard, rows))
        kept.append(shard if keep.all() else shard.take(np.flatnonzero(keep)))
    return kept, repeated, split


def _rows_by_image(shard: Predictions) -> list[tuple[Key, Ints]]:
    if shard.images_by == "position":
        return []
    counts = np.bincount(shard.images.index, minlength=len(shard.images.values))
    groups = np.split(stable_order(shard.images.index), offsets(counts)[1:-1])
    return [(key, rows) for key, rows in zip(shard.images.values, groups, strict=False) if len(rows)]


def _continues(earlier: Predictions, earlier_rows: Ints, rows: Ints) -> bool:
    """A list of records that is cut into files can be cut in the middle of an image."""
    return bool(earlier_rows[-1] == len(earlier.scores) - 1 and rows[0] == 0)


def _overlap_warning(split: dict[Key, tuple[str, str]]) -> list[InputWarning]:
    if not split:
        return []
    key, (first, second) = next(iter(split.items()))
    message = (
        f"Image {key!r} has different detections in {first} and {second}, and all of them are scored (such images: "
        f"{len(split):,}). If these are not shards of one run, give one file, or a folder of that run's shards alone."
    )
    return [InputWarning("shards-overlap", message)]
