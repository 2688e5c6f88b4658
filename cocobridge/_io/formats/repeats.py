"""Find the images that joined predictions hold more than once, as after a sampler has padded its ranks."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from cocobridge._core.arrays import Ints, offsets, stable_order
from cocobridge._core.columns import Key
from cocobridge._io.raw import Keys, Predictions


def repeats(keys: Sequence[Key | None], *sides: Predictions) -> Iterator[tuple[int, int, bool]]:
    """Yield each image whose key came before: its slot, the last such slot, and whether its rows are an exact copy.

    `keys` has an entry for each of every side's `images.values`, or None for one to pass over.
    """
    uses = Counter(keys)
    slots = [slot for slot, key in enumerate(keys) if key is not None and uses[key] > 1]
    last: dict[Key | None, int] = {}
    seen = set()
    for slot, content in zip(slots, digests(slots, *sides), strict=False):
        if (key := keys[slot]) in last:
            yield slot, last[key], (key, content) in seen
        last[key] = slot
        seen.add((key, content))


def digests(slots: Sequence[int], *sides: Predictions) -> Iterator[str]:
    """Hash the rows of each of these images."""
    rows = [np.split(stable_order(side.images.index), offsets(counts(side))[1:-1]) for side in sides]
    for slot in slots:
        content = [side.content(groups[slot]) for side, groups in zip(sides, rows, strict=True)]
        yield hashlib.sha256(msgspec.json.encode(content)).hexdigest()


def counts(side: Predictions) -> Ints:
    return np.bincount(side.images.index, minlength=len(side.images.values))


def with_keys(whole: Predictions, keys: Sequence[Key | None]) -> Predictions:
    """Give each image its key, and drop those that have None."""
    slots = [slot for slot, key in enumerate(keys) if key is not None]
    if len(slots) < len(keys):
        whole = whole.take(np.flatnonzero(np.isin(whole.images.index, slots)))
    images = Keys([key for key in keys if key is not None], np.searchsorted(slots, whole.images.index))
    return replace(whole, images=images, image_ids=whole.image_ids and [whole.image_ids[slot] for slot in slots])
