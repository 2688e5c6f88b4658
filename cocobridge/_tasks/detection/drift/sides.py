"""Read the two sides of `drift` into one set of images and classes: a ground truth's, or else their own."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints
from cocobridge._core.columns import Classes, Detections, GroundTruth, Images, Key
from cocobridge._core.drift import named_errors
from cocobridge._core.errors import InputError, InputNotFoundError, OptionError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions, ScoreThreshold
from cocobridge._core.task import is_evaluator
from cocobridge._io import registry
from cocobridge._io.annotations.splits import within_export
from cocobridge._io.detections import read_predictions, resolve
from cocobridge._io.files.image_files import fill_sizes
from cocobridge._io.files.lines import text_files
from cocobridge._io.files.lists import given_names, read_image_list
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import class_key
from cocobridge._io.formats import yolo
from cocobridge._io.ground_truth import index_by_id
from cocobridge._io.mapping.choice import Mapped, map_predictions
from cocobridge._io.mapping.classes import UNKNOWN, ClassIndex, class_map_pairs
from cocobridge._io.mapping.file_names import NameIndex
from cocobridge._io.raw import Annotations, ImageEntry, Keys, Predictions, Rows
from cocobridge._io.shapes.yolo_lines import YoloLines
from cocobridge._tasks.detection.checks.readings import score_scale

PASS_GROUND_TRUTH = f"Pass {flag('ground_truth', 'GT')}"


class Side(NamedTuple):
    """One input as its reader hands it over. Without scores of its own, every row has a score of 1."""

    raw: Predictions
    options: InputOptions
    has_scores: bool = True


class Sides(NamedTuple):
    frame: GroundTruth
    """It has the images and the classes. Its objects, if it has any, take no part."""
    old: Detections
    new: Detections
    has_scores: tuple[bool, bool]
    numbers_are_open: bool
    """Classes go by their numbers, and the two formats may count them differently."""


def read_side(given: Any, options: InputOptions) -> Side:
    """Read predictions or, if they have no scores, labels."""
    if is_evaluator(given):
        own = given._given().given
        return Side(own.predictions, replace(own.options, iou_type=options.iou_type))
    source = Source.of(list(given) if isinstance(given, Iterator) else given)
    as_labels = replace(options, names=None)  # Their reader has applied the names.
    if options.format in registry.ANNOTATIONS.keys() - registry.PREDICTIONS.keys():
        return Side(_read_labels(source, options)[0], as_labels, has_scores=False)
    try:
        return Side(read_predictions(source, options), options)
    except (OptionError, InputNotFoundError):
        raise
    except InputError as error:
        try:
            raw = _without_scores(source, options)
        except InputError as further:
            raise _likelier(error, further, source) from None
        if raw is None:
            raise
        return Side(raw, as_labels if raw.lists_every_image else options, has_scores=False)


def _likelier(as_predictions: InputError, as_labels: InputError, source: Source) -> InputError:
    """Choose between the errors of the two readings, or give both where the format has predictions and labels."""
    if not _is_among(source, registry.ANNOTATIONS) or as_labels.args == as_predictions.args:
        return as_predictions
    if "image_dir" in as_labels.fix or not _is_among(source, registry.PREDICTIONS):
        return as_labels
    message = f"{as_predictions._text} It cannot be read as labels without scores either: {as_labels._text}"
    return InputError(message, code=as_predictions.code, fix=as_predictions.fix)


def _is_among(source: Source, formats: dict[str, str]) -> bool:
    with suppress(InputError):
        return bool(registry.find_reader(source, formats, None, what="", option="format"))
    return False


def _without_scores(source: Source, options: InputOptions) -> Predictions | None:
    """Return None if there are scores after all, so that faulty predictions are never taken for labels."""
    if isinstance(first := source.first_item, dict) and "image_id" in first:
        if not all(isinstance(record, dict) and "score" not in record for record in source.json):
            return None
        return read_predictions(Source([record | {"score": 1.0} for record in source.json], source.name), options)
    try:
        labels, has_scores = _read_labels(source, options)
    except InputError as error:
        if "image_dir" in error.fix and options.image_dir is None and (boxes := _yolo_boxes(source, options)):
            return boxes
        raise
    return None if has_scores else labels


def _yolo_boxes(source: Source, options: InputOptions) -> Predictions | None:
    """Read YOLO's labels without their images, as its predictions are. Longer lines need the data set."""
    if not (source.is_folder and yolo.PREDICTIONS.recognises(source)):
        return None
    rows = YoloLines(text_files(source))
    if (rows.counts != 4).any():
        return None
    return Predictions(
        source=source.name,
        where=rows.where,
        format="yolo",
        images=Keys(rows.stems, rows.file),
        images_by="name",
        classes=Keys.of(rows.classes),
        labels="index",
        scores=np.ones(len(rows.file)),
        **rows.shapes(rows.counts, rows.counts > 4, None, fractions=options.relative is not False),
    )


