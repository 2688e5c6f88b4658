"""The checks on a whole run that every `SampleTask` gets: classes, neighbouring images, alignment and chance."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cocobridge._checks.chance import at_chance, in_name_order, neighbouring_image, spread_out
from cocobridge._checks.classes import Votes, stretch_in_another_order
from cocobridge._core.codes import STOPS
from cocobridge._core.errors import first_few
from cocobridge._core.findings import Finding
from cocobridge._tasks.common.numbering import ClassPairs, fits_clearly, renumbering, shift
from cocobridge._tasks.common.scorer import Comparison, SampleScorer
from cocobridge._tasks.common.sketches import between
from cocobridge._tasks.common.state import SampleResult, Tally


def check_whole_run(
    task: SampleScorer[Any], tally: Tally, images: Sequence[SampleResult], noted: Sequence[Finding]
) -> list[Finding]:
    """`noted` is what single images have shown. The general checks report one fault, and only an unexplained one."""
    found = list(task.check_run(tally, images))
    if any(each.code in STOPS for each in (*noted, *found)):
        return found
    pairs = task.class_pairs(tally)
    votes, comparison = pairs.as_votes(), task.comparison(tally, images)
    fault = _other_classes(task, pairs, votes if task.untrained_has_votes else Votes(*pairs[:3]))
    if not fault or fault.overruled:
        fault = _other_images(tally, comparison) or fault or _classes_in_part(task, tally, votes)
    fault = fault or task.misalignment(images) or _at_chance(task, tally, comparison)
    fault = fault or _never_predicted(task, tally, pairs)
    return found + [each for each in (fault, _repeated_truth(task, tally, images)) if each]


def _other_classes(task: SampleScorer[Any], pairs: ClassPairs, votes: Votes) -> Finding | None:
    if shifted := shift(pairs, task.classes):
        advice, fix = task.renumbering(shifted.by)
        message = (
            "The predicted class numbers fit the true ones far better when "
            f"{'lowered' if shifted.by > 0 else 'raised'} by 1. Then {pairs.share(shifted.by):.0%} agree, compared "
            f"with {pairs.share(0):.0%} as given. {advice}"
        )
        off_by_one = Finding("labels-off-by-one", message, fix, not shifted.is_sure)
    found = renumbering(pairs, votes, task.classes, by_luck=task.untrained_has_votes)
    after = pairs.share_renamed(found.renamed) if found else 0
    if shifted and not (found and found.is_sure and after > 1.1 * pairs.share(shifted.by)):
        return off_by_one
    if not found or (advised := task.advice_on_classes(found.renamed, is_whole=found.is_whole)) is None:
        return None
    fault = "have different values than the true ones" if found.is_foreign else "are in a different order"
    message = (
        f"The predicted classes {fault}, so they seem to use another numbering. With {_listed(task, found.renamed)}, "
        f"{after:.0%} agree, compared with {pairs.share(0):.0%} as given. {advised[0]}"
    )
    code = "other-values" if found.is_foreign else "class-mapping"
    return Finding(code, message, advised[1], not found.is_sure or bool(task.class_map))


def _listed(task: SampleScorer[Any], renamed: Mapping[int, int]) -> str:
    return first_few([f"{task.name_of(old)} read as {task.name_of(new)}" for old, new in sorted(renamed.items())])


def _classes_in_part(task: SampleScorer[Any], tally: Tally, votes: Votes) -> Finding | None:
    if not (found := stretch_in_another_order(votes)):
        return None
    first, last = tally.per_image["image"][[found.first, found.last]]
    message = (
        f"The classes are in a different order in part of the images, from {first!r} to {last!r}. With "
        f"{_listed(task, found.renamed)}, {found.right / found.votes:.0%} agree there, compared with "
        f"{found.right_as_given / found.votes:.0%} as given. Data sets with different class orders may have been "
        "merged. Use one class numbering for all images."
    )
    return Finding("classes-in-part", message)


def _other_images(tally: Tally, comparison: Comparison | None) -> Finding | None:
    if comparison is None:
        return None
    names = tally.per_image["image"]
    order = in_name_order(names.tolist())
    rows = spread_out(np.arange(len(order)), comparison.most)
    found = neighbouring_image(lambda one, other: comparison.agreement(order[one], order[other]), rows, len(order))
    if not found:
        return None
    said, meant = names[order[[found.clearest + found.offset, found.clearest]]]
    message = (
        f"The predictions {found.in_words()}. For example, the prediction for {said!r} fits {meant!r}. Check that the "
        "ground truth and the predictions start counting frames or rows at the same number."
    )
    return Finding("image-numbering", message)


def _at_chance(task: SampleScorer[Any], tally: Tally, comparison: Comparison | None) -> Finding | None:
    if comparison is None or len(tally) < comparison.fewest:
        return None
    rows = spread_out(np.arange(len(tally)), comparison.most)
    if not at_chance(comparison.agreement, comparison.between_truths, rows):
        return None
    message = (
        f"On the {len(rows):,} {task.unit}s that were checked, the predictions fit their own ground truth no better "
        "than they do when shuffled, so the result is no better than chance. Unless the model is untrained, check "
        "that each prediction was saved under the right name, and that the ground truth and the predictions are "
        "encoded in the same way."
    )
    return Finding("at-chance", message)


def _never_predicted(task: SampleScorer[Any], tally: Tally, pairs: ClassPairs) -> Finding | None:
    """A model that is good at the other classes is unlikely to overlook a common class completely."""
    count = len(tally.classes)
    cells = np.unique(tally.truth.astype(np.int64) * len(tally) + tally.image)
    images = np.bincount(cells // len(tally), minlength=count + 1)[:count]
    images[tally.predicted[tally.predicted < count]] = 0
    if images.max(initial=0) < max(4, min(20, len(tally) / 2)):
        return None
    label = [*tally.classes][images.argmax()]
    others = pairs.where(pairs.true != label)
    if others.share(0) < 0.4 or not (fits_clearly(others) or len(np.unique(others.true)) > 2):
        return None
    advice, fix = task.advice_on_absence(label, [*tally.classes])
    message = (
        f"The class {task.name_of(label)} is in {images.max():,} of the {len(tally):,} true {task.unit}s but in no "
        f"prediction, although other classes are found. It counts as missed. {advice}"
    )
    return Finding("never-predicted", message, fix)


def _repeated_truth(task: SampleScorer[Any], tally: Tally, images: Sequence[SampleResult]) -> Finding | None:
    """Find repeated true maps. Blank maps and the maps of a static scene may be identical without any fault."""
    if task.maps_hold is None or 4 * (len(images) - len({each.truth for each in images})) < max(len(images), 12):
        return None
    first: dict[bytes, int] = {}
    rows = np.array([(first.setdefault(each.truth, row), row) for row, each in enumerate(images)])
    rows = rows[[one != other and len(np.unique(images[one].sketch.truth)) > 1 for one, other in rows.tolist()]]
    predictions = [each.sketch.prediction for each in images]
    alike = between(predictions, predictions, classes=task.maps_hold == "classes")
    if 4 * len(rows) < max(len(images), 12) or alike(*rows[spread_out(np.arange(len(rows)), 100)].T).mean() > 0.6:
        return None
    one, other = tally.per_image["image"][rows[0]]
    message = (
        f"{len(rows):,} of the {len(images):,} true maps are identical to an earlier one, although their predictions "
        f"differ widely. For example, {other!r} is identical to {one!r}. Check that each image was saved with its own "
        "ground truth."
    )
    return Finding("repeated-truth", message)
