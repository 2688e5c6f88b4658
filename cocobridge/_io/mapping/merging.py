"""`--merge` and `--class-agnostic`: score several classes as one, on both sides, in any task."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints
from cocobridge._core.columns import Classes
from cocobridge._core.errors import OptionError, first_few
from cocobridge._io.mapping.classes import UNKNOWN, ClassIndex

ONE_CLASS = Classes((-1,), ("all",), (0,))
"""As pycocotools numbers it when categories are not used."""


def merged_classes(
    classes: Classes, merge: Mapping[str, Sequence[str]], spelling: Callable[[str], str] | None = None
) -> tuple[Classes, Ints]:
    """Return the classes that are left, and the new label for each old one.

    A merged class has the id of the class that already has its name, or else the lowest id of its members.
    """
    index, into, names = ClassIndex(classes, spelling=spelling), np.arange(len(classes)), list(classes.names)
    owners: dict[int, str] = {}
    for name, members in merge.items():
        labels = sorted(_label_of(member, index) for member in members)
        labels = labels if (own := index.by_own_name(name)) == UNKNOWN else [own, *labels]
        for label in labels:
            if owners.setdefault(label, name) != name:
                raise OptionError(
                    f"{flag('merge')} puts the class {classes.names[label]!r} in both {owners[label]!r} and {name!r}. "
                    "List it only once."
                )
        into[labels], names[labels[0]] = labels[0], name
    rows = np.flatnonzero(into == np.arange(len(classes)))
    into = np.searchsorted(rows, into)
    left = replace(
        classes,
        ids=tuple(classes.ids[row] for row in rows),
        names=tuple(names[row] for row in rows),
        listed=tuple(dict.fromkeys(into[list(classes.listed)].tolist())),
        attributes=classes.attributes.take(rows),
        has_parent=classes.has_parent and 0 not in owners,
    )
    return left, into


def _label_of(member: str, index: ClassIndex) -> int:
    if (label := index.by_own_name(member)) == UNKNOWN and (label := index.by_id.get(member, UNKNOWN)) == UNKNOWN:
        from difflib import get_close_matches

        nearest = first_few([repr(name) for name in get_close_matches(member, index.classes.names, cutoff=0)])
        advice = (
            f"The closest names are {nearest}." if nearest else f"To name the classes, pass {flag('names', 'FILE')}."
        )
        raise OptionError(
            f"{flag('merge')} names {member!r}, which does not match exactly one class name or id. {advice}"
        )
    return label
