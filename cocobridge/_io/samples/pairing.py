"""Pair each image's prediction with its ground truth: by name if both have names, and otherwise by position."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, counted, excerpt, first_few
from cocobridge._core.findings import Finding
from cocobridge._io.files.folders import stem_under
from cocobridge._io.files.image_files import without_suffix
from cocobridge._io.files.source import Source
from cocobridge._io.mapping.file_names import NameIndex
from cocobridge._io.tables.table import Table, is_frame

IMAGE_COLUMNS = (
    *("image", "filename", "file", "path", "imagepath", "imagename", "filepath", "img", "imgname", "imgpath"),
    *("imagefile", "fname", "imageid", "imgid", "id"),
)
CLASS_COLUMNS = (
    *("label", "class", "classname", "labelname", "categoryname", "classid", "labelid", "classindex", "classidx"),
    *("labelidx", "category", "categoryid", "cls", "target", "labels"),
)


class Dataset(NamedTuple):
    """The truth or the predictions: per image a path that is not yet read, or a value."""

    source: str
    items: Sequence[Any]
    names: Sequence[str] | None = None
    absent: Any = None
    """The value to use for an image that is not mentioned, in formats where that is allowed."""
    photos: Mapping[str, Path] | None = None
    findings: Sequence[Finding] = ()
    ids: Mapping[str, str] | None = None
    """Names by image id, where images have both."""
    unit: str = "image"
    """What messages call an item."""

    @staticmethod
    def named(source: str, entries: Iterable[tuple[Any, Any]], **more: Any) -> "Dataset":
        items: dict[str, Any] = {}
        for given, item in entries:
            if (name := image_name(given)) in items:
                raise InputError(f"{source} has the image {name!r} twice. Remove one, or give each its own name.")
            items[name] = item
        return Dataset(source, list(items.values()), list(items), **more)

    @staticmethod
    def of_files(folder: Path, paths: Iterable[Path]) -> "Dataset":
        return Dataset.named(str(folder), ((stem_under(folder, path) + path.suffix, path) for path in paths))


class Pair(NamedTuple):
    name: str | None
    truth: Any
    prediction: Any
    place: str
    """The image, for messages."""

    def where(self, item: Any, role: str) -> str:
        return str(item) if isinstance(item, Path) else f"The {role} of {self.place}"


def as_table(source: Source) -> Table | None:
    """Take a DataFrame, or any file but JSON, for a table with a column of images."""
    is_table = is_frame(source) or (source.is_file and not source.head.startswith((b"[", b"{")))
    return Table.of(source, IMAGE_COLUMNS) if is_table else None


def given_name(role: str) -> str:
    """Name a side that is no file, in the singular as a file's name is."""
    return "the given output" if role == "predictions" else f"the given {role}"


def image_name(given: Any) -> str:
    return without_suffix(str(given).strip()).removesuffix(".npy").removeprefix("./")


def class_name(given: Any) -> str:
    """Normalise a class name. macOS stores the accents in a folder's name separately from their letters."""
    return unicodedata.normalize("NFC", str(given).strip())


def pair_up(truth: Dataset, predictions: Dataset, *, only_predicted: bool) -> tuple[list[Pair], list[Finding]]:
    if not len(truth.items):
        raise InputError(f"{truth.source} holds no {truth.unit}s.")
    found = [*truth.findings, *predictions.findings]
    if truth.names is None or predictions.names is None:
        return _by_position(truth, predictions), found
    rows = ImageFinder(truth).match(predictions.names, predictions.source)
    if not rows:
        shortened = ImageFinder(truth._replace(names=_without_ending(truth.names)))
        rows = shortened.match(_without_ending(predictions.names), predictions.source)
    for side in (truth, predictions) if not rows else ():
        if kinds := kinds_of(side.names or ()):
            raise InputError(
                f"{side.source} has several files for each image, which end in {first_few(list(map(repr, kinds)))}. "
                "Give a folder that holds only the kind to be scored."
            )
    if not rows and (predictions.names or predictions.absent is None):
        raise InputError(
            f"No {truth.unit} of {predictions.source} ({first_few(predictions.names, 3) or 'it has none'}) is named "
            f"like one of {truth.source} ({first_few(truth.names, 3)}). Name each prediction after its {truth.unit}."
        )
    missing = [name for row, name in enumerate(truth.names) if row not in rows]
    if missing and not only_predicted and predictions.absent is None:
        raise InputError(
            f"{predictions.source} has no predictions for {len(missing):,} of "
            f"{counted(len(truth.names), truth.unit)}: {first_few(missing)}. Predict those too, or pass "
            f"{flag(images='predicted')} to score only the others.",
            fix={"images": "predicted"},
        )
    if not predictions.names:
        message = f"{predictions.source} has no rows, so everything counts as missed."
        found.append(Finding("no-predictions", message))
    used = set(rows.values())
    if extra := [name for row, name in enumerate(predictions.names) if row not in used]:
        message = (
            f"{predictions.source} has {counted(len(extra), truth.unit)} that {truth.source} does not have, which "
            f"could not be scored: {first_few(extra)}. Check that both come from the same split."
        )
        found.append(Finding("extra-images", message))
    pairs = [
        Pair(name, truth.items[row], predictions.items[rows[row]] if row in rows else predictions.absent, repr(name))
        for row, name in enumerate(truth.names)
        if row in rows or not only_predicted
    ]
    return pairs, found


