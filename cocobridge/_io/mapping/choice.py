"""Map images and classes, and report the options that the input leaves without effect.

Where a format's numbers can mean several things, the ground truth decides.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Ints
from cocobridge._core.columns import Classes, GroundTruth, Key
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._engine.matching import Matcher
from cocobridge._engine.verdicts import judge
from cocobridge._geometry.bbox import Boxes
from cocobridge._io.annotations.splits import is_named_for
from cocobridge._io.files.folders import child, is_folder, spellings
from cocobridge._io.files.lists import given_names
from cocobridge._io.mapping.classes import UNKNOWN, ClassIndex, ClassReading, class_readings
from cocobridge._io.mapping.images import BY_NAME, ImageReading, image_readings, shares_a_stem
from cocobridge._io.mapping.similar_names import similar_names
from cocobridge._io.mapping.vocabulary import ModelClass, Vocabulary
from cocobridge._io.raw import Predictions
from cocobridge._io.shapes.repairs import place

_WITH_SPLITS = ("yolo", "voc", "cvat", "mrlabeler", "datasets")

VOTERS = 20_000


class Votes(NamedTuple):
    """The objects that the highest-scoring detections overlap, with a row for each detection."""

    key: Ints
    """Indexes `predictions.classes.values`."""
    label: Ints
    """The label of the object that the box matches, regardless of the predicted class, or -1."""

    @property
    def cast(self) -> Bools:
        return self.label >= 0

    def agreeing(self, labels: Ints) -> Bools:
        """Mark the detections that lie on an object of their class, given the label of each key."""
        return np.asarray(self.cast & (labels[self.key] == self.label))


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
    images, image_findings = _choose_images(image_readings(predictions, gt, options), predictions, gt, options)
    classes, class_findings = _choose_classes(images, predictions, gt, options)
    if not _are_unlabelled(classes, predictions, gt):
        class_findings += _check_names(classes, images.images, predictions, gt, options)
    description = ", ".join([*predictions.notes, f"images by {images.way}", f"classes by {classes.way}"])
    unused = unused_options(predictions, gt, images.images, options)
    return Mapped(images.images, classes.labels, description, [*image_findings, *class_findings, *unused])


def _are_unlabelled(reading: ClassReading, predictions: Predictions, gt: GroundTruth) -> bool:
    """Say whether the unknown names are classes without objects, which DOTA does not list, and not typos."""
    if not predictions.format == gt.format == "dota" or (reading.labels == UNKNOWN).all():
        return False
    spare = {label: name for label, name in enumerate(gt.classes.names) if label not in reading.labels}
    return bool(reading.unknown_names) and not similar_names(reading.unknown_names, spare)


def _check_names(
    reading: ClassReading, images: Ints, predictions: Predictions, gt: GroundTruth, options: InputOptions
) -> list[Finding]:
    """Refuse unknown names, and a class map that drops what a labelled class needs."""
    if not reading.unknown_names and (options.class_map is None or reading.labels.min(initial=0) >= 0):
        return []
    keys, index = predictions.classes.values, ClassIndex(gt.classes, options.class_map)
    counts = np.bincount(predictions.classes.index, minlength=len(keys)).tolist()
    own = [
        ModelClass(key, str(key) if name is None else name, label, count > 0 and name is not None)
        for key, name, label, count in zip(keys, reading.names, reading.labels.tolist(), counts, strict=True)
    ]
    by_number = any(isinstance(each.key, int) and each.occurs for each in own)
    listed = (given_names(options) or predictions.names or {}) if by_number else {}
    met = {each.name for each in own}
    own += [
        ModelClass(name, name, index.find(number, "ids", name).label, occurs=False)
        for number, name in listed.items()
        if name not in met
    ]
    vocabulary = Vocabulary(
        own,
        index,
        {*np.unique(gt.label[~gt.crowd]).tolist()},
        options.class_map,
        predictions.source,
        is_complete=by_number and options.names is not None,
        fitting=_fitting(vote(predictions, images, gt, options), keys),
    )
    # Notes are not shown after an error, so the error itself has to say that these may be meant for tracking.
    advice = [each.text for each in predictions.findings if each.code == "tracks-as-detections"]
    if by_number and predictions.names:
        advice.append(f"To match the classes by number instead, pass {flag(labels=predictions.labels)}.")
    return vocabulary.check(" ".join(advice))


def _fitting(votes: Votes, keys: Sequence[Key]) -> dict[Key, int]:
    """Find the keys of which a third of the detections lie on objects of one class, and few on any other."""
    pairs, counts = np.unique(np.stack([votes.key, votes.label])[:, votes.cast], axis=1, return_counts=True)
    detections, cast = np.bincount(votes.key), np.bincount(votes.key, votes.cast)
    fits = (counts >= 2) & (3 * counts >= detections[pairs[0]]) & (counts >= 0.8 * cast[pairs[0]])
    return {keys[key]: label for key, label in pairs[:, fits].T.tolist()}


def _choose_images(
    readings: list[ImageReading], predictions: Predictions, gt: GroundTruth, options: InputOptions
) -> tuple[ImageReading, list[Finding]]:
    """Choose whether image numbers are ids or stems. In COCO results they are ids by definition."""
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
        message = (
            f"The image numbers in {predictions.source} are matched by {other.way}, because that clearly fits the "
            "objects better."
        )
        return other, [Finding("reading-chosen", message)]
    fix = {"format": "ultralytics"} if predictions.format == "coco" and other.way == BY_NAME else {}
    message = (
        f"The images of {predictions.source} were matched by {usual.way}, but the same numbers can also be matched by "
        f"{other.way}. In that case, {other_hits.sum():,} of the "
        f"{counted(len(other_hits), 'highest-scoring detection')} overlap an object, instead of {usual_hits.sum():,}. "
        + (
            f"If the numbers are file names without the extension, pass {flag(format='ultralytics')}."
            if fix
            else "Name the images by their file names."
        )
    )
    return usual, [Finding("ambiguous-image-ids", message, fix)]


def _choose_classes(
    images: ImageReading, predictions: Predictions, gt: GroundTruth, options: InputOptions
) -> tuple[ClassReading, list[Finding]]:
    """Choose what the class numbers mean, by the steps under "Evidence" in docs/mapping.md."""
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
            f"The format of {predictions.source} does not say what its class numbers mean. They are matched by "
            f"{best.way}, because that fits the objects best."
        )
        return best, [] if best is usual else [Finding("reading-chosen", message)]
    message = (
        f"The classes of {predictions.source} could be matched by {best.way}, or by {rivals[0].way}. Of the "
        f"highest-scoring detections, {hits[best.rule].sum():,} overlap an object of their class in the first case and "
        f"{hits[rivals[0].rule].sum():,} in the second, which is too close to tell. Pass {flag(labels='ids')}, index "
        f"or index+1, or {flag('class_map')}."
    )
    finds_nothing = not hits[best.rule].any()  # AP is then 0 under any reading.
    return best, [Finding("ambiguous-classes", message, {"labels": ...}, overruled=finds_nothing)]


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
            f"{gt.source} has no splits, so {flag(split=options.split)} has no effect and all its images are scored. "
            "Give the file of that split, or the folder of the whole export."
        )
    if options.image_dir is not None and not is_folder(options.image_dir):
        yield (
            f"{options.image_dir} is not a folder. No image size was needed from it this time, but correct "
            f"{flag('image_dir')}."
        )
    if options.sigmas is not None and not options.wants("keypoints") and "yolo" not in (gt.format, predictions.format):
        yield (
            f"{flag('sigmas')} applies only to keypoints, but {options.shape} are being scored. Pass "
            f"{flag(iou_type='keypoints')}, or leave it out."
        )
    if options.class_field is not None and gt.format not in ("csv", "open-images", "via"):
        yield (
            f"{flag('class_field')} applies only to tables and VIA files, but {gt.source} is read as {gt.format}. "
            "Leave it out."
        )
    if options.gt_angles and len(gt) and gt.angles is None:
        yield f"{gt.source} has no box with an angle, so {flag('gt_angles')} has no effect. Leave it out."
    if options.angles and len(predictions.scores) and (predictions.boxes is None or predictions.boxes.shape[1] != 5):
        yield f"{predictions.source} has no box with an angle, so {flag('angles')} has no effect. Leave it out."
    if options.resize_masks and not options.wants("masks"):
        yield (
            f"{flag(resize_masks=True)} applies only to masks, but {options.shape} are being scored. Pass "
            f"{flag(iou_type='segm')}, or leave it out."
        )
    if options.pattern and options.format not in (None, "log"):
        yield (
            f"{flag('pattern')} applies only to logs, but {predictions.source} is read as {options.format}. Leave it "
            "out."
        )


def _image_list(predictions: Predictions, gt: GroundTruth, images: Ints, options: InputOptions) -> Iterator[str]:
    """Warn if the list has no effect. It adds to the images that the predictions name, and never removes any."""
    named, listed = np.split(images, [len(predictions.images.values)])
    if not len(listed) or (options.images != "predicted" and shares_a_stem(gt.images, listed)):
        return
    beyond, count = np.setdiff1d(named, listed), len(np.unique(listed))
    if len(beyond):
        yield (
            f"{flag('image_list')} names {counted(count, 'image')}, but {predictions.source} has {len(beyond):,} more, "
            f"such as {gt.images.called(beyond[0])!r}, which are scored too. To score only the listed images, remove "
            f"the others from the predictions and pass {flag(images='predicted')}."
        )
    elif options.images != "predicted" and count < len(gt.images):
        yield (
            f"{flag('image_list')} names {count:,} of the {len(gt.images):,} images, and the objects in the others "
            f"count as missed. Pass {flag(images='predicted')} to score only the listed images."
        )


def vote(predictions: Predictions, images: Ints, gt: GroundTruth, options: InputOptions) -> Votes:
    """`images` has the image for each of `predictions.images.values`, negative for none."""
    rows = np.arange(len(predictions.scores))
    if len(rows) > (most := VOTERS if predictions.boxes is not None else VOTERS // 10):  # Masks cost more.
        rows = np.sort(np.argpartition(-predictions.scores, most)[:most])
    if predictions.boxes is not None and predictions.has_box is None:
        predictions = replace(predictions, segmentations=None, keypoints=None)
        options = replace(options, iou_type=None, letterbox=options.letterbox if options.input_size else None)
    image, label = images[predictions.images.index[rows]], np.full(len(rows), -1)
    known, never = np.flatnonzero(image >= 0), np.zeros_like(gt.crowd)
    plain = replace(gt, classes=Classes.unnamed(1), label=np.zeros_like(gt.label), crowd=never, difficult=never)
    try:
        found = place(predictions.take(rows[known]), image[known], 0 * known, gt, options)
        objects = judge(Matcher(plain, found, Boxes()), 0.5).object
        label[known[found.record[objects >= 0]]] = gt.label[objects[objects >= 0]]
    except InputError:  # Invalid boxes have no vote, and are refused afterwards.
        pass
    return Votes(predictions.classes.index[rows], label)


def outvotes(hits: Bools, other_hits: Bools, fitted: int = 0) -> bool:
    """Run a sign test at three standard deviations, or more if the same votes chose `fitted` classes."""
    wins, losses = int(np.count_nonzero(hits & ~other_hits)), int(np.count_nonzero(other_hits & ~hits))
    return wins > 0 and wins - losses >= math.sqrt((9 + 2 * fitted) * (wins + losses))
