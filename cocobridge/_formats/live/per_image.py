"""Build `raw.Predictions` from one set of arrays per image, which is how every model answers."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from cocobridge._formats.live.tensors import to_floats, to_numpy, to_segmentation
from cocobridge._formats.raw import Keys, Predictions
from cocobridge._model.arrays import Floats, Ints, offsets
from cocobridge._model.columns import Key
from cocobridge._model.errors import InputError, InputWarning, excerpt
from cocobridge._model.options import InputOptions, LabelRule


@dataclass(frozen=True, kw_only=True)
class Output:
    """One image's detections, as tensors, arrays or lists, in pixels of the original image."""

    scores: Any = ()
    labels: Any = ()
    """Numbers, or class names."""
    boxes_xyxy: Any = None
    masks: Iterable[Any] | None = None
    """Dense masks or RLE. They are visited one at a time, and only if they are needed."""
    polygons: Sequence[Any] | None = None
    keypoints: Any = None
    names: Mapping[int, str] | None = None
    row_names: Any = None
    """Each detection's class name, where the framework has no table of them."""
    image_name: Any = None
    image_id: Any = None


@dataclass(frozen=True)
class _Image:
    """An `Output`, checked and compact."""

    name: Key | None
    id: Key | None
    scores: Floats
    labels: list[Key]
    boxes_xyxy: Floats | None
    segmentations: list[Any] | None
    keypoints: Floats | None


@dataclass(frozen=True)
class DetectionNamer:
    source: str
    images: Sequence[Key | None]
    starts: Ints

    def __call__(self, row: int) -> str:
        image = int(np.searchsorted(self.starts, row, side="right")) - 1
        return f"{_place(self.source, image, self.images[image])} detection {row - self.starts[image] + 1}"


def read_outputs(
    source: str,
    entries: Iterable[tuple[Any, Any]],
    unpack: Callable[[Any], Output],
    options: InputOptions,
    labels: LabelRule,
) -> Predictions:
    """Unpack each entry's value. An entry's key, unless None, names its image in place of what the value says."""
    images: list[_Image] = []
    names: dict[int, str] = {}
    for position, (key, value) in enumerate(entries):
        try:
            output = Output() if isinstance(value, list) and not value else unpack(value)
            if key is not None:
                output = replace(output, image_name=None, image_id=key)
            images.append(_compact(output, options))
            _add_names(names, output, images[-1].labels)
        except InputError as error:
            raise InputError(f"{_place(source, position, key)}: {error}") from error
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{_place(source, position, key)}: {excerpt(value)} is not one image's detections in this format "
                f"({type(error).__name__}: {error}). Give every image's output as the framework returned it."
            ) from error
    return replace(_join(source, images), labels=labels, names=names or None)


def to_key(value: Any) -> Key | None:
    """Take an image's id or name, which may be a path, or a tensor of one number."""
    if value is None or type(value) in (int, str):
        return value  # type: ignore[no-any-return]
    return os.fsdecode(value) if isinstance(value, os.PathLike) else _keys(value, 1, "image id")[0]


def _place(source: str, position: int, key: Any) -> str:
    return f"{source} image {position + 1}" + ("" if key is None else f" ({excerpt(key)})")


def _compact(output: Output, options: InputOptions) -> _Image:
    if output.scores is None:
        raise InputError("there are no scores. Give each detection its confidence.")
    scores = _numbers(output.scores, "scores").ravel()
    count = len(scores)
    boxes = None if output.boxes_xyxy is None else _shaped(output.boxes_xyxy, (count, 4), "boxes")
    segmentations = keypoints = None
    if options.wants("masks") or boxes is None:
        segmentations = _segmentations(output, count)
    if (options.wants("keypoints") or boxes is None) and output.keypoints is not None and count:
        keypoints = _keypoints(output.keypoints, count)
    labels = _keys(output.labels, count, "labels")
    return _Image(to_key(output.image_name), to_key(output.image_id), scores, labels, boxes, segmentations, keypoints)


def _numbers(values: Any, what: str) -> Floats:
    try:
        return to_floats(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"the {what} {excerpt(values)} are not an array of numbers. Export them again.") from error


def _shaped(values: Any, shape: tuple[int, ...], what: str) -> Floats:
    array = _numbers(values, what)
    if array.shape != shape and (array.size or shape[0]):
        raise InputError(
            f"the {what} have the shape {array.shape}, but its {shape[0]} scores need {shape}. Give one row per score."
        )
    return array.reshape(shape)


