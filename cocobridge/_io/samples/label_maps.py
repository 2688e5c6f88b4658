"""Colour tables, polygons, and the choice among several files, for semantic ground truth that needs them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Ints
from cocobridge._core.columns import NOTHING
from cocobridge._core.errors import InputError, excerpt, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.progress import track
from cocobridge._io.files.image_files import image_size
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import numbered
from cocobridge._io.samples.data_yaml import DataYaml
from cocobridge._io.samples.maps import read_map
from cocobridge._io.samples.pairing import Dataset, image_name, kinds_of, pair_up
from cocobridge._io.shapes.yolo_lines import YoloLines

_NOT_SCORED = ("ignore", "ignored", "ignore_label", "void", "unlabeled", "unlabelled")
_NO_LABEL_MAP = re.compile(
    r"(.+)_(colou?r(ed)?|rgb|viz|vis|overlay|preview|instances?|instance(Train)?Ids|inst|panoptic|depth|disparity|edges?)",
    re.IGNORECASE,
)
_COLOUR = re.compile(r"(?<![^\s:,;(\[])(\d+)[\s,;]+(\d+)[\s,;]+(\d+)(?![\s,;]+\d+\b)(?![^\s:,;)\]])")


def read_colors(given: Any, classes: Mapping[int, str]) -> tuple[dict[int, int], dict[int, str]]:
    """Return the class of each colour, and the classes: those given, or else those of the table in its order."""
    source = Source(given, "colors")
    if source.path is not None and not source.head.startswith((b"[", b"{")):
        lines = [line for _, line in numbered(source.text) if not line.startswith("#") and _COLOUR.search(line)]
        table = [(_COLOUR.sub("", line).strip(' \t:,;()[]"'), _COLOUR.findall(line)[0]) for line in lines]
    else:
        listed = source.decode(dict[str, tuple[int, int, int]] | list[tuple[int, int, int]])
        table = list(listed.items()) if isinstance(listed, dict) else [("", colour) for colour in listed]
    table = [(name or classes.get(row, str(row)), colour) for row, (name, colour) in enumerate(table)]
    if not table:
        raise InputError(f'{source.name} holds no colours. Write {{"road": [128, 64, 128]}}, or `128 64 128 road`.')
    classes = dict(classes or enumerate(dict.fromkeys(name for name, _ in table if name.lower() not in _NOT_SCORED)))
    numbers = {name: number for number, name in classes.items()}
    colors: dict[int, int] = {}
    for name, colour in table:
        if name not in numbers and name.lower() not in _NOT_SCORED:
            raise InputError(
                f"{source.name}: {name!r} is not one of the classes ({first_few(list(numbers))}). Correct the name, or "
                "call it 'ignore'."
            )
        number, (red, green, blue) = numbers.get(name, NOTHING), map(int, colour)
        if not all(0 <= part < 256 for part in (red, green, blue)):
            raise InputError(f"{source.name}: {name!r} is {red, green, blue}. Give each channel a value from 0 to 255.")
        if colors.setdefault(red + (green << 8) + (blue << 16), number) != number:
            raise InputError(f"{source.name} gives {red, green, blue} to two classes. Give each its own colour.")
    return colors, classes


def classes_of_colours(values: Ints, colors: Mapping[int, int], where: str) -> Ints:
    if unknown := set(values.tolist()) - colors.keys():
        colour = tuple(min(unknown).to_bytes(3, "little"))
        swapped = int.from_bytes(bytes(colour), "big") in colors
        advice = (
            "The table has it in BGR order, so save the image as RGB."
            if swapped
            else "Add it to the table, and resize label maps only with nearest neighbour."
        )
        raise InputError(f"{where} holds the colour {colour}, which is not in the table of colours. {advice}")
    return np.array([colors[value] for value in values.tolist()], dtype=np.int64)


def label_maps_among(truth: Dataset, predictions: Dataset) -> tuple[Dataset, Dataset]:
    """Where a folder has several files for each image, as Cityscapes' has, keep those that hold the classes."""
    truth, predictions = _without_other_kinds(truth), _without_other_kinds(predictions)
    kinds = kinds_of(truth.names or ())
    if (
        not kinds
        or not predictions.names
        or kinds_of(predictions.names)
        or {*predictions.names} & {*(truth.names or ())}
    ):
        return truth, predictions
    # Cityscapes numbers its classes in two ways, and a model may use either.
    sides = {kind: _only(truth, rows) for kind, rows in kinds.items()}
    fits = {kind: _agreement(side, predictions) for kind, side in sides.items()}
    best, second, *_ = sorted(fits, key=fits.__getitem__, reverse=True)
    if fits[best] <= 2 * fits[second]:
        return truth, predictions
    message = (
        f"{truth.source} has several files for each image. Those that end in {best!r} are read, because the "
        f"predictions use their values. In a sample, {fits[best]:.0%} of the pixels agree with them, and "
        f"{fits[second]:.0%} with {second!r}."
    )
    return sides[best]._replace(findings=(*truth.findings, Finding("files-chosen", message))), predictions


