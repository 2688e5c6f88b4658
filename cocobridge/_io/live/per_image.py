"""One image's detections as a model returns them, checked and copied into `raw.Predictions`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, counted, excerpt
from cocobridge._core.options import Angles, InputOptions, IouType
from cocobridge._io.live.tensors import to_floats, to_numpy, to_segmentations
from cocobridge._io.raw import Keys, Predictions


@dataclass(kw_only=True, slots=True)
class Output:
    """One image's detections, as tensors, arrays or lists, in pixels of the original image."""

    scores: Any = ()
    labels: Any = ()
    """Numbers, or class names."""
    boxes_xyxy: Any = None
    rotated: Any = None
    """In place of those: x and y of four corners; or with `angles`, the centre, the size and an angle."""
    angles: Angles | None = None
    masks: Iterable[Any] | None = None
    """Dense masks or RLE. They are visited once, and only if they are needed."""
    polygons: Sequence[Any] | None = None
    keypoints: Any = None
    names: Mapping[int, str] | None = None
    row_names: Any = None
    """Each detection's class name, where the framework has no table of them."""
    image_name: Any = None
    image_id: Any = None

    @staticmethod
    def of_dict(found: Mapping[str, Any], **more: Any) -> "Output":
        """Take the keys that torchvision's models and targets share."""
        return Output(
            labels=found["labels"],
            boxes_xyxy=found.get("boxes"),
            masks=found.get("masks"),
            keypoints=found.get("keypoints"),
            image_name=found.get("file_name"),
            image_id=found.get("image_id"),
            **more,
        )

    @staticmethod
    def of_supervision(found: Any, **more: Any) -> "Output":
        """Take what supervision's `Detections` hold both as predictions and as targets."""
        if not len(found.xyxy):
            return Output()
        names = found.data.get("class_name")
        if found.class_id is None and names is None:
            raise InputError("there are no classes. Set class_id, or data['class_name'].")
        labels = names if found.class_id is None else found.class_id
        return Output(labels=labels, row_names=names, boxes_xyxy=found.xyxy, masks=found.mask, **more)


def to_key(value: Any) -> Key | None:
    """Take an image's id or name, which may be a path, or a tensor of one number."""
    if value is None or type(value) in (int, str):
        return value  # type: ignore[no-any-return]
    return os.fsdecode(value) if isinstance(value, os.PathLike) else _keys(value, 1, "image id")[0]


def box_fields(boxes: Any, angles: Angles) -> dict[str, Any]:
    """Return the fields of `Output` for a framework that keeps upright and rotated boxes in one place."""
    table = None if boxes is None else _numbers(boxes, "boxes")
    if table is None or table.shape[1:] not in ((5,), (8,)):
        return {"boxes_xyxy": table}
    return {"rotated": table, "angles": angles if table.shape[1] == 5 else None}


class Columns(NamedTuple):
    """One image's detections, checked and copied."""

    scores: Floats
    labels: Ints | list[Key]
    boxes: Floats | None
    angles: Angles | None
    segmentations: list[Any] | None
    keypoints: Floats | None
    names: dict[int, str]
    unread: tuple[IouType, ...]

    @property
    def layout(self) -> tuple[object, ...]:
        """Equal for the images that `as_predictions` can take together."""
        return (
            len(self.scores) > 0,
            type(self.labels),
            self.boxes is not None and self.boxes.shape[1],
            self.angles,
            self.segmentations is None,
            self.keypoints is not None and self.keypoints.shape[1],
            self.names,
        )


def read_output(output: Output, options: InputOptions) -> Columns:
    if output.scores is None:
        raise InputError("there are no scores. Give each detection its confidence.")
    scores = _numbers(output.scores, "scores").ravel()
    count = len(scores)
    boxes = _boxes(output, count, options)
    segmentations = keypoints = None
    unread: tuple[IouType, ...] = ()
    if output.masks is not None or output.polygons is not None:
        unread += ("segm",)
        if options.wants("masks") or boxes is None:
            segmentations = _segmentations(output, count)
    if output.keypoints is not None:
        unread += ("keypoints",)
        if (options.wants("keypoints") or boxes is None) and count:
            keypoints = _keypoints(output.keypoints, count)
    labels = _labels(output.labels, count)
    return Columns(scores, labels, boxes, output.angles, segmentations, keypoints, _names(output, labels), unread)


