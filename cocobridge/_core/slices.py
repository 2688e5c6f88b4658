"""The fields that a data set can be sliced by, and how a field is split: by value, by tag, or at its quartiles."""

import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import Images
from cocobridge._core.errors import OptionError, first_few

PATTERN = "file_name:"
NONE = "(none)"
MOST_SLICES = 2000
MOST_VALUES = 50
"""A field with more values is probably a name or an id, so it is sliced only if the user asks for it."""
_MOST_UNBINNED = 6
_BINS = 4


class Field(NamedTuple):
    """Row `i` has the value `values[slots[i]]`, and None where it has none."""

    name: str
    of_images: bool
    values: Sequence[Any]
    slots: Ints
    """By image or by object."""
    detections: Ints | None = None
    """The slot of each detection, if detections have this property too."""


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


def image_field(name: str, images: Images, source: str, others: Sequence[str] = ()) -> Field:
    """Look up a field that every task has: an attribute of the images, their name, or a pattern in that.

    `others` are the task's own fields, which the error lists too.
    """
    if name.startswith(PATTERN):
        return field_of(name, _captured(name.removeprefix(PATTERN), images, source))
    built_in: dict[str, Sequence[Any]] = {"file_name": images.file_names, "image_id": images.ids}
    known = list(dict.fromkeys([*images.attributes, *others, *built_in, *images.attributes.rare_names]))
    name = spelt_as_in(name, known)
    if name in images.attributes:
        return field_of(name, images.attributes[name].tolist())
    if name in built_in:
        return field_of(name, built_in[name])
    from difflib import get_close_matches

    nearest = get_close_matches(name, known, n=len(known), cutoff=0)
    raise OptionError(
        f"{source} has no field {name!r} to slice by. The nearest are {first_few(nearest, 12)}. To add your own "
        f"fields, pass a table with {flag('attributes')}."
    )


def spelt_as_in(name: str, known: Sequence[str]) -> str:
    return name if name in known else next((each for each in known if folded(each) == folded(name)), name)


def field_of(name: str, column: Sequence[Any], *, of_images: bool = True) -> Field:
    """Make a field. Texts that differ only in letter case or Unicode form become one value, in its first spelling."""
    spellings: dict[str, str] = {}

    def as_first_spelt(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return tuple(dict.fromkeys(as_first_spelt(str(tag)) for tag in value))
        return spellings.setdefault(folded(value), value) if isinstance(value, str) else value

    firsts: dict[Any, int] = {}
    slots = [firsts.setdefault(as_first_spelt(value), len(firsts)) for value in column]
    return Field(name, of_images, list(firsts), np.array(slots, dtype=np.int64))


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _captured(pattern: str, images: Images, source: str) -> list[str | None]:
    """Return, for each file name, the pattern's first group or else its whole match."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise OptionError(f"{pattern!r} is not a regular expression: {error}.") from error
    matches = [compiled.search(name) for name in images.file_names]
    if not any(matches):
        raise OptionError(f"{pattern!r} matches none of the file names in {source}, such as {images.file_names[0]!r}.")
    return [match and match[min(compiled.groups, 1)] for match in matches]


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
    """Order the values. Those of a shape's property, such as small, medium and large, keep their own order."""
    if numbers is not None:
        return list(np.argsort(numbers, kind="stable"))
    if field.detections is not None:
        return range(len(names))
    return sorted(range(len(names)), key=lambda slot: list(names[slot]))


def _bins(field: Field, numbers: Floats) -> list[Slice]:
    """Split the numbers near their quartiles.

    The edges are rounded first, so that each name says exactly what its bin holds.
    """
    known = np.sort(numbers[field.slots][np.isfinite(numbers[field.slots])])
    if not len(known):
        return []
    digits = 2 - math.floor(math.log10(known[-1] - known[0] or 1))
    quartiles = {round(float(known[len(known) * step // _BINS]), max(digits, 0)) for step in range(1, _BINS)}
    edges = sorted(edge for edge in quartiles if edge > known[0])
    if not edges:  # Most values equal the lowest one, so separate those from the rest.
        edges = [float(known[known > known[0]].min(initial=known[-1]))]
    return [
        Slice(field, f"{_short(low)}..{_short(high)}", (numbers >= low) & (numbers < high))
        for low, high in pairwise([-np.inf, *edges, np.inf])
    ]


def _short(number: float) -> str:
    return "" if math.isinf(number) else str(int(number)) if number.is_integer() else repr(number)
