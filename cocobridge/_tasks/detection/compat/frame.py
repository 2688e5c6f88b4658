"""The images and classes of any `COCO` object, against which `loadRes` reads results."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cocobridge._core.columns import Classes, GroundTruth, Images
from cocobridge._core.errors import InputError
from cocobridge._io.files.source import Source
from cocobridge._io.ground_truth import id_order


def images_mentioned(source: Source, known: Mapping[Any, Any]) -> set[Any] | None:
    """Return the images of a batch: a list of records on a few of the `known` images, by id. None for anything else."""
    first = source.value[0] if isinstance(source.value, list) and source.value else None
    if not isinstance(first, dict) or "category_id" not in first or "file_name" in first:
        return None
    try:
        ids = {record["image_id"] for record in source.value}
    except (KeyError, TypeError):
        return None
    return ids if 4 * len(ids) < len(known) and all(key in known for key in ids) else None


def images_of(records: Iterable[Mapping[str, Any]]) -> Images:
    """pycocotools needs no size for boxes, so one that is missing or negative is unknown."""
    by_id = {_plain(record["id"]): record for record in records}
    ids = tuple(sorted(by_id, key=id_order))
    sizes = np.array([[by_id[key].get(side) or 0 for side in ("width", "height")] for key in ids], dtype=np.float64)
    names = tuple(str(by_id[key].get("file_name") or "") for key in ids)
    return Images(ids, names, np.where(sizes > 0, sizes, 0).reshape(-1, 2))


def classes_in(records: Iterable[Mapping[str, Any]]) -> Classes:
    names = {_plain(record["id"]): str(record.get("name", record["id"])) for record in records}
    labels = {key: label for label, key in enumerate(sorted(names, key=id_order))}
    return Classes(tuple(labels), tuple(names[key] for key in labels), tuple(labels[key] for key in names))


def without_objects(images: Images, classes: Classes) -> GroundTruth:
    if not (images and classes):
        raise InputError("The ground truth lists no images or no categories, so no results can be loaded for it.")
    rows, flags = np.empty(0, dtype=np.int64), np.empty(0, dtype=bool)
    columns: dict[str, Any] = dict.fromkeys(("image", "label", "record"), rows)
    columns |= dict.fromkeys(("crowd", "difficult", "unlabelled"), flags)
    return GroundTruth(images=images, classes=classes, area=np.empty(0), boxes_xywh=np.empty((0, 4)), **columns)


def names_agree_with_ids(source: Source, classes: Classes) -> bool:
    """Say whether records carry a `category_name` that never speaks against their `category_id`, as SAHI's can."""
    first = source.first_item
    if not isinstance(first, dict) or "category_name" not in first or first.get("image_id") is None:
        return False
    ids = dict(zip(classes.names, classes.ids, strict=True))
    return all(
        ids.get(str(record.get("category_name")), record.get("category_id")) == record.get("category_id")
        for record in source.json
        if isinstance(record, dict)
    )


def _plain(key: Any) -> Any:
    return key.item() if isinstance(key, np.generic) else key
