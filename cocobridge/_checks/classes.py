"""Classes that are shifted, contiguous where ids have gaps, or permuted: found from boxes that fit."""

import math
from collections.abc import Iterator
from typing import get_args

import numpy as np

from cocobridge._checks.boxes import Reading
from cocobridge._checks.case import Case, Fix, Sample
from cocobridge._engine.verdicts import judge
from cocobridge._model.advice import advise
from cocobridge._model.arrays import Bools, Ints, offsets
from cocobridge._model.errors import InputWarning
from cocobridge._model.options import LabelRule

_FIRST_SAMPLE_OBJECTS = 300
_SAMPLE_OBJECTS = 20_000
_FINDINGS = {
    "ids": "category ids",
    "index": "a 0-based index into the category ids",
    "index+1": "a 1-based index into the category ids",
    "listed": "a 0-based index into the categories as they are listed",
}


def check_classes(case: Case, boxes: Reading | None) -> InputWarning | None:
    """`boxes` is a better reading of the boxes, if there is one."""
    base = {} if boxes is None or boxes.code == "ground-truth-boxes" else boxes.fix
    now, dead = case.reader.labels({}), _dead_classes(case)
    if now is None or not dead.any():
        return None
    # A small sample tells a class that the model is bad at from one whose objects it finds under another name.
    holds_dead = np.bincount(case.gt.image[dead[case.gt.label]], minlength=len(case.gt.images)) > 0
    votes = _votes(Sample(case, _FIRST_SAMPLE_OBJECTS, holds_dead), base, now) * np.append(dead, False)
    if 2 * votes[np.arange(len(now)), np.maximum(now, -1)].sum() >= votes.sum():
        return None
    sample = Sample(case, _SAMPLE_OBJECTS)
    votes, now = _votes(sample, base, now), np.maximum(now, -1)

    best, best_agreement = None, 0.0
    for code, finding, fix, labels in _readings(case, votes, now):
        agreement = votes[np.arange(len(now)), labels].sum()
        if agreement > 1.05 * best_agreement and _is_convincing(votes, now, labels, is_rule=code == "class-numbering"):
            best, best_agreement = (code, finding, fix, labels), agreement
    if best is None:
        return None
    code, finding, fix, labels = best
    effect = sample.effect(sample.ap50(base), sample.ap50(base, labels=labels))
    return InputWarning(code, f"The classes in {case.detections.source} look {finding}. {effect} {advise(fix)}", fix)


def _votes(sample: Sample, fix: Fix, now: Ints) -> Ints:
    """Count the objects found, by the predicted class as written and the true label. A last column stands for none."""
    votes = np.zeros((len(now), len(sample.gt.classes) + 1), dtype=np.int64)
    if (found := sample.read(fix)) is not None:
        finder, key_of = sample.locate(found).finder, sample.case.reader.classes[1]
        np.add.at(votes, (key_of[sample.records[found.record[finder[finder >= 0]]]], sample.gt.label[finder >= 0]), 1)
    votes[now < -1] = 0  # These were dropped on purpose.
    return votes


def _dead_classes(case: Case) -> Bools:
    """Mark each class that has n objects, but under n / 4 right among its n best detections."""
    ranking, gt = case.matcher.ranking, case.matcher.gt
    verdicts = judge(case.matcher, 0.5)
    objects = np.bincount(gt.label[verdicts.countable], minlength=len(gt.classes))
    starts = ranking.class_starts
    best = np.minimum(objects, np.diff(starts))
    right = offsets(verdicts.true[ranking.rows])
    return np.asarray(right[starts[:-1] + best] - right[starts[:-1]] < objects / 4)


def _readings(case: Case, votes: Ints, now: Ints) -> Iterator[tuple[str, str, Fix, Ints]]:
    keys, _ = case.reader.classes
    for rule in get_args(LabelRule):
        if (labels := case.reader.labels({"labels": rule})) is not None:
            finding = f"like {_FINDINGS[rule]}, and are shifted as they are read now"
            yield "class-numbering", finding, {"labels": rule}, np.maximum(labels, -1)
    labels = _best_permutation(votes, now)
    classes = case.gt.classes
    targets = (
        classes.names
        if len(set(classes.names)) == len(classes) and not any("," in n or "=" in n for n in classes.names)
        else classes.ids
    )
    renamed = {
        str(keys[key]): targets[labels[key]] if labels[key] >= 0 else ""
        for key in np.flatnonzero(labels != now).tolist()
    }
    yield "class-mapping", "permuted: their boxes fit the objects of other classes", {"class_map": renamed}, labels


def _best_permutation(votes: Ints, now: Ints) -> Ints:
    """Give classes to keys one to one, most votes first. A key without votes keeps its class, or takes the one left."""
    labels, free = np.full(len(now), -1), set(range(votes.shape[1] - 1))
    key, label = np.nonzero(votes)
    for pair in np.argsort(-(2 * votes[key, label] + (now[key] == label)), kind="stable"):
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


def _is_convincing(votes: Ints, now: Ints, labels: Ints, *, is_rule: bool) -> bool:
    """Say whether the keys that move agree with their new classes more than chance or a weak model could explain."""
    moved = np.flatnonzero(labels != now)
    agreeing = votes[moved, labels[moved]]
    gained, lost, total = agreeing.sum(), votes[moved, now[moved]].sum(), votes[moved].sum()
    if gained <= 3 * lost or gained < total * (0.3 if is_rule else 0.6):
        return False
    if is_rule and (now < 0).any() and (labels >= 0).all():
        return True
    if not votes[np.arange(len(now)), now].any() and len(now) == 1 and gained >= max(10, 0.95 * total):
        return True
    if np.count_nonzero(agreeing) < 2 or (not is_rule and (now[labels < 0] >= 0).sum() > len(moved) / 4):
        return False
    # A Chernoff bound on the chance of this much agreement, if predicted and true classes had nothing in common.
    share = gained / total
    chance = (votes[moved].sum(axis=1) * votes.sum(axis=0)[labels[moved]]).sum() / votes.sum() / total
    if share <= chance:
        return False
    surprise = gained * math.log(share / chance) + (total - gained) * math.log((1 - share) / (1 - chance) or 1)
    choices = 1 if is_rule else np.count_nonzero(agreeing) * math.log(votes.shape[1] - 1)
    return bool(surprise > choices + 7)
