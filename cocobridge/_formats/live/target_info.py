"""What is kept of a target besides its shapes, copied into Python's own values so that no tensor stays alive."""

from collections.abc import Mapping, Sized
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from cocobridge._formats.live.tensors import to_floats, to_numpy
from cocobridge._model.arrays import Floats
from cocobridge._model.columns import Key
from cocobridge._model.errors import InputError, counted

FIELDS = {"area": np.nan, "iscrowd": 0, "difficult": 0}
"""The columns that bear on the score, and their value where there is none."""

CLASS_LISTS = ("neg_category_ids", "pos_category_ids", "not_exhaustive_category_ids")
"""These are of the image, even where they are as long as its list of objects."""


class TargetInfo(NamedTuple):
    """See `targets.Target`."""

    fields: Floats
    """Objects by `FIELDS`."""
    columns: dict[str, list[Any]]
    about: dict[str, Any]
    image_id: Key | None
    size_wh: tuple[float, float]
    padding: float


def scored_fields(columns: Mapping[str, Any], count: int) -> Floats:
    table = np.tile(np.array(list(FIELDS.values())), (count, 1))
    for column, (name, otherwise) in enumerate(FIELDS.items()):
        if columns.get(name) is not None:
            values = to_floats(columns[name]).ravel()
            if len(values) != count:
                raise InputError(
                    f"the target has {counted(count, 'label')}, but {len(values)} of '{name}'. Give one per object."
                )
            table[:, column] = np.where(np.isnan(values), otherwise, values)
    return table


def object_attributes(columns: Mapping[str, Any], count: int) -> dict[str, list[Any]]:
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


def image_attributes(about: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: to_numpy(value).ravel().tolist() if name in CLASS_LISTS and value is not None else _plain_value(value)
        for name, value in about.items()
    }


def _plain_value(value: Any) -> Any:
    """Return a copy, or None for what is no attribute, such as pixels or an embedding."""
    if getattr(value, "ndim", None) == 0:
        value = to_numpy(value).item()
    if isinstance(value, dict):
        return image_attributes(value)
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return list(value)
    return value if isinstance(value, str | int | float) else None
