"""Find the systematic changes in a set of detections, such as a shift of all boxes or a new detection cap."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Floats, Ints, first_of_run, middle
from cocobridge._core.columns import Detections
from cocobridge._core.drift import Cause, changed_scores, renumbered_classes
from cocobridge._core.errors import counted, first_few
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.ranking import group_of
from cocobridge._tasks.detection.drift.pairing import Partners, closest
from cocobridge._tasks.detection.drift.sides import Sides

_FEWEST = 3
_MOST = 20_000
"""More detections than these add nothing to the evidence."""
_EXPLAINED = 4
"""How many times closer to the new boxes a rule must bring the old ones."""
_ROUNDING = 2e-4
"""A change smaller than this fraction of a box's size is not reported."""


class _Rule(NamedTuple):
    cause: Cause
    boxes_xywh: Floats
    """Where it puts the old boxes."""


def causes(sides: Sides, pairs: Partners, counts: tuple[Ints, Ints], geometry: Geometry) -> Iterator[Cause]:
    """`counts` has the rows of each side that reach the score threshold."""
    frame, old, new = sides[:3]
    last = np.sort(old.image[counts[0]])[_MOST:][:1].min(initial=len(frame.images))
    before, after = (each.take(rows[each.image[rows] <= last]) for each, rows in zip((old, new), counts, strict=True))
    met = closest(frame, before, after, geometry, 0.5, any_class=True)
    yield from renumbered_classes(before.label[met.old], after.label[met.new], frame.classes)
    found = _moved(before.boxes_xywh[met.old], after.boxes_xywh[met.new]) if 2 * len(met.old) > len(before) else None
    if found or (found := _moved(*_best_of_each_group(sides, before, after))):
        yield found
    elif len(before) >= _FEWEST and len(after) >= _FEWEST and 5 * len(met.old) < min(len(before), len(after)):
        message = (
            "Hardly any box is where it was. The two sides may have different box layouts or coordinate systems, or "
            "may number their images differently."
        )
        yield Cause("unrelated", message)
    for name, more, fewer, alone in zip(("new", "old"), (old, new), (new, old), pairs.alone(old, new), strict=True):
        yield from _left_out(name, sides, more, fewer, alone)
    if all(sides.has_scores):
        kept = pairs.take(np.isin(pairs.old, counts[0], kind="table") | np.isin(pairs.new, counts[1], kind="table"))
        yield from changed_scores(old.score[kept.old], new.score[kept.new])
    if old.masks is not None and new.masks is not None:
        was, now = old.masks.sizes_hw[pairs.old], new.masks.sizes_hw[pairs.new]
        if (differs := (was != now).any(axis=1)).any():
            sizes = ["{1} x {0}".format(*each[differs.argmax()]) for each in (was, now)]
            message = (
                f"In {counted(differs.sum(), 'pair')}, the new mask has another size, such as {sizes[1]} instead of "
                f"{sizes[0]}."
            )
            yield Cause("mask-size", f"{message} Masks of different sizes count as not overlapping.")
        emptied = np.sum((new.masks.rle_areas[pairs.new] == 0) & (old.masks.rle_areas[pairs.old] != 0))
        if 2 * emptied > len(pairs.old):
            yield Cause(
                "empty-masks", f"The new mask is empty in {emptied:,} of the {counted(len(pairs.old), 'pair')}."
            )


def _best_of_each_group(sides: Sides, old: Detections, new: Detections) -> tuple[Floats, Floats]:
    """Pair the best or largest box of each class and image, which works even if the boxes no longer overlap."""
    groups, boxes = [], []
    for found in (old, new):
        group = group_of(found, sides.frame)
        order = np.lexsort((-found.area, -found.score * all(sides.has_scores), group))
        best = order[first_of_run(group[order])]
        groups.append(group[best])
        boxes.append(found.boxes_xywh[best])
    _, before, after = np.intersect1d(groups[0], groups[1], return_indices=True)
    return boxes[0][before], boxes[1][after]


