"""One class for each image, and a model's scores for the classes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, InputNotFoundError, excerpt
from cocobridge._io.files.folders import VALIDATION, child, entries, files_in, is_folder
from cocobridge._io.files.image_files import SUFFIXES
from cocobridge._io.files.source import Source
from cocobridge._io.live.tensors import to_numpy
from cocobridge._io.samples.class_tables import ClassTable, class_table, predicted_classes, true_classes
from cocobridge._io.samples.data_yaml import DataYaml
from cocobridge._io.samples.maps import list_live, read_array
from cocobridge._io.samples.pairing import Dataset, class_name, given_name
from cocobridge._io.tables.table import Table


class Ranking(NamedTuple):
    """One image's classes and scores. A class given as text is a name, or else a number."""

    classes: tuple[Key, ...] | range
    scores: Floats | None
    """One for every class. None where `classes` are only the best few, in order."""


class _Listed(msgspec.Struct):
    name: str | None = None
    number: int | None = msgspec.field(name="class", default=None)


class _Result(msgspec.Struct):
    path: str
    top5: list[_Listed]


class _Results(msgspec.Struct):
    results: list[_Result]


def read_labels(given: Any, options: Mapping[str, Any]) -> tuple[Dataset, list[str]]:
    """Return each image's class and, for a folder or a column for each class, the order that a model has them in."""
    source = _source(given, "truth")
    if data := DataYaml.of(given, options):
        return _of_folders(data.path(data.split or "val"), None)
    if source.path is not None and source.is_folder:
        return _of_folders(source.path, options.get("split"))
    if table := class_table(source):
        read = true_classes(table)
        labels = [read.classes[at] for at in read.scores.argmax(axis=1)] if read.classes else _keys(read)
        return _dataset(source.name, read, labels), list(read.classes)
    side = list_live(source.json, "truth")
    return side._replace(items=[_key(item, f"{side.source}, image {row}") for row, item in enumerate(side.items)]), []


def _of_folders(root: Path, split: str | None) -> tuple[Dataset, list[str]]:
    folder = child(root, split) if split and split not in VALIDATION else child(root, *VALIDATION)
    if folder is None and (split or child(root, "train")):
        raise InputNotFoundError(
            f"{root} has no folder for the split {split or 'val'!r}. Pass {flag('split')} with a split that it has.",
            fix={"split": ...},
        )
    folder = folder or root
    files = Dataset.of_files(folder, files_in(folder, SUFFIXES))
    photos = dict(zip(files.names or (), files.items, strict=True))
    if not photos or (loose := [name for name in photos if "/" not in name]):
        held = f"has {loose[0]} outside any class folder" if photos else "holds no images"
        raise InputError(f"{folder} {held}. Give a folder with one folder for each class, or a CSV of `image,label`.")
    trained_on = child(folder.absolute().parent, "train") or folder
    order = [class_name(name) for name in sorted(path.name for path in entries(trained_on) if is_folder(path))]
    return Dataset(str(folder), [name.split("/")[0] for name in photos], list(photos), photos=photos), order


def read_rankings(given: Any, known: Collection[Key]) -> tuple[Dataset, dict[int, str]]:
    """Return each image's ranking, and the names that the predictions give to class numbers.

    A column with the name of a `known` class holds its scores, even if that name is "score" or "target".
    """
    source = _source(given, "predictions")
    if source.is_folder:
        raise InputError(
            f"{source.name} is a folder. Give a CSV of scores, or what `libreyolo predict` prints as JSON."
        )
    if table := class_table(source):
        side = _of_table(table, known, needs_names=source.is_file)
        index = given.index if side.names is None else ()
        if len(index) and all(isinstance(name, str) for name in index):
            side = Dataset.named(side.source, zip(index, side.items, strict=True), findings=side.findings)
        return side, {}
    if source.path is not None or (isinstance(given, Mapping) and "results" in given):
        results = source.decode(_Results).results
        listed = [each for result in results for each in result.top5]
        names = {one.number: class_name(one.name) for one in listed if one.number is not None and one.name is not None}
        keys = [[each.name if each.number is None else each.number for each in result.top5] for result in results]
        rankings = [Ranking(tuple(_key(key, source.name) for key in row or [None]), None) for row in keys]
        return Dataset.named(source.name, zip((result.path for result in results), rankings, strict=True)), names
    side = list_live(getattr(source.value, "logits", source.value), "predictions")
    return side._replace(items=[_of_live(item, f"{side.source}, image {n}") for n, item in enumerate(side.items)]), {}


def _source(given: Any, role: str) -> Source:
    source = Source(given, given_name(role))
    if source.path is not None and source.path.suffix.lower() == ".npy":
        return Source(read_array(source.path, source.name), source.name)
    return source


def _of_table(table: Table, known: Collection[Key], *, needs_names: bool) -> Dataset:
    """A DataFrame may do without names, and then pairs by position."""
    read = predicted_classes(table, known, needs_names=needs_names)
    if not read.classes:
        return _dataset(table.source, read, [Ranking((key,), None) for key in _keys(read)])
    rankings = [Ranking(read.classes, _checked(each, read.columns.where(row))) for row, each in enumerate(read.scores)]
    return _dataset(table.source, read, rankings)


def _dataset(source: str, read: ClassTable, items: Sequence[Any]) -> Dataset:
    if read.image is None:
        return Dataset(source, items, findings=read.findings)
    names = read.columns.text(read.image, required=True).rows()
    return Dataset.named(source, zip(names, items, strict=True), findings=read.findings)


def _keys(read: ClassTable) -> list[Key]:
    assert read.label is not None
    return [_key(cell, read.columns.where(row)) for row, cell in enumerate(read.columns.cells[read.label])]


def _of_live(item: Any, where: str) -> Ranking:
    """Take a class, the scores of all, or a result of Ultralytics or LibreYOLO."""
    if hasattr(item, "probs"):
        if item.probs is None:
            raise InputError(f"{where} has no class probabilities. Give the results of a classification model.")
        item = item.probs.data
    values = _as_array(item, where)
    if values.ndim == 0 or (values.size == 1 and values.dtype.kind != "f"):
        return Ranking((_key(item, where),), None)
    if values.ndim > 1 or len(values) < 2 or values.dtype.kind not in "biuf":
        raise InputError(f"{where} has the shape {values.shape}. Give a class, or a score for each of two or more.")
    return Ranking(range(len(values)), _checked(values.astype(np.float64), where))


def _as_array(value: Any, where: str) -> NDArray[Any]:
    try:
        return to_numpy(value)
    except ValueError:
        raise InputError(f"{where}: {excerpt(value)} is neither a class nor a list of scores.") from None


def _checked(scores: Floats, where: str) -> Floats:
    if np.isnan(scores).any():
        raise InputError(f"{where} has a score that is NaN. Check why the model predicts NaN.")
    return scores


def _key(value: Any, where: str) -> Key:
    if isinstance(value, str) and value.strip():
        return class_name(value)
    array = _as_array(value, where)
    if array.size != 1 or array.dtype.kind not in "biuf" or not float(array.item()).is_integer():
        raise InputError(f"{where}: {excerpt(value)} is not a class. Give one name or whole number for each image.")
    return int(array.item())