def _read_labels(source: Source, options: InputOptions) -> tuple[Predictions, bool]:
    """Also say whether the records have a score. Some formats give every label a confidence of 1."""
    formats = registry.ANNOTATIONS if source.path else registry.LIVE_ANNOTATIONS | registry.ANNOTATIONS
    chosen = options.format if options.format in formats else None
    name, labels = registry.read(
        within_export(source, options), formats, chosen, options, what="labels", option="format"
    )
    columns = (labels.attributes[each] for each in labels.attributes if each.lower() in ("score", "confidence", "conf"))
    has_scores = any(value not in (None, 1) for column in columns for value in column)
    return replace(_as_predictions(labels), format=name), has_scores


def _as_predictions(labels: Annotations) -> Predictions:
    listed = {entry.id: entry for entry in labels.image_list}
    ids, known = list(listed), index_by_id(list(listed))
    rows = np.array([known.get(key, -1) for key in labels.images.values], np.int64)[labels.images.index]
    files = [entry.file_name for entry in listed.values()]
    by_name = all(files) and len(set(files)) == len(files)
    keys: Sequence[Key] = files if by_name else ids
    names, classes = dict(labels.class_list), labels.classes
    numbered = {key - labels.numbered_classes: name for key, name in names.items() if isinstance(key, int)}
    if not (labels.numbered_classes or len(numbered) == len(names)):
        classes = Keys([names.get(key, key) for key in classes.values], classes.index)
    shared: dict[str, Any] = {each.name: getattr(labels, each.name) for each in fields(Rows)}
    shared |= {"images": Keys(keys, rows), "classes": classes}
    whole = Predictions(
        **shared,
        scores=np.ones(len(rows)),
        images_by="name" if by_name else "id",
        image_ids=ids if by_name else None,
        labels="index+1" if labels.numbered_classes else "ids",
        names={number: name for number, name in numbered.items() if name != str(number)} or None,
        image_sizes={key: (each.width, each.height) for key, each in zip(keys, listed.values(), strict=True)},
        lists_every_image=True,
    )
    return whole if (rows >= 0).all() else whole.take(np.flatnonzero(rows >= 0))


def placed(sides: Sequence[Side], gt: GroundTruth | None, threshold: ScoreThreshold) -> tuple[Sides, list[Finding]]:
    """Bring both sides into pixels, on the same images and classes."""
    frame, mapped, numbers_are_open = _own_frame(sides) if gt is None else (*_in_frame_of(gt, sides), False)
    if not np.intersect1d(mapped[0].images, mapped[1].images).size:
        theirs = [first_few([repr(key) for key in side.raw.images.values], 3) or "none" for side in sides]
        advice = "" if gt else f" If one side has file names and the other has ids, pass {flag('ground_truth', 'GT')}."
        raise InputError(
            f"{sides[0].raw.source} and {sides[1].raw.source} share no image. The first has ({theirs[0]}), and the "
            f"second has ({theirs[1]}). Give two runs on the same images.{advice}",
            code="no-common-images",
        )
    both, findings = [], []
    for number, (side, each) in enumerate(zip(sides, mapped, strict=True)):
        options, on_scores = score_scale(side.raw, side.options, threshold)
        with named_errors(number):
            both.append(
                resolve(side.raw, frame, options if side.has_scores else replace(options, percent_scores=None), each)
            )
        # Masks that were traced are compared as they are, and no AP is at stake.
        findings += [*on_scores, *(each for each in both[-1].findings if each.code != "traced-masks")]
    old, new = both
    return Sides(frame, old, new, (sides[0].has_scores, sides[1].has_scores), numbers_are_open), findings


