"""Cut a field into slices: one per value, per tag, or per quarter of its numbers."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.slices.fields import Field
from cocobridge._model.arrays import Bools, Floats

NONE = "(none)"
MOST_VALUES = 50
"""A field with more is a name or an id, and is not sliced by unasked."""
_MOST_UNBINNED = 6
_BINS = 4


class Slice(NamedTuple):
    field: Field
    value: str
    """As `--where` takes it."""
    chosen: Bools
    """Which of the field's values it holds."""

    @property
    def rows(self) -> Bools:
        """Marks its images or its objects."""
        return self.chosen[self.field.slots]

    def of(self, run: Evaluation) -> Evaluation:
        if self.field.of_images:
            return run.where(images=self.rows)
        detections = None if self.field.detections is None else self.chosen[self.field.detections]
        return run.where(objects=self.rows, detections=detections)


def partition(field: Field, most: int) -> list[Slice] | None:
    """List the slices that hold anything, those without a value last. None if there would be more than `most`."""
    numbers = numbers_of(field)
    if numbers is not None and np.count_nonzero(np.isfinite(numbers)) > _MOST_UNBINNED:
        slices = [*_bins(field, numbers), Slice(field, NONE, ~np.isfinite(numbers))]
    else:
        names = [names_of(value) for value in field.values]
        slots: dict[str, list[int]] = {}
        for slot in _in_order(field, numbers, names):
            for name in names[slot]:
                slots.setdefault(name, []).append(slot)
        if len(slots) > most:
            return None
        slices = [Slice(field, name, np.bincount(each, minlength=len(names)) > 0) for name, each in slots.items()]
    used = np.bincount(field.slots, minlength=len(field.values)) > 0
    return sorted((each for each in slices if (each.chosen & used).any()), key=lambda each: each.value == NONE)


def names_of(value: Any) -> Sequence[str]:
    """Write a value as users type it. A list of tags has a name for each."""
    if isinstance(value, list | tuple):
        return tuple(map(str, value)) or (NONE,)
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        return (NONE,)
    if isinstance(value, bool):
        return (str(value).lower(),)
    return (_short(value) if isinstance(value, float) else str(value),)


def numbers_of(field: Field) -> Floats | None:
    """Return the values as numbers with NaN for none, unless they are names: text, or a class's or an image's id."""
    given = [None if value == "" else value for value in field.values]
    if field.name == "class" or any(isinstance(value, bool | list | tuple) for value in given):
        return None
    try:
        return np.array(given, dtype=np.float64)
    except (TypeError, ValueError):
        return None


def _in_order(field: Field, numbers: Floats | None, names: list[Sequence[str]]) -> Sequence[int]:
    """The values of a property of shapes have an order of their own."""
    if numbers is not None:
        return list(np.argsort(numbers, kind="stable"))
    if field.detections is not None:
        return range(len(names))
    return sorted(range(len(names)), key=lambda slot: list(names[slot]))


def _bins(field: Field, numbers: Floats) -> list[Slice]:
    """Edges are rounded before they cut, so that each name says exactly what its bin holds."""
    known = np.sort(numbers[field.slots][np.isfinite(numbers[field.slots])])
    if not len(known):
        return []
    digits = 2 - math.floor(math.log10(known[-1] - known[0] or 1))
    quartiles = {round(float(known[len(known) * step // _BINS]), max(digits, 0)) for step in range(1, _BINS)}
    edges = sorted(edge for edge in quartiles if edge > known[0])
    if not edges:  # Most are the lowest, so part those from the rest.
        edges = [float(known[known > known[0]].min(initial=known[-1]))]
    return [
        Slice(field, f"{_short(low)}..{_short(high)}", (numbers >= low) & (numbers < high))
        for low, high in pairwise([-np.inf, *edges, np.inf])
    ]


def _short(number: float) -> str:
    return "" if math.isinf(number) else str(int(number)) if number.is_integer() else repr(number)
