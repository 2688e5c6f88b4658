"""Put the batches of one or more processes together, counting each image once."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

import msgspec
import numpy as np

from cocobridge._core.arrays import Ints, offsets, stable_order
from cocobridge._core.columns import Key
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._io.formats.concatenation import concatenate, counts, digests, with_keys
from cocobridge._io.live.batches import Batch
from cocobridge._io.live.targets import Target, annotations_of, check_padding
from cocobridge._io.live.visits import Contents, Visit, latest_visits, numbered_batches
from cocobridge._io.raw import Annotations, ImageEntry, Keys, Predictions

_OUTPUT = "the given output"


@dataclass(frozen=True, eq=False)
class Epoch:
    predictions: Predictions
    annotations: Annotations | None
    """From the targets, if the batches had them."""


def assemble(ranks: Sequence[Sequence[Batch | None]], names: Mapping[int, str] | None) -> Epoch:
    """Join at least one batch. None stands among a rank's batches where the metrics were computed.

    `names` are the classes of the targets, by default those that occur.
    """
    batches = [batch for rank in ranks for batch in rank if batch is not None]
    # A batch without a detection shows no format, so it takes that of the others.
    blank = max((batch.predictions for batch in batches), key=lambda part: len(part.scores)).take(np.empty(0, np.int64))
    parts = [
        part if len(part.scores) else replace(blank, images=part.images, image_ids=part.image_ids)
        for part in (batch.predictions for batch in batches)
    ]
    if objects := [batch.objects for batch in batches if batch.objects is not None]:
        sides = [_numbered(parts, _OUTPUT), _numbered(objects, "the given ground truth")]
    else:
        sides = [concatenate(parts, _OUTPUT)]
    targets = [target for batch in batches for target in batch.targets]
    has_ids = all(batch.keys is not None for batch in batches)
    visits = _visits(ranks, has_ids=has_ids)
    latest, found = latest_visits(visits, _contents(sides, targets, has_ids=has_ids))
    if visits and not has_ids:
        by_slot, repeated = _by_sampler_order(latest, [visits[slot].rank for slot in latest], sides)
        found += repeated
    else:
        given = [key for batch in batches for key in batch.keys or ()]
        by_slot = {slot: given[slot] for slot in latest}
    keys = [by_slot.get(slot) for slot in range(len(visits))]
    padded = check_padding(targets)
    found += padded
    whole = replace(_kept(sides[0], keys), findings=(*sides[0].findings, *found))
    if not objects:
        return Epoch(whole, None)
    kept = [target for target, key in zip(targets, keys, strict=True) if key is not None]
    annotations = replace(_annotations(_kept(sides[1], keys), kept, whole, names), true_areas=not padded)
    by_name = any(isinstance(key, str) for key, _ in annotations.class_list)
    return Epoch(replace(whole, labels="ids", other_labels=(), names=whole.names if by_name else None), annotations)


def _numbered(parts: list[Predictions], source: str) -> Predictions:
    if len({part.images_by for part in parts}) > 1:
        parts = [replace(part, images_by="id") for part in parts]
    return replace(concatenate(parts, source), images_by="id", image_ids=None)


def _visits(ranks: Sequence[Sequence[Batch | None]], *, has_ids: bool) -> list[Visit]:
    visits = []
    for rank, computes, batch in numbered_batches(ranks):
        keys = batch.keys if has_ids and batch.keys else [None] * len(batch.predictions.images.values)
        visits += [Visit(key, rank, computes) for key in keys]
    return visits


def _contents(sides: list[Predictions], targets: Sequence[Target], *, has_ids: bool) -> Contents:
    """`sides` are the predictions, and the targets' objects if there are any."""
    orders, starts = [stable_order(side.images.index) for side in sides], [offsets(counts(side)) for side in sides]

    def rows(side: int, slot: int) -> Ints:
        return orders[side][starts[side][slot] : starts[side][slot + 1]]

    def truth(slot: int) -> Hashable:
        if not targets:
            return None
        objects, own = sides[1], rows(1, slot)
        labels = tuple(objects.classes.values[each] for each in objects.classes.index[own].tolist())
        if has_ids and any(targets[slot].size_wh):  # A processor's boxes depend on how the batch was padded.
            return labels, targets[slot].size_wh
        if objects.boxes is None:
            return msgspec.json.encode(objects.content(own))
        return labels, objects.boxes[own].tobytes()

    def output(slot: int) -> list[float]:
        """Weak detections come and go at a threshold, so each counts by the square of its score."""
        scores, boxes = sides[0].scores[own := rows(0, slot)], sides[0].boxes
        weights = scores**2 / (np.sum(scores**2) or 1)
        return [scores.max(initial=0), np.sum(scores**2), *(() if boxes is None else weights @ boxes[own])]

    return Contents(truth, output)


def _kept(side: Predictions, keys: Sequence[Key | None]) -> Predictions:
    """Drop the images without a key, and the classes that only those had."""
    kept = with_keys(side, keys)
    if len(kept.scores) == len(side.scores):
        return kept
    used = Keys.of(kept.classes.index)
    return replace(kept, classes=Keys([kept.classes.values[int(slot)] for slot in used.values], used.index))


def _by_sampler_order(
    slots: list[int], ranks: list[int], sides: list[Predictions]
) -> tuple[dict[int, Key], list[Finding]]:
    """Number images without ids as a `DistributedSampler` deals them out. Across ranks, equal content is a repeat."""
    places = np.concatenate([np.arange(size) for size in np.bincount(ranks)])
    dealt = [slots[row] for row in stable_order(places).tolist()]
    filled = np.sum([counts(side) for side in sides], axis=0)
    not_empty = [slot for slot in dealt if filled[slot]] if len(set(ranks)) > 1 else []
    contents = dict(zip(not_empty, digests(not_empty, *sides), strict=False))
    first = {contents.get(slot, slot): slot for slot in reversed(dealt)}
    numbers: dict[int, Key] = dict(zip((slot for slot in dealt if first[contents.get(slot, slot)] == slot), count(1)))
    message = (
        f"{counted(len(dealt) - len(first), 'image equals', 'images equal')} another in every value, as a sampler's "
        "repeats do, and each counts once. Give each target an 'image_id', or pass image_ids, to leave no doubt."
    )
    found = [Finding("images-without-ids", message)] if len(first) < len(dealt) else []
    return numbers, found


def _annotations(
    objects: Predictions, targets: list[Target], predictions: Predictions, names: Mapping[int, str] | None
) -> Annotations:
    known, classes = {**(predictions.names or {}), **(objects.names or {})}, objects.classes
    if names is not None:
        numbers = {name: number for number, name in names.items()}
        values = [numbers.get(key, key) if isinstance(key, str) else key for key in classes.values]
        classes = Keys(values, classes.index)
        class_list: list[tuple[Key, str]] = list(names.items())
    else:
        by_name = any(isinstance(key, str) for key in classes.values)
        predicted = [
            known.get(key, key) if by_name and isinstance(key, int) else key for key in predictions.classes.values
        ]
        occurring = dict.fromkeys([*classes.values, *predicted]) or {0: None}
        class_list = [(key, known.get(key, str(key)) if isinstance(key, int) else key) for key in occurring]
    images = [ImageEntry(key) for key in objects.images.values]
    return annotations_of(objects, targets, images, format="targets", classes=classes, class_list=class_list)
