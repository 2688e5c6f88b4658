"""Number the images and classes of formats that have no ids, in a way that every framework's output fits."""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints
from cocobridge._core.errors import InputError, counted
from cocobridge._core.options import PathLike
from cocobridge._core.places import Where
from cocobridge._io.files.image_files import fill_sizes, with_suffix, without_suffix
from cocobridge._io.files.lines import Lines
from cocobridge._io.files.words import as_numbers
from cocobridge._io.raw import ImageEntry, Keys

_UNUSED_CLASSES = 2000
"""Up to this many numbers without a name or an object are listed as classes all the same."""


def image_fields(images: Sequence[ImageEntry], image: Sequence[int] | Ints, ids: Sequence[int] = ()) -> dict[str, Any]:
    """Return `image_list` and `images`, given each object's index into `images`, which get `ids` or else new ones."""
    ids = ids or _image_ids([entry.file_name for entry in images])
    listed = [entry._replace(id=key) for entry, key in zip(images, ids, strict=True)]
    return {"image_list": listed, "images": Keys(ids, np.array(image, dtype=np.int64))}


def _image_ids(file_names: Sequence[str]) -> list[int]:
    """Use a stem of digits as the id, as COCO and Ultralytics do. Number the other images from 1 in name order."""
    order = sorted(range(len(file_names)), key=file_names.__getitem__)
    owners: dict[int, int] = {}
    for index in order:
        stem = PurePosixPath(without_suffix(file_names[index])).name
        if stem.isascii() and stem.isdigit() and len(stem) <= 15:  # Every JSON reader keeps 15 digits.
            owners.setdefault(int(stem), index)
    ids = {index: number for number, index in owners.items()}
    free = (number for number in count(1) if number not in owners)
    ids |= {index: next(free) for index in order if index not in ids}
    return [ids[index] for index in range(len(file_names))]


def images_of_files(lines: Lines, folder: PathLike | None, like: str = "") -> dict[str, Any]:
    """Return `image_fields` for a text file per image. An image that `folder` lacks gets the suffix of `like`."""
    images = [ImageEntry(0, with_suffix(stem, like)) for stem in lines.stems]
    return image_fields(fill_sizes(images, folder, rename=True), lines.file)


def class_fields(names: Keys, given: Mapping[int, str] | None, where: Where) -> dict[str, Any]:
    """Read the classes as numbers if they are all integers, unless --names lists them all as names."""
    numbers = as_numbers(names)
    whole = [key for key in numbers.values if isinstance(key, int)]
    if whole and len(whole) == len(numbers.values) and not (given and set(names.values) <= set(given.values())):
        names, fields = numbers, numbered_class_fields(whole, given, lambda slot: where(numbers.first_row(slot) or 0))
    else:
        fields = named_class_fields(list(map(str, names.values)), (), given)
    return fields | {"classes": Keys(fields["classes"].values, fields["classes"].index[names.index])}


def named_class_fields(names: Sequence[str], own: Sequence[str], given: Mapping[int, str] | None) -> dict[str, Any]:
    """Return `class_list` and `classes` for objects with class names. Ids count from 1.

    The order is the data set's `own`, else that of --names, else alphabetical. --names is followed only if it has every
    name in use: otherwise a class that it spells differently would be scored as one without objects.
    """
    tidy = {name: _tidy(name) for name in set(names)}
    used, given = set(tidy.values()), {number: _tidy(name) for number, name in (given or {}).items()}
    if not own and given and used <= set(given.values()):
        own = [given[number] for number in sorted(given)]
    ids = {name: number for number, name in enumerate(dict.fromkeys([*map(_tidy, own), *sorted(used)]), 1)}
    return {
        "class_list": [(number, name) for name, number in ids.items()],
        "classes": Keys.of([ids[tidy[name]] for name in names]),
    }


def _tidy(name: str) -> str:
    """Normalise spaces and accents, so that names which look the same are one class."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def numbered_class_fields(numbers: Sequence[int], names: Mapping[int, str] | None, where: Where) -> dict[str, Any]:
    """Return `class_list` and `classes` for objects with class numbers. Each id is the number plus 1."""
    for row, number in enumerate(numbers):
        if not 0 <= number < limits.CLASSES or (names and number not in names):
            known = f"the range from 0 to {limits.CLASSES - 1:,}"
            if names:
                known = f"the {counted(len(names), 'class name')}, for {min(names)} to {max(names)}"
            raise InputError(
                f"{where(row)}: class {number} is outside {known}. Correct it, or list every class in the data set's "
                f"names or in {flag('names')}.",
                fix={"names": ...},
            )
    names = names or {}
    highest = max(names or numbers, default=-1)
    if highest >= limits.CLASSES:
        raise InputError(
            f"The class names go up to number {highest}, which is above the limit of {limits.CLASSES:,}. Number the "
            "classes from 0."
        )
    listed = set(names or numbers)
    if highest - len(listed) >= _UNUSED_CLASSES:
        highest = max((number for number in listed if number < _UNUSED_CLASSES), default=-1)
    listed.update(range(highest + 1))
    return {
        "class_list": [(number + 1, names.get(number, str(number))) for number in sorted(listed)],
        "numbered_classes": True,
        "classes": Keys.of(np.array(numbers, dtype=np.int64) + 1),
    }
