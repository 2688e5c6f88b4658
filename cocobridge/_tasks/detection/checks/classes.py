"""Use the boxes that fit an object to find class ids that are shifted, made contiguous or permuted."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np

from cocobridge._checks import classes as shared
from cocobridge._checks.chance import in_name_order, surprise
from cocobridge._core.advice import advise, flag
from cocobridge._core.arrays import Bools, Floats, Ints, expand_ranges
from cocobridge._core.errors import first_few
from cocobridge._core.findings import Finding, Fix
from cocobridge._core.options import LabelRule
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.verdicts import judge
from cocobridge._geometry.bbox import Boxes, box_iou
from cocobridge._io.mapping.choice import Votes, outvotes, vote
from cocobridge._io.mapping.classes import DROPPED, RULES_IN_WORDS, class_map_pairs
from cocobridge._tasks.detection.checks.inputs import Inputs
from cocobridge._tasks.detection.checks.sample import Sample, mask_sample

_SAMPLE_OBJECTS, _STRETCH_OBJECTS = 20_000, 2000


def check_classes(sample: Sample, repair: Candidate | None) -> Finding | None:
    """`repair` is a better reading of the shapes, if there is one."""
    inputs = sample.inputs
    votes, _ = _located(sample, repair)
    wrong = int(np.sum(votes.true != votes.predicted))
    is_confused = wrong >= max(8, 0.06 * len(votes.true))
    may_be_renumbered = (is_confused and _has_rival(votes)) or _has_dead_class(inputs)
    if may_be_renumbered and (found := _other_numbering(inputs, repair)):
        return found
    if is_confused:
        wider = sample if sample.is_whole else Sample(inputs, _STRETCH_OBJECTS, most=_most_masks(inputs))
        if found := _in_part(wider, repair) or _at_chance(inputs, votes):
            return found
    return None if repair else _never_predicted(inputs)


def _has_rival(votes: shared.Votes) -> bool:
    """Say whether a class is taken for one other class repeatedly, and more often than it is recognised."""
    cells, counts = np.unique(np.column_stack([votes.true, votes.predicted]), axis=0, return_counts=True)
    right = np.bincount(votes.true, votes.true == votes.predicted)
    return bool(np.any((counts >= 3) & (counts > right[cells[:, 0]])))


def _most_masks(inputs: Inputs) -> int | None:
    return _STRETCH_OBJECTS if inputs.options.shape == "masks" else None


def _located(sample: Sample, repair: Candidate | None) -> tuple[shared.Votes, Ints]:
    """Let each object that a box finds vote for that box's class. Also return the rows of those objects."""
    labels = sample.inputs.reader.mapped.labels
    gt, found = sample.repaired(repair, labels) if repair else (sample.gt, sample.given)
    matches = None if found is None else sample.locate(replace(found, label=0 * found.label), gt, Boxes()).matches
    if found is None or matches is None:
        return shared.Votes(*np.empty((3, 0), np.int64)), np.empty(0, np.int64)
    pairs = matches.pairs.take(matches.countable[0, matches.pairs.object])
    records = sample.records[found.record[matches.ranking.rows[pairs.position]]]
    predicted = labels[sample.inputs.reader.predictions.classes.index[records]]
    votes = shared.Votes(gt.image[pairs.object], gt.label[pairs.object], predicted)
    return votes.where(predicted >= 0), pairs.object[predicted >= 0]


def _in_part(sample: Sample, repair: Candidate | None) -> Finding | None:
    gt = sample.gt
    votes, objects = _located(sample, repair)
    images = sample.images
    by_name = images[in_name_order([gt.images.file_names[image] for image in images.tolist()])]
    for order in (images, by_name) if (images != by_name).any() else (images,):
        place = np.zeros(len(gt.images), np.int64)
        place[order] = np.arange(len(order))
        placed = votes._replace(image=place[votes.image])
        if found := shared.stretch_in_another_order(placed.where(~_seen_before(placed, gt.boxes_xywh[objects]))):
            names = gt.classes.names
            pairs = first_few([f"{names[old]!r} is predicted for {names[new]!r}" for old, new in found.renamed.items()])
            first, last = (gt.images.called(order[each]) for each in (found.first, found.last))
            message = (
                f"The classes of {gt.source} and {sample.inputs.detections.source} are permuted in part of the images, "
                f"from {first!r} to {last!r}, where {pairs}. With that corrected, {found.right:,} of the "
                f"{found.votes:,} objects there have the right class, instead of {found.right_as_given:,}. Data sets "
                "with different class orders may have been merged. Use one class numbering for all images."
            )
            return Finding("classes-in-part", message)
    return None