def _in_frame_of(gt: GroundTruth, sides: Sequence[Side]) -> tuple[GroundTruth, list[Mapped]]:
    """A class number that the ground truth lacks becomes a class, since it may be the very change to find."""
    mapped, ids = [], list(gt.classes.ids)
    for number, side in enumerate(sides):
        with named_errors(number):
            each = map_predictions(side.raw, gt, side.options)
        labels = each.labels.copy()
        for slot in np.flatnonzero(labels == UNKNOWN).tolist():
            if (key := f"unlisted {side.raw.classes.values[slot]}") not in ids:
                ids.append(key)
            labels[slot] = ids.index(key)
        mapped.append(each._replace(labels=labels))
    names = (*gt.classes.names, *map(str, ids[len(gt.classes) :]))
    classes = Classes(tuple(ids), names, tuple(range(len(ids))), has_parent=gt.classes.has_parent)
    return replace(gt, classes=classes), mapped


def _own_frame(sides: Sequence[Side]) -> tuple[GroundTruth, list[Mapped], bool]:
    images, slots, images_by = _joined_images(sides)
    classes, labels, classes_by = _joined_classes(sides)
    frame = GroundTruth.without_objects(images, classes, "drift")
    mapped = [
        Mapped(*each, f"images by {images_by}, classes by {classes_by}", []) for each in zip(slots, labels, strict=True)
    ]
    formats = {(side.raw.format, side.raw.labels) for side in sides if side.options.labels is None}
    return frame, mapped, classes_by == "number" and len(formats) > 1


def _image_keys(side: Side, other: Side) -> tuple[Sequence[Key], bool]:
    """Return how a side calls its images, and whether those are file names."""
    raw, count = side.raw, len(side.raw.images.values)
    if raw.images_by != "position":
        return raw.images.values, raw.images_by == "name"
    if side.options.image_list is not None and len(keys := read_image_list(side.options.image_list)) == count:
        return keys, any(isinstance(class_key(str(key)), str) for key in keys)
    if side.options.image_list is None and len(other.raw.images.values) == count:
        if other.raw.images_by == "position" and other.options.image_list is None:
            return range(count), False
        if count == 1:
            return _image_keys(other, side)
    raise InputError(
        f"{raw.source} holds the detections of {counted(count, 'image')}, but does not say which images they are. "
        f"Pass {flag('image_list')} with the same number of file names or ids, in the same order.",
        fix={"image_list": ...},
    )


def _joined_images(sides: Sequence[Side]) -> tuple[Images, list[Ints], str]:
    """List the images of a side that names them, and then those that only the other has."""
    both = [(side, *_image_keys(side, other)) for side, other in zip(sides, sides[::-1], strict=True)]
    step = -1 if both[1][2] and not both[0][2] else 1
    (first, keys, has_names), (second, other_keys, other_has_names) = both[::step]
    ids = first.raw.image_ids or keys
    entries = [ImageEntry(own, str(key) if has_names else "") for own, key in zip(ids, keys, strict=True)]
    by_id, by_name = (
        index_by_id(keys if other_has_names else ids),
        NameIndex([each.file_name for each in entries if has_names]),
    )
    slots: list[int] = []
    taken: set[int] = set()
    for key in other_keys:
        found = [by_id[key]] if key in by_id else by_name.candidates(key) if has_names else []
        if len(found) > 1 or taken.intersection(found):
            rivals = first_few([repr(keys[each]) for each in found])
            raise InputError(
                f"The image {key!r} of {second.raw.source} is ambiguous, because it matches {rivals} of "
                f"{first.raw.source}. Use the same image names on both sides, or pass {flag('ground_truth', 'GT')}."
            )
        slots.append(found[0] if found else len(entries))
        taken.update(found)
        entries += [] if found else [ImageEntry(key, str(key) if other_has_names else "")]
    places = [np.arange(len(keys)), np.array(slots, np.int64)][::step]
    for side, own in zip(sides, places, strict=True):
        for key, slot in zip(side.raw.images.values, own.tolist(), strict=True) if side.raw.image_sizes else ():
            if all(size := side.raw.image_sizes.get(key, (0, 0))):
                entries[slot] = entries[slot]._replace(width=size[0], height=size[1])
    entries = fill_sizes(entries, first.options.image_dir or second.options.image_dir)
    sizes_wh = np.array([(each.width, each.height) for each in entries], np.float64).reshape(-1, 2)
    if not sizes_wh.all() and all(map(_has_only_relative_boxes, sides)):  # Stretching an image changes no IoU.
        sizes_wh = np.ones_like(sizes_wh)
    images = Images(tuple(each.id for each in entries), tuple(each.file_name for each in entries), sizes_wh)
    return images, places, "file name" if other_has_names else "id" if first.raw.images_by != "position" else "order"


