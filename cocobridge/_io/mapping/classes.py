"""Find the ground truth's class for each class that predictions name or number, in any task."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints
from cocobridge._core.columns import Classes, Key
from cocobridge._core.errors import OptionError, excerpt
from cocobridge._core.options import InputOptions
from cocobridge._io.files.lists import parse_pairs, read_names
from cocobridge._io.ground_truth import index_by_id
from cocobridge._io.mapping.similar_names import similar_names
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
    "ids+1": "class number plus 1",
}
"""The rules of `--labels`, three more that are chosen only by evidence, and `index+1` for plain class numbers."""

_COCO_INDEX = {
    category: index for index, category in enumerate(sorted({*range(1, 91)} - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}))
}
PLACEHOLDER = re.compile(r"((class|label)[_ ]?)?\d*", re.IGNORECASE)


class ClassMatch(NamedTuple):
    label: int
    """The place among the ground truth's classes, or `UNKNOWN` or `DROPPED`."""
    way: str
    """How it was found, in words."""
    name: str | None = None
    """The model's name for the class, if it has one."""


class ClassReading(NamedTuple):
    rule: str
    way: str
    """The rule in words, along with anything else that was used to find the classes."""
    labels: Ints
    """The label, `UNKNOWN` or `DROPPED` for each of `predictions.classes.values`."""
    names: list[str | None]
    """The model's name for each of them, if it has one."""

    @property
    def unknown_names(self) -> list[str]:
        """The names that the ground truth lacks."""
        return [
            name for name, label in zip(self.names, self.labels, strict=True) if name is not None and label == UNKNOWN
        ]


def class_readings(predictions: Predictions, classes: Classes, options: InputOptions) -> list[ClassReading]:
    """Return each way in which the format may have meant its classes, the usual one first."""
    index, keys = ClassIndex(classes, options.class_map), predictions.classes.values
    index.only = 0 if predictions.classless and len(classes) == 1 else None
    if options.names is not None:
        index.names = read_names(options.names)
    elif options.labels is None and predictions.names and index.are_real_names(predictions.names):
        index.names = predictions.names
    index.all_names = index.names is None and any(_number(key) is None and key not in index.by_id for key in keys)
    rules: list[str] = [options.labels or predictions.labels]
    if options.labels is None:
        rules += [rule for rule in predictions.other_labels if rule != "ids" or index.names is None]
        if "ids" in predictions.other_labels and len(index.names or classes) == len(_COCO_INDEX):
            rules.append("coco")
        if classes.has_parent and index.names is None and {"index", "listed"} & {*rules}:
            rules.append("children")
        if (index.names is None and all(key in classes.names for key in keys)) or (
            predictions.digits_are_names == "perhaps" and all(index.called(str(key)) for key in keys)
        ):
            rules.append("digits")
        if predictions.digits_are_names == "yes" and any(index.called(str(key)) for key in keys):
            rules = ["digits"]
    return [_reading([index.find(key, rule) for key in keys], rule) for rule in rules]


def _reading(matches: Sequence[ClassMatch], rule: str) -> ClassReading:
    way = " and ".join(sorted({each.way for each in matches}, reverse=True)) or RULES_IN_WORDS[rule]
    labels = np.array([each.label for each in matches], dtype=np.int64)
    return ClassReading(rule, way, labels, [each.name for each in matches])


def folded(name: str) -> str:
    """Normalise a class name, so that letter case and underscores for spaces do not matter.

    Single letters keep their case, which is the whole difference between two classes of handwriting.
    """
    return " ".join(word if len(word) == 1 else word.casefold() for word in name.replace("_", " ").split())


@lru_cache(maxsize=2**14)  # The checks read each of a thousand classes in several ways.
def fully_folded(name: str) -> str:
    """Also ignore the case of single letters, and the Unicode form. This finds a class, but must not merge two."""
    return folded(unicodedata.normalize("NFKC", name)).casefold()


def class_map_pairs(given: str | Mapping[Any, Any] | None) -> Mapping[Any, Any]:
    pairs = parse_pairs(given, "class_map") if isinstance(given, str) else given or {}
    if not isinstance(pairs, Mapping) or any(isinstance(new, list | tuple | set | dict) for new in pairs.values()):
        raise OptionError(f"{flag('class_map')} is {excerpt(given)}. Map each predicted class to one name or number.")
    return pairs


class ClassMap:
    """The pairs of `--class-map`, to be looked up by a predicted number or name in any spelling."""

    def __init__(self, pairs: Mapping[Any, Any], true_names: Collection[Any], spelling: Callable[[str], str]) -> None:
        self._pairs = {str(old): new for old, new in pairs.items()}
        self._by_spelling = {spelling(old): old for old in self._pairs}
        self._true_names, self._spelling = true_names, spelling

    def get(self, *words: Key | None, otherwise: Any = None) -> Any:
        """Return what becomes of the first of these that the map mentions.

        Spellings stay apart if the map or the ground truth has both, as ImageNet has a Cardigan and a cardigan.
        """
        for word in (str(each) for each in words if each not in (None, "")):
            if word in self._pairs:
                return self._pairs[word]
            old = self._by_spelling.get(self._spelling(word))
            if old is not None and not (word in self._true_names and old in self._true_names):
                return self._pairs[old]
        return otherwise


