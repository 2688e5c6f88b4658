"""Build `raw.Annotations` from one `Target` per image, which is how libraries hold a data set."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cocobridge._formats.annotations.numbering import image_fields, named_class_fields, numbered_class_fields
from cocobridge._formats.io.lists import given_names
from cocobridge._formats.live.targets import FIELDS, Target, check_padding, read_targets
from cocobridge._formats.predictions.repeats import repeats
from cocobridge._formats.raw import Annotations, ImageEntry, Keys, Predictions
from cocobridge._formats.shapes.masks import Rle
from cocobridge._model.attributes import Attributes, Objects, columns_of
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
