"""Ground truth as libraries hold it: for each image a dict of tensors, a processor's labels, or `Detections`."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.attributes import Attributes, Objects, columns_of
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.shapes.masks import stretch
from cocobridge._io.annotations.numbering import image_fields, named_class_fields, numbered_class_fields
from cocobridge._io.files.lists import given_names
from cocobridge._io.formats.concatenation import repeats
from cocobridge._io.live.outputs import has, read_outputs
from cocobridge._io.live.per_image import Output, to_key
from cocobridge._io.live.tensors import to_floats, to_numpy, to_segmentation
from cocobridge._io.raw import Annotations, ImageEntry, Keys, Predictions
from cocobridge._io.shapes.masks import Rle

FIELDS = {"area": np.nan, "iscrowd": 0, "difficult": 0}
"""The columns that bear on the score, and their value where there is none."""

CLASS_LISTS = ("neg_category_ids", "pos_category_ids", "not_exhaustive_category_ids")
"""These are of the image, even where they are as long as its list of objects."""

_KNOWN = {"labels", "boxes", "masks", "keypoints", "image_id", "file_name", "size", "orig_size", "width", "height"}
_EMPTY = {"labels": ()}
_ONE, _UNSTATED = np.ones(1), np.array([list(FIELDS.values())])


@dataclass(slots=True)
class Target:
    objects: Output
    """Without scores."""
    columns: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else is known of each object."""
    about: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else is known of the image."""
    size_wh: tuple[float, float] = (0, 0)
    padding: float = 0
    """The log of the odds that the image was padded, and not stretched, to the frame that its boxes are in."""
    fields: Any = None
    """Objects by `FIELDS`, once `read_targets` has read them."""


def is_target(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return has(value, "xyxy", "class_id", "data")
    return has(value, "class_labels", "boxes") or has(value, "labels", "boxes") or has(value, "labels", "masks")


def to_target(value: Any) -> Target:
    if not isinstance(value, Mapping):
        return _from_detections(value)
    if "class_labels" in value:
        return _from_processor(value)
    if not (further := {name: each for name, each in value.items() if name not in _KNOWN}):
        return Target(Output.of_dict(value))
    about = {name: each for name, each in further.items() if _is_of_image(name, each)}
    return Target(Output.of_dict(value), {name: each for name, each in further.items() if name not in about}, about)


def _is_of_image(name: str, value: Any) -> bool:
    single = isinstance(value, str | int | float | dict) or getattr(value, "ndim", None) == 0
    return name in CLASS_LISTS or (single and name not in FIELDS)


def read_targets(
    source: str, values: Iterable[Any], unpack: Callable[[Any], Target], options: InputOptions
) -> tuple[Predictions, list[Target]]:
    """Return the objects, read like detections; and a copy of each target without its shapes, and without a tensor."""
    targets = []

    def output(value: Any) -> Output:
        target = unpack(value)
        count = to_numpy(target.objects.labels).size
        fields, columns = _fields(target.columns, count), _per_object(target.columns, count)
        image = Output(image_id=to_key(target.objects.image_id))
        targets.append(Target(image, columns, _plain(target.about), target.size_wh, target.padding, fields))
        target.objects.scores = _ONE.repeat(count)
        return target.objects

    # `read_outputs` would pass over an empty list, which is an image without objects.
    entries = ((None, _EMPTY if isinstance(value, list) and not value else value) for value in values)
    return read_outputs(source, entries, output, options, "ids", noun="object"), targets


def check_padding(targets: Iterable[Target]) -> tuple[Finding, ...]:
    if sum(target.padding for target in targets) < np.log(1000):
        return ()
    message = (
        "The processor's labels look padded: their objects keep to the top left of 'size'. The padding is stretched to "
        "'orig_size' with them, as post_process_object_detection does. So they do not fit boxes in true pixels, and "
        "there are no metrics by object size. Give the original annotations as ground truth, or pass do_pad=False."
    )
    return (Finding("padded-labels", message),)


def coco_shapes(segmentations: Iterable[Any]) -> list[Any]:
    """Take COCO's `segmentation` of each object: polygons, or an RLE dict."""
    return [to_segmentation(each) if isinstance(each, Mapping) else each or None for each in segmentations]


