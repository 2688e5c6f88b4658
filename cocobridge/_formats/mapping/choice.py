"""Map images and classes. Where a format's numbers can mean several things, let the ground truth decide."""

from typing import NamedTuple

import numpy as np

from cocobridge._formats.mapping.classes import UNKNOWN, ClassReading, class_readings, refuse_unknown_names
from cocobridge._formats.mapping.image_lookup import BY_NAME, ImageReading
from cocobridge._formats.mapping.images import image_readings
from cocobridge._formats.mapping.unused import unused_options
from cocobridge._formats.mapping.votes import outvotes, vote
from cocobridge._formats.raw import Predictions
from cocobridge._model.arrays import Ints
from cocobridge._model.columns import GroundTruth
from cocobridge._model.errors import counted
from cocobridge._model.findings import Finding
from cocobridge._model.options import InputOptions


class Mapped(NamedTuple):
    images: Ints
    """The image for each of `predictions.images.values`, followed by those that `--image-list` adds."""
    labels: Ints
    """The label, `UNKNOWN` or `DROPPED` for each of `predictions.classes.values`."""
    description: str
    findings: list[Finding]

    def merged(self, into: Ints | None) -> "Mapped":
        """Follow classes that were merged. `into` has the new label for each old one."""
        return self._replace(labels=merged_labels(self.labels, into))


def merged_labels(labels: Ints, into: Ints | None) -> Ints:
    return labels if into is None else np.where(labels < 0, labels, into[labels.clip(min=0)])


def map_predictions(predictions: Predictions, gt: GroundTruth, options: InputOptions) -> Mapped:
    images, image_doubts = _choose_images(image_readings(predictions, gt, options), predictions, gt, options)
    classes, class_doubts = _choose_classes(images, predictions, gt, options)
    if not _are_unlabelled(classes, predictions, gt):
        refuse_unknown_names(classes, predictions, gt.classes)
    description = ", ".join([*predictions.notes, f"images by {images.way}", f"classes by {classes.way}"])
    unused = unused_options(predictions, gt, images.images, options)
    return Mapped(images.images, classes.labels, description, [*image_doubts, *class_doubts, *unused])


def _are_unlabelled(reading: ClassReading, predictions: Predictions, gt: GroundTruth) -> bool:
    """DOTA's labels list no classes, so a file of results may be for one without objects, unless it is misspelt."""
    if not predictions.format == gt.format == "dota" or (reading.labels == UNKNOWN).all():
        return False
    from difflib import get_close_matches

    spare = [name.casefold() for label, name in enumerate(gt.classes.names) if label not in reading.labels]
    return not any(get_close_matches(name.casefold(), spare, cutoff=0.8) for name in reading.unknown_names.values())


def _choose_images(
    readings: list[ImageReading], predictions: Predictions, gt: GroundTruth, options: InputOptions
) -> tuple[ImageReading, list[Finding]]:
    """Numbers can be the ids of some images and the stems of others. In COCO results they are ids by definition."""
    usual, *others = readings
    others = [other for other in others if ((other.images != usual.images) & (other.images >= 0)).any()]
    if not others:
        return usual, []
    usual_hits, *hits = (vote(predictions, each.images, gt, options).cast for each in (usual, *others))
    other, other_hits = max(zip(others, hits, strict=True), key=lambda pair: np.count_nonzero(pair[1]))
    if not outvotes(other_hits, usual_hits):
        if other_hits.sum() <= max(2 * usual_hits.sum(), len(other_hits) // 4):  # Too few to test, and not striking.
            return usual, []
    elif predictions.format != "coco":
        if other.error:
            raise other.error
        message = f"The numbers of the images in {predictions.source} are read by {other.way}, which clearly fits."
        return other, [Finding("reading-chosen", message)]
    fix = {"format": "ultralytics"} if predictions.format == "coco" and other.way == BY_NAME else {}
    message = (
        f"The images of {predictions.source} were found by {usual.way}, but its numbers also fit them by {other.way}. "
        f"Read so, {other_hits.sum():,} of the {counted(len(other_hits), 'best detection')} lie on an object, instead "
        f"of {usual_hits.sum():,}. "
        + ("If they are file stems, pass --format ultralytics." if fix else "Name the images by their file names.")
    )
    return usual, [Finding("ambiguous-image-ids", message, fix)]


def _choose_classes(
    images: ImageReading, predictions: Predictions, gt: GroundTruth, options: InputOptions
) -> tuple[ClassReading, list[Finding]]:
    """Drop the readings that the boxes refute, then those with unknown or parent classes; take the best left."""
    distinct: dict[bytes, ClassReading] = {}
    for reading in class_readings(predictions, gt.classes, options):
        distinct.setdefault(reading.labels.tobytes(), reading)
    readings = list(distinct.values())
    usual = readings[0]
    if len(readings) == 1:
        return readings[0], []
    votes = vote(predictions, images.images, gt, options)
    hits = {each.rule: votes.agreeing(each.labels) for each in readings}
    leader = max(hits.values(), key=np.count_nonzero)
    readings = [each for each in readings if not outvotes(leader, hits[each.rule])]
    readings = [each for each in readings if UNKNOWN not in each.labels] or readings
    readings = [each for each in readings if not (gt.classes.has_parent and 0 in each.labels)] or readings
    best, *rivals = sorted(readings, key=lambda each: -hits[each.rule].sum())
    if not rivals or (best is readings[0] and hits[best.rule].sum() > hits[rivals[0].rule].sum()):
        message = (
            f"The format of {predictions.source} leaves open what its class numbers mean. They are read by {best.way}, "
            "which fits the objects best."
        )
        return best, [] if best is usual else [Finding("reading-chosen", message)]
    message = (
        f"The classes of {predictions.source} were found by {best.way}, but could also be by {rivals[0].way}: "
        f"{hits[best.rule].sum():,} against {hits[rivals[0].rule].sum():,} of the best detections then lie on an "
        "object of their class, which is too close to tell. Pass --labels ids, index or index+1, or --class-map."
    )
    finds_nothing = not hits[best.rule].any()  # AP is then 0 under any reading.
    return best, [Finding("ambiguous-classes", message, {"labels": ...}, overruled=finds_nothing)]
