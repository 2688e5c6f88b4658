"""Find the images of predictions by id, by file name, by a list or by their order, and say why some are not found."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints
from cocobridge._core.columns import GroundTruth, Images, Key
from cocobridge._core.errors import InputError, counted, excerpt
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.splits import other_splits
from cocobridge._io.files.lists import read_image_list
from cocobridge._io.files.source import once_each
from cocobridge._io.ground_truth import index_by_id
from cocobridge._io.mapping.file_names import Name, NameIndex
from cocobridge._io.raw import Predictions

BY_ID, BY_NAME, BY_ORDER = "id", "file name", "place in the order of file names"
_MISSING, _AMBIGUOUS = -1, -2


class ImageReading(NamedTuple):
    way: str
    images: Ints
    """The image for each of `predictions.images.values`, followed by those that `--image-list` adds."""
    error: InputError | None
    """Why some of them were not found, and are negative."""


class ImageIndex:
    """The indexes of one ground truth, made when first needed and kept for its next batch of predictions."""

    def __init__(self, images: Images) -> None:
        self.file_names = images.file_names
        self.by_id = index_by_id(images.ids)

    @cached_property
    def by_name(self) -> NameIndex:
        return NameIndex(self.file_names)

    @cached_property
    def by_order(self) -> dict[Key, int]:
        return dict(enumerate(sorted(range(len(self.file_names)), key=self.file_names.__getitem__)))


index_of = once_each(ImageIndex)


class UnknownImagesError(InputError):
    keys: Sequence[Key] = ()


@dataclass(frozen=True)
class Lookup:
    """Looks up the image keys of `predictions`, or the entries of `--image-list` if there are no predictions."""

    index: ImageIndex
    keys: Sequence[Key]
    predictions: Predictions | None = None
    listed: frozenset[int] = frozenset()
    """The images of `--image-list`, which win where a name fits several."""
    has_uploads: bool = False
    """Whether the ground truth is Label Studio's own export, in which an upload has another name than its file had."""

    def readings(self, ways: list[str]) -> list[ImageReading]:
        complete: list[ImageReading] = []
        incomplete: list[ImageReading] = []
        for way in ways:
            if complete and way == BY_NAME and not self._ids_could_be_stems():
                continue
            found = self._find(way)
            error = self._not_found(found) or (self._merged(found) if way == BY_NAME else None)
            if error and not complete and _MISSING not in found:
                raise error
            (incomplete if error else complete).append(ImageReading(way, np.array(found, dtype=np.int64), error))
        if not complete:
            nearest = min(incomplete, key=lambda reading: np.count_nonzero(reading.images == _MISSING))
            assert nearest.error is not None
            raise nearest.error
        return complete + incomplete

    def _ids_could_be_stems(self) -> bool:
        """Say whether a sample has images whose stem is a number other than their id. If not, names need no index."""
        sample = self.keys[:: max(len(self.keys) // 64, 1)]
        numbers = (Name.of(self.index.file_names[self.index.by_id[key]]).number for key in sample)
        return any(number is not None and str(number) != str(key) for number, key in zip(numbers, sample, strict=True))

    def _find(self, way: str) -> list[int]:
        if way != BY_NAME:
            table = self.index.by_id if way == BY_ID else self.index.by_order
            return [table.get(key, _MISSING) for key in self.keys]
        found = map(self._candidates, range(len(self.keys)))
        return [each[0] if len(each) == 1 else _AMBIGUOUS if each else _MISSING for each in found]

    def _candidates(self, slot: int) -> list[int]:
        key, by_id = self.keys[slot], self.index.by_id
        found = self.index.by_name.candidates(key) or (self.index.by_name.uploaded_as(key) if self.has_uploads else [])
        if len(found) == 1:
            return found
        own_id = self.predictions.image_ids[slot] if self.predictions and self.predictions.image_ids else None
        if not found:
            return self._by_stem_as_id(key, own_id)
        found = [image for image in found if image in self.listed] or found
        found = (self._are_paths and self.index.by_name.whole_matches(key, found)) or found
        return [by_id[own_id]] if own_id is not None and by_id.get(own_id) in found else found

    @cached_property
    def _are_paths(self) -> bool:
        """Whether a name without folders is a whole path, rather than one whose folders were cut off."""
        return self.predictions is None or any("/" in key or "\\" in key for key in map(str, self.keys))

    def _by_stem_as_id(self, key: Key, own_id: Key | None) -> list[int]:
        """`000357.jpg` is image 357, unless that image's own file name says otherwise."""
        name = Name.of(key)
        stem = str(key).replace("\\", "/").rpartition("/")[2][: len(name.stem)]
        for image_id in (own_id, stem, name.number):
            if image_id is not None and (image := self.index.by_id.get(image_id)) is not None:
                own = self.index.by_name.names[image].stem
                digits = own[len(own.rstrip("0123456789")) :]
                if not own or (digits and digits.lstrip("0") == name.stem.lstrip("0")):
                    return [image]
        return []

    def _merged(self, found: list[int]) -> InputError | None:
        """Refuse to score `a/1.jpg` and `b/1.jpg` on one image."""
        first: dict[int, Key] = {}
        for slot, (key, image) in enumerate(zip(self.keys, found, strict=True)):
            other = first.setdefault(image, key)
            if other != key and not Name.of(key).could_be(Name.of(other)):
                return InputError(
                    f"{self._where(slot)}: the images {other!r} and {key!r} both match the same ground truth image, "
                    f"{self.index.file_names[image]!r}. Remove the one that is not in the ground truth."
                )
        return None

    def _not_found(self, found: list[int]) -> InputError | None:
        if min(found, default=0) >= 0:
            return None
        slot = found.index(_MISSING if _MISSING in found else _AMBIGUOUS)
        start = f"{self._where(slot)}: image {excerpt(self.keys[slot], 200)}"
        if found[slot] == _AMBIGUOUS:
            return InputError(f"{start} {self._choices(slot)}", fix={"image_list": ...})
        problem = (
            f"{start} is not in the ground truth, by id or by file name (missing: {found.count(_MISSING):,} of "
            f"{counted(len(found), 'image')})."
        )
        error = UnknownImagesError(problem)
        if self.keys[slot] == 0 and self.predictions and self.predictions.format == "coco":
            advice = f"If LibreYOLO numbered the images from 0, pass {flag(format='libreyolo')}."
            error = UnknownImagesError(f"{problem} {advice}", fix={"format": "libreyolo"})
        error.keys = [key for key, image in zip(self.keys, found, strict=True) if image == _MISSING]
        return error

    def _choices(self, slot: int) -> str:
        names = [repr(self.index.file_names[image]) for image in self._candidates(slot)]
        choices = f"could be {' or '.join(names if len(names) <= 4 else [*names[:4], 'others'])}."
        if self.predictions is None:
            return f"{choices} Name it by its id or its full file name."
        return (
            f"{choices} Pass {flag('image_list')} with the full file names of the predicted images, and include only "
            "one of these. If several of them were predicted, export the predictions with paths or ids."
        )

    def _where(self, slot: int) -> str:
        if self.predictions is None:
            return f"{flag('image_list')} entry {slot + 1}"
        row = self.predictions.images.first_row(slot)
        return self.predictions.source if row is None else self.predictions.where(row)


def image_readings(predictions: Predictions, gt: GroundTruth, options: InputOptions) -> list[ImageReading]:
    """Return the ways to read the images. The first finds them all, and is the format's own if that does."""
    try:
        return _readings(predictions, gt, options)
    except UnknownImagesError as error:
        message = f"{error._text} {_advice(error.keys, gt, options)}".rstrip()
        raise UnknownImagesError(message, fix=error.fix) from None


def shares_a_stem(images: Images, listed: Ints) -> bool:
    """Say whether listing these images may settle which of several a stem means."""
    index = index_of(images).by_name
    counts = Counter(name.stem for name in index.names if name.stem)
    return any(counts[index.names[image].stem] > 1 for image in listed.tolist())


def _advice(keys: Sequence[Key], gt: GroundTruth, options: InputOptions) -> str:
    """Look for the images in the data set's other splits, and then for a name that is nearly the same."""
    sample = keys[:: len(keys) // 50 + 1]
    if counting := _counted_otherwise(sample, gt.images):
        return counting
    with suppress(InputError):
        for how, names in other_splits(gt.source, gt.format, options):
            index = NameIndex(names)
            if 2 * sum(bool(index.candidates(key)) for key in sample) > len(sample):
                if set(gt.images.file_names) <= set(names) and any(w.code == "images-absent" for w in gt.findings):
                    return "They belong to this split, but their image files are missing. Restore those files."
                return f"They are in another split of the data set. {how}."
    if tiled := index_of(gt.images).by_name.tiled(keys[0]):
        return (
            f"{tiled[0]!r} looks like a tile of {tiled[1]!r}. Merge the tiles' results into whole images, as DOTA's "
            "ResultMerge and SAHI do, or score tiles against tiles."
        )
    if isinstance(keys[0], str) and (longer := index_of(gt.images).by_name.containing(keys[0])):
        return (
            f"The ground truth has {longer!r}, which is the same name with a prefix or suffix, such as the hash that "
            "Label Studio or Roboflow adds. Predict on the exported images, or give both sides the same names."
        )
    return "Use the ground truth of the split that was predicted, or remove these images."


def _counted_otherwise(keys: Sequence[Key], images: Images) -> str | None:
    """Find frames that lie just before the first true one or just after the last. Removing those would mend nothing."""
    index = index_of(images)

    def has(key: Key, step: int) -> bool:
        if not (number := re.search(r"\d{1,12}(?=(\.\w+)?$)", str(key))) or (step > 0) != (int(number[0]) == 0):
            return False
        other = f"{str(key)[: number.start()]}{int(number[0]) + step:0{len(number[0])}}{number[1] or ''}"
        return other in index.by_id or bool(index.by_name.candidates(other))

    advice = "Then every prediction belongs to another image than it names: number them as the ground truth does."
    if all(has(key, 1) for key in keys):
        return f"The predictions seem to count from 0, and the ground truth from 1. {advice}"
    if all(has(key, -1) for key in keys) and any(re.search(r"(^|\D)0+(\.\w+)?$", name) for name in images.file_names):
        return f"It follows the ground truth's last image, so the predictions may count from 1, not 0. {advice}"
    return None


def _readings(predictions: Predictions, gt: GroundTruth, options: InputOptions) -> list[ImageReading]:
    images, look_up = gt.images, partial(Lookup, index_of(gt.images), has_uploads=gt.format == "label-studio")
    entries = None if options.image_list is None else read_image_list(options.image_list)
    if predictions.images_by == "position":
        readings = look_up(_in_order(predictions, images, entries)).readings([BY_ID, BY_NAME])
        return [each._replace(way=f"{each.way} in the image list") for each in readings] if entries else readings
    ways = [BY_NAME, BY_ID] if predictions.images_by == "name" else [BY_ID, BY_NAME]
    listed = look_up(entries or []).readings(ways)[0].images
    lookup = look_up(predictions.images.values, predictions, frozenset(listed.tolist()))
    readings = lookup.readings([*ways, BY_ORDER] if predictions.format == "libreyolo" else ways)
    return [reading._replace(images=np.concatenate([reading.images, listed])) for reading in readings]


def _in_order(predictions: Predictions, images: Images, entries: Sequence[Key] | None) -> Sequence[Key]:
    count = len(predictions.images.values)
    if entries is None and count == len(images) == 1:
        return images.ids
    if entries is None and images.order and count == len(images.order):
        return images.order
    if len(entries or ()) != count:
        listed = "" if entries is None else f", and {flag('image_list')} names {len(entries):,}"
        raise InputError(
            f"{predictions.source} holds the detections of {counted(count, 'image')} without naming them{listed}. "
            f"Pass {flag('image_list')} with their file names or ids, in the same order.",
            fix={"image_list": ...},
        )
    return entries or ()