def _by_position(truth: Dataset, predictions: Dataset) -> list[Pair]:
    if len(truth.items) != len(predictions.items):
        raise InputError(
            f"{truth.source} has {counted(len(truth.items), truth.unit)}, but {predictions.source} has "
            f"{len(predictions.items):,}. Give the same number of each, or give both as dicts by name."
        )
    names: Sequence[str | None] = truth.names or predictions.names or [None] * len(truth.items)
    return [
        Pair(name, truth.items[row], predictions.items[row], f"{truth.unit} {row}" if name is None else repr(name))
        for row, name in enumerate(names)
    ]


class ImageFinder:
    """Finds a ground truth image by the rules of detection, but never in another folder, which may be another class."""

    def __init__(self, truth: Dataset) -> None:
        self.names = truth.names or ()
        self._ids = truth.ids or {}
        self._exact = {name: row for row, name in enumerate(self.names)}

    def find(self, name: str, source: str) -> int | None:
        row = self._exact.get(self._ids.get(name, name))
        if row is not None or (self._ids and name.isdigit()):  # Do not try an unknown id as a file name.
            return row
        rows = self._index.in_same_folders(name)
        if len(rows) > 1:
            could_be = " or ".join(self.names[row] for row in rows[:2])
            raise InputError(f"{source}: {excerpt(name)} could be {could_be}. Name each image with its folder.")
        return rows[0] if rows else None

    def match(self, predicted: Sequence[str], source: str) -> dict[int, int]:
        """Return the predictions' rows by the truth's."""
        rows: dict[int, int] = {}
        for row, name in enumerate(predicted):
            if (true := self.find(name, source)) is not None and (earlier := rows.setdefault(true, row)) != row:
                raise InputError(
                    f"{source}: {excerpt(predicted[earlier])} and {excerpt(name)} are both for the image "
                    f"{self.names[true]!r}. Keep the predictions of only one run."
                )
        return rows

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex([f"{name}.png" for name in self.names])  # Else the `left` of `a.left` is taken for a suffix.


def kinds_of(names: Sequence[str]) -> dict[str, list[int]]:
    """Return the rows by their last word, if every image has a file with each of several such words."""
    kinds: dict[str, dict[str, int]] = {}
    for row, name in enumerate(names):
        if not (parts := re.fullmatch(r"(.+)[_.-]([A-Za-z][^/_.-]*)", name)):
            return {}
        kinds.setdefault(parts[2], {})[parts[1]] = row
    images = [each.keys() for each in kinds.values()]
    is_regular = 1 < len(kinds) <= 8 and all(each == images[0] for each in images)
    return {kind: list(rows.values()) for kind, rows in kinds.items()} if is_regular else {}


def _without_ending(names: Sequence[str]) -> list[str]:
    """Drop words that all names end in, such as "_gtFine_labelTrainIds" or "_x4"."""
    if len(names) == 1:
        return [re.sub(r"(?<=\d)(_[A-Za-z][^/_]*)+$", "", names[0])]
    shared = os.path.commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
    ending = re.search(r"[_.-][A-Za-z][^/]*$|x\d$", shared)
    return [name.removesuffix(ending[0]) if ending else name for name in names]
