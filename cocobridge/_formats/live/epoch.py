"""Put the batches of one or more processes together, counting each image once."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np

from cocobridge._formats.live.batches import Batch
from cocobridge._formats.predictions.concatenation import concatenate
from cocobridge._formats.raw import Annotations, ImageEntry, Keys, Predictions
from cocobridge._formats.shapes.masks import Rle
from cocobridge._model.arrays import Bools
from cocobridge._model.columns import Key
from cocobridge._model.errors import InputWarning


@dataclass(frozen=True, eq=False)
class Epoch:
    predictions: Predictions
    annotations: Annotations | None
    """From the targets, if the batches had them."""


class _Visit(NamedTuple):
    """One image in one batch."""

    batch: Batch
    slot: int

    def content(self) -> bytes:
        digest = hashlib.sha256()
        for rows in filter(None, (self.batch.predictions, self.batch.targets)):
            digest.update(msgspec.msgpack.encode(rows.content(np.flatnonzero(rows.images.index == self.slot))))
        return digest.digest()


def assemble(ranks: Sequence[Sequence[Batch]], names: Mapping[int, str] | None) -> Epoch:
    """Join at least one batch. `names` are the classes of the targets, by default those that occur."""
    batches = [batch for rank in ranks for batch in rank]
    visits = [
        [_Visit(batch, slot) for batch in rank for slot in range(len(batch.predictions.images.values))]
        for rank in ranks
    ]
    named = all(batch.keys is not None for batch in batches)
    keys, found = _by_key(visits) if named else _by_turn(visits)
    kept = [
        [keys.get(_Visit(batch, slot)) for slot in range(len(batch.predictions.images.values))] for batch in batches
    ]

    # A batch without a detection shows no format, so it takes that of the others.
    blank = max((batch.predictions for batch in batches), key=lambda part: len(part.scores)).take(np.empty(0, np.int64))
    parts = [
        part if len(part.scores) else replace(blank, images=part.images, image_ids=part.image_ids)
        for part in (batch.predictions for batch in batches)
    ]
    if batches[0].targets is None:
        whole = concatenate([_keep(part, own) for part, own in zip(parts, kept, strict=True)], "the predictions")
        return Epoch(replace(whole, warnings=(*whole.warnings, *found)), None)
    parts = [replace(_keep(part, own), images_by="id", image_ids=None) for part, own in zip(parts, kept, strict=True)]
    whole = concatenate(parts, "the predictions")
    annotations = _annotations(batches, kept, whole, names)
    by_name = any(isinstance(key, str) for key, _ in annotations.class_list)
    whole = replace(
        whole, labels="ids", other_labels=(), names=whole.names if by_name else None, warnings=(*whole.warnings, *found)
    )
    return Epoch(whole, annotations)


def _by_key(visits: list[list[_Visit]]) -> tuple[dict[_Visit, Key], list[InputWarning]]:
    first: dict[Key, _Visit] = {}
    changed = []
    for visit in (visit for rank in visits for visit in rank):
        assert visit.batch.keys is not None
        key = visit.batch.keys[visit.slot]
        if first.setdefault(key, visit) != visit and first[key].content() != visit.content():
            changed.append(key)
    message = (
        f"{len(changed)} images, such as {changed[:1]}, came again with other values, and only their first visit "
        "counts. Call reset() between epochs, and give each image an id of its own."
    )
    return {visit: key for key, visit in first.items()}, [InputWarning("image-changed", message)] * bool(changed)


def _by_turn(visits: list[list[_Visit]]) -> tuple[dict[_Visit, Key], list[InputWarning]]:
    """Number images without ids as a `DistributedSampler` deals them out. Across ranks, equal content is a repeat."""
    turns = range(max(map(len, visits)))
    dealt = [rank[turn] for turn in turns for rank in visits if turn < len(rank)]
    first: dict[object, _Visit] = {}
    for visit in dealt:
        parts = filter(None, (visit.batch.predictions, visit.batch.targets))
        telling = len(visits) > 1 and any(visit.slot in part.images.index for part in parts)
        first.setdefault(visit.content() if telling else visit, visit)
    message = (
        f"{len(dealt) - len(first)} images equal another in every value, and were taken for a sampler's repeats. "
        "Give each target an 'image_id', or pass image_ids, to leave no doubt."
    )
    found = [InputWarning("images-without-ids", message)] * (len(first) < len(dealt))
    return {visit: number for number, visit in enumerate(first.values(), 1)}, found


def _kept_rows(part: Predictions, keys: list[Key | None]) -> Bools:
    return np.array([key is not None for key in keys], dtype=bool)[part.images.index]


def _keep(part: Predictions, keys: list[Key | None]) -> Predictions:
    """Give each image its key, and drop those that have None."""
    if None in keys:
        part = part.take(np.flatnonzero(_kept_rows(part, keys)))
    slots = [slot for slot, key in enumerate(keys) if key is not None]
    images = Keys([key for key in keys if key is not None], np.searchsorted(slots, part.images.index))
    return replace(part, images=images, image_ids=part.image_ids and [part.image_ids[slot] for slot in slots])


def _annotations(
    batches: list[Batch], kept: list[list[Key | None]], predictions: Predictions, names: Mapping[int, str] | None
) -> Annotations:
    parts, fields = [], []
    for batch, keys in zip(batches, kept, strict=True):
        assert batch.targets is not None
        assert batch.target_fields is not None
        parts.append(_keep(batch.targets, keys))
        fields.append(batch.target_fields[_kept_rows(batch.targets, keys)])
    objects = concatenate(parts, "the targets")
    area, crowd, difficult = np.concatenate(fields).T
    known, classes = predictions.names or {}, objects.classes
    if names is not None:
        numbers = {name: number for number, name in names.items()}
        classes = Keys(
            [numbers.get(str(key), key) if isinstance(key, str) else key for key in classes.values], classes.index
        )
        class_list: list[tuple[Key, str]] = list(names.items())
    else:
        by_name = any(isinstance(key, str) for key in classes.values)
        predicted = [
            known.get(key, key) if by_name and isinstance(key, int) else key for key in predictions.classes.values
        ]
        occurring = dict.fromkeys([*classes.values, *predicted]) or {0: None}
        class_list = [(key, known.get(key, str(key)) if isinstance(key, int) else key) for key in occurring]
    masks = zip(objects.images.index.tolist(), objects.segmentations or (), strict=False)
    sizes_wh = {image: mask.size[::-1] for image, mask in masks if isinstance(mask, Rle)}
    shared = ("source", "where", "images", "boxes", "has_box", "box_format", "segmentations", "keypoints")
    return Annotations(
        **{name: getattr(objects, name) for name in shared},
        format="targets",
        classes=classes,
        image_list=[ImageEntry(key, "", *sizes_wh.get(image, ())) for image, key in enumerate(objects.images.values)],
        class_list=class_list,
        area=area,
        crowd=crowd != 0,
        difficult=difficult != 0,
    )
