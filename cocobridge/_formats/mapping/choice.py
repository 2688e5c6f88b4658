"""Map images and classes. Where a format's numbers can mean several things, let the ground truth decide.

The evidence is a bounded sample of the best detections: under the right reading they lie on objects of their class.
"""

import math
from typing import NamedTuple

import numpy as np

from cocobridge._formats.mapping.classes import UNKNOWN, ClassReading, class_readings, refuse_strangers
from cocobridge._formats.mapping.images import BY_NAME, ImageReading, image_readings
from cocobridge._formats.mapping.unused import unused_options
from cocobridge._formats.raw import Predictions
from cocobridge._model.arrays import Bools, Ints, expand_ranges, offsets, stable_order
from cocobridge._model.boxes import to_xywh
from cocobridge._model.columns import GroundTruth
from cocobridge._model.errors import InputWarning
from cocobridge._model.options import InputOptions

_SAMPLE_DETECTIONS = 4000
_SAMPLE_PAIRS = 1_000_000
_STANDARD_DEVIATIONS = 3


class Mapped(NamedTuple):
    images: Ints
    """The image for each of `predictions.images.values`, followed by those that `--image-list` adds."""
    labels: Ints
    """The label, `UNKNOWN` or `DROPPED` for each of `predictions.classes.values`."""
    description: str
    warnings: list[InputWarning]


class _Overlaps(NamedTuple):
    """The pairs of a sampled detection and an object that overlap by half or more."""

    rows: Ints
    """The sample, as rows of the predictions."""
    detection: Ints
    """Indexes `rows`."""
    label: Ints
    """The object's."""

    def hits(self, pairs: Bools | slice = slice(None)) -> Bools:
        return np.bincount(self.detection[pairs], minlength=len(self.rows)) > 0


def map_predictions(predictions: Predictions, gt: GroundTruth, options: InputOptions) -> Mapped:
    images, image_doubts = _choose_images(image_readings(predictions, gt, options), predictions, gt)
    classes, class_doubts = _choose_classes(class_readings(predictions, gt.classes, options), images, predictions, gt)
    refuse_strangers(classes, predictions, gt.classes)
    description = ", ".join([*predictions.notes, f"images by {images.way}", f"classes by {classes.way}"])
    unused = unused_options(predictions, gt, images.images, options)
    return Mapped(images.images, classes.labels, description, [*image_doubts, *class_doubts, *unused])


