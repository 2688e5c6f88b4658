"""What results share that list their detections under each image."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cocobridge._formats.raw import Keys
from cocobridge._model.arrays import offsets
from cocobridge._model.columns import Key
from cocobridge._model.places import PartNamer, RecordNamer


class OnImage(NamedTuple):
    place: str
    image: Key
    detections: Sequence[tuple[Key, float, Sequence[float]]]
    """Class, score and box."""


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