def _seen_before(votes: shared.Votes, boxes_xywh: Floats) -> Bools:
    """Mark the votes that the previous image also has, in nearly the same place. In a video, they are one object."""
    kind = votes.true * (votes.predicted.max(initial=0) + 1) + votes.predicted
    keys = kind * (votes.image.max(initial=0) + 2) + votes.image
    order = np.argsort(keys, kind="stable")
    starts, ends = (keys[order].searchsorted(keys - 1, side) for side in ("left", "right"))
    later, earlier = np.repeat(np.arange(len(keys)), ends - starts), order[expand_ranges(starts, ends - starts)]
    overlaps = box_iou(boxes_xywh[later], boxes_xywh[earlier], np.zeros(len(later), dtype=bool))
    return np.asarray(np.bincount(later, overlaps > 0.2, len(keys)) > 0)


def _at_chance(inputs: Inputs, votes: shared.Votes) -> Finding | None:
    count = len(inputs.gt.classes)
    true, predicted = (np.bincount(each, minlength=count) / len(each) for each in (votes.true, votes.predicted))
    right, chance = int(np.sum(votes.true == votes.predicted)), float(true @ predicted)
    is_better = surprise(right, len(votes.true), chance) > 5 or right / len(votes.true) > 0.3 + 0.7 * chance
    if len(votes.true) < 20 or is_better or true.max() > 0.9:
        return None
    message = (
        f"The boxes in {inputs.detections.source} find {len(votes.true):,} objects, but only {right:,} of them get the "
        "right class, which is no better than chance. Unless the model is untrained, check that each box was saved "
        "with its own class."
    )
    return Finding("at-chance", message)


def _never_predicted(inputs: Inputs) -> Finding | None:
    """A weak model may overlook a rare class, but a good model does not overlook a tenth of all objects."""
    gt, verdicts = inputs.matcher.gt, judge(inputs.matcher, 0.5)
    objects = np.bincount(gt.label[verdicts.countable], minlength=len(gt.classes))
    absent = np.diff(inputs.matcher.ranking.class_starts) == 0
    label = int((objects * absent).argmax())
    found, others = int(verdicts.true.sum()), int(objects[~absent].sum())
    if not absent[label] or objects[label] < max(20, objects.sum() / 10) or found < max(20, others / 2):
        return None
    message = (
        f"{gt.source} has {objects[label]:,} objects of the class {gt.classes.names[label]!r}, which is never "
        "predicted, although other classes are found. Those objects count as missed. Check that the model has that "
        "class."
    )
    return Finding("never-predicted", message)


def _other_numbering(inputs: Inputs, repair: Candidate | None) -> Finding | None:
    reader = inputs.reader
    options = replace(inputs.options, **repair.fix) if repair else inputs.options
    votes = vote(reader.predictions, reader.mapped.images, inputs.gt, options)
    voters = votes.cast & (reader.mapped.labels[votes.key] != DROPPED)
    votes, now = Votes(votes.key[voters], votes.label[voters]), np.maximum(reader.mapped.labels, -1)

    best, best_agreement = None, 0.0
    for code, finding, fix, labels in _readings(inputs, votes, now):
        agreement = votes.agreeing(labels).sum()
        if agreement > 1.05 * best_agreement and (code == "class-mapping" or _is_convincing(votes, now, labels)):
            best, best_agreement = (code, finding, fix, labels), agreement
    if best is None:
        return None
    code, finding, fix, labels = best
    sample = mask_sample(inputs) if repair and inputs.options.shape == "masks" else Sample(inputs, _SAMPLE_OBJECTS)
    before, after = sample.scored(repair), sample.scored(repair, labels)
    if after.ap50 <= before.ap50:
        return None
    effect = sample.effect(
        before, after, "With the classes and the shapes corrected" if repair else "With that corrected"
    )
    own = class_map_pairs(inputs.options.class_map)
    overruled = "class_map" in fix and not {*map(str, own)}.isdisjoint(fix["class_map"])
    fix = {"class_map": {**own, **fix["class_map"]}} if "class_map" in fix else fix
    advice = (
        advise(fix)
        if fix
        else f"There are too few objects to infer the whole mapping. Pass {flag('names', 'FILE')} with the model's "
        "class names."
    )
    if "class_map" in fix and all(isinstance(key, int) for key in reader.predictions.classes.values):
        advice += f" If you have the list of the model's class names, you can give it with {flag('names')} instead."
    message = f"The classes in {inputs.detections.source} look {finding}. {effect} {advice}"
    return Finding(code, message, fix, overruled)


