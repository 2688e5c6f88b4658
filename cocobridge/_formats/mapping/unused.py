"""Report the options that were given and that the input leaves without the effect which they promise."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from cocobridge._formats.annotations.splits import is_named_for
from cocobridge._formats.io.folders import child, is_folder, spellings
from cocobridge._formats.mapping.images import shares_a_stem
from cocobridge._formats.raw import Predictions
from cocobridge._model.arrays import Ints
from cocobridge._model.columns import GroundTruth
from cocobridge._model.errors import counted
from cocobridge._model.findings import Finding
from cocobridge._model.options import InputOptions

_WITH_SPLITS = ("yolo", "voc", "cvat", "mrlabeler", "datasets")


def unused_options(predictions: Predictions, gt: GroundTruth, images: Ints, options: InputOptions) -> list[Finding]:
    """`images` is `Mapped.images`."""
    messages = [*_without_effect(predictions, gt, options), *_image_list(predictions, gt, images, options)]
    return [Finding("option-unused", message) for message in messages]


def _without_effect(predictions: Predictions, gt: GroundTruth, options: InputOptions) -> Iterator[str]:
    path = Path(gt.source)
    has_splits = gt.format in _WITH_SPLITS and (gt.format, path.suffix) not in (("voc", ".xml"), ("yolo", ".txt"))
    if options.split and gt.format == "cvat":
        own_file = child(path, *(f"{name}.xml" for name in spellings(options.split)))
        has_splits = "subset" in gt.images.attributes or own_file is not None
    if options.split and not has_splits and not is_named_for(path, options.split):
        yield (
            f"{gt.source} has no splits, so --split {options.split} changes nothing and all of it is scored. Give "
            "that split's file, or the folder of the whole export."
        )
    if options.image_dir is not None and not is_folder(options.image_dir):
        yield f"{options.image_dir} is not a folder, though no size was needed from it. Correct --image-dir."
    if options.sigmas is not None and not options.wants("keypoints") and "yolo" not in (gt.format, predictions.format):
        yield f"--sigmas is for keypoints, and {options.shape} are scored. Pass --iou-type keypoints, or leave it out."
    if options.class_field is not None and gt.format not in ("csv", "open-images", "via"):
        yield f"--class-field is for tables and VIA, and {gt.source} is read as {gt.format}. Leave it out."
    if options.gt_angles and len(gt) and gt.angles is None:
        yield f"{gt.source} has no box with an angle, so --gt-angles changes nothing. Leave it out."
    if options.angles and len(predictions.scores) and (predictions.boxes is None or predictions.boxes.shape[1] != 5):
        yield f"{predictions.source} has no box with an angle, so --angles changes nothing. Leave it out."
    if options.resize_masks and not options.wants("masks"):
        yield f"--resize-masks is for masks, and {options.shape} are scored. Pass --iou-type segm, or leave it out."
    if options.pattern and options.format not in (None, "log"):
        yield f"--pattern is for logs, and {predictions.source} is read as {options.format}. Leave it out."


def _image_list(predictions: Predictions, gt: GroundTruth, images: Ints, options: InputOptions) -> Iterator[str]:
    """The list adds to the images that the predictions name, and takes none away."""
    named, listed = np.split(images, [len(predictions.images.values)])
    if not len(listed) or (options.images != "predicted" and shares_a_stem(gt.images, listed)):
        return
    beyond, count = np.setdiff1d(named, listed), len(np.unique(listed))
    if len(beyond):
        yield (
            f"--image-list names {counted(count, 'image')}, and {predictions.source} has {len(beyond):,} more, such as "
            f"{gt.images.called(beyond[0])!r}, which are scored too. To score the listed ones alone, remove the others "
            "from the predictions and pass --images predicted."
        )
    elif options.images != "predicted" and count < len(gt.images):
        yield (
            f"--image-list names {count:,} of the {len(gt.images):,} images, and the objects in the others count as "
            "missed. Pass --images predicted to score the listed ones alone."
        )