def _has_only_relative_boxes(side: Side) -> bool:
    raw, options = side.raw, side.options
    is_relative = raw.relative if options.relative is None else options.relative
    return is_relative and raw.keypoints is None and not any(raw.segmentations or ()) and not options.input_size


def _joined_classes(sides: Sequence[Side]) -> tuple[Classes, list[Ints], str]:
    """Classes go by name where both sides have names, or where one side's names say what the other's numbers mean."""
    rules = [side.options.labels or side.raw.labels for side in sides]
    numbered, names = [], []
    for side, rule, other_rule in zip(sides, rules, rules[::-1], strict=True):
        # A number from 1 is compared as it is with category ids, and as an index with an index.
        start = int(rule == "index+1")
        offset = start if other_rule not in ("ids", rule) else 0
        keys = [class_key(str(key)) for key in side.raw.classes.values]
        numbered.append([key - offset if isinstance(key, int) else key for key in keys])
        names.append(
            {n + start - offset: name for n, name in (given_names(side.options) or side.raw.names or {}).items()}
        )
    called = []
    for own, own_names, other, other_names in zip(numbered, names, sides[::-1], names[::-1], strict=True):
        has_real_numbers = other.has_scores or other.raw.format == "coco" or other.raw.labels != "ids"
        known: Mapping[Any, str] = own_names or (other_names if has_real_numbers else {})
        called.append([class_key(known.get(key, str(key))) for key in own])
    maps = [class_map_pairs(side.options.class_map) for side in sides]
    kinds = [{type(key) for key in own} for own in called]
    if all(kinds) and kinds[0].isdisjoint(kinds[1]) and not any(maps):
        numbers, words = (side.raw.source for side in (sides if int in kinds[0] else sides[::-1]))
        raise InputError(
            f"{numbers} has class numbers, but {words} has class names. {PASS_GROUND_TRUTH} or "
            f"{flag('names', 'FILE')}.",
            fix={"names": ...},
        )
    targets = [class_key(str(new)) for each in maps for new in each.values() if new not in (None, "")]
    ids = sorted({*called[0], *called[1], *targets}, key=lambda key: (isinstance(key, str), key))
    classes = Classes(tuple(ids), tuple(map(str, ids)), tuple(range(len(ids))))
    labels = []
    for side, own, class_map in zip(sides, called, maps, strict=True):
        index = ClassIndex(classes, class_map)
        # Names such as "Car" and "car" are one class, but single letters such as "A" and "a" are two.
        alike = {each: min(same) for same in index.by_name.values() for each in same if len(classes.names[each]) > 1}
        found = [
            index.find(key, "ids", str(name)).label for key, name in zip(side.raw.classes.values, own, strict=True)
        ]
        labels.append(np.array([alike.get(each, each) for each in found], np.int64))
    by_name = all(own_names or _has_words(own) for own_names, own in zip(names, numbered, strict=True))
    return classes, labels, "name" if by_name else "number"


def _has_words(keys: Sequence[Key]) -> bool:
    return any(isinstance(key, str) for key in keys)
