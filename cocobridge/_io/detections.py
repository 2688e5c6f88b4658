"""Read predictions in any format, and express them in a ground truth's images and classes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import InputError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions, is_path
from cocobridge._io import registry
from cocobridge._io.files.folders import is_folder
from cocobridge._io.files.image_files import needs_images
from cocobridge._io.files.source import Source
from cocobridge._io.mapping.choice import Mapped, map_predictions
from cocobridge._io.mapping.classes import UNKNOWN
from cocobridge._io.raw import Predictions
from cocobridge._io.shapes.repairs import place

if TYPE_CHECKING:
    from cocobridge._io.formats.shards import Shards

_INCLUSIVE_CORNERS = (
    "The corners are used as written. BDD100K's own scripts add a pixel to each width and height, so they report a "
    f"somewhat higher AP. To get their metrics, pass {flag(rules='bdd100k')}."
)


def read_predictions(value: Any, options: InputOptions) -> Predictions:
    """Read a path, a `Source` or a live object. Predictions that are already read pass through."""
    return value if isinstance(value, Predictions) else registry.read_predictions_in(Source.of(value), options)


def large_shards(value: Any, options: InputOptions) -> "Shards | None":
    """List the files, if they are past the limit and `read_predictions` would take them for shards."""
    paths = isinstance(value, list | tuple) and value and all(map(is_path, value))
    if not (paths or (is_path(value) and is_folder(Path(value)))) or options.pattern:
        return None
    from cocobridge._io.formats import shards

    with suppress(InputError):  # The error is raised again when the files are read.
        source = Source(value)
        if (found := shards.listed(source, options)).size > limits.SHARD_BYTES_AT_ONCE:
            name, _ = registry.find_reader(source, registry.PREDICTIONS, options.format, what="", option="format")
            if name == "shards" or (options.format and registry.may_be_sharded(source, name)):
                return found
    return None


def with_predicted_images(gt: GroundTruth, predictions: Predictions) -> GroundTruth:
    """Complete a ground truth that has far too many empty frames to list them all."""
    if all(finding.code != "empty-frames" for finding in gt.findings):
        return gt
    from cocobridge._io.formats.mot import with_predicted_frames

    return with_predicted_frames(gt, predictions)


def refuse_other_frames(truths: Sequence[GroundTruth]) -> None:
    """Runs are compared image by image, so `with_predicted_images` must have given them the same ones."""
    first = truths[0]
    if any(each.code == "empty-frames" for each in first.findings) and any(
        gt.images.ids != first.images.ids for gt in truths
    ):
        raise InputError(
            f"{first.source} has too many empty frames to list them all, and the runs have detections on different "
            "empty frames. Number the frames without large gaps, or score each run separately."
        )


def resolve(
    predictions: Predictions, gt: GroundTruth, options: InputOptions, mapped: Mapped | None = None
) -> Detections:
    """Map images and classes, convert to pixels, check every value, and apply the corrections asked for."""
    in_pixels = len(predictions.scores) and not (options.relative or predictions.relative)
    unsized = in_pixels and gt.format == "open-images" and gt.images.in_fractions
    if unsized and (predictions.boxes is None or predictions.boxes.max() > 2):  # Values up to 2 are fractions.
        raise needs_images(
            f"{predictions.source} is in pixels, but {gt.source} is in fractions of images whose sizes are unknown."
        )
    images, labels, how, of_mapping = mapped or map_predictions(predictions, gt, options)
    image, label = images[predictions.images.index], labels[predictions.classes.index]
    detections = place(predictions, image, label, gt, options)
    seen = np.zeros(len(gt.images), dtype=bool)
    seen[images] = True
    sizes = _stated_sizes(predictions, images, len(seen))
    said = {each.code for each in gt.findings} & {"rotated-boxes"}
    own = [each for each in (*predictions.findings, *detections.findings) if each.code not in said]
    per_class = np.bincount(predictions.classes.index, minlength=len(labels))
    findings = (*own, *of_mapping, *unknown_classes(predictions, labels, per_class))
    if predictions.format == gt.format == "bdd":
        findings = (*findings, Finding("inclusive-corners", _INCLUSIVE_CORNERS))
    return replace(detections, seen=seen, sizes_wh=sizes, mapping=f"{how}, {detections.mapping}", findings=findings)


def describe(gt: GroundTruth, detections: Detections, count: int | None = None) -> str:
    """Say in one line what was recognised and how it was mapped. With `count`, `detections` are only some of them."""
    lowest = detections.display_threshold()
    count = len(detections) if count is None else count
    line = (
        f"Read {counted(count, 'detection')} as {detections.format} ({detections.mapping}) and "
        f"{counted(len(gt), 'object')} in {counted(len(gt.images), 'image')} as {gt.format}."
    )
    if lowest is None:
        return line
    return (
        f"{line} No score is below {lowest:.3g}. If a confidence threshold removed the lower ones, this mAP is lower "
        "than the model's real mAP."
    )


def _stated_sizes(predictions: Predictions, images: Ints, count: int) -> Floats | None:
    if not predictions.image_sizes:
        return None
    sizes, keys = np.zeros((count, 2)), predictions.images.values
    sizes[images[: len(keys)]] = [predictions.image_sizes.get(key, (0, 0)) for key in keys]
    return sizes


def unknown_classes(predictions: Predictions, labels: Ints, per_class: Ints) -> list[Finding]:
    if not (count := per_class[labels == UNKNOWN].sum()):
        return []
    keys = [repr(predictions.classes.values[slot]) for slot in np.flatnonzero(labels == UNKNOWN).tolist()]
    message = (
        f"{count:,} of the {counted(per_class.sum(), 'detection')} in {predictions.source} have classes that the "
        f"ground truth lacks ({first_few(keys)}), so they are left out. If the classes are numbered in another way, "
        f"pass {flag('labels')} or {flag('names')}. If you meant to leave them out, pass {flag(class_map='*=')}."
    )
    if predictions.format == "dota":
        message += f" To count them as false positives, list every class in {flag('names', 'FILE')}."
    return [Finding("unknown-class", message, {"class_map": "*="})]
