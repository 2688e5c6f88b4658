"""COCO results: a list of records, the same list as a data set's `annotations`, or pycocotools' N x 7 array."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from cocobridge._formats.coco_records import RecordNamer, box_column, keypoint_column, list_of
from cocobridge._formats.masks import Segmentation
from cocobridge._formats.raw import Keys, Predictions
from cocobridge._formats.source import Source
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions
from cocobridge._model.progress import track

_SLICE_BYTES = 2**18
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*\{")
_EMPTY_LIST = re.compile(rb"\[\s*\]\s*")


def recognises(source: Source) -> bool:
    if isinstance(source.value, np.ndarray):
        return source.value.size == 0 or source.value.shape[1:] == (7,)
    if _is_wrapped(source):
        return "annotations" in source.json
    first = source.first_item
    if first is None:
        return bool(_EMPTY_LIST.fullmatch(source.head)) or (isinstance(source.value, list) and not source.value)
    return isinstance(first, dict) and "image_id" in first and not first.keys().isdisjoint(("category_id", "score"))


def read(source: Source, options: InputOptions) -> Predictions:
    if isinstance(source.value, np.ndarray):
        return _read_array(source)
    return read_records(source, options)


def read_records(
    source: Source, options: InputOptions, *, image_key: str = "image_id", class_key: str = "category_id"
) -> Predictions:
    """Read COCO-style records, whose image and class may stand under other keys."""
    wrapped = _is_wrapped(source)
    listed = source.json.get("annotations") if wrapped else [source.first_item]
    first = listed[0] if isinstance(listed, list) and listed and isinstance(listed[0], dict) else {}
    if first and "score" not in first:
        swapped = " This looks like ground truth: give the ground truth first, then the predictions." if wrapped else ""
        raise InputError(f"{source.name} record 1 has no 'score'. Export each detection with its confidence.{swapped}")
    needs_outline = "bbox" not in first or first["bbox"] is None or not np.size(first["bbox"])
    masks = options.iou_type == "segm" or ((options.wants("segm") or needs_outline) and "segmentation" in first)
    keypoints = (
        "keypoints" in first and (options.wants("keypoints") or needs_outline) and np.size(first["keypoints"]) > 0
    )
    fields: list[Any] = [
        ("image", int | str),
        ("label", int | str),
        ("score", float),
        ("bbox", tuple[float, ...] | None, None),
    ]
    fields += [("segmentation", Segmentation, None)] * masks + [("keypoints", tuple[float, ...], ())] * bool(keypoints)
    record = msgspec.defstruct("Record", fields, rename={"image": image_key, "label": class_key}, gc=False)
    collect = partial(
        _collect, source.name, masks=masks, keypoint_length=np.size(first["keypoints"]) if keypoints else None
    )

    if wrapped:
        return collect([source.decode(msgspec.defstruct("Results", [("annotations", list_of(record))])).annotations])
    if source.is_file:
        try:
            return collect(_decode_in_slices(source, msgspec.json.Decoder(list_of(record), strict=False)))
        except InputError:
            raise
        except (ValueError, RecursionError):
            pass  # A cut fell inside a record, or the file is faulty: the whole of it tells which.
    return collect([source.decode(list_of(record))])


def _is_wrapped(source: Source) -> bool:
    return isinstance(source.value, dict) or source.head.startswith(b"{")


def _decode_in_slices(source: Source, decoder: "msgspec.json.Decoder[list[Any]]") -> Iterator[list[Any]]:
    """Decode a few thousand records at a time, which stay in the processor's cache and are then freed."""
    data = source.data
    spans, start = [], 0
    while cut := _BETWEEN_RECORDS.search(data, start + _SLICE_BYTES):
        spans.append((start, cut.start() + 1))
        start = cut.end() - 1
    view = memoryview(data)
    for begin, end in track([*spans, (start, len(data))], "Reading predictions"):
        yield decoder.decode(b"".join((b"[" * (begin > 0), view[begin:end], b"]" * (end < len(data)))))


def _collect(name: str, slices: Iterable[Sequence[Any]], *, masks: bool, keypoint_length: int | None) -> Predictions:
    where = RecordNamer(f"{name} record")
    images: list[int | str] = []
    labels: list[int | str] = []
    segmentations: list[Any] = []
    scores, boxes, present, keypoints = [], [], [], []
    for records in slices:

        def where_in_slice(row: int, first: int = len(images)) -> str:
            return where(first + row)

        images += [record.image for record in records]
        labels += [record.label for record in records]
        scores.append(np.array([record.score for record in records], dtype=np.float64))
        table, has_box = box_column(records, where_in_slice)
        boxes.append(table)
        present.append(has_box)
        if masks:
            segmentations += [record.segmentation for record in records]
        if keypoint_length:
            keypoints.append(keypoint_column([record.keypoints for record in records], keypoint_length, where_in_slice))
    has_box = np.concatenate(present)
    return Predictions(
        source=name,
        where=where,
        images=Keys.of(images),
        classes=Keys.of(labels),
        scores=np.concatenate(scores),
        boxes=np.concatenate(boxes) if has_box.any() or not images else None,
        has_box=has_box if has_box.any() and not has_box.all() else None,
        segmentations=segmentations if masks else None,
        keypoints=np.concatenate(keypoints) if keypoints else None,
    )


def _read_array(source: Source) -> Predictions:
    """Rows of image id, x, y, width, height, score, category id."""
    where = RecordNamer(f"{source.name} row")
    if source.value.dtype.kind not in "fiu" or (source.value.size and source.value.shape[1:] != (7,)):
        raise InputError(
            f"{source.name} must be numbers, in rows of image id, x, y, width, height, score, category id."
        )
    table = source.value.reshape(-1, 7)
    ids = table[:, ::6]
    with np.errstate(invalid="ignore"):
        whole = ids.astype(np.int64)
    for row in np.nonzero(whole != ids)[0][:1].tolist():
        raise InputError(f"{where(row)}: the image id and category id {ids[row].tolist()} must be whole numbers.")
    return Predictions(
        source=source.name,
        where=where,
        images=Keys.of(whole[:, 0].copy()),
        classes=Keys.of(whole[:, 1].copy()),
        scores=table[:, 5].astype(np.float64),
        boxes=table[:, 1:5].astype(np.float64),
    )
