"""Detectron2: `instances_predictions.pth`, and live `Instances`. Labels index the sorted category ids."""

from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.options import InputOptions
from cocobridge._io.files.source import Source
from cocobridge._io.formats.coco_results import read_records
from cocobridge._io.live.outputs import (
    content,
    entries,
    field,
    first_of,
    has,
    holds,
    places_by_image,
    preview,
    read_outputs,
)
from cocobridge._io.live.per_image import Output, box_fields
from cocobridge._io.live.tensors import to_floats
from cocobridge._io.raw import Keys, Predictions

_PIXEL_CENTRE = (0.5, 0.5, 0)
"""Detectron2 counts keypoints from a pixel's corner, and COCO from its centre."""


def recognises(source: Source) -> bool:
    return _is_saved(first_of(preview(source))) or holds(source, _is_output)


def read(source: Source, options: InputOptions) -> Predictions:
    if _is_saved(first_of(preview(source))):
        return _read_saved(source, options)
    return read_outputs(source.name, entries(source, _is_output), unpack, options, "index")


def _is_saved(entry: Any) -> bool:
    return isinstance(entry, dict) and "image_id" in entry and isinstance(entry.get("instances"), list)


def _is_output(value: Any) -> bool:
    return has(value, "pred_classes") or has(field(value, "instances"), "pred_classes")


def unpack(value: Any) -> Output:
    instances = value if has(value, "pred_classes") else value["instances"]
    masks, keypoints = field(instances, "pred_masks"), field(instances, "pred_keypoints")
    return Output(
        scores=field(instances, "scores"),
        labels=field(instances, "pred_classes"),
        **box_fields(field(instances, "pred_boxes"), "degrees-anticlockwise"),
        masks=getattr(masks, "tensor", masks),
        keypoints=None if keypoints is None else to_floats(keypoints) - _PIXEL_CENTRE,
        image_id=field(value, "image_id"),
    )


def _read_saved(source: Source, options: InputOptions) -> Predictions:
    """Each image has a list of COCO records, in which only the labels are still Detectron2's own."""
    saved = content(source)
    for position, entry in enumerate(saved, 1):
        if not _is_saved(entry) or not isinstance(entry["image_id"], int | str):
            raise InputError(
                f"{source.name} image {position}: {excerpt(entry)} needs an 'image_id' and a list of 'instances'. "
                "Export the file again."
            )
    ids, counts = [entry["image_id"] for entry in saved], [len(entry["instances"]) for entry in saved]
    records = Source([record for entry in saved for record in entry["instances"]], source.name)
    return replace(
        read_records(records, options),
        where=places_by_image(source.name, ids, counts),
        images=Keys(ids, np.repeat(np.arange(len(ids)), counts)),
        labels="index",
    )
