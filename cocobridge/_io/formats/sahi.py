"""SAHI: `result.json`, a live `PredictionResult`, and its lists of predictions. Classes go by name."""

from dataclasses import replace
from typing import Any

import msgspec

from cocobridge._core.options import InputOptions, is_path
from cocobridge._core.shapes.boxes import from_xywh
from cocobridge._io.files.source import Source
from cocobridge._io.formats.coco_results import read_records
from cocobridge._io.live.outputs import entries, first_of, has, holds, read_outputs
from cocobridge._io.live.per_image import Output
from cocobridge._io.live.tensors import to_floats
from cocobridge._io.raw import Keys, Predictions


class _Named(msgspec.Struct, gc=False):
    category_name: str | None = None


def recognises(source: Source) -> bool:
    return has(source.first_item, "image_id", "category_id", "category_name") or holds(source, _is_output)


def read(source: Source, options: InputOptions) -> Predictions:
    if holds(source, _is_output):
        return read_outputs(source.name, entries(source, _is_output), _unpack, options, "ids")
    predictions = read_records(source, options)
    names = [record.category_name for record in source.decode(list[_Named])]
    if not all(names):
        return predictions
    classes = predictions.classes
    pairs = {(classes.values[slot], str(name)) for slot, name in set(zip(classes.index.tolist(), names, strict=True))}
    by_number = {key: name for key, name in pairs if isinstance(key, int)}
    if len(by_number) < len(pairs):  # The numbers do not identify the names, so use the names.
        return replace(predictions, classes=Keys.of([str(name) for name in names]))
    return replace(predictions, names=by_number)


def _is_output(value: Any) -> bool:
    """The records of `to_coco_predictions()` are one image's if it was given no image id."""
    first = first_of(value)
    if isinstance(first, dict):
        return has(first, "category_name", "bbox") and first.get("image_id") is None
    return has(value, "object_prediction_list") or has(first, "bbox", "category", "score")


def _unpack(value: Any) -> Output:
    if isinstance(first_of(value), dict):
        return _unpack_records(value)
    found = getattr(value, "object_prediction_list", value)
    image = getattr(value, "_image_source", None)
    return Output(
        scores=[each.score.value for each in found],
        labels=[each.category.id for each in found],
        row_names=[each.category.name or each.category.id for each in found],
        boxes_xyxy=[[each.bbox.minx, each.bbox.miny, each.bbox.maxx, each.bbox.maxy] for each in found],
        polygons=[None if each.mask is None else _polygons(each.mask.segmentation) for each in found],
        image_name=image if is_path(image) else None,
    )


def _unpack_records(records: list[Any]) -> Output:
    boxes = to_floats([record["bbox"] for record in records])
    return Output(
        scores=[record["score"] for record in records],
        labels=[record["category_id"] for record in records],
        row_names=[record["category_name"] or record["category_id"] for record in records],
        boxes_xyxy=from_xywh(boxes, "xyxy"),
        polygons=[_polygons(record.get("segmentation", ())) for record in records],
    )


def _polygons(segmentation: Any) -> list[list[float]]:
    return [to_floats(points).ravel().tolist() for points in segmentation]
