"""COCO results: a list of records, the same list as a data set's `annotations`, or pycocotools' N x 7 array."""

import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from types import GenericAlias
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError
from cocobridge._core.options import InputOptions, IouType
from cocobridge._core.places import RecordNamer
from cocobridge._io.files.record_stream import Span, float_columns, read_spans, stacked
from cocobridge._io.files.source import Source
from cocobridge._io.live.outputs import entries, preview
from cocobridge._io.raw import Keys, Predictions
from cocobridge._io.shapes.coco_records import BoxField, box_column, keypoint_column, length_of, rotated_field
from cocobridge._io.shapes.masks import Segmentation, checked_early, joined
from cocobridge._io.shapes.rotated import scored_upright

_EMPTY_LIST = re.compile(rb"\[\s*\]\s*")


def recognises(source: Source) -> bool:
    if isinstance(source.value, np.ndarray):
        return source.value.size == 0 or source.value.shape[1:] == (7,)
    if _is_wrapped(source):
        return "annotations" in source.json
    first = next(iter(listed), None) if isinstance(listed := _unlisted(source), list) else source.first_item
    if first is None:
        return bool(_EMPTY_LIST.fullmatch(source.head)) or (isinstance(source.value, list) and not source.value)
    return isinstance(first, dict) and "image_id" in first and not first.keys().isdisjoint(("category_id", "score"))


def read(source: Source, options: InputOptions) -> Predictions:
    if isinstance(source.value, np.ndarray):
        return _read_array(source)
    if isinstance(_unlisted(source), list):
        records = entries(source, lambda value: isinstance(value, dict))
        source = Source([record for _, record in records], source.name)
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
        raise InputError(f"{source.place(0)} has no 'score'. Export each detection with its confidence.{swapped}")
    rotated = rotated_field(first)
    # An upright box beside a rotated one is what pycocotools scores.
    beside = length_of(first.get("bbox")) == 4 and options.shape not in (None, "rotated boxes")
    box = rotated if rotated and not beside else BoxField()
    names = {"image": image_key, "label": class_key, "bbox": box.key}
    predictions = _read_shapes(source, options, first, names, box)
    findings = (scored_upright(source.name),) if rotated and beside and options.shape == "boxes" else ()
    fields: dict[IouType, str] = {"segm": "segmentation", "keypoints": "keypoints"}
    unread = tuple(name for name, field in fields.items() if first.get(field))
    return replace(predictions, **box.layout, has_unread_angles=bool(findings), unread=unread, findings=findings)


def _read_shapes(
    source: Source, options: InputOptions, first: dict[str, Any], names: dict[str, str], box: BoxField
) -> Predictions:
    boxes = length_of(first.get(box.key)) > 0
    masks = options.shape == "masks" or ((options.wants("masks") or not boxes) and "segmentation" in first)
    keypoints = length_of(first.get("keypoints")) if options.wants("keypoints") or not boxes else 0

    layout = _Layout(source.name, names, box, masks, keypoints)
    if _is_wrapped(source):
        results = source.decode(msgspec.defstruct("Results", [("annotations", layout.records)]))
        return _with_own_names(layout.predictions(layout.columns(results.annotations)), source.json)
    # Try the fastest reader first. Each later one accepts more files, and only the last explains an error.
    if source.is_file:
        if not masks and keypoints % 3 == 0 and (boxes or keypoints):
            with suppress(ValueError, RecursionError):
                return _read_numbers(source, names, boxes=box.width if boxes else 0, keypoint_length=keypoints)
        with suppress(ValueError, RecursionError):
            return layout.predictions(_Columns.joined(read_spans(source, layout.read)))
    return layout.predictions(layout.columns(source.decode(layout.records)))


def _unlisted(source: Source) -> Any:
    """Return the start of what a pickle or a generator holds, and None for any other source."""
    return preview(source) if source.is_pickle or isinstance(source.value, Iterator) else None


def _with_own_names(predictions: Predictions, dataset: dict[str, Any]) -> Predictions:
    """Use the names in results that were saved as a data set, whose ids may differ from the ground truth's."""

    def by_id(part: str, field: str) -> dict[Any, str]:
        listed = dataset[part] if isinstance(dataset.get(part), list) else []
        named = (each for each in listed if isinstance(each, dict) and isinstance(each.get(field), str))
        return {each["id"]: each[field] for each in named if isinstance(each.get("id"), int | str) and each[field]}

    names, files, images = by_id("categories", "name"), by_id("images", "file_name"), predictions.images
    if all(isinstance(key, int) for key in names) and names.keys() >= set(predictions.classes.values):
        predictions = replace(predictions, names=names or None)
    own = [files.get(key, "") for key in images.values]
    if all(own) and len(set(own)) == len(own):
        return replace(predictions, images=Keys(own, images.index), images_by="name", image_ids=images.values)
    return predictions


def _is_wrapped(source: Source) -> bool:
    return isinstance(source.value, dict) or source.head.startswith(b"{")


def _read_numbers(source: Source, names: dict[str, str], *, boxes: int, keypoint_length: int) -> Predictions:
    """Read the usual file, whose records are alike and all numbers, `boxes` of them in a box."""
    lists = {name: width for name, width in (("bbox", boxes), ("keypoints", keypoint_length)) if width}
    fields: list[Any] = [("image", float), ("label", float), ("score", float)]
    fields += [(name, GenericAlias(tuple, (float,) * width)) for name, width in lists.items()]
    if not boxes:
        fields.append(("bbox", None, None))
    parts = read_spans(source, partial(_numbers_in, fields, names, list(lists.values())))
    images, labels, scores, *shapes = stacked(parts)
    where = RecordNamer(f"{source.name} record")
    return Predictions(
        source=source.name,
        where=where,
        images=_whole_numbers(images[:, 0], where),
        classes=_whole_numbers(labels[:, 0], where),
        scores=scores[:, 0],
        boxes=shapes[0] if boxes else None,
        keypoints=shapes[-1].reshape(len(scores), -1, 3) if keypoint_length else None,
    )