def _choose_images(
    readings: list[ImageReading], predictions: Predictions, gt: GroundTruth
) -> tuple[ImageReading, list[InputWarning]]:
    """Numbers can be the ids of some images and the stems of others. In COCO results they are ids by definition."""
    usual, *others = readings
    others = [other for other in others if ((other.images != usual.images) & (other.images >= 0)).any()]
    if not others:
        return usual, []
    usual_hits, *hits = (_overlaps(predictions, each.images, gt).hits() for each in (usual, *others))
    other, other_hits = max(zip(others, hits, strict=True), key=lambda pair: np.count_nonzero(pair[1]))
    if not _outvotes(other_hits, usual_hits):
        if other_hits.sum() <= max(2 * usual_hits.sum(), len(other_hits) // 4):  # Too few to test, and not striking.
            return usual, []
    elif predictions.format != "coco":
        if other.error:
            raise other.error
        return other, []
    fix = {"format": "ultralytics"} if predictions.format == "coco" and other.way == BY_NAME else {}
    message = (
        f"The images of {predictions.source} were found by {usual.way}, but its numbers also fit them by {other.way}. "
        f"Read so, {other_hits.sum():,} of the {len(other_hits):,} best detections lie on an object, instead of "
        f"{usual_hits.sum():,}. "
        + ("If they are file stems, pass --format ultralytics." if fix else "Name the images by their file names.")
    )
    return usual, [InputWarning("ambiguous-image-ids", message, fix)]


def _choose_classes(
    readings: list[ClassReading], images: ImageReading, predictions: Predictions, gt: GroundTruth
) -> tuple[ClassReading, list[InputWarning]]:
    """Drop the readings that the boxes refute, then those with unknown classes; of the rest, take the best."""
    distinct: dict[bytes, ClassReading] = {}
    for reading in readings:
        distinct.setdefault(reading.labels.tobytes(), reading)
    readings = list(distinct.values())
    if len(readings) == 1:
        return readings[0], []
    overlaps = _overlaps(predictions, images.images, gt)
    slots = predictions.classes.index[overlaps.rows][overlaps.detection]
    hits = {each.rule: overlaps.hits(each.labels[slots] == overlaps.label) for each in readings}
    leader = max(hits.values(), key=np.count_nonzero)
    readings = [each for each in readings if not _outvotes(leader, hits[each.rule])]
    readings = [each for each in readings if UNKNOWN not in each.labels] or readings
    best, *rivals = sorted(readings, key=lambda each: -hits[each.rule].sum())
    if not rivals or (best is readings[0] and hits[best.rule].sum() > hits[rivals[0].rule].sum()):
        return best, []
    message = (
        f"The classes of {predictions.source} were found by {best.way}, but could also be by {rivals[0].way}: "
        f"{hits[best.rule].sum():,} against {hits[rivals[0].rule].sum():,} of the best detections then lie on an "
        "object of their class, which is too close to tell. Pass --labels ids, index or index+1, or --class-map."
    )
    return best, [InputWarning("ambiguous-classes", message)]


def _outvotes(hits: Bools, other_hits: Bools) -> bool:
    """A sign test on the detections that only one of two readings puts on an object."""
    wins, losses = int(np.count_nonzero(hits & ~other_hits)), int(np.count_nonzero(other_hits & ~hits))
    return wins > 0 and wins - losses >= _STANDARD_DEVIATIONS * math.sqrt(wins + losses)


def _overlaps(predictions: Predictions, images: Ints, gt: GroundTruth) -> _Overlaps:
    rows = _best_rows(predictions)
    image = images[predictions.images.index[rows]]
    objects_per_image = np.bincount(gt.image, minlength=len(gt.images))
    found, image = image >= 0, image.clip(min=0)
    counts = objects_per_image[image] * found
    counts[offsets(counts)[:-1] > _SAMPLE_PAIRS] = 0
    detection = np.repeat(np.arange(len(rows)), counts)
    objects = stable_order(gt.image)[expand_ranges(offsets(objects_per_image)[image], counts)]
    with np.errstate(all="ignore"):  # Unsound boxes overlap nothing here, and are refused afterwards.
        boxes = (
            np.empty((0, 4)) if predictions.boxes is None else to_xywh(predictions.boxes[rows], predictions.box_format)
        )
        if predictions.relative:
            boxes = boxes * np.tile(gt.images.sizes_wh[image], 2)
        mine, theirs = boxes[detection], gt.boxes_xywh[objects]
        sides = np.minimum(mine[:, :2] + mine[:, 2:], theirs[:, :2] + theirs[:, 2:])
        shared = (sides - np.maximum(mine[:, :2], theirs[:, :2])).clip(min=0).prod(axis=1)
        close = shared / (mine[:, 2:].prod(axis=1) + theirs[:, 2:].prod(axis=1) - shared) >= 0.5
    return _Overlaps(rows, detection[close], gt.label[objects[close]])


def _best_rows(predictions: Predictions) -> Ints:
    if predictions.boxes is None:
        return np.empty(0, dtype=np.int64)
    rows = np.arange(len(predictions.scores))
    if len(rows) > _SAMPLE_DETECTIONS:
        rows = np.argpartition(-predictions.scores, _SAMPLE_DETECTIONS)[:_SAMPLE_DETECTIONS]
    return rows[np.argsort(-predictions.scores[rows], kind="stable")]
