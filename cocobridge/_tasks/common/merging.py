"""`--merge` and `--class-agnostic` for the tasks that know their classes by number."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints
from cocobridge._core.columns import NOTHING, Classes
from cocobridge._core.errors import OptionError
from cocobridge._io.files.words import class_key
from cocobridge._io.mapping.classes import folded
from cocobridge._io.mapping.merging import ONE_CLASS, merged_classes


class Merging(NamedTuple):
    listed: dict[int, str]
    """The classes before merging."""
    classes: dict[int, str]
    """The classes that are scored. If no classes are listed, these are only the merged ones."""
    into: dict[int, int]
    """The number that each member of a merged class is scored under."""
    takes_all: bool = False

    @staticmethod
    def of(listed: Mapping[int, str], merge: Mapping[str, Sequence[str]] | None, *, takes_all: bool) -> "Merging":
        if not merge:
            return Merging(dict(listed), {0: ONE_CLASS.names[0]} if takes_all else dict(listed), {}, takes_all)
        keys = [class_key(word) for name, members in merge.items() for word in (name, *members)]
        named = listed or {key: str(key) for key in keys if isinstance(key, int) and key >= 0}
        ids = sorted(named)
        before = Classes(tuple(ids), tuple(named[each] for each in ids), tuple(range(len(ids))))
        after, into = merged_classes(before, merge, folded)
        numbers, is_merged = [int(each) for each in after.ids], np.isin(after.names, list(merge))[into]
        members = {ids[row]: numbers[into[row]] for row in np.flatnonzero(is_merged)}
        return Merging(dict(listed), dict(zip(numbers, after.names, strict=True)), members)

    def number_of(self, key: Any, number: int | None) -> int | None:
        """Follow the `number` that was found for a name or a number. One that is unknown may name a merged class."""
        if number == NOTHING or not (self.into or self.takes_all):
            return number
        if self.takes_all:
            return 0
        if number is None:
            return next((each for each in self.into.values() if folded(self.classes[each]) == folded(str(key))), None)
        return self.into.get(number, number)

    def numbers(self, values: Ints) -> Ints:
        return np.array([self.into.get(each, each) for each in values.tolist()], np.int64) if self.into else values


def merged_stuff(merging: Merging, things: Collection[int] | None) -> set[int]:
    """Return the merged classes of panoptic segmentation that are stuff. None may hold both things and stuff."""
    if not merging.into:
        return set()
    if things is None:
        raise OptionError(
            f"{flag('merge')} needs to know which classes are things and which are stuff. Give every category an "
            "`isthing` field."
        )
    for member, number in merging.into.items():
        if (member in things) != (number in things):
            raise OptionError(
                f"{flag('merge')} puts both things and stuff into {merging.classes[number]!r}. Merge things and stuff "
                "into separate classes."
            )
    return {number for number in merging.into.values() if number not in things}