class ClassIndex:
    """The ground truth's classes, to be looked up by a predicted name or number.

    The class map comes first, then the name, and the number decides only where there is no name.
    """

    def __init__(
        self, classes: Classes, class_map: Any = None, *, spelling: Callable[[str], str] | None = None
    ) -> None:
        """Names with the same `spelling`, which is `fully_folded` by default, count as one name."""
        self.classes, self.spelling = classes, spelling or fully_folded
        self.by_id = index_by_id(classes.ids)
        self.by_name: dict[str, list[int]] = defaultdict(list)
        for label, name in enumerate(classes.names):
            self.by_name[self.spelling(name)].append(label)
        if classes.has_parent and len(twins := self.by_name[self.spelling(classes.names[0])]) > 1:
            twins.remove(0)
        self.renamed = ClassMap(self._class_map(class_map), classes.names, self.spelling)
        """The label or `DROPPED` for each class that the class map mentions."""
        self.names: Mapping[int, str] | None = None
        """The model's names for its class numbers."""
        self.only: int | None = None
        """The label of predictions that have no class."""
        self.all_names = False
        """Whether the keys are text, in which "7" beside "A" is a name too."""

    def find(self, key: Key, rule: str, name: str | None = None) -> ClassMatch:
        """`rule` says what a number means. `name` is given where the predictions have one beside the number."""
        name = name or self._name(key, rule)
        if (renamed := self.renamed.get(key, name)) is not None:
            return ClassMatch(renamed, "the class map", name)
        if self.only is not None:
            return ClassMatch(self.only, "the ground truth's single class")
        if name is not None:
            label, way = self._by_name(name, self._by_number(key, rule)), self._by_name_in_words(rule)
        elif self.names:
            label, way = UNKNOWN, self._by_name_in_words(rule)
        else:
            label, way = self._by_number(key, rule), RULES_IN_WORDS[rule]
        return ClassMatch(self.renamed.get("*", otherwise=UNKNOWN) if label == UNKNOWN else label, way, name)

    def by_own_name(self, name: str) -> int:
        """Look up a name in the ground truth itself, to which the class map does not apply."""
        return self._by_name(name, UNKNOWN)

    def called(self, name: str) -> list[int]:
        """Return the labels of all classes that have this name."""
        return self.by_name.get(self.spelling(name), [])

    def knows(self, name: str) -> bool:
        """Say whether a class has this name, or the class map says what becomes of it."""
        return self.spelling(name) in self.by_name or self.renamed.get(name) is not None

    def _name(self, key: Key, rule: str) -> str | None:
        number = _number(key)
        if number is None:
            return None if key in self.by_id and self.spelling(str(key)) not in self.by_name else str(key)
        if rule == "digits":
            return str(key)
        if self.names is not None:
            return self.names.get(_index(number, rule))
        return str(key) if self.all_names and str(key) in self.by_name else None

    def _by_name_in_words(self, rule: str) -> str:
        numbered = {"index+1": "name, numbered from 1", "coco": "name, under COCO's ids"}
        return numbered.get(rule, "name") if self.names else "name"

    def _by_name(self, name: str, by_number: int) -> int:
        """Where several classes share the name, its exact spelling decides, and then the class number."""
        found = self.called(name)
        found = [label for label in found if self.classes.names[label] == name] or found
        return found[0] if len(found) == 1 else by_number if by_number in found else UNKNOWN

    def _by_name_or_id(self, key: Key) -> int:
        label = self._by_name(key, UNKNOWN) if isinstance(key, str) else UNKNOWN
        return self.by_id.get(key, UNKNOWN) if label == UNKNOWN else label

    def _by_number(self, key: Key, rule: str) -> int:
        number = _number(key)
        if number is not None and rule == "ids+1":
            return self.by_id.get(number - 1, UNKNOWN)
        if number is None or rule == "ids":
            return self.by_id.get(key, UNKNOWN if number is None else self.by_id.get(number, UNKNOWN))
        index = _index(number, rule)
        if self.classes.numbered:
            return self.by_id.get(index + 1, UNKNOWN)
        if not 0 <= index < len(self.classes):
            return UNKNOWN
        return self.classes.listed[index] if rule == "listed" else index

    def are_real_names(self, names: Mapping[int, str]) -> bool:
        """Say whether the names mean anything. Placeholders such as "3" or "LABEL_3" do only if both sides use them."""
        if all(self.spelling(name) in self.by_name for name in names.values()):
            return True
        return not any(all(map(PLACEHOLDER.fullmatch, side)) for side in (names.values(), self.classes.names))

    def _class_map(self, given: str | Mapping[Key, Key | None] | None) -> dict[Key, int]:
        """Parse the class map. A class renamed to one that is absent is dropped, so that one map suits every subset."""
        pairs = class_map_pairs(given)
        labels = {old: DROPPED if new in (None, "") else self._by_name_or_id(new) for old, new in pairs.items()}
        absent = {old: str(pairs[old]) for old, label in labels.items() if label == UNKNOWN}
        unused = {label: name for label, name in enumerate(self.classes.names) if label not in labels.values()}
        misspelt = similar_names(absent.values(), unused) if absent else {}
        fits_nothing = max(labels.values(), default=0) < 0
        for old, new in absent.items():
            is_a_class = _number(str(old)) is not None or old == "*" or self.called(str(old))
            if new in misspelt or self.called(new) or (fits_nothing and is_a_class):
                nearest = f" The closest name is {unused[misspelt[new]]!r}." if new in misspelt else ""
                raise OptionError(
                    f"{flag('class_map')} renames {old!r} to {pairs[old]!r}, which does not match exactly one class "
                    f"name or id in the ground truth.{nearest}",
                    fix={"class_map": ...},
                )
        return {old: DROPPED if old in absent else label for old, label in labels.items()}


def _index(number: int, rule: str) -> int:
    """Count a class number from 0."""
    return _COCO_INDEX.get(number, -1) if rule == "coco" else number + {"index+1": -1, "children": 1}.get(rule, 0)


def _number(key: Key) -> int | None:
    if isinstance(key, int):
        return key
    return int(key) if len(key) < 20 and key.isascii() and key.removeprefix("-").isdigit() else None
