"""Decide what names the images of predictions: they themselves, a list, or their order."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from cocobridge._formats.annotations.splits import other_splits
from cocobridge._formats.io.lists import read_image_list
from cocobridge._formats.mapping import image_lookup
from cocobridge._formats.mapping.file_names import NameIndex
from cocobridge._formats.mapping.image_lookup import BY_ID, BY_NAME, BY_ORDER, ImageReading, Lookup, index_of
from cocobridge._formats.raw import Predictions
from cocobridge._model.arrays import Ints
from cocobridge._model.columns import GroundTruth, Images, Key
from cocobridge._model.errors import InputError, counted
from cocobridge._model.options import InputOptions


def image_readings(predictions: Predictions, gt: GroundTruth, options: InputOptions) -> list[ImageReading]:
    """Return the ways to read the images. The first finds them all, and is the format's own if that does."""
    try:
        return _readings(predictions, gt.images, options)
    except image_lookup.UnknownImagesError as error:
        raise InputError(f"{error.args[0]} {_advice(error.keys, gt, options)}".rstrip(), fix=error.fix) from None


def shares_a_stem(images: Images, listed: Ints) -> bool:
    """Say whether listing these images may settle which of several a stem means."""
    index = index_of(images).by_name
    counts = Counter(name.stem for name in index.names if name.stem)
    return any(counts[index.names[image].stem] > 1 for image in listed.tolist())


def _advice(keys: Sequence[Key], gt: GroundTruth, options: InputOptions) -> str:
    """Look for the images in the data set's other splits, and then for a name that is nearly the same."""
    sample = keys[:: len(keys) // 50 + 1]
    with suppress(InputError):
        for how, names in other_splits(gt.source, gt.format, options):
            index = NameIndex(names)
            if 2 * sum(bool(index.candidates(key)) for key in sample) > len(sample):
                if set(gt.images.file_names) <= set(names) and any(w.code == "images-absent" for w in gt.findings):
                    return "The split has them, but their image files are not on disk. Restore those."
                return f"They are in another split of the data set. {how}."
    if isinstance(keys[0], str) and (longer := index_of(gt.images).by_name.containing(keys[0])):
        return (
            f"It has {longer!r}, the same name with a prefix or suffix, such as the hash that Label Studio or Roboflow "
            "adds. Predict on the exported images, or give both sides the same names."
        )
    return "Use the ground truth of the split that was predicted, or remove these images."


def _readings(predictions: Predictions, images: Images, options: InputOptions) -> list[ImageReading]:
    index = index_of(images)
    entries = None if options.image_list is None else read_image_list(options.image_list)
    if predictions.images_by == "position":
        readings = Lookup(index, _in_order(predictions, images, entries)).readings([BY_ID, BY_NAME])
        return [each._replace(way=f"{each.way} in the image list") for each in readings] if entries else readings
    ways = [BY_NAME, BY_ID] if predictions.images_by == "name" else [BY_ID, BY_NAME]
    listed = Lookup(index, entries or []).readings(ways)[0].images
    lookup = Lookup(index, predictions.images.values, predictions, frozenset(listed.tolist()))
    readings = lookup.readings([*ways, BY_ORDER] if predictions.format == "libreyolo" else ways)
    return [reading._replace(images=np.concatenate([reading.images, listed])) for reading in readings]


def _in_order(predictions: Predictions, images: Images, entries: Sequence[Key] | None) -> Sequence[Key]:
    count = len(predictions.images.values)
    if entries is None and count == len(images) == 1:
        return images.ids
    if entries is None and images.order and count == len(images.order):
        return images.order
    if len(entries or ()) != count:
        listed = "" if entries is None else f", and --image-list names {len(entries):,}"
        raise InputError(
            f"{predictions.source} holds the detections of {counted(count, 'image')} without naming them{listed}. "
            "Pass --image-list with their file names or ids, in the same order.",
            fix={"image_list": ...},
        )
    return entries or ()
