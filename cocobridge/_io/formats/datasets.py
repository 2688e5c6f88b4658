"""A split of Hugging Face's `datasets`: a row per image, with a column such as `objects` that holds `bbox`."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, first_few
from cocobridge._core.options import BoxFormat, InputOptions
from cocobridge._io.files.folders import is_file, spellings
from cocobridge._io.files.image_files import image_size
from cocobridge._io.files.source import Source
from cocobridge._io.live.per_image import Output
from cocobridge._io.live.targets import Target, coco_shapes, read_data_set
from cocobridge._io.raw import Annotations

_BOXES = ("bbox", "bboxes", "boxes")
_CLASSES = ("category", "categories", "category_id", "label", "labels")


def recognises(source: Source) -> bool:
    return hasattr(source.value, "cast_column")


def read(source: Source, options: InputOptions) -> Annotations:
    if not recognises(source):
        raise InputError(f"{source.name} is not a Hugging Face data set. Give what load_dataset returned.")
    split = _split(source, options.split).with_format(None)  # Without any transform.
    features = split.features or {}
    column = next((name for name, feature in features.items() if _first(_element(feature), _BOXES)), None)
    if column is None or not (label := _first(_element(features[column]), _CLASSES)):
        raise InputError(
            f"{source.name} has no column that holds 'bbox' and 'category' for each object (it has "
            f"{first_few(list(features), 8) or 'no features'}). Add one, such as 'objects', with its map method."
        )
    picture = next((name for name, feature in features.items() if type(feature).__name__ == "Image"), None)
    if picture:
        undecoded = copy(features[picture])
        undecoded.decode = False
        split = split.cast_column(picture, undecoded)
    unpack = partial(_unpack, features=features, column=column, label=label, picture=picture)
    names = getattr(_element(_element(features[column])[label]), "names", ())
    raw = read_data_set(source.name, split, unpack, options, names)
    return replace(raw, box_format=options.gt_box_format or _layout(raw))


def _split(source: Source, wanted: str | None) -> Any:
    if not isinstance(splits := source.value, Mapping):
        return splits
    if (name := _first(splits, tuple(splits) if len(splits) == 1 and not wanted else spellings(wanted))) is None:
        raise InputError(
            f"{source.name} has the splits {', '.join(map(str, splits))}. Name one of them with {flag('split')}.",
            fix={"split": ...},
        )
    return splits[name]


def _element(feature: Any) -> Any:
    """Return the feature of a list's elements, or the feature itself if it is no list."""
    return feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)


def _first(fields: Any, names: tuple[str, ...]) -> str | None:
    return next((name for name in names if name in fields), None) if isinstance(fields, Mapping) else None


def _named(value: Any, feature: Any) -> Any:
    """Put the name in place of the number of a `ClassLabel`."""
    if isinstance(value, list):
        return [_named(each, feature) for each in value]
    names = dict(enumerate(getattr(_element(feature), "names", ())))
    return names.get(value) if names else value


def _unpack(row: dict[str, Any], features: Any, column: str, label: str, picture: str | None) -> Target:
    inner, given = _element(features[column]), row.pop(column) or []
    columns = dict(given) if isinstance(given, Mapping) else {name: [each[name] for each in given] for name in inner}
    file = (row.pop(picture) if picture else None) or {}
    size_wh = (row.pop("width", None) or 0, row.pop("height", None) or 0)
    if not all(size_wh) and (file.get("bytes") or is_file(file.get("path") or "")):
        size_wh = image_size(Path(file.get("path") or picture or ""), file.get("bytes"))
    shapes = columns.pop("segmentation", None)
    objects = Output(
        labels=columns.pop(label) or (),
        boxes_xyxy=columns.pop(_first(inner, _BOXES)) or (),
        polygons=None if shapes is None else coco_shapes(shapes),
        keypoints=columns.pop("keypoints", None),
        image_name=row.pop("file_name", None) or file.get("path"),
        image_id=row.pop("image_id", None),
    )
    columns = {name: values if name == "iscrowd" else _named(values, inner[name]) for name, values in columns.items()}
    return Target(objects, columns, {name: _named(value, features[name]) for name, value in row.items()}, size_wh)


def _layout(raw: Annotations) -> BoxFormat:
    """Infer the box format. On the Hub, `bbox` may be xywh or corners, so the numbers must show which."""
    if raw.boxes is None or not len(boxes := raw.boxes):
        return "xywh"
    assert raw.area is not None
    could_be_corners = (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.95
    if boxes.max() > 2 and (not could_be_corners or np.allclose(raw.area, boxes[:, 2] * boxes[:, 3], rtol=0.01)):
        return "xywh"
    fractions = f" They look like fractions of the image, so add {flag(gt_relative=True)}." if boxes.max() <= 2 else ""
    raise InputError(
        f"{raw.where(0)}: the box format cannot be inferred from boxes such as {boxes[0].tolist()}. Pass "
        f"{flag(gt_box_format='xyxy')} for corners, {flag(gt_box_format='xywh')} for COCO's format, or "
        f"{flag(gt_box_format='cxcywh')}.{fractions}",
        fix={"gt_box_format": ...},
    )