def _moved(old_xywh: Floats, new_xywh: Floats) -> Cause | None:
    """Return the simplest rule that takes the old boxes to the new ones about as well as any does."""
    usable = (old_xywh[:, 2:] > 0).all(axis=1) & (new_xywh[:, 2:] > 0).all(axis=1)
    old, new = old_xywh[usable], new_xywh[usable]
    if len(old) < _FEWEST:
        return None

    def distance(boxes: Floats) -> float:
        return float(middle((np.abs(boxes - new) / np.tile(new[:, 2:], 2)).mean(axis=1)))

    before, rules = distance(old), [(distance(rule.boxes_xywh), rule.cause) for rule in _rules(old, new)]
    best = min(left for left, _ in rules)
    if before < _ROUNDING or best > min(before / _EXPLAINED, 0.1):
        return None
    return next(cause for left, cause in rules if left <= min(2 * best + _ROUNDING / 10, before / _EXPLAINED))


def _rules(old: Floats, new: Floats) -> Iterator[_Rule]:
    def both(values: Floats, form: str) -> str:
        return " and ".join(f"{value + 0:{form}} in {axis}" for value, axis in zip(values.round(4), "xy", strict=True))

    (corner, size), (new_corner, new_size) = np.hsplit(old, 2), np.hsplit(new, 2)
    centre, new_centre, ratios = corner + size / 2, new_corner + new_size / 2, new_size / size
    shift, factor, growth = middle(new_centre - centre), middle(ratios), middle(new_size - size)
    yield _Rule(
        Cause("shift", f"The new boxes are shifted by {both(shift, '+.3g')}."), np.hstack([corner + shift, size])
    )
    scaled = f"The new boxes are scaled by {both(factor, '.4g')}"
    yield _Rule(Cause("scale", f"{scaled}, from the image's corner."), old * np.tile(factor, 2))
    around = np.hstack([centre - size * factor / 2, size * factor])
    yield _Rule(Cause("scale", f"{scaled}, each around its own centre."), around)
    offset = middle(new_centre - centre * factor)
    message = f"{scaled}, and shifted by {both(offset, '+.3g')}. This happens when letterboxing is undone differently."
    yield _Rule(Cause("scale", message), np.hstack([corner * factor + offset, size * factor]))
    grown = np.hstack([corner + middle(new_corner - corner), size + growth])
    yield _Rule(Cause("size", f"The width and height of the new boxes differ by {both(growth, '+.3g')}."), grown)
    low, high = np.sort(ratios, axis=None)[[ratios.size // 10, -1 - ratios.size // 10]]
    message = (
        f"The new boxes are scaled by a factor that varies, from about {low:.3g} to {high:.3g}. This happens when one "
        "side is still in the coordinates of the network's input, or in relative coordinates."
    )
    yield _Rule(Cause("scale", message), old * np.tile(ratios, 2))


def _left_out(name: str, sides: Sides, more: Detections, fewer: Detections, alone: Ints) -> Iterator[Cause]:
    """Explain the rows of one side that are `alone`. `name` is that of the other side, which lacks them."""
    images = sides.frame.images
    had, has = (np.bincount(each.image, minlength=len(images)) for each in (more, fewer))
    absent = np.flatnonzero((had > 0) & ~fewer.seen)
    if len(absent) >= max(2, np.count_nonzero(had) / 10):
        listed = first_few([repr(images.called(each)) for each in absent.tolist()], 3)
        yield Cause("missing-images", f"The {name} side lacks {len(absent):,} of the other's images ({listed}).")
    if not (len(alone) and len(fewer)):
        return
    cap, lowest = has.max(), fewer.score.min()
    is_over = (had > cap) & fewer.seen
    if is_over.sum() >= 2 and np.mean(has[is_over] == cap) >= 0.9 and np.sum((had - cap)[is_over]) >= len(alone) / 2:
        message = (
            f"The {name} side stops at a cap of {counted(cap, 'detection')} per image. The other side has more in "
            f"{counted(is_over.sum(), 'image')}, up to {had.max():,}."
        )
        yield Cause("cap", message)
    elif all(sides.has_scores):
        below = np.sum(more.score[alone] < lowest)
        if below >= max(2 * _FEWEST, len(alone) / 2, len(more) / 20):
            message = (
                f"The {name} side has no score below {lowest:.3g}, but the other side has {below:,} more detections "
                "below that score."
            )
            yield Cause("score-cutoff", message)
