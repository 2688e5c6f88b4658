"""Build `raw.Annotations` from one `Target` per image, which is how libraries hold a data set."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from cocobridge._formats.annotations.numbering import image_fields, named_class_fields, numbered_class_fields
from cocobridge._formats.io.lists import given_names
from cocobridge._formats.live.targets import CLASS_LISTS, Target, check_padding, read_targets
from cocobridge._formats.live.tensors import to_numpy
from cocobridge._formats.predictions.repeats import counts, repeats
from cocobridge._formats.raw import Annotations, ImageEntry, Keys, Predictions
from cocobridge._formats.shapes.masks import Rle
from cocobridge._model.arrays import Floats
from cocobridge._model.attributes import Attributes, Objects, columns_of
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions


class Further(NamedTuple):
    """What becomes the attributes of one image and of its objects, as Python's own values."""

    about: dict[str, Any]
    columns: dict[str, list[Any]]
    objects: int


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
    further = further_fields(objects, targets)
    return annotations_of(
        objects,
        fields,
        images,
        further,
        **_class_fields(objects, class_names, given_names(options)),
        in_order=True,
        warnings=check_padding(target.padding for target in targets),
    )


def further_fields(objects: Predictions, targets: Sequence[Target]) -> list[Further]:
    return [
        Further(_plain(target.about), _per_object(target.columns, count), count)
        for target, count in zip(targets, counts(objects).tolist(), strict=True)
    ]


def annotations_of(
    objects: Predictions, fields: Floats, images: Sequence[ImageEntry], further: Sequence[Further], **more: Any
) -> Annotations:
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
        attributes=Attributes(partial(_object_columns, further)),
        image_attributes=Attributes.of(each.about for each in further),
        **more,
    )


def _object_columns(further: Sequence[Further]) -> dict[str, Objects]:
    rows = ((each.columns, row) for each in further for row in range(each.objects))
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


def _per_object(columns: Mapping[str, Any], count: int) -> dict[str, list[Any]]:
    """Keep the columns that have a value for each object, as Python's own values."""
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
