"""Cityscapes' instances: its 16-bit maps, and results as a text file per image that lists a PNG for each mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as mask_api

from cocobridge._core.arrays import Ints, first_of_run
from cocobridge._core.attributes import Attributes
from cocobridge._core.errors import InputError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.parallel.mapping import parallel_map
from cocobridge._core.places import TakenNamer
from cocobridge._io.annotations.numbering import image_fields
from cocobridge._io.files.cityscapes_files import (
    INSTANCE_LABELS,
    LABELS,
    LAST_LABEL,
    PER_LABEL,
    holds_maps,
    maps_in,
    photo_of,
    split_folder,
)
from cocobridge._io.files.folders import is_file
from cocobridge._io.files.lines import Lines, first_lines, is_txt_or_folder, read_files, text_files
from cocobridge._io.files.source import Source
from cocobridge._io.raw import Annotations, ImageEntry, Keys, Predictions, Reader
from cocobridge._io.samples.maps import read_map
from cocobridge._io.shapes.masks import Rle

_KIND = "instanceIds"
_VOID = 0
_IS_SCORED = np.isin(np.arange(PER_LABEL), [label.id for label in LABELS])
_BY_TRAIN_ID = {number: label.name for number, label in enumerate(LABELS) if label.id in INSTANCE_LABELS}
_SECONDS_A_FILE = 0.01


class _Decoded(NamedTuple):
    size_hw: tuple[int, int]
    masks: dict[int, Rle]
    """The masks, by the value of their pixels."""


@dataclass(frozen=True)
class _Places:
    """Names each object by its file and its value there."""

    paths: Sequence[Path]
    image: Sequence[int]
    values: Sequence[int]

    def __call__(self, row: int) -> str:
        return f"{self.paths[self.image[row]]} " + (f"value {self.values[row]}" if self.values[row] else "(void)")


def _runs(pixels: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return where each run of one value starts, column by column, with the number of pixels last; and the values."""
    by_column = pixels.ravel("F")
    starts = np.flatnonzero(first_of_run(by_column))
    return np.append(starts, len(by_column)), by_column[starts].astype(np.int64)


def _mask(bounds: Ints, chosen: Ints, size_hw: tuple[int, int]) -> Rle:
    """Encode the chosen runs. Those that touch are joined."""
    edges, times = np.unique(np.append(bounds[chosen], bounds[chosen + 1]), return_counts=True)
    counts = np.diff(edges[(times == 1) & (edges < bounds[-1])], prepend=0, append=bounds[-1])
    encoded = mask_api.frPyObjects({"size": list(size_hw), "counts": counts.tolist()}, *size_hw)
    return Rle(size_hw, encoded["counts"].decode())


