"""One batch of a training loop, read into compact columns: no tensors, and masks only in run-length form."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cocobridge._formats.detections import read_predictions
from cocobridge._formats.live.per_image import Output, read_outputs, to_key
from cocobridge._formats.live.tensors import to_floats, to_numpy
from cocobridge._formats.raw import Keys, Predictions
from cocobridge._model.arrays import Floats
from cocobridge._model.columns import Key
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions

TARGET_FIELDS = {"area": np.nan, "iscrowd": 0, "difficult": 0}
"""What a target may give for each object, and its value otherwise."""


@dataclass(frozen=True, eq=False)
class Batch:
    keys: Sequence[Key] | None
    """What identifies each image, if anything does."""
    predictions: Predictions
    targets: Predictions | None = None
    """The objects, read like detections. Both have one entry of `images.values` per image, in the same order."""
    target_fields: Floats | None = None
    """Objects by `TARGET_FIELDS`."""


def read_batch(predictions: Any, targets: Any, image_ids: Any, options: InputOptions) -> Batch:
    found = _read_predictions(predictions, options)
    count = len(found.images.values)
    keys: Sequence[Any] | None = None if found.images_by == "position" else found.images.values
    if targets is not None:
        targets = [targets] if isinstance(targets, Mapping) else list(targets)
        _check_count(count, len(targets), "targets")
        # A model that is given tensors makes their file names up, so only ids identify an image here.
        keys = found.image_ids or (keys if found.images_by == "id" else None)
        if all(isinstance(target, Mapping) and target.get("image_id") is not None for target in targets):
            keys = _in_same_order(keys, [to_key(target["image_id"]) for target in targets])
    if image_ids is not None:
        single = isinstance(image_ids, str) or not isinstance(image_ids, Iterable)
        keys = [to_key(key) for key in ([image_ids] if single else image_ids)]
        _check_count(count, len(keys), "image_ids")
        found = replace(found, images=Keys(keys, found.images.index), images_by="id", image_ids=None)
    found = replace(found, warnings=tuple(each for each in found.warnings if each.code != "image-repeated"))
    if targets is None:
        return Batch(keys, found)
    objects = read_outputs("the targets", ((None, target) for target in targets), _unpack_target, options, "ids")
    return Batch(keys, found, objects, np.concatenate([_fields(target) for target in targets]))


def _read_predictions(predictions: Any, options: InputOptions) -> Predictions:
    if isinstance(predictions, list) and all(isinstance(output, list) and not output for output in predictions):
        return read_outputs("the batch", ((None, []) for _ in predictions), lambda _: Output(), options, "ids")
    return read_predictions(predictions, options)


def _in_same_order(predicted: Sequence[Key] | None, given: list[Any]) -> list[Any]:
    """Return the targets' ids. The predictions may have ids of another kind, but not the same ones in another order."""
    for mine, theirs in zip(predicted or (), given, strict=False):
        if mine != theirs and mine in given:
            raise InputError(
                f"The predictions for image {mine!r} stand beside the target of image {theirs!r}. "
                "Give both in the same order."
            )
    return given


def _check_count(predicted: int, given: int, what: str) -> None:
    if predicted != given:
        raise InputError(
            f"The batch has predictions for {predicted} images, but {given} {what}. Give one of each per image."
        )


def _unpack_target(target: Mapping[str, Any]) -> Output:
    return Output(
        scores=np.ones(to_numpy(target["labels"]).size),
        labels=target["labels"],
        boxes_xyxy=target.get("boxes"),
        masks=target.get("masks"),
        keypoints=target.get("keypoints"),
    )


def _fields(target: Mapping[str, Any]) -> Floats:
    table = np.tile(np.array(list(TARGET_FIELDS.values())), (to_numpy(target["labels"]).size, 1))
    for column, name in enumerate(TARGET_FIELDS):
        if target.get(name) is not None:
            values = to_floats(target[name]).ravel()
            if len(values) != len(table):
                raise InputError(
                    f"A target has {len(table)} labels, but {len(values)} of '{name}'. Give one per object."
                )
            table[:, column] = values
    return table
