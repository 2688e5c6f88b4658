"""`--where`: narrow a run to the images and objects that meet some conditions."""

import operator
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import TypeVar

import numpy as np

from cocobridge._core.arrays import Bools
from cocobridge._core.errors import OptionError, first_few
from cocobridge._core.options import Conditions
from cocobridge._core.slices import PATTERN, Field, Slice, folded, names_of, numbers_of
from cocobridge._core.task import Run

R = TypeVar("R", bound=Run)
Whole = Callable[[str], Field]
"""Looks up a field in the whole data set."""

COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(rf"({PATTERN}.*[^!<>]|[^!<>=]+?)\s*(!=|>=|<=|=|>|<)\s*(.*)", re.DOTALL)
_RANGE = re.compile(r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)?\.\.(-?\d+(?:\.\d+)?(?:e-?\d+)?)?")


def as_texts(where: Conditions | None) -> list[str]:
    """Write conditions as the command line takes them."""
    if isinstance(where, Mapping):
        return [f"{name}={','.join(names_of(value))}" for name, value in where.items()]
    return [where] if isinstance(where, str) else list(where or ())


def narrowed(run: R, where: Conditions | None, whole: Whole | None = None) -> R:
    """Keep the images and objects that meet every condition. Each condition is tested on the whole run.

    If the run covers only a part of the data set, `whole` tells a value that the part lacks from a misspelt one.
    """
    if not (texts := as_texts(where)):
        return run
    slices = [slice_meeting(text, run, whole) for text in texts]
    of_images = [each.rows for each in slices if each.field.of_images]
    if of_images and not np.all(of_images, axis=0).any():
        raise OptionError(f"No {run.unit} of {run.truth_name} meets {' and '.join(texts)}.")
    return run.within(slices, texts)


def slice_meeting(text: str, run: Run, whole: Whole | None = None) -> Slice:
    if not (parts := _CONDITION.fullmatch(text.strip())):
        raise OptionError(
            f"{text!r} is not a valid condition. Examples are 'weather=night', 'class=car,bus' and 'area>=900'."
        )
    name, sign, wanted = parts.groups()
    field = run.field_named(name)
    if sign in COMPARISONS:
        numbers = numbers_of(field)
        if numbers is None or not re.fullmatch(r"-?\d*\.?\d+(e-?\d+)?", wanted):
            raise OptionError(f"{text!r} uses {sign}, which works only with numbers. Use = or != to compare text.")
        return Slice(field, text, COMPARISONS[sign](numbers, float(wanted)))
    try:
        chosen = _listed(field, wanted, run)
    except OptionError:
        if whole is None:
            raise
        both = field._replace(values=[*field.values, *whole(name).values])
        chosen = _listed(both, wanted, run)[: len(field.values)]
    return Slice(field, text, chosen if sign == "=" else ~chosen)


def _listed(field: Field, wanted: str, run: Run) -> Bools:
    is_one = any(wanted in names_of(value) for value in field.values)  # A name may hold a comma.
    marks = [_named(field, each.strip(), run) for each in ([wanted] if is_one else wanted.split(","))]
    return np.asarray(np.any(marks, axis=0))


def _named(field: Field, wanted: str, run: Run) -> Bools:
    """Mark the values that match a name, a range or a pattern with *. A name that matches nothing is an error."""
    names, numbers = [names_of(value) for value in field.values], numbers_of(field)
    if numbers is not None and (ends := _RANGE.fullmatch(wanted)):
        return (numbers >= float(ends[1] or "-inf")) & (numbers < float(ends[2] or "inf"))
    chosen = np.array([wanted in each for each in names], dtype=bool)
    if not chosen.any():
        chosen = np.array([any(fnmatchcase(folded(n), folded(wanted)) for n in each) for each in names], dtype=bool)
    if not chosen.any():
        known = first_few([repr(name) for name in dict.fromkeys(name for each in names for name in each)], 12)
        raise OptionError(f"Nothing in {run.truth_name} has {wanted!r} as its {field.name}. The values are {known}.")
    return chosen