def _decode_truth(path: Path) -> _Decoded:
    """Decode a map of instance ids. Every unscored label becomes void, except for its instances, such as caravans."""
    pixels = read_map(path, str(path))
    if pixels.ndim != 2 or pixels.dtype.kind == "f" or pixels.min() < 0:
        raise InputError(f"{path} is not a map of instance ids, which is 16-bit grey. Unpack the data set again.")
    bounds, values = _runs(pixels)
    if len(unknown := values[(values > LAST_LABEL) & (values < PER_LABEL) | (values // PER_LABEL > LAST_LABEL)]):
        raise InputError(
            f"{path} holds the value {unknown[0]}, which is neither a labelId nor an instance id. If the map was "
            "resized, resize it again with nearest-neighbour interpolation."
        )
    values = np.where((values < PER_LABEL) & ~_IS_SCORED[values % PER_LABEL], _VOID, values)
    size_hw = (pixels.shape[0], pixels.shape[1])
    kept = [each for each in np.unique(values).tolist() if each == _VOID or _label_of(each) in INSTANCE_LABELS]
    return _Decoded(size_hw, {each: _mask(bounds, np.flatnonzero(values == each), size_hw) for each in kept})


def _decode_prediction(path: Path) -> _Decoded:
    pixels = read_map(path, str(path))
    is_set = np.asarray(pixels != 0 if pixels.ndim == 2 else pixels[..., :3].any(axis=2))
    (bounds, values), size_hw = _runs(is_set), (is_set.shape[0], is_set.shape[1])
    return _Decoded(size_hw, {1: _mask(bounds, np.flatnonzero(values), size_hw)})


def _decode_all(decode: Callable[[Path], _Decoded], paths: Sequence[Path]) -> list[_Decoded]:
    """Decode the files once. A command may read its input for boxes and again for masks, and decoding is slow."""
    states = [path.stat() if is_file(path) else None for path in paths]
    stamps = tuple(each and (each.st_ino, each.st_mtime_ns, each.st_ctime_ns, each.st_size) for each in states)
    return _decode_once(decode, tuple(paths), stamps)


@lru_cache(maxsize=2)
def _decode_once(decode: Callable[[Path], _Decoded], paths: tuple[Path, ...], _stamps: object) -> list[_Decoded]:
    return parallel_map(
        decode, paths, "Reading masks", seconds=_SECONDS_A_FILE * len(paths), portable=False, threads=True
    )


def _label_of(value: int) -> int:
    return value if value < PER_LABEL else value // PER_LABEL


def _recognises_truth(source: Source) -> bool:
    return source.path is not None and holds_maps(source.path, _KIND)


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    """A group is a crowd of its class. Void is a crowd of every class, whose box is empty so that it hides no box."""
    path = source.required_path("gtFine/val as it is unpacked")
    folder = split_folder(path, options.split)
    maps = maps_in(folder, _KIND, options.split)
    decoded = _decode_all(_decode_truth, list(maps.values()))
    rows: list[tuple[Any, ...]] = [
        (image, value, label, mask)
        for image, each in enumerate(decoded)
        for value, mask in each.masks.items()
        for label in (INSTANCE_LABELS if value == _VOID else [_label_of(value)])
    ]
    image, values, labels, masks = ([row[column] for row in rows] for column in range(4))
    rles, is_void = [{"size": each.size, "counts": each.counts} for each in masks], np.equal(values, _VOID)
    images = [ImageEntry(0, f"{name}.png", *each.size_hw[::-1]) for name, each in zip(maps, decoded, strict=True)]
    return Annotations(
        source=source.name if folder == path else str(folder),
        where=_Places(list(maps.values()), image, values),
        **image_fields(images, image),
        class_list=list(INSTANCE_LABELS.items()),
        classes=Keys.of(labels),
        boxes=np.array([mask_api.toBbox(each) for each in rles]).reshape(-1, 4) * ~is_void[:, None],
        area=np.array([mask_api.area(each) for each in rles], dtype=np.float64) * ~is_void,
        segmentations=masks if options.wants("masks") else None,
        crowd=np.less(values, PER_LABEL),
        attributes=Attributes.of({"void": each or None} for each in is_void.tolist()),
    )


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)


def _recognises_predictions(source: Source) -> bool:
    if not is_txt_or_folder(source) or not any(photo_of(path.name) for path, _ in text_files(source)[:8]):
        return False
    lines = first_lines(source)
    if not lines.words:
        return all(path.stem.endswith("_pred") for path in lines.paths)
    return lines.mostly(lambda words: any(word.lower().endswith(".png") for word in words[:-1]))


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    """A mask that a file names twice keeps its last line, as in the official code."""
    lines = _lines(source)
    names, numbers = lines.names_and_numbers(lines.words, 2, "Cityscapes' `MASK.png labelId score`")
    if not (is_whole := (numbers[:, 0] >= 0) & (numbers[:, 0] <= 255) & (numbers[:, 0] % 1 == 0)).all():
        raise lines.refuse(int(is_whole.argmin()), "the labelId must be a whole number from 0 to 255.")
    paths = [_mask_path(lines, row, name) for row, name in enumerate(names)]
    rows = np.array(sorted({each: row for row, each in enumerate(zip(lines.file, paths, strict=True))}.values()), int)
    labels = numbers[:, 0].astype(np.int64)
    class_names, findings = _class_names(labels[rows], source, options)
    if class_names is not None:
        rows = rows[np.isin(labels[rows], list(class_names))]
    return Predictions(
        source=source.name,
        where=TakenNamer(lines.places(), rows),
        images=Keys(lines.stems, np.array(lines.file, dtype=np.int64)[rows]),
        images_by="name",
        lists_every_image=True,
        classes=Keys.of([class_names[each] for each in labels[rows].tolist()] if class_names else labels[rows]),
        other_labels=("index",),
        scores=numbers[rows, 1],
        boxes=None,
        segmentations=[each.masks[1] for each in _decode_all(_decode_prediction, [paths[row] for row in rows])],
        findings=findings,
    )


def _lines(source: Source) -> Lines:
    """Read the text files that are named after an image. Others, such as a log, may lie among them."""
    named = sorted((photo, path) for path, _ in text_files(source) if (photo := photo_of(path.name)))
    for (photo, path), (next_photo, other) in pairwise(named):
        if photo == next_photo:
            raise InputError(
                f"{path} and {other} are both for the image {photo!r}. Keep the results of only one run in the folder."
            )
    if not named:
        raise InputError(f"{source.name} holds no .txt file whose name starts like frankfurt_000000_000294.")
    return read_files((path, photo) for photo, path in named)


def _mask_path(lines: Lines, row: int, name: str) -> Path:
    path = lines.paths[lines.file[row]].parent / name.replace("\\", "/")
    if not is_file(path):
        raise lines.refuse(
            row, f"there is no file {path}. Give each mask's path relative to the folder of its text file."
        )
    return path


def _class_names(
    labels: Ints, source: Source, options: InputOptions
) -> tuple[dict[int, str] | None, tuple[Finding, ...]]:
    """Return the name of each number that is scored, or None if the numbers are left to the usual options.

    No class with instances has a labelId that is another's trainId, so the numbers themselves tell the two apart.
    """
    if options.labels or options.names or not len(labels):
        return None, ()
    if (is_scored := np.isin(labels, list(INSTANCE_LABELS))).any():
        if is_scored.all():
            return INSTANCE_LABELS, ()
        message = (
            f"{source.name} has {counted(int((~is_scored).sum()), 'mask')} whose labelId is not a class with instances "
            f"({first_few([str(each) for each in np.unique(labels[~is_scored])])}). They are left out, as in the "
            "official code."
        )
        return INSTANCE_LABELS, (Finding("unknown-class", message),)
    if np.isin(labels, list(_BY_TRAIN_ID)).all():
        message = f"The classes in {source.name} are read as trainIds. The official code takes only labelIds."
        return _BY_TRAIN_ID, (Finding("reading-chosen", message),)
    return None, ()


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
