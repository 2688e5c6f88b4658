"""Put the batches of one or more processes together, counting each image once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from cocobridge._formats.live.batches import Batch
from cocobridge._formats.live.data_set import annotations_of
from cocobridge._formats.live.targets import Target, check_padding
from cocobridge._formats.predictions.concatenation import concatenate
from cocobridge._formats.predictions.repeats import counts, digests, repeats, with_keys
from cocobridge._formats.raw import Annotations, ImageEntry, Keys, Predictions
from cocobridge._model.arrays import stable_order
from cocobridge._model.columns import Key
from cocobridge._model.errors import counted
from cocobridge._model.findings import Finding

_OUTPUT = "the given output"


@dataclass(frozen=True, eq=False)
class Epoch:
    predictions: Predictions
    annotations: Annotations | None
    """From the targets, if the batches had them."""


def assemble(ranks: Sequence[Sequence[Batch]], names: Mapping[int, str] | None) -> Epoch:
    """Join at least one batch. `names` are the classes of the targets, by default those that occur."""
    batches = [batch for rank in ranks for batch in rank]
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
    if all(batch.keys is not None for batch in batches):
        keys, found = _by_key([key for batch in batches for key in batch.keys or ()], sides)
    else:
        keys, found = _by_sampler_order(
            [sum(len(batch.predictions.images.values) for batch in rank) for rank in ranks], sides
        )
    targets = [target for batch in batches for target in batch.targets]
    found += check_padding(targets)
    whole = replace(with_keys(sides[0], keys), findings=(*sides[0].findings, *found))
    if not objects:
        return Epoch(whole, None)
    kept = [target for target, key in zip(targets, keys, strict=True) if key is not None]
    annotations = _annotations(with_keys(sides[1], keys), kept, whole, names)
    by_name = any(isinstance(key, str) for key, _ in annotations.class_list)
    return Epoch(replace(whole, labels="ids", other_labels=(), names=whole.names if by_name else None), annotations)


def _numbered(parts: list[Predictions], source: str) -> Predictions:
    return concatenate([replace(part, images_by="id", image_ids=None) for part in parts], source)


def _by_key(keys: list[Key], sides: list[Predictions]) -> tuple[list[Key | None], list[Finding]]:
    again = {slot: exact for slot, _, exact in repeats(keys, *sides)}
    changed = [keys[slot] for slot, exact in again.items() if not exact]
    message = (
        f"{counted(len(changed), 'image')}, such as {changed[:1]}, came again with other values, and only the first "
        "visit counts. Call reset() between epochs, and give each image an id of its own."
    )
    found = [Finding("image-changed", message)] if changed else []
    return [None if slot in again else key for slot, key in enumerate(keys)], found


def _by_sampler_order(sizes: list[int], sides: list[Predictions]) -> tuple[list[Key | None], list[Finding]]:
    """Number images without ids as a `DistributedSampler` deals them out. Across ranks, equal content is a repeat."""
    dealt = stable_order(np.concatenate([np.arange(size) for size in sizes])).tolist()
    filled = sum(map(counts, sides), np.zeros(len(dealt)))
    not_empty = [slot for slot in dealt if filled[slot]] if len(sizes) > 1 else []
    contents = dict(zip(not_empty, digests(not_empty, *sides), strict=False))
    first = {contents.get(slot, slot): slot for slot in reversed(dealt)}
    numbers = dict(zip((slot for slot in dealt if first[contents.get(slot, slot)] == slot), count(1)))
    message = (
        f"{counted(len(dealt) - len(first), 'image equals', 'images equal')} another in every value, as a sampler's "
        "repeats do, and each counts once. Give each target an 'image_id', or pass image_ids, to leave no doubt."
    )
    found = [Finding("images-without-ids", message)] if len(first) < len(dealt) else []
    return [numbers.get(slot) for slot in range(len(dealt))], found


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