def _has_dead_class(inputs: Inputs) -> bool:
    """Say whether a class has n objects, but under n / 4 right among its n best detections."""
    ranking, gt = inputs.matcher.ranking, inputs.matcher.gt
    verdicts = judge(inputs.matcher, 0.5)
    objects = np.bincount(gt.label[verdicts.countable], minlength=len(gt.classes))
    starts = ranking.class_starts
    best = np.minimum(objects, np.diff(starts))
    rows = ranking.rows[expand_ranges(starts[:-1], best)]
    right = np.bincount(inputs.matcher.detections.label[rows], verdicts.true[rows], len(objects))
    return bool((right < objects / 4).any())


def _readings(inputs: Inputs, votes: Votes, now: Ints) -> Iterator[tuple[str, str, Fix, Ints]]:
    for rule in get_args(LabelRule):
        if (labels := inputs.reader.labels(rule)) is not None:
            finding = f"shifted, and fit better when read by {RULES_IN_WORDS[rule]}"
            yield "class-numbering", finding, {"labels": rule}, np.maximum(labels, -1)
    keys, classes = inputs.reader.predictions.classes.values, inputs.gt.classes
    # A key that is not a class gets a number of its own.
    numbers = np.where(now >= 0, now, len(classes) + np.arange(len(now)))
    cast = shared.Votes(np.zeros_like(votes.key), votes.label, numbers[votes.key])
    found = shared.other_assignment(cast, may_be_untrained=False)
    if not found or not found.is_sure or len(found.renamed) < 2:
        return
    pairs, displaced = shared.completed(found.renamed, {*range(len(classes))})
    labels = np.array([-1 if each in displaced else pairs.get(each, each) for each in numbers.tolist()])
    labels[labels >= len(classes)] = -1
    spare, unplaced = {*range(len(classes))} - {*labels.tolist()}, np.flatnonzero(labels < 0)
    if len(spare) == len(unplaced) == 1 and inputs.reader.mapped.labels[unplaced[0]] != DROPPED:
        labels[unplaced] = spare.pop()
    by_name = len(set(classes.own_names)) == len(classes.own_names) and not {",", "="} & set("".join(classes.names))
    targets = [*(classes.names if by_name else classes.ids), ""]
    renamed = {str(keys[key]): targets[labels[key]] for key in np.flatnonzero(labels != now).tolist()}
    # A map that drops the predictions of a class for lack of votes would give another wrong number.
    is_whole = found.is_determined and not (spare and ((labels < 0) & (now >= 0)).any())
    fix = {"class_map": renamed} if is_whole else {}
    yield "class-mapping", "permuted, because their boxes fit the objects of other classes", fix, labels


def _is_convincing(votes: Votes, now: Ints, labels: Ints) -> bool:
    """Say whether the keys that a rule moves agree with their new classes more than a weak model could explain."""
    moved = labels != now
    gained, lost = (votes.agreeing(each) & moved[votes.key] for each in (labels, now))
    total, keys = moved[votes.key].sum(), len(set(votes.key[gained].tolist()))
    if gained.sum() <= 3 * lost.sum() or gained.sum() < 0.3 * total:
        return False
    if (now < 0).any() and (labels >= 0).all():
        return True
    if len(now) == 1:
        return bool(not lost.any() and gained.sum() >= max(10, 0.95 * total))
    return keys >= 2 and outvotes(gained, lost, 1)