def as_predictions(images: Sequence[Columns], source: str, keys: Sequence[Key], **more: Any) -> Predictions:
    """Join images of one layout, each of which has one of the `keys`."""
    first = images[0]
    scores, labels, boxes, _, segmentations, keypoints, *_ = zip(*images, strict=True)
    with np.errstate(invalid="ignore"):  # A signalling NaN is refused later, with its record.
        joined: dict[str, Any] = {
            name: None if parts[0] is None else np.concatenate(parts, dtype=np.float64)
            for name, parts in (("scores", scores), ("boxes", boxes), ("keypoints", keypoints))
        }
    listed = list(chain(*labels)) if isinstance(first.labels, list) else np.concatenate(labels)
    return Predictions(
        source=source,
        images=Keys(keys, np.arange(len(images)).repeat(list(map(len, scores)))),
        classes=Keys.of(listed),
        names=first.names or None,
        unread=first.unread,
        box_format="cxcywh" if first.boxes is not None and first.boxes.shape[1] == 5 else "xyxy",
        angles=first.angles,
        segmentations=None if first.segmentations is None else list(chain(*segmentations)),
        **joined,
        **more,
    )


def _boxes(output: Output, count: int, options: InputOptions) -> Floats | None:
    """Plain arrays are rotated boxes only if those are asked for, since a fifth number could as well be a score."""
    given = output.boxes_xyxy if output.rotated is None else output.rotated
    if given is None:
        return None
    table = _numbers(given, "boxes")
    if output.rotated is None and table.shape == (count, 4):
        return table
    shape, table = table.shape, table.reshape(-1, 8) if table.shape[1:] == (4, 2) else table
    if output.rotated is not None:
        return _shaped(table, (count, 5 if output.angles else 8), "rotated boxes")
    if not count or table.shape[1:] not in ((5,), (8,)):
        return _shaped(table, (count, 4), "boxes")
    if options.shape != "rotated boxes":
        raise InputError(
            f"the boxes have the shape {shape}. Give four numbers a box, or for rotated boxes pass "
            f"{flag(iou_type='obb')}.",
            fix={"iou_type": "obb"},
        )
    return _shaped(table, (count, table.shape[1]), "rotated boxes")


def _numbers(values: Any, what: str) -> Floats:
    """Return a copy. Floats keep their precision until the images are joined, which converts them all at once."""
    try:
        array = to_numpy(values)
        return array.copy() if array.dtype.char in "fd" else to_floats(array)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the {what} {excerpt(values)} are not an array of numbers. Export them again.") from error


def _shaped(values: Any, shape: tuple[int, ...], what: str) -> Floats:
    array = _numbers(values, what)
    if array.shape != shape and (array.size or shape[0]):
        raise InputError(
            f"the {what} have the shape {array.shape}, but "
            f"{counted(shape[0], 'score needs', 'scores need')} {shape}. Give one row per score."
        )
    return array.reshape(shape)


def _labels(values: Any, count: int) -> Ints | list[Key]:
    array = to_numpy(values)
    if array.size == count and (array.dtype.kind == "i" or array.dtype == np.uint8):
        return array.astype(np.int64).ravel()
    return _keys(values, count, "labels")


def _keys(values: Any, count: int, what: str) -> list[Key]:
    """Return whole numbers, which may have been stored as floats, or text."""
    array = to_numpy(values).ravel()
    keys = [int(key) if isinstance(key, float) and key.is_integer() else key for key in array.tolist()]
    if len(keys) != count or not all(isinstance(key, int | str) for key in keys):
        raise InputError(
            f"the {what} {excerpt(values)} must be whole numbers or names, {count} in all. Export them again."
        )
    return keys


def _segmentations(output: Output, count: int) -> list[Any] | None:
    found = output.polygons if output.masks is None else to_segmentations(output.masks)
    if found is not None and len(found) != count:
        raise InputError(
            f"it has {counted(len(found), 'mask')} for {counted(count, 'score')}. Give one mask per detection."
        )
    return None if found is None else list(found)


def _keypoints(values: Any, count: int) -> Floats:
    """Keypoints without a third number count as visible."""
    points = _numbers(values, "keypoints")
    if points.ndim == 3 and points.shape[2] == 2:
        points = np.dstack([points, np.ones(points.shape[:2])])
    elif points.ndim == 2 and points.shape[1] % 3 == 0:
        points = points.reshape(len(points), -1, 3)
    return _shaped(points, (count, max(points.size // (3 * count), 1), 3), "keypoints")


def _names(output: Output, given: Ints | list[Key]) -> dict[int, str]:
    names: dict[int, str] = {}
    if output.row_names is None and not output.names:
        return names
    labels = given if isinstance(given, list) else given.tolist()
    if output.row_names is not None:
        pairs = set(zip(labels, _keys(output.row_names, len(labels), "class names"), strict=True))
    else:
        used = set(labels)
        pairs = {(label, name) for label, name in (output.names or {}).items() if label in used}
    for label, name in pairs:
        if isinstance(label, int) and names.setdefault(label, str(name)) != str(name):
            raise InputError(
                f"class {label} is called both {names[label]!r} and {name!r}. Score each model's detections apart."
            )
    return names
