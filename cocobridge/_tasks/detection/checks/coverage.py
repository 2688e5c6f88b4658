"""Find missing detections: images that the model was not run on, and correct detections that the cap removes."""

import math
from typing import Literal

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Ints, ratio
from cocobridge._core.columns import GroundTruth
from cocobridge._core.coverage import leaves_out_too_many
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._engine.matching import Matcher
from cocobridge._engine.verdicts import judge
from cocobridge._io.annotations.splits import splits_within
from cocobridge._tasks.detection.checks.inputs import Inputs


def check_partial(inputs: Inputs) -> Finding | None:
    """Find images with objects that the model does not seem to have been run on."""
    gt, seen, predictions = inputs.gt, inputs.detections.seen, inputs.reader.predictions
    if inputs.images is not None:
        return None
    if inputs.options.split is None and inputs.options.images is None and (of_split := _one_split(inputs)):
        return of_split
    counts = np.bincount(inputs.reader.image, minlength=len(seen))
    verdict = partial_run(gt, seen, counts, found=int(judge(inputs.matcher, 0.5).true.sum()))
    if verdict is None and not (predictions.lists_every_image and (~seen[gt.image]).any()):
        return None
    objects = np.bincount(gt.image, minlength=len(seen))
    missing = (objects > 0) & ~seen
    found = (
        f"{inputs.detections.source} has no detections for {missing.sum():,} of the {np.count_nonzero(objects):,} "
        f"images with objects, such as {gt.images.called(int(missing.argmax()))!r}, but has {counts[seen].mean():.1f} "
        "detections on average on each other image"
    )
    if verdict != "clearly":
        message = (
            f"{found}. The objects in the images without detections count as missed. If the model was not run on those "
            f"images, pass {flag(images='predicted')}."
        )
        return Finding("images-without-detections", message, {"images": "predicted"})
    message = (
        f"{found}. The model seems to have been run on only some of the images. Pass {flag(images='predicted')} to "
        f"score only those. If the model really found nothing on the rest, pass {flag(images='all')}."
    )
    return Finding("partial-predictions", message, {"images": "predicted"})


def _one_split(inputs: Inputs) -> Finding | None:
    """Find predictions that lie in one split of a ground truth that was read with all its splits."""
    gt, seen = inputs.gt, inputs.detections.seen
    if seen[gt.image].all():  # No object is left out, so the lists of the splits need not be read.
        return None
    for split, inside in splits_within(gt):
        if inside[seen].all() and not inside[gt.image].all():
            message = (
                f"{inputs.detections.source} has detections only in the split {split!r}, but {gt.source} also has "
                f"{counted(int(np.sum(~inside)), 'image')} of other splits, whose objects would count as missed. "
                f"Pass {flag(split=split)}."
            )
            return Finding("partial-predictions", message, {"split": split})
    return None


def partial_run(
    gt: GroundTruth, seen: Bools, counts: Ints, found: int | None = None
) -> Literal["clearly", "possibly"] | None:
    """Say whether more images with objects lack detections than the model's behaviour on the others explains.

    `seen` marks the images that the predictions mention, and `counts` has the number of detections on each. `found` is
    how many objects they find, if that is known.
    """
    objects = np.bincount(gt.image, minlength=len(seen))
    occupied = objects > 0
    missing, predicted = occupied & ~seen, occupied & seen
    if not missing.any() or not predicted.any():
        return None
    if (counts[seen] == 0).any():  # An image on which nothing was found would be listed too.
        return "clearly"
    if missing.sum() < 2:
        return None
    if predicted.sum() >= 10 and counts[predicted].min() >= 50 and missing.sum() >= 0.02 * occupied.sum():
        return "clearly"
    if not _has_gaps(objects, seen, counts):
        return None
    # False alarms come in bursts, which say nothing about the images without any.
    finds_little = found is not None and found < max(3, objects[predicted].sum() / 4)
    if finds_little or (predicted.sum() < 10 and counts[predicted].min() == 1 and not _is_regular(seen, occupied)):
        return "possibly"
    sizes = np.log2(np.maximum(gt.area, 1)).astype(np.int64) // 2
    for kind in (gt.label, sizes):
        share_seen = ratio(np.bincount(kind, seen[gt.image]), np.bincount(kind), 0)
        known = np.bincount(gt.image[share_seen[kind] > seen[gt.image].mean() / 3], minlength=len(seen))
        if _finds_only_some(gt.image, kind, seen) or not _has_gaps(objects * (known > 0), seen, counts):
            return "possibly"
    return "clearly"


def _has_gaps(objects: Ints, seen: Bools, counts: Ints) -> bool:
    occupied = objects > 0
    return leaves_out_too_many(objects, seen, counts) or bool((occupied & ~seen).any() and _is_regular(seen, occupied))


def likelier_partial(gt: GroundTruth, seen: Bools, counts: Ints) -> bool:
    """Say whether a partial run is more likely than a model that found nothing, given that runs may be partial."""
    objects = np.bincount(gt.image, minlength=len(seen))
    missing, predicted = (objects > 0) & ~seen, (objects > 0) & seen
    if (verdict := partial_run(gt, seen, counts)) == "clearly" or not predicted.any():
        return verdict is not None or bool(seen.any())
    per_object = (counts[predicted] - 1).sum() / objects[predicted].sum()
    expected = np.exp(-per_object * objects[objects > 0]).sum()
    too_many = missing.sum() > 1 + expected + 2 * math.sqrt(expected) and missing.sum() >= predicted.sum() / 4
    return bool(too_many) and not _finds_only_some(gt.image, gt.label, seen)


def _finds_only_some(image: Ints, kind: Ints, seen: Bools) -> bool:
    """Say whether the predicted images are simply those with the kinds of object that the model can find."""
    kinds, images = np.divmod(np.unique(kind * len(seen) + image), len(seen))
    total, missed = np.bincount(kinds), np.bincount(kinds, ~seen[images])
    share = np.mean(~seen[np.unique(image)])
    findable = missed <= total * share / 4
    explained = np.unique(images[findable[kinds] & seen[images]])
    return bool(len(explained) >= 0.6 * np.count_nonzero(seen[np.unique(image)]))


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
        f"{counted(cut, 'correct one')} ({cut / objects:.1%} of the objects). Pass {flag(max_dets=largest)} to keep "
        "them all, but note that published metrics usually use the default limit."
    )
    return [Finding("cap-cuts-detections", message, {"max_dets": largest})]


def _is_regular(seen: Bools, occupied: Bools) -> bool:
    """Say whether only every n-th image is predicted, or more consecutive images are missing than chance explains."""
    if seen.sum() >= 16 and np.gcd.reduce(np.diff(np.flatnonzero(seen))) > 1:
        return True
    total, missing = int(occupied.sum()), int((occupied & ~seen).sum())
    gap = np.arange(np.diff(np.flatnonzero(seen[occupied]), prepend=-1, append=total).max() - 1)
    return bool(math.log(total) + np.log((missing - gap) / (total - gap)).sum() < -10)