def _fields(columns: Mapping[str, Any], count: int) -> Floats:
    table = _UNSTATED.repeat(count, axis=0)
    for column, (name, otherwise) in enumerate(FIELDS.items() if columns else ()):
        if columns.get(name) is not None:
            values = to_floats(columns[name]).ravel()
            if len(values) != count:
                raise InputError(
                    f"the target has {counted(count, 'label')}, but {len(values)} of '{name}'. Give one per object."
                )
            table[:, column] = np.where(np.isnan(values), otherwise, values)
    return table


def _per_object(columns: Mapping[str, Any], count: int) -> dict[str, list[Any]]:
    """Keep the columns that have a value for each object."""
    kept = {}
    for name, column in columns.items():
        with suppress(TypeError):  # A tensor of one number has no length.
            if isinstance(column, Sized) and not isinstance(column, Mapping) and len(column) == count:
                if isinstance(column, list | tuple):
                    kept[name] = list(map(_plain_value, column))
                elif (values := to_numpy(column)).ndim == 1:
                    kept[name] = values.tolist()
    return kept


def _plain(about: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: to_numpy(value).ravel().tolist() if name in CLASS_LISTS and value is not None else _plain_value(value)
        for name, value in about.items()
    }


def _plain_value(value: Any) -> Any:
    """Return a copy, or None for what is no attribute, such as pixels or an embedding."""
    if getattr(value, "ndim", None) == 0:
        value = to_numpy(value).item()
    if isinstance(value, dict):
        return _plain(value)
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return list(value)
    return value if isinstance(value, str | int | float) else None


def _from_detections(found: Any) -> Target:
    """supervision keeps COCO's own polygons, and the corners of rotated boxes, among `data`."""
    about = dict(getattr(found, "metadata", None) or {})
    if not len(found.xyxy):
        return Target(Output(), about=about)
    columns = dict(found.data) | {"tracker_id": getattr(found, "tracker_id", None)}
    _, shapes, corners = (columns.pop(key, None) for key in ("class_name", "coco_raw_segmentation", "xyxyxyxy"))
    if corners is not None:
        shapes = to_floats(corners).reshape(-1, 1, 8).tolist()
    objects = Output.of_supervision(found, polygons=None if shapes is None else coco_shapes(shapes))
    return Target(objects, columns, about)


def _from_processor(labels: Mapping[str, Any]) -> Target:
    """Stretch what the network saw to `orig_size`, as `post_process_object_detection` does with its predictions.

    A box is its centre and sides in fractions; without `do_convert_annotations`, its corners in pixels of `size`.
    """
    if "orig_size" not in labels:
        raise InputError("these labels have no 'orig_size'. Give them as the image processor returned them.")
    height, width = to_numpy(labels["orig_size"]).astype(int).ravel().tolist()
    seen_wh = to_floats(labels.get("size", (height, width))).ravel()[::-1]
    boxes = to_floats(labels["boxes"]).reshape(-1, 4)
    if boxes.max(initial=0) > 2:
        fractions = boxes / np.tile(seen_wh, 2)
    else:
        fractions = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    objects = Output(
        labels=labels["class_labels"],
        boxes_xyxy=fractions * (width, height, width, height),
        masks=(stretch(to_numpy(mask), (height, width)) for mask in labels["masks"]) if "masks" in labels else None,
        image_id=labels.get("image_id"),
    )
    columns = {"iscrowd": labels.get("iscrowd")}
    if "area" in labels:
        columns["area"] = to_floats(labels["area"]) * width * height / seen_wh.prod()
    return Target(objects, columns, size_wh=(width, height), padding=_padding(fractions, seen_wh / (width, height)))


