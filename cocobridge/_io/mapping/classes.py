"""Find the ground truth's class for each class that predictions name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints
from cocobridge._core.columns import Classes, Key
from cocobridge._core.errors import InputError, OptionError, first_few
from cocobridge._core.options import InputOptions
from cocobridge._io.files.lists import parse_pairs, read_names
from cocobridge._io.ground_truth import index_by_id
from cocobridge._io.raw import Predictions

UNKNOWN = -1
DROPPED = -2

RULES_IN_WORDS = {
    "ids": "category id",
    "index": "index from 0 into the sorted category ids",
    "index+1": "index from 1 into the sorted category ids",
    "listed": "index from 0 into the categories as listed",
    "coco": "COCO's category id, as an index into its 80 classes",
    "children": "index from 0 into the sorted category ids after the parent category",
    "digits": "name",
}
"""The rules of `--labels`, and three that only evidence selects."""

_COCO_INDEX = {
    category: index for index, category in enumerate(sorted({*range(1, 91)} - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
}
_PLACEHOLDER = re.compile(r"((class|label)[_ ]?)?\d*", re.IGNORECASE)


class ClassReading(NamedTuple):
    rule: str
    way: str
    """The same in words, with whatever else took part."""
    labels: Ints
    """The label, `UNKNOWN` or `DROPPED` for each of `predictions.classes.values`."""
    unknown_names: dict[int, str]
    """The names that the ground truth lacks, by their place in `labels`."""


def class_readings(predictions: Predictions, classes: Classes, options: InputOptions) -> list[ClassReading]:
    """Return each way in which the format may have meant its classes, the usual one first."""
    mapper = _Mapper(predictions, classes, options)
    rules: list[str] = [options.labels or predictions.labels]
    if options.labels is None:
        rules += [rule for rule in predictions.other_labels if rule != "ids" or mapper.names is None]
        if "ids" in predictions.other_labels and len(mapper.names or classes) == len(_COCO_INDEX):
            rules.append("coco")
        if classes.has_parent and mapper.names is None and {"index", "listed"} & {*rules}:
            rules.append("children")
        if mapper.names is None and all(key in classes.names for key in predictions.classes.values):
            rules.append("digits")
    return [mapper.read(rule) for rule in rules]


def class_map_pairs(given: str | Mapping[Any, Any] | None) -> Mapping[Any, Any]:
    return parse_pairs(given, "class_map") if isinstance(given, str) else given or {}


def refuse_unknown_names(reading: ClassReading, predictions: Predictions, classes: Classes) -> None:
    for slot, name in reading.unknown_names.items():
        if (row := predictions.classes.first_row(slot)) is None:
            continue
        if twins := [str(key) for key, other in zip(classes.ids, classes.names, strict=True) if other == name]:
            raise InputError(
                f"{predictions.where(row)}: the ground truth has several classes called {name!r}, with the ids "
                f"{first_few(twins)}. Pass {flag(class_map=f'{name}=ID')} to choose one.",
                fix={"class_map": ...},
            )
        known = first_few([repr(each) for each in classes.names], 6)
        rename, drop = (flag(class_map=f"{name}={new}") for new in ("NAME", ""))
        by_number = isinstance(predictions.classes.values[slot], int) and predictions.names
        raise InputError(
            f"{predictions.where(row)}: the ground truth has no single class called {name!r} (it has {known}). Pass "
            f"{rename} to rename it, {drop} to drop it, or {flag(class_map='*=')} to drop every unknown class."
            + (f" To go by class numbers instead, pass {flag(labels=predictions.labels)}." if by_number else ""),
            fix={"class_map": ...},
        )


class _Mapper:
    def __init__(self, predictions: Predictions, classes: Classes, options: InputOptions) -> None:
        self.keys, self.classes = predictions.classes.values, classes
        self.by_id = index_by_id(classes.ids)
        self.by_name: dict[str, list[int]] = defaultdict(list)
        for label, name in enumerate(classes.names):
            self.by_name[_simplified(name)].append(label)
        if classes.has_parent and len(twins := self.by_name[_simplified(classes.names[0])]) > 1:
            twins.remove(0)
        self.renamed = self._class_map(options.class_map)
        self.only = 0 if predictions.classless and len(classes) == 1 else None
        self.names: Mapping[int, str] | None = None
        if options.names is not None:
            self.names = read_names(options.names)
        elif options.labels is None and predictions.names and self._are_real_names(predictions.names):
            self.names = predictions.names
        self.all_names = self.names is None and any(_number(key) is None and key not in self.by_id for key in self.keys)
        """Whether the keys are text, in which "7" beside "A" is a name too."""

    def read(self, rule: str) -> ClassReading:
        labels, ways, unknown_names = [], set(), {}
        for slot, key in enumerate(self.keys):
            name = self._name(key, rule)
            label = self.renamed.get(_simplified(str(key)), self.renamed.get(_simplified(name)) if name else None)
            if label is not None:
                ways.add("the class map")
            elif self.only is not None:
                label = self.only
                ways.add("the ground truth's single class")
            elif name is None:
                label = UNKNOWN if self.names else self._by_number(key, rule)
                ways.add(self._by_name_in_words(rule) if self.names else RULES_IN_WORDS[rule])
            else:
                label = self._by_name(name, self._by_number(key, rule))
                ways.add(self._by_name_in_words(rule))
                if label == UNKNOWN and "*" not in self.renamed:
                    unknown_names[slot] = name
            labels.append(self.renamed.get("*", UNKNOWN) if label == UNKNOWN else label)
        way = " and ".join(sorted(ways, reverse=True)) or RULES_IN_WORDS[rule]
        return ClassReading(rule, way, np.array(labels, dtype=np.int64), unknown_names)

    def _name(self, key: Key, rule: str) -> str | None:
        number = _number(key)
        if number is None:
            return None if key in self.by_id and _simplified(str(key)) not in self.by_name else str(key)
        if self.names is not None:
            return self.names.get(_index(number, rule))
        return key if isinstance(key, str) and key in self.by_name and (self.all_names or rule == "digits") else None

    def _by_name_in_words(self, rule: str) -> str:
        numbered = {"index+1": "name, numbered from 1", "coco": "name, under COCO's ids"}
        return numbered.get(rule, "name") if self.names else "name"

    def _by_name(self, name: str, by_number: int) -> int:
        """Where several classes share the name, its exact spelling decides, and then the class number."""
        found = self.by_name.get(_simplified(name), [])
        found = [label for label in found if self.classes.names[label] == name] or found
        return found[0] if len(found) == 1 else by_number if by_number in found else UNKNOWN

    def _by_name_or_id(self, key: Key) -> int:
        label = self._by_name(key, UNKNOWN) if isinstance(key, str) else UNKNOWN
        return self.by_id.get(key, UNKNOWN) if label == UNKNOWN else label

    def _by_number(self, key: Key, rule: str) -> int:
        number = _number(key)
        if number is None or rule == "ids":
            return self.by_id.get(key, UNKNOWN if number is None else self.by_id.get(number, UNKNOWN))
        index = _index(number, rule)
        if self.classes.numbered:
            return self.by_id.get(index + 1, UNKNOWN)
        if not 0 <= index < len(self.classes):
            return UNKNOWN
        return self.classes.listed[index] if rule == "listed" else index

    def _are_real_names(self, names: Mapping[int, str]) -> bool:
        """Names like "3" or "LABEL_3" are stand-ins, which say nothing unless both sides use them."""
        if all(_simplified(name) in self.by_name for name in names.values()):
            return True
        return not any(all(map(_PLACEHOLDER.fullmatch, side)) for side in (names.values(), self.classes.names))

    def _class_map(self, given: str | Mapping[Key, Key | None] | None) -> dict[str, int]:
        renamed = {}
        for old, new in class_map_pairs(given).items():
            label = DROPPED if new is None or new == "" else self._by_name_or_id(new)
            if label == UNKNOWN:
                raise OptionError(
                    f"{flag('class_map')} renames {old!r} to {new!r}, which is no single class name or id of the "
                    "ground truth.",
                    fix={"class_map": ...},
                )
            renamed[_simplified(str(old))] = label
        return renamed


def _index(number: int, rule: str) -> int:
    """Count a class number from 0."""
    return _COCO_INDEX.get(number, -1) if rule == "coco" else number + {"index+1": -1, "children": 1}.get(rule, 0)


def _number(key: Key) -> int | None:
    if isinstance(key, int):
        return key
    return int(key) if len(key) < 20 and key.isascii() and key.removeprefix("-").isdigit() else None


def _simplified(name: str) -> str:
    """Letter case, Unicode form, and underscores for spaces do not make another name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
