"""Classes that are shifted, contiguous where ids have gaps, or permuted: found from boxes that fit."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np

from cocobridge._core.advice import advise
from cocobridge._core.arrays import Ints, expand_ranges
from cocobridge._core.findings import Finding, Fix
from cocobridge._core.options import LabelRule
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.verdicts import judge
from cocobridge._io.mapping.choice import Votes, outvotes, vote
from cocobridge._io.mapping.classes import DROPPED, RULES_IN_WORDS, class_map_pairs
from cocobridge._tasks.detection.checks.inputs import Inputs
from cocobridge._tasks.detection.checks.sample import Sample, mask_sample

_SAMPLE_OBJECTS = 20_000


def check_classes(inputs: Inputs, repair: Candidate | None) -> Finding | None:
    """`repair` is a better reading of the shapes, if there is one."""
    if not _has_dead_class(inputs):
        return None
    reader = inputs.reader
    options = replace(inputs.options, **repair.fix) if repair else inputs.options
    votes = vote(reader.predictions, reader.mapped.images, inputs.gt, options)
    voters = votes.cast & (reader.mapped.labels[votes.key] != DROPPED)
    votes, now = Votes(votes.key[voters], votes.label[voters]), np.maximum(reader.mapped.labels, -1)

    best, best_agreement = None, 0.0
    for code, finding, fix, labels in _readings(inputs, votes, now):
        agreement = votes.agreeing(labels).sum()
        if agreement > 1.05 * best_agreement and _is_convincing(votes, now, labels, is_rule="labels" in fix):
            best, best_agreement = (code, finding, fix, labels), agreement
    if best is None:
        return None
    code, finding, fix, labels = best
    sample = mask_sample(inputs) if repair and inputs.options.shape == "masks" else Sample(inputs, _SAMPLE_OBJECTS)
    before, after = sample.scored(repair), sample.scored(repair, labels)
    if after.ap50 <= before.ap50:
        return None
    effect = sample.effect(before, after, "Read so, and with the shapes repaired" if repair else "Read so")
    own = class_map_pairs(inputs.options.class_map)
    overruled = "class_map" in fix and not {*map(str, own)}.isdisjoint(fix["class_map"])
    fix = {"class_map": {**own, **fix["class_map"]}} if "class_map" in fix else fix
    message = f"The classes in {inputs.detections.source} look {finding}. {effect} {advise(fix)}"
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
            finding = f"shifted as they are read now, and fit by {RULES_IN_WORDS[rule]}"
            yield "class-numbering", finding, {"labels": rule}, np.maximum(labels, -1)
    keys, classes = inputs.reader.predictions.classes.values, inputs.gt.classes
    labels = _best_permutation(votes, now, len(classes))
    by_name = len(set(classes.own_names)) == len(classes.own_names) and not {",", "="} & set("".join(classes.names))
    targets = [*(classes.names if by_name else classes.ids), ""]
    renamed = {str(keys[key]): targets[labels[key]] for key in np.flatnonzero(labels != now).tolist()}
    yield "class-mapping", "permuted: their boxes fit the objects of other classes", {"class_map": renamed}, labels


def _best_permutation(votes: Votes, now: Ints, classes: int) -> Ints:
    """Give classes to keys one to one, most votes first. A key without votes keeps its class, or takes the one left."""
    labels, free = np.full(len(now), -1), set(range(classes))
    pairs, counts = np.unique(votes.key * classes + votes.label, return_counts=True)
    key, label = np.divmod(pairs, classes)
    for pair in np.argsort(-(2 * counts + (now[key] == label)), kind="stable"):
        if labels[key[pair]] < 0 and label[pair] in free:
            labels[key[pair]] = label[pair]
            free.remove(label[pair])
    for each in np.flatnonzero((labels < 0) & np.isin(now, list(free))):
        labels[each] = now[each]
        free.discard(now[each])
    displaced, vacated = np.flatnonzero(labels < 0), free if len(free) == 1 else free & set(now.tolist())
    if len(displaced) == len(vacated) == 1:
        labels[displaced] = vacated.pop()
    return labels


def _is_convincing(votes: Votes, now: Ints, labels: Ints, *, is_rule: bool) -> bool:
    """Say whether the keys that move agree with their new classes more than chance or a weak model could explain."""
    moved = labels != now
    gained, lost = (votes.agreeing(each) & moved[votes.key] for each in (labels, now))
    total, keys = moved[votes.key].sum(), len(set(votes.key[gained].tolist()))
    if gained.sum() <= 3 * lost.sum() or gained.sum() < total * (0.3 if is_rule else 0.6):
        return False
    if is_rule and (now < 0).any() and (labels >= 0).all():
        return True
    if len(now) == 1:
        return bool(not lost.any() and gained.sum() >= max(10, 0.95 * total))
    if keys < 2 or (not is_rule and (now[labels < 0] >= 0).sum() > moved.sum() / 4):
        return False
    return outvotes(gained, lost, 1 if is_rule else keys)
