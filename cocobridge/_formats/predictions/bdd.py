"""BDD100K's results: frames whose labels have scores, or the flat list of its first challenges."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec.structs import astuple

from cocobridge._formats.annotations.bdd import _recognises_truth, frames
from cocobridge._formats.io.source import Source
from cocobridge._formats.live.outputs import has
from cocobridge._formats.predictions.coco import read_records
from cocobridge._formats.predictions.nested import OnImage, nested_fields
from cocobridge._formats.raw import Predictions, Reader
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions


def _recognises_predictions(source: Source) -> bool:
    return _recognises_truth(source) or _is_flat(source)


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    if _is_flat(source):
        flat = read_records(source, options, image_key="name", class_key="category")
        return replace(flat, images_by="name", box_format="xyxy")
    masks: list[Any] = []
    boxed: list[bool] = []

    def listed() -> Iterator[OnImage]:
        for place, name, frame, _ in frames(source):
            found = []
            for number, label in enumerate(frame.labels or (), 1):
                if label.score is None or label.category is None:
                    raise InputError(
                        f"{place} label {number} has no {'score' if label.category else 'category'}. Export each "
                        "detection with it; if this is the ground truth, give it before the predictions."
                    )
                found.append((label.category, label.score, astuple(label.box2d) if label.box2d else (0, 0, 0, 0)))
                masks.append(label.rle)
                boxed.append(label.box2d is not None)
            yield OnImage(place, name, found)

    fields = nested_fields(listed())
    if not all(boxed):
        fields |= {"has_box": np.array(boxed)} if any(boxed) else {"boxes": None}
    wanted = any(masks) and (options.wants("masks") or not all(boxed))
    return Predictions(source=source.name, **fields, box_format="xyxy", segmentations=masks if wanted else None)


def _is_flat(source: Source) -> bool:
    return has(source.first_item, "name", "timestamp", "category", "bbox")


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
