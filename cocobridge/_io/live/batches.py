"""One batch of a training loop, read into compact columns: no tensors, and masks only in run-length form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, counted
from cocobridge._core.options import InputOptions
from cocobridge._io.detections import read_predictions
from cocobridge._io.live.outputs import read_outputs
from cocobridge._io.live.per_image import Output, to_key
from cocobridge._io.live.targets import Target, is_target, read_targets, to_target
from cocobridge._io.raw import Keys, Predictions
from cocobridge._io.shapes.pixels import check_numbers

_NEEDED = {"boxes", "scores", "labels"}
_PLAIN = {*_NEEDED, "masks", "keypoints", "keypoints_scores", "image_id"}
_LARGEST = np.finfo(np.float32).max.item()


@dataclass(frozen=True, eq=False)
class Batch:
    keys: Sequence[Key] | None
    """What identifies each image, if anything does."""
    predictions: Predictions
    objects: Predictions | None = None
    """The targets' objects, read like detections. Both have an entry of `images.values` per image, in one order."""
    targets: Sequence[Target] = ()


def read_batch(predictions: Any, targets: Any, image_ids: Any, options: InputOptions) -> Batch:
    found = _read_predictions(predictions, options)
    count = len(found.images.values)
    keys: Sequence[Any] | None = None if found.images_by == "position" else found.images.values
    if targets is not None:
        targets = [targets] if isinstance(targets, Mapping) or is_target(targets) else list(targets)
        _check_count(count, len(targets), "target")
        # A model that is given tensors makes their file names up, so only ids identify an image here.
        keys = found.image_ids or (keys if found.images_by == "id" else None)
        objects, read = read_targets("the targets", targets, to_target, options)
        if None not in (given := [target.objects.image_id for target in read]):
            keys = _in_same_order(keys, given)
    if image_ids is not None:
        single = isinstance(image_ids, str) or not np.iterable(image_ids)
        keys = [to_key(key) for key in ([image_ids] if single else image_ids)]
        _check_count(count, len(keys), "image id")
        found = replace(found, images=Keys(keys, found.images.index), images_by="id", image_ids=None)
    if found.findings:
        found = replace(found, findings=tuple(each for each in found.findings if each.code != "image-repeated"))
    _check_finite(found, keys, "predictions")
    if targets is None:
        return Batch(keys, found)
    _check_finite(objects, keys, "targets")
    return Batch(keys, found, replace(objects, findings=()) if objects.findings else objects, read)


def _check_finite(rows: Predictions, keys: Sequence[Key] | None, what: str) -> None:
    """A model that has diverged is told of now, and not after the epoch."""

    def where(row: int) -> str:
        slot = int(rows.images.index[row])
        image = f"{slot + 1} of the batch" if keys is None else repr(keys[slot])
        return f"The {what} for image {image}, row {np.count_nonzero(rows.images.index[: row + 1] == slot)}"

    for name, values in (("the score", rows.scores), ("the box", rows.boxes), ("keypoints", rows.keypoints)):
        if values is not None and not np.abs(values).max(initial=0) <= _LARGEST:
            check_numbers(values, replace(rows, where=where), name, _LARGEST)


def _read_predictions(predictions: Any, options: InputOptions) -> Predictions:
    if isinstance(predictions, list) and all(isinstance(output, list) and not output for output in predictions):
        return read_outputs("the batch", ((None, []) for _ in predictions), lambda _: Output(), options, "ids")
    if (
        not (options.format or options.pattern)
        and isinstance(predictions, list | tuple)
        and all(map(_is_plain, predictions))
    ):
        keyed = ((None, output) for output in predictions)
        source = f"the given {type(predictions).__name__}"
        return read_outputs(source, keyed, _unpack_plain, options, "ids", format="huggingface")
    return read_predictions(predictions, options)


def _is_plain(output: Any) -> bool:
    """Most loops give these dicts, and trying every format on them would take as long as reading them."""
    return type(output) is dict and _NEEDED <= output.keys() <= _PLAIN


def _unpack_plain(output: dict[str, Any]) -> Output:
    return Output.of_dict(output, scores=output["scores"])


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
            f"The batch has predictions for {counted(predicted, 'image')}, but {counted(given, what)}. "
            "Give one of each per image."
        )
