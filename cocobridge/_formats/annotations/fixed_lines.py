"""What KITTI's, VisDrone's and MOT's ground truth share: numbered columns, and regions to ignore in every class."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cocobridge._formats.raw import Keys
from cocobridge._formats.tables.line_layouts import Columns
from cocobridge._model.arrays import Bools, Floats, Ints
from cocobridge._model.attributes import Attributes, Objects
from cocobridge._model.places import TakenNamer

EVERY_CLASS = -1


def object_fields(
    columns: Columns,
    images: Mapping[str, Any],
    class_list: Sequence[tuple[int, str]],
    class_ids: Ints,
    *,
    box: str,
    attributes: str,
    crowd: Bools | None = None,
) -> dict[str, Any]:
    """Return fields of `raw.Annotations`. A line whose id is `EVERY_CLASS` becomes a crowd in each class."""
    regions = class_ids == EVERY_CLASS
    rows = np.repeat(np.arange(len(class_ids)), np.where(regions, len(class_list), 1))
    ids = class_ids[rows]
    ids[regions[rows]] = np.tile(np.array([key for key, _ in class_list], dtype=np.int64), regions.sum())
    return {
        "where": TakenNamer(columns.where, rows),
        "image_list": images["image_list"],
        "images": Keys(images["images"].values, images["images"].index[rows]),
        "class_list": class_list,
        "classes": Keys.of(ids),
        "boxes": columns.stacked(box)[rows],
        "crowd": (regions if crowd is None else regions | crowd)[rows],
        "attributes": Attributes(
            partial(_as_attributes, {name: columns.numbers[name][rows] for name in attributes.split()})
        ),
    }


def _as_attributes(columns: Mapping[str, Floats]) -> dict[str, Objects]:
    plain = {}
    for name, column in columns.items():
        known = np.abs(column) < 2**53
        if known.any():
            values = column[known]
            plain[name] = np.full(len(column), None, dtype=object)
            plain[name][known] = values.astype(np.int64) if (values == np.floor(values)).all() else values
    return plain
