"""Join predictions that were read in parts, such as images, batches or shards, before they are mapped."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, offsets, stable_order
from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError
from cocobridge._core.places import PartNamer, RecordNamer
from cocobridge._io.raw import Keys, Predictions

T = TypeVar("T")


def concatenate(parts: Sequence[Predictions], source: str) -> Predictions:
    """Return one or more parts of one format as a whole. A part without images, such as `[]`, may be of any format."""
    parts = [part for part in parts if part.images.values] or parts[:1]
    filled = [part for part in parts if len(part.scores)] or parts[:1]
    _check_alike(parts)
    _check_skeleton(filled)
    counts = np.array([len(part.scores) for part in filled])
    has_box = np.concatenate([_has_box(part) for part in filled])
    classes = _join_keys([part.classes for part in filled])
    distinct = Keys.of(classes.values)
    image_ids = [key for part in parts for key in part.image_ids or ()]
    masks = (shape for part in filled for shape in part.segmentations or [None] * len(part.scores))
    keypoints = [] if filled[0].keypoints is None else [part.keypoints for part in filled if part.keypoints is not None]
    return replace(
        filled[0],
        source=source,
        where=PartNamer([part.where for part in filled], offsets(counts)),
        images=_join_keys([part.images for part in parts]),
        image_sizes={key: size for part in parts for key, size in part.image_sizes.items()},
        image_ids=image_ids if all(part.image_ids for part in parts) else None,
        classes=Keys(distinct.values, distinct.index[classes.index]),
        names=_join_names(filled),
        scores=np.concatenate([part.scores for part in filled]),
        boxes=np.concatenate([_boxes(part) for part in filled]) if has_box.any() or not counts.any() else None,
        has_box=has_box if has_box.any() and not has_box.all() else None,
        segmentations=list(masks) if any(part.segmentations for part in filled) else None,
        keypoints=np.concatenate(keypoints) if keypoints else None,
        findings=tuple(warning for part in parts for warning in part.findings),
    )


def _check_alike(parts: Sequence[Predictions]) -> None:
    layout = attrgetter("format", "images_by", "labels", "relative")
    first = next((part for part in parts if len(part.scores)), parts[0])
    for part in parts:
        if layout(part) != layout(parts[0]) or (len(part.scores) and _box_layout(part) != _box_layout(first)):
            raise InputError(
                f"{first.source} ({first.format}) and {part.source} ({part.format}) are laid out differently, so they "
                "cannot be parts of one result. Give only one of them, or only the parts of one result."
            )


def _box_layout(part: Predictions) -> tuple[object, ...]:
    return part.box_format, part.angles, 4 if part.boxes is None else part.boxes.shape[1]


def _check_skeleton(parts: Sequence[Predictions]) -> None:
    lengths = [0 if part.keypoints is None else part.keypoints.shape[1] for part in parts]
    usual = next(filter(None, lengths), 0)
    for part, length in zip(parts, lengths, strict=True):
        if length != usual:
            raise InputError(
                f"{part.source} does not have the {usual} keypoints that the other parts have. Use one skeleton "
                "throughout."
            )


def _has_box(part: Predictions) -> Bools:
    return np.full(len(part.scores), part.boxes is not None) if part.has_box is None else part.has_box


def _boxes(part: Predictions) -> Floats:
    return np.zeros((len(part.scores), 4)) if part.boxes is None else part.boxes


def _join_keys(columns: Sequence[Keys]) -> Keys:
    starts = offsets(np.array([len(column.values) for column in columns]))
    index = np.concatenate([column.index + start for column, start in zip(columns, starts, strict=False)])
    return Keys([value for column in columns for value in column.values], index)


def _join_names(parts: Sequence[Predictions]) -> dict[int, str] | None:
    names: dict[int, str] = {}
    for part in parts:
        for number, name in (part.names or {}).items():
            if names.setdefault(number, name) != name:
                raise InputError(
                    f"{part.source}: class {number} is called both {names[number]!r} and {name!r}. Score each model's "
                    "detections separately."
                )
    return names or None


class OnImage(NamedTuple):
    place: str
    image: Key
    detections: Sequence[tuple[Key, float, Sequence[float]]]
    """Class, score and box."""


def each_image_once(records: Iterable[tuple[str, Key, T]]) -> Iterator[tuple[str, Key, T]]:
    """Take each record's place, image and content. An exact copy is left out, and any other repeat is refused."""
    first: dict[Key, tuple[str, T]] = {}
    for place, image, record in records:
        if image not in first:
            first[image] = place, record
            yield place, image, record
        elif first[image][1] != record:
            raise InputError(
                f"{first[image][0]} and {place} are different records of one image, {image!r}. Keep one of them. If "
                "they are different images, give each its own name."
            )


def nested_fields(images: Iterable[OnImage]) -> dict[str, Any]:
    """Return fields of `raw.Predictions`."""
    places, names, tables = [], [], [np.empty((0, 5))]
    classes: list[Key] = []
    for place, image, detections in images:
        places.append(RecordNamer(f"{place} detection"))
        names.append(image)
        classes += [key for key, _, _ in detections]
        tables.append(np.array([(score, *box) for _, score, box in detections], dtype=np.float64).reshape(-1, 5))
    counts, table, keys = np.array(list(map(len, tables[1:])), dtype=np.int64), np.concatenate(tables), Keys.of(names)
    return {
        "where": PartNamer(places, offsets(counts)),
        "images": Keys(keys.values, np.repeat(keys.index, counts)),
        "images_by": "name",
        "classes": Keys.of(classes),
        "scores": table[:, 0].copy(),
        "boxes": table[:, 1:].copy(),
    }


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
