"""Find the ground truth's image for each image that predictions name. Written once, for every format."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

import numpy as np

from cocobridge._formats.ground_truth import index_by_id
from cocobridge._formats.lists import read_image_list
from cocobridge._formats.raw import Predictions
from cocobridge._model.arrays import Ints
from cocobridge._model.columns import Images, Key
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions


def map_images(predictions: Predictions, images: Images, options: InputOptions) -> tuple[Ints, str]:
    """Return the image for each of `predictions.images.values`, and how they were found."""
    keys = predictions.images.values
    if predictions.images_by == "position":
        listed = [] if options.image_list is None else read_image_list(options.image_list)
        if len(listed) != len(keys):
            raise InputError(
                f"{predictions.source} holds {len(keys)} images without naming them, and --image-list names "
                f"{len(listed)}. Pass --image-list with their file names or ids, in order."
            )
        keys = listed
    ways: list[tuple[str, Callable[[Sequence[Key], Images], list[int]]]] = [("id", _by_id), ("file name", _by_name)]
    best: list[int] = []
    for way, find in reversed(ways) if predictions.images_by == "name" else ways:
        found = find(keys, images)
        if -1 not in found:
            return np.array(found, dtype=np.int64), f"images by {way}"
        best = min(best or found, found, key=lambda each: each.count(-1))
    slot = best.index(-1)
    row = predictions.images.first_row(slot)
    raise InputError(
        f"{predictions.source if row is None else predictions.where(row)}: image {keys[slot]!r} is not in the ground "
        f"truth ({best.count(-1)} of {len(keys)} predicted images are not, by id or by file name). "
        "Use the ground truth of the split that was predicted, or remove these predictions."
    )


def _by_id(keys: Sequence[Key], images: Images) -> list[int]:
    index = index_by_id(images.ids)
    return [index.get(key, -1) for key in keys]


def _by_name(keys: Sequence[Key], images: Images) -> list[int]:
    by_stem: dict[Key, list[int]] = defaultdict(list)
    for image, name in enumerate(images.file_names):
        stem = _path(name).stem
        by_stem[stem].append(image)
        if stem.isascii() and stem.isdigit():
            by_stem[int(stem)].append(image)
    found = []
    for key in keys:
        candidates = by_stem.get(key) or by_stem.get(_path(str(key)).stem, [-1])
        if len(candidates) > 1:
            raise InputError(f"{key!r} could be any of {[images.file_names[image] for image in candidates]}.")
        found.append(candidates[0])
    return found


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))