def _numbers_in(fields: list[Any], names: dict[str, str], lengths: list[int], span: Span) -> list[NDArray[Any]]:
    record = msgspec.defstruct("Record", fields, rename=names, gc=False)
    blank, widths = record(0.0, 0.0, 0.0, *((0.0,) * length for length in lengths)), [1, 1, 1, *lengths]
    slices = span.slices(msgspec.json.Decoder(GenericAlias(list, record)))
    return float_columns(slices, blank, widths, span.size // (2 * sum(widths) + 30))


def _whole_numbers(ids: NDArray[Any], where: RecordNamer) -> Keys:
    with np.errstate(invalid="ignore"):
        whole = ids.astype(np.int64)
    exact = whole == ids
    if ids.dtype.kind == "f" and max(whole.max(initial=0), -int(whole.min(initial=0))) >= 2**53:
        exact &= np.abs(ids) < 2**53
    if not exact.all():
        row = int(exact.argmin())
        raise InputError(f"{where(row)}: the id {ids[row]} must be a whole number that a float can store exactly.")
    return Keys.of(whole)


class _Columns(NamedTuple):
    """The fields of consecutive records."""

    images: list[Key] | Ints
    labels: list[Key] | Ints
    scores: Floats
    boxes: Floats
    """Only of the records that have one."""
    has_box: Bools
    keypoints: Floats
    segmentations: Sequence[Any]

    @staticmethod
    def joined(parts: Sequence["_Columns"]) -> "_Columns":
        images, labels, *numbers, segmentations = zip(*parts, strict=True)
        scores, boxes, has_box, keypoints = map(np.concatenate, numbers)
        return _Columns(
            _joined_ids(images), _joined_ids(labels), scores, boxes, has_box, keypoints, joined(segmentations)
        )


class _Layout(NamedTuple):
    """Which fields are read from records of any kind, and under which keys."""

    source: str
    names: dict[str, str]
    box: BoxField
    masks: bool
    keypoint_length: int

    @property
    def where(self) -> RecordNamer:
        return RecordNamer(f"{self.source} record")

    @property
    def records(self) -> Any:
        fields: list[Any] = [("image", int | str), ("label", int | str), ("score", float)]
        fields.append(("bbox", tuple[float, ...] | None, None))
        if self.masks:
            fields.append(("segmentation", Segmentation, None))
        if self.keypoint_length:
            fields.append(("keypoints", tuple[float, ...], ()))
        return GenericAlias(list, msgspec.defstruct("Record", fields, rename=self.names, gc=False))

    def read(self, span: Span) -> _Columns:
        slices = map(self.columns, span.slices(msgspec.json.Decoder(self.records, strict=False)))
        return _Columns.joined([each._replace(segmentations=checked_early(each.segmentations)) for each in slices])

    def columns(self, records: Sequence[Any]) -> _Columns:
        """Convert records to columns. In an error message, records are counted from the first of these."""
        length = self.keypoint_length
        boxes, has_box = box_column([record.bbox for record in records], self.where, self.box)
        return _Columns(
            _compact([record.image for record in records]),
            _compact([record.label for record in records]),
            np.array([record.score for record in records], dtype=np.float64),
            boxes if has_box.all() else boxes[has_box],
            has_box,
            keypoint_column([record.keypoints for record in records], length, self.where) if length else np.empty(0),
            [record.segmentation for record in records] if self.masks else [],
        )

    def predictions(self, columns: _Columns) -> Predictions:
        boxes, has_box = columns.boxes, columns.has_box
        if only_some := has_box.any() and not has_box.all():
            boxes = np.full((len(has_box), boxes.shape[1]), np.nan)
            boxes[has_box] = columns.boxes
        return Predictions(
            source=self.source,
            where=self.where,
            images=Keys.of(columns.images),
            classes=Keys.of(columns.labels),
            scores=columns.scores,
            boxes=boxes if has_box.any() or not len(has_box) else None,
            has_box=has_box if only_some else None,
            segmentations=columns.segmentations if self.masks else None,
            keypoints=columns.keypoints if self.keypoint_length else None,
        )


def _compact(ids: list[Any]) -> list[Key] | Ints:
    """Ids are usually all numbers, which pass from a worker and join far quicker as an array."""
    try:
        return np.asarray(array("q", ids))
    except (TypeError, OverflowError):
        return ids


def _joined_ids(parts: Sequence[list[Key] | Ints]) -> list[Key] | Ints:
    if not any(isinstance(part, list) for part in parts):
        return np.concatenate(parts)
    return [key for part in parts for key in (part if isinstance(part, list) else part.tolist())]


def _read_array(source: Source) -> Predictions:
    """Rows of image id, x, y, width, height, score, category id."""
    where = RecordNamer(f"{source.name} row")
    if source.value.dtype.kind not in "fiu" or (source.value.size and source.value.shape[1:] != (7,)):
        raise InputError(
            f"{source.name} must be numbers, in rows of image id, x, y, width, height, score, category id."
        )
    table = source.value.reshape(-1, 7)
    return Predictions(
        source=source.name,
        where=where,
        images=_whole_numbers(table[:, 0], where),
        classes=_whole_numbers(table[:, 6], where),
        scores=table[:, 5].astype(np.float64),
        boxes=table[:, 1:5].astype(np.float64),
    )