def _padding(fractions_xyxy: Floats, scale: Floats) -> float:
    """A padded image lies in the top left corner. A box beyond that rules padding out; others may be luck."""
    filled = scale.min() / scale
    if (fractions_xyxy[:, 2:] > filled + 0.01).any():
        return -np.inf
    witnesses = min(len(fractions_xyxy), 3)  # The objects of one image tend to lie together.
    return float(-np.log(filled.prod())) * witnesses if filled.min() < 0.95 else 0


def read_data_set(
    source: str,
    values: Iterable[Any],
    unpack: Callable[[Any], Target],
    options: InputOptions,
    class_names: Sequence[str] = (),
) -> Annotations:
    """A class number is its own id, so that it means the same in the output of a model trained on the data set."""
    objects, targets = read_targets(source, values, unpack, options)
    keys = objects.image_ids or objects.images.values
    if repeated := next(repeats(keys, objects), None):
        slot, earlier, _ = repeated
        raise InputError(
            f"{source}: images {earlier + 1} and {slot + 1} are both {keys[slot]!r}. Give each its own id or name."
        )
    named = objects.images_by == "name" or (objects.images_by == "id" and any(isinstance(key, str) for key in keys))
    images = [
        ImageEntry(key, str(name) if named else "", *target.size_wh)
        for key, name, target in zip(keys, objects.images.values, targets, strict=True)
    ]
    if objects.images_by == "name" and not objects.image_ids:
        images = image_fields(images, ())["image_list"]
    classes = _class_fields(objects, class_names, given_names(options))
    return annotations_of(objects, targets, images, **classes, in_order=True, findings=check_padding(targets))


def annotations_of(
    objects: Predictions, targets: Sequence[Target], images: Sequence[ImageEntry], **more: Any
) -> Annotations:
    """An image of unknown size takes that of its masks."""
    fields = np.concatenate([np.empty((0, len(FIELDS))), *(target.fields for target in targets)])
    masks = zip(objects.images.index.tolist(), objects.segmentations or (), strict=False)
    sizes_wh = {image: mask.size[::-1] for image, mask in masks if isinstance(mask, Rle)}
    shared = ("source", "where", "boxes", "has_box", "box_format", "angles", "segmentations", "keypoints")
    return Annotations(
        **{name: getattr(objects, name) for name in shared},
        images=Keys([entry.id for entry in images], objects.images.index),
        image_list=[
            entry if entry.width else ImageEntry(*entry[:2], *sizes_wh.get(image, ()))
            for image, entry in enumerate(images)
        ],
        area=fields[:, 0],
        crowd=fields[:, 1] != 0,
        difficult=fields[:, 2] != 0,
        attributes=Attributes(partial(_object_columns, targets)),
        image_attributes=Attributes.of(target.about for target in targets),
        **more,
    )


def _object_columns(targets: Sequence[Target]) -> dict[str, Objects]:
    if not any(target.columns for target in targets):
        return {}
    rows = ((target.columns, row) for target in targets for row in range(len(target.fields)))
    return columns_of([{name: column[row] for name, column in columns.items()} for columns, row in rows])


def _class_fields(objects: Predictions, own: Sequence[str], given: Mapping[int, str] | None) -> dict[str, Any]:
    labels: list[Any] = [objects.classes.values[slot] for slot in objects.classes.index.tolist()]
    if any(isinstance(label, str) for label in objects.classes.values):
        fields = named_class_fields(list(map(str, labels)), own, given)
    else:
        names = dict(enumerate(own)) or given
        if not names and objects.names:
            names = {label: objects.names.get(label, str(label)) for label in set(labels)}
        fields = numbered_class_fields(labels, names, objects.where)
    classes = Keys([key - 1 for key in fields["classes"].values], fields["classes"].index)
    return {"class_list": [(key - 1, name) for key, name in fields["class_list"]], "classes": classes}
