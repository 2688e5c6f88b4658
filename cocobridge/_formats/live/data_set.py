"""Build `raw.Annotations` from one `Target` per image, which is how libraries hold a data set."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any

import numpy as np

from cocobridge._formats.annotations.numbering import image_fields, named_class_fields, numbered_class_fields
from cocobridge._formats.io.lists import given_names
from cocobridge._formats.live.targets import Target, check_padding, read_targets
from cocobridge._formats.live.tensors import to_numpy
from cocobridge._formats.predictions.repeats import counts, repeats
from cocobridge._formats.raw import Annotations, ImageEntry, Keys, Predictions
from cocobridge._formats.shapes.masks import Rle
from cocobridge._model.arrays import Floats
from cocobridge._model.attributes import Attributes
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions


def read_data_set(
    source: str,
    values: Iterable[Any],
    unpack: Callable[[Any], Target],
    options: InputOptions,
    class_names: Sequence[str] = (),
) -> Annotations:
    """A class number is its own id, so that it means the same in the output of a model trained on the data set."""
    objects, fields, targets = read_targets(source, values, unpack, options)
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
    records = []
    for target, count in zip(targets, counts(objects).tolist(), strict=True):
        columns = _per_object(target.columns, count)
        records += [{name: column[row] for name, column in columns.items()} for row in range(count)]
    return annotations_of(
        objects,
        fields,
        images,
        **_class_fields(objects, class_names, given_names(options)),
        attributes=Attributes.of(records),
        image_attributes=Attributes.of(_plain(target.about) for target in targets),
        in_order=True,
        warnings=check_padding(target.padding for target in targets),
    )


def annotations_of(objects: Predictions, fields: Floats, images: Sequence[ImageEntry], **more: Any) -> Annotations:
    """`fields` are `targets.FIELDS`. An image of unknown size takes that of its masks."""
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
        **more,
    )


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


def _per_object(columns: Mapping[str, Any], count: int) -> dict[str, list[Any]]:
    """Keep the columns that have a value for each object, as Python's own values."""
    kept = {}
    for name, column in columns.items():
        with suppress(TypeError):  # A tensor of one number has no length.
            if isinstance(column, Sized) and not isinstance(column, Mapping) and len(column) == count:
                if isinstance(column, list | tuple):
                    kept[name] = [each.item() if isinstance(each, np.generic) else each for each in column]
                elif (values := to_numpy(column)).ndim == 1:
                    kept[name] = values.tolist()
    return kept


def _plain(about: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what is no attribute, such as pixels or an embedding."""
    values = {name: value.item() if isinstance(value, np.generic) else value for name, value in about.items()}
    return {
        name: _plain(value) if isinstance(value, dict) else value
        for name, value in values.items()
        if isinstance(value, str | int | float | dict)
        or (isinstance(value, list) and all(isinstance(each, str) for each in value))
    }
