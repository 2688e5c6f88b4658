"""Join the outputs of all images into `raw.Predictions`, and decide what identifies each image."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from cocobridge._formats.live.per_image import Output, read_output, to_key
from cocobridge._formats.predictions.concatenation import concatenate
from cocobridge._formats.predictions.repeats import repeats
from cocobridge._formats.raw import Keys, Predictions
from cocobridge._model.arrays import Ints, offsets
from cocobridge._model.columns import Key
from cocobridge._model.errors import InputError, InputWarning, excerpt
from cocobridge._model.options import InputOptions, LabelRule


@dataclass(frozen=True)
class DetectionNamer:
    source: str
    images: Sequence[Key | None]
    starts: Ints
    noun: str = "detection"

    def __call__(self, row: int) -> str:
        image = int(np.searchsorted(self.starts, row, side="right")) - 1
        return f"{_place(self.source, image, self.images[image])} {self.noun} {row - self.starts[image] + 1}"


def read_outputs(
    source: str,
    entries: Iterable[tuple[Any, Any]],
    unpack: Callable[[Any], Output],
    options: InputOptions,
    labels: LabelRule,
    noun: str = "detection",
) -> Predictions:
    """Unpack each entry's value. An entry's key, unless None, names its image in place of what the value says."""
    parts: list[Predictions] = []
    file_names, ids = [], []
    for position, (key, value) in enumerate(entries):
        place = _place(source, position, key)
        try:
            output = Output() if isinstance(value, list) and not value else unpack(value)
            file_names.append(to_key(output.image_name) if key is None else None)
            ids.append(to_key(output.image_id if key is None else key))
            parts.append(read_output(output, place, options))
        except InputError as error:
            raise error._within(place) from error
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{place}: {excerpt(value)} is not one image's detections in this format "
                f"({type(error).__name__}: {error}). Give every image's output as the framework returned it."
            ) from error
    whole = concatenate(parts or [read_output(Output(), source, options)], source)
    keys, images_by, image_ids = _identify(file_names, ids)
    starts = offsets(np.array([len(part.scores) for part in parts], dtype=np.int64))
    return replace(
        whole,
        where=DetectionNamer(source, [None] * len(keys) if images_by == "position" else keys, starts, noun),
        images=Keys(keys, whole.images.index),
        images_by=images_by,
        image_ids=image_ids,
        labels=labels,
        warnings=_repeated(keys, whole),
    )


def _place(source: str, position: int, key: Any) -> str:
    return f"{source} image {position + 1}" + ("" if key is None else f" ({excerpt(key)})")


def _identify(
    file_names: list[Key | None], given_ids: list[Key | None]
) -> tuple[list[Key], Literal["id", "name", "position"], list[Key] | None]:
    """Prefer file names, which mean the same in every ground truth. Ids that are all equal are placeholders."""
    names, ids = ([key for key in keys if key is not None] for keys in (file_names, given_ids))
    has_ids = len(ids) == len(given_ids) and (len(ids) < 2 or len(set(ids)) > 1)
    if names and len(names) == len(file_names):
        return names, "name", ids if has_ids else None
    return (ids, "id", None) if has_ids else (list(range(len(given_ids))), "position", None)


def _repeated(keys: list[Key], whole: Predictions) -> tuple[InputWarning, ...]:
    """Exact copies are a sampler's, which the checks report. Others may be frames or arrays that share a name."""
    if not (changed := [keys[slot] for slot, _, exact in repeats(keys, whole) if not exact]):
        return ()
    message = (
        f"{whole.source} has {changed.count(changed[0]) + 1} different outputs for image {changed[0]!r}, and all are "
        "scored on it. If they are of different images, give a dict from each image's id or file name to its output."
    )
    return (InputWarning("image-repeated", message),)
