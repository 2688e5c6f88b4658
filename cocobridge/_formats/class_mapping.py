"""Find the ground truth's class for each class that predictions name. Written once, for every format."""

import unicodedata
from collections.abc import Mapping

import numpy as np

from cocobridge._formats.ground_truth import index_by_id
from cocobridge._formats.lists import parse_pairs, read_names
from cocobridge._formats.raw import Predictions
from cocobridge._model.arrays import Ints
from cocobridge._model.columns import Classes, Key
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.options import InputOptions, LabelRule

UNKNOWN = -1
DROPPED = -2

_RULES_IN_WORDS = {
    "ids": "category id",
    "index": "index from 0 into the sorted category ids",
    "index+1": "index from 1 into the sorted category ids",
    "listed": "index from 0 into the categories as listed",
}


def map_classes(predictions: Predictions, classes: Classes, options: InputOptions) -> tuple[Ints, str]:
    """Return the label, `UNKNOWN` or `DROPPED` for each of `predictions.classes.values`, and how they were found."""
    rule = options.labels or predictions.labels
    names = read_names(options.names) if options.names is not None else None if options.labels else predictions.names
    by_number, by_name = _by_number(rule, classes), _by_name(classes)
    renamed = _class_map(options.class_map, by_name, classes)
    labels, ways = [], set()
    for slot, key in enumerate(predictions.classes.values):
        number = _as_number(key)
        name = (
            str(key)
            if number is None
            else None
            if names is None
            else names.get(number - (rule == "index+1" and options.labels is not None))
        )
        if name is None and isinstance(key, str) and names is None and key not in by_number and key in classes.names:
            name = key
        if (label := renamed.get(str(key), renamed.get(name or ""))) is not None:
            ways.add("--class-map")
        elif name is None:
            label = UNKNOWN if names else by_number.get(key, by_number.get(number, UNKNOWN))
            ways.add("name" if names else _RULES_IN_WORDS[rule])
        else:
            label = by_name.get(
                name, by_name.get(_simplified(name), by_number.get(key, UNKNOWN) if number is None else UNKNOWN)
            )
            ways.add("name")
            if label == UNKNOWN and "*" not in renamed and (row := predictions.classes.first_row(slot)) is not None:
                raise InputError(
                    f"{predictions.where(row)}: the ground truth has no single class called {name!r}. Pass --class-map "
                    f"'{name}=NAME' to rename it, '{name}=' to drop it, or '*=' to drop every unknown class."
                )
        labels.append(renamed.get("*", UNKNOWN) if label == UNKNOWN else label)
    return np.array(labels, dtype=np.int64), "classes by " + (" and ".join(sorted(ways)) or _RULES_IN_WORDS[rule])


def _as_number(key: Key) -> int | None:
    if isinstance(key, int):
        return key
    return int(key) if len(key) < 20 and key.isascii() and key.removeprefix("-").isdigit() else None


def _by_number(rule: LabelRule, classes: Classes) -> Mapping[Key | None, int]:
    if rule == "ids":
        return dict(index_by_id(classes.ids).items())
    return dict(enumerate(classes.listed if rule == "listed" else range(len(classes)), start=rule == "index+1"))


def _simplified(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


def _by_name(classes: Classes) -> dict[str, int]:
    """Index each name as it is and regardless of case and underscores. A name that two classes share is `UNKNOWN`."""
    index: dict[str, int] = {}
    for spellings in ([_simplified(name) for name in classes.names], classes.names):
        found: dict[str, int] = {}
        for label, name in enumerate(spellings):
            found[name] = UNKNOWN if name in found else label
        index |= found
    return index


def _class_map(
    given: str | Mapping[Key, Key | None] | None, by_name: dict[str, int], classes: Classes
) -> dict[str, int]:
    pairs = parse_pairs(given, "--class-map") if isinstance(given, str) else given or {}
    by_id, renamed = index_by_id(classes.ids), {}
    for old, new in pairs.items():
        label = DROPPED if new is None or new == "" else by_name.get(new, UNKNOWN) if isinstance(new, str) else UNKNOWN
        if label == UNKNOWN and (label := by_id.get(new or 0, UNKNOWN)) == UNKNOWN:
            raise OptionError(
                f"--class-map renames {old!r} to {new!r}, which is no single class name or id of the ground truth."
            )
        renamed[str(old)] = label
    return renamed
