"""Ultralytics: `predictions.json`, live `Results`, and their `summary()`. LibreYOLO's `Results` are laid out alike."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError
from cocobridge._core.options import InputOptions
from cocobridge._io.files.source import Source
from cocobridge._io.formats.coco_results import read_records
from cocobridge._io.live.outputs import entries, field, first_of, has, holds, read_outputs
from cocobridge._io.live.per_image import Output, box_fields
from cocobridge._io.live.tensors import is_on_accelerator, to_numpy, to_segmentations
from cocobridge._io.raw import Predictions

_NAME_OF_AN_ARRAY = re.compile(r"image\d+\.jpg")


def recognises(source: Source) -> bool:
    first = source.first_item
    if isinstance(first, dict) and has(first, "image_id", "category_id"):
        return _id_is_stem(first) if "file_name" in first else source.is_file and _is_of_older_release(first)
    return holds(source, lambda value: is_output(value) and not type(value).__module__.startswith("libreyolo"))


def read(source: Source, options: InputOptions) -> Predictions:
    if holds(source, is_output):
        return read_results(source, options)
    named = has(source.first_item, "file_name")
    predictions = read_records(source, options, image_key="file_name" if named else "image_id")
    return replace(predictions, images_by="name", labels="index+1", other_labels=("ids", "index"))


def read_results(source: Source, options: InputOptions) -> Predictions:
    predictions = read_outputs(source.name, entries(source, is_output), _unpack, options, "index")
    unnamed = all(_NAME_OF_AN_ARRAY.fullmatch(str(key)) for key in predictions.images.values)
    if unnamed and predictions.images_by == "name" and options.image_list is not None:
        return replace(predictions, images_by="position", findings=())
    return predictions


def is_output(value: Any) -> bool:
    return has(value, "boxes", "orig_shape", "names") or has(first_of(value), "class", "confidence", "box")


def _id_is_stem(record: dict[str, Any]) -> bool:
    stem = PurePosixPath(str(record["file_name"])).stem
    return str(record["image_id"]).lstrip("0") == stem.lstrip("0")


def _is_of_older_release(record: dict[str, Any]) -> bool:
    """Recognise the JSON of releases without `file_name`, by a stem as the id, the key order and the rounding."""
    if list(record)[:4] != ["image_id", "category_id", "bbox", "score"] or not isinstance(record["bbox"], list):
        return False
    numbers = [(record["score"], 5), *((number, 3) for number in record["bbox"])]
    rounded = all(isinstance(number, float) and round(number, digits) == number for number, digits in numbers)
    return rounded and isinstance(record["image_id"], str) and not record["image_id"].isdigit()


def _unpack(results: Any) -> Output:
    if isinstance(results, list):
        return _unpack_summary(results)
    names = dict(enumerate(results.names)) if isinstance(results.names, list) else results.names
    if (found := field(results, "obb")) is not None:
        boxes = box_fields(found.xywhr, "radians-clockwise")
        return Output(scores=found.conf, labels=found.cls, **boxes, names=names, image_name=results.path or None)
    if results.boxes is None:
        if field(results, "probs") is not None:
            raise InputError(
                f"it holds classification results instead of boxes. Pass {flag(task='classify')}.",
                fix={"task": "classify"},
            )
        return Output(image_name=results.path)
    return Output(
        scores=results.boxes.conf,
        labels=results.boxes.cls,
        boxes_xyxy=results.boxes.xyxy,
        masks=None if results.masks is None else _in_image_frame(results.masks.data, *results.orig_shape[:2]),
        keypoints=None if results.keypoints is None else results.keypoints.data,
        names=names,
        image_name=results.path or None,
    )


def _unpack_summary(records: list[Any]) -> Output:
    """A mask is one outline here, and keypoints are parallel lists."""
    keys = [f"{axis}{corner}" for corner in ("1234" if "x3" in records[0]["box"] else "12") for axis in "xy"]
    outlines = [record["segments"] for record in records if "segments" in record]
    points = [record["keypoints"] for record in records if "keypoints" in record]
    return Output(
        scores=[record["confidence"] for record in records],
        labels=[record["class"] for record in records],
        row_names=[record["name"] for record in records],
        **box_fields([[record["box"][key] for key in keys] for record in records], "radians-clockwise"),
        polygons=[[np.array([each["x"], each["y"]], float).T.ravel().tolist()] for each in outlines] or None,
        keypoints=[np.transpose([each[key] for key in ("x", "y", "visible") if key in each]) for each in points]
        or None,
    )


def _in_image_frame(masks: Any, height: int, width: int) -> Iterator[Any]:
    """Unless `retina_masks` is on, masks are of the network's input, in whose centre the scaled image lies."""
    masks = masks if is_on_accelerator(masks) else to_numpy(masks)
    if not len(masks):
        return
    _, frame_height, frame_width = masks.shape
    scale = min(frame_height / height, frame_width / width)
    inner_height, inner_width = round(height * scale), round(width * scale)
    top, left = (frame_height - inner_height) // 2, (frame_width - inner_width) // 2
    inner = masks[:, top : top + inner_height, left : left + inner_width]
    if (inner_height, inner_width) == (height, width):
        yield from to_segmentations(inner)
        return
    from PIL import Image

    for mask in to_numpy(inner):
        yield np.asarray(Image.fromarray(mask.astype(np.float32)).resize((width, height), Image.Resampling.BILINEAR))
