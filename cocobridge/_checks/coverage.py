"""Too many detections, or too few: repeats, images never predicted, and a cap that cuts."""

import math

import numpy as np

from cocobridge._checks.inputs import Inputs
from cocobridge._engine.matching import Matcher
from cocobridge._engine.verdicts import judge
from cocobridge._model.arrays import Bools, middle
from cocobridge._model.duplicates import repeated_rows
from cocobridge._model.errors import counted
from cocobridge._model.findings import Finding


def check_repeats(inputs: Inputs) -> Finding | None:
    """Find images all of whose detections stand twice, as when a distributed sampler pads its last batch."""
    detections = inputs.matcher.detections
    images = len(detections.seen)
    best = np.full(images, -np.inf)
    np.maximum.at(best, detections.image, detections.score)
    tied = np.bincount(detections.image[detections.score == best[detections.image]], minlength=images) > 1
    suspects = detections.take(np.flatnonzero(tied[detections.image]))  # Such an image has its best score twice.
    repeats = np.bincount(suspects.image[repeated_rows(suspects)], minlength=images)
    doubled = np.flatnonzero((repeats > 0) & (2 * repeats >= np.bincount(detections.image, minlength=images)))
    if not len(doubled):
        return None
    message = (
        f"In {detections.source}, the detections of {counted(len(doubled), 'image')}, such as "
        f"{inputs.matcher.gt.images.ids[doubled[0]]!r}, are repeated exactly, as a distributed sampler's padding "
        f"leaves them. {counted(repeats.sum(), 'duplicate counts', 'duplicates count')} against the model. "
        "Pass --drop-duplicates."
    )
    return Finding("repeated-detections", message, {"drop_duplicates": True})


def check_partial(inputs: Inputs) -> Finding | None:
    """Find more images with objects but without a detection than the model's own habits explain."""
    gt, seen = inputs.gt, inputs.detections.seen
    objects = np.bincount(gt.image, minlength=len(seen))
    occupied = objects > 0
    missing, predicted = occupied & ~seen, occupied & seen
    if inputs.options.images == "predicted" or missing.sum() < 2 or not predicted.any():
        return None
    counts = np.bincount(inputs.reader.image, minlength=len(seen))[predicted]
    # The images that are mentioned have at least one detection each, which says nothing about the model.
    per_object = max(counts.sum() - len(counts), 0) / objects[predicted].sum()
    expected = np.exp(-np.minimum(per_object * objects[occupied], middle(counts) - 1) / 2).sum()
    share = missing.sum() / occupied.sum()
    too_many = missing.sum() > 3 + expected + 3 * math.sqrt(expected) and share >= 0.2
    always_full = len(counts) >= 10 and counts.min() >= 50 and share >= 0.02
    if not (too_many or always_full or _is_regular(seen, occupied)):
        return None
    message = (
        f"{inputs.detections.source} has no detection on {missing.sum():,} of the {occupied.sum():,} images with "
        f"objects, and {counts.mean():.1f} on average on the others, so only part of the images may have been "
        f"predicted. All {objects[missing].sum():,} objects on them count as missed. Pass --images predicted to score "
        "the others alone."
    )
    return Finding("partial-predictions", message, {"images": "predicted"})


def check_cap(matcher: Matcher, cap: int | None) -> list[Finding]:
    """Find correct detections that the cap per image and class keeps out of AP."""
    if not (cut := cut_by_cap(matcher, cap)):
        return []
    return cap_warnings(cap, cut, int(matcher.ranking.rank.max()) + 1, int(judge(matcher, 0.5).countable.sum()))


def cut_by_cap(matcher: Matcher, cap: int | None) -> int:
    ranking = matcher.ranking
    if cap is None or ranking.rank.max(initial=0) < cap:
        return 0
    return int(judge(matcher, 0.5).true[ranking.rows[ranking.rank >= cap]].sum())


def cap_warnings(cap: int | None, cut: int, largest: int, objects: int) -> list[Finding]:
    if not cut:
        return []
    message = (
        f"AP and AR keep {counted(cap or 0, 'detection')} per image and class, which cuts "
        f"{counted(cut, 'correct one')} ({cut / objects:.1%} of the objects). Pass --max-dets {largest} to keep them "
        "all; published figures usually keep the cap."
    )
    return [Finding("cap-cuts-detections", message, {"max_dets": largest})]


def _is_regular(seen: Bools, occupied: Bools) -> bool:
    """Say whether only every n-th image is predicted, or more in a row are not than chance would give."""
    if seen.sum() >= 16 and np.gcd.reduce(np.diff(np.flatnonzero(seen))) > 1:
        return True
    total, missing = int(occupied.sum()), int((occupied & ~seen).sum())
    gap = np.arange(np.diff(np.flatnonzero(seen[occupied]), prepend=-1, append=total).max() - 1)
    return bool(math.log(total) + np.log((missing - gap) / (total - gap)).sum() < -10)