def _without_other_kinds(side: Dataset) -> Dataset:
    """Leave out a picture or a map of instances if another file of its image is there."""
    names = side.names or ()
    parts = [_NO_LABEL_MAP.fullmatch(name) for name in names]
    images = {
        each for name, part in zip(names, parts, strict=True) if not part for each in (name, name.rpartition("_")[0])
    }
    others = {row: part[2] for row, part in enumerate(parts) if part and part[1] in images}
    if not others:
        return side
    endings = first_few(sorted(set(map(repr, others.values()))))
    note = Finding(
        "files-chosen", f"The files of {side.source} that end in {endings} are not label maps, so they are left out."
    )
    return _only(side, [row for row in range(len(names)) if row not in others])._replace(
        findings=(*side.findings, note)
    )


def _only(side: Dataset, rows: Sequence[int]) -> Dataset:
    return side._replace(
        items=[side.items[row] for row in rows], names=side.names and [side.names[row] for row in rows]
    )


def _agreement(truth: Dataset, predictions: Dataset) -> float:
    """Return the share of equal pixels in the first few pairs."""
    try:
        pairs = pair_up(truth, predictions, only_predicted=True)[0][:3]
        maps = [[read_map(item, pair.place) for item in (pair.truth, pair.prediction)] for pair in pairs]
    except InputError:
        return 0
    return float(np.mean([one.shape == other.shape and np.mean(one == other) for one, other in maps]))


def read_label_mapping(data: DataYaml, ignore_index: int) -> dict[int, int] | None:
    given = data.keys.get("label_mapping")
    try:
        mapping = {int(old): NOTHING if new in _NOT_SCORED else int(new) for old, new in (given or {}).items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"{data.file}: label_mapping is {excerpt(given)}. Map each value to a class number.") from None
    return {old: NOTHING if new == ignore_index else new for old, new in mapping.items()} or None


class Polygons(NamedTuple):
    """A YOLO label file that stands for a label map."""

    label: Path | None
    size: tuple[int, int]
    background: int

    @staticmethod
    def of(data: DataYaml, background: int) -> Dataset:
        samples = [(sample, sample.image) for sample in data.layout.samples if sample.image]
        if not any(sample.label for sample, _ in samples):
            raise InputError(f"{data.file} has neither `masks_dir` nor label files. Add `masks_dir: masks` to it.")
        sized = track(samples, "Reading image sizes")
        entries = [(sample.name, Polygons(sample.label, image_size(photo), background)) for sample, photo in sized]
        return Dataset.named(str(data.file), entries, photos={image_name(each.name): photo for each, photo in samples})

    def paint(self) -> NDArray[Any]:
        """Later lines cover earlier ones, as in LibreYOLO. A box is filled too."""
        from PIL import Image, ImageDraw

        canvas = Image.new("I", self.size, self.background)
        rows = YoloLines([(self.label, "")] if self.label else [])
        rows.refuse(
            (rows.counts < 4) | (rows.counts % 2 == 1), "expected a class, then a box or a polygon's x y pairs."
        )
        rows.refuse(
            rows.classes >= self.background,
            f"the class number is too high, because the data set names {self.background} classes.",
        )
        for label, start, count in zip(rows.classes.tolist(), rows.starts, rows.counts, strict=True):
            points = rows.values[start : start + count].reshape(-1, 2)
            if not (np.abs(points) <= 2).all():
                raise InputError(f"{self.label}: YOLO coordinates are fractions of the image. Divide them by its size.")
            if count == 4:
                points = points[0] + points[1] / 2 * [(-1, -1), (1, -1), (1, 1), (-1, 1)]
            ImageDraw.Draw(canvas).polygon((points * self.size).ravel().tolist(), fill=label)
        return np.asarray(canvas)
