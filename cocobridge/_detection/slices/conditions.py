"""`--where`: narrow a run to the images and objects that meet some conditions."""

import operator
import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np

from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.slices.fields import PATTERN, Field, field_named, folded
from cocobridge._detection.slices.partition import Slice, names_of, numbers_of
from cocobridge._model.arrays import Bools
from cocobridge._model.errors import OptionError, counted, first_few
from cocobridge._model.options import Conditions

COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(rf"({PATTERN}.*[^!<>]|[^!<>=]+?)\s*(!=|>=|<=|=|>|<)\s*(.*)", re.DOTALL)
_RANGE = re.compile(r"(-?\d+(?:\.\d+)?(?:e-?\d+)?)?\.\.(-?\d+(?:\.\d+)?(?:e-?\d+)?)?")


def as_texts(where: Conditions | None) -> list[str]:
    """Write conditions as the command line takes them."""
    if isinstance(where, Mapping):
        return [f"{name}={','.join(names_of(value))}" for name, value in where.items()]
    return [where] if isinstance(where, str) else list(where or ())


def narrowed(run: Evaluation, where: Conditions | None) -> Evaluation:
    """Keep what meets every condition. Each is judged on the whole data set."""
    if not (texts := as_texts(where)):
        return run
    slices, whole = [_slice(text, run) for text in texts], run
    for each in slices:
        run = run if each.field.of_images else each.of(run)
    if of_images := [each.rows for each in slices if each.field.of_images]:
        images = np.all(of_images, axis=0)
        if not images.any():
            raise OptionError(f"No image of {whole.gt.source} meets {' and '.join(texts)}.")
        run = run.where(images=images)
    inside = len(run.gt) if run.gt.outside is None else int(np.count_nonzero(~run.gt.outside))
    if not inside and run.gt.outside is not None and (run.predictions.outside is None or run.predictions.outside.all()):
        raise OptionError(f"No object of {whole.gt.source} meets {' and '.join(texts)}.")
    kept = f"Where {' and '.join(texts)}: {counted(inside, 'object')} in {counted(len(run.gt.images), 'image')}."
    return replace(run, description=f"{whole.description} {kept}", conditions=(*whole.conditions, *texts))


def _slice(text: str, run: Evaluation) -> Slice:
    if not (parts := _CONDITION.fullmatch(text.strip())):
        raise OptionError(f"{text!r} is no condition. Write one as in 'weather=night', 'class=car,bus' or 'area>=900'.")
    name, sign, wanted = parts.groups()
    field = field_named(name, run.matcher)
    if sign in COMPARISONS:
        numbers = numbers_of(field)
        if numbers is None or not re.fullmatch(r"-?\d*\.?\d+(e-?\d+)?", wanted):
            raise OptionError(f"{text!r} compares what are not numbers. Use = or != with names.")
        return Slice(field, text, COMPARISONS[sign](numbers, float(wanted)))
    whole = any(wanted in names_of(value) for value in field.values)  # A name may hold a comma.
    chosen = np.any([_named(field, each.strip(), run) for each in ([wanted] if whole else wanted.split(","))], axis=0)
    return Slice(field, text, chosen if sign == "=" else ~chosen)


def _named(field: Field, wanted: str, run: Evaluation) -> Bools:
    """Mark the values that a name, a range or a pattern with * stands for. One that fits nothing is a mistake."""
    names, numbers = [names_of(value) for value in field.values], numbers_of(field)
    if numbers is not None and (ends := _RANGE.fullmatch(wanted)):
        return (numbers >= float(ends[1] or "-inf")) & (numbers < float(ends[2] or "inf"))
    chosen = np.array([wanted in each for each in names], dtype=bool)
    if not chosen.any():
        chosen = np.array([any(fnmatchcase(folded(n), folded(wanted)) for n in each) for each in names], dtype=bool)
    if not chosen.any():
        known = first_few([repr(name) for name in dict.fromkeys(name for each in names for name in each)], 12)
        raise OptionError(f"Nothing in {run.gt.source} has {wanted!r} as its {field.name}. There are {known}.")
    return chosen