def _keys(values: Any, count: int, what: str) -> list[Key]:
    """Return whole numbers, which may have been stored as floats, or text."""
    array = to_numpy(values).ravel()
    keys = [int(key) if isinstance(key, float) and key.is_integer() else key for key in array.tolist()]
    if len(keys) != count or not all(isinstance(key, int | str) for key in keys):
        raise InputError(f"the {what} {excerpt(values)} must be {count} whole numbers or names. Export them again.")
    return keys


def _segmentations(output: Output, count: int) -> list[Any] | None:
    found = output.polygons if output.masks is None else [to_segmentation(mask) for mask in output.masks]
    if found is not None and len(found) != count:
        raise InputError(f"there are {len(found)} masks for {count} scores. Give one mask per detection.")
    return None if found is None else list(found)


def _keypoints(values: Any, count: int) -> Floats:
    """Keypoints without a third number count as visible."""
    points = _numbers(values, "keypoints")
    if points.ndim == 3 and points.shape[2] == 2:
        points = np.dstack([points, np.ones(points.shape[:2])])
    elif points.ndim == 2 and points.shape[1] % 3 == 0:
        points = points.reshape(len(points), -1, 3)
    return _shaped(points, (count, max(points.size // (3 * count), 1), 3), "keypoints")


def _add_names(names: dict[int, str], output: Output, labels: list[Key]) -> None:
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


def _join(source: str, images: list[_Image]) -> Predictions:
    counts = np.array([len(image.scores) for image in images], dtype=np.int64)
    keys, images_by, ids = _identify(images)
    where = DetectionNamer(source, [None] * len(keys) if images_by == "position" else keys, offsets(counts))
    filled = [image for image in images if len(image.scores)]
    has_box = np.repeat(np.array([image.boxes_xyxy is not None for image in images], dtype=bool), counts)
    boxes = [np.zeros((len(image.scores), 4)) if image.boxes_xyxy is None else image.boxes_xyxy for image in filled]
    segmentations = None
    if any(image.segmentations for image in filled):
        segmentations = [shape for image in filled for shape in image.segmentations or [None] * len(image.scores)]
    return Predictions(
        source=source,
        where=where,
        images=Keys(keys, np.repeat(np.arange(len(keys)), counts)),
        images_by=images_by,
        image_ids=ids,
        classes=Keys.of([label for image in filled for label in image.labels]),
        scores=np.concatenate([np.empty(0), *(image.scores for image in filled)]),
        boxes=np.concatenate([np.empty((0, 4)), *boxes]) if has_box.any() or not filled else None,
        has_box=has_box if has_box.any() and not has_box.all() else None,
        box_format="xyxy",
        segmentations=segmentations,
        keypoints=_join_keypoints(filled, where),
        warnings=_repeated(source, keys, images),
    )


def _identify(images: list[_Image]) -> tuple[list[Key], Literal["id", "name", "position"], list[Key] | None]:
    """Prefer file names, which mean the same in every ground truth. Ids that are all equal are placeholders."""
    names = [image.name for image in images if image.name is not None]
    ids = [image.id for image in images if image.id is not None]
    has_ids = len(ids) == len(images) and (len(ids) < 2 or len(set(ids)) > 1)
    if images and len(names) == len(images):
        return names, "name", ids if has_ids else None
    return (ids, "id", None) if has_ids else (list(range(len(images))), "position", None)


def _join_keypoints(filled: list[_Image], where: DetectionNamer) -> Floats | None:
    row, points = 0, [image.keypoints for image in filled if image.keypoints is not None]
    for image in filled if points else ():
        if image.keypoints is None or image.keypoints.shape[1] != points[0].shape[1]:
            raise InputError(
                f"{where(row)} lacks the {points[0].shape[1]} keypoints that others have. Use one skeleton throughout."
            )
        row += len(image.scores)
    return np.concatenate(points) if points else None


def _repeated(source: str, keys: list[Key], images: list[_Image]) -> tuple[InputWarning, ...]:
    """Exact copies are a sampler's, which the checks report. Others may be frames or arrays that share a name."""
    versions = Counter(
        key for key, _ in {(key, image.scores.tobytes()) for key, image in zip(keys, images, strict=True)}
    )
    for key, count in versions.most_common(1):
        if count > 1:
            message = (
                f"{source} has {count} different outputs for image {key!r}, and all are scored on it. If they are of "
                "different images, give a dict from each image's id or file name to its output."
            )
            return (InputWarning("image-repeated", message),)
    return ()
