"""Signs that predicted points are fractions of the image, give y before x, or are turned, scaled or shifted."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cocobridge._checks.chance import SURE, AgainstChance, Agreement, chance_of_at_least, spread_out
from cocobridge._checks.moves import TURNS, likely_placements
from cocobridge._checks.resizes import likely_resizes
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.findings import Finding

_REACH = 0.03
_MOST_TRUE, _MOST_PREDICTED, _IMAGES, _PAIRS = 32, 2000, 30, 20_000
_SMALL_SHIFT = 0.008
"""In fractions of the image. This is a few pixels."""
_TURNS = np.arange(8) * np.pi / 4
_AROUND = 2.5 * np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])


class Fit(NamedTuple):
    """How near one image's predictions lie to its true points in one reading, whatever their classes."""

    hits: Floats
    """The predicted points that are near a true one. Of several in one place, only one is kept."""
    trials: int
    expected: float
    """The hits that chance would give."""

    @staticmethod
    def of(true_xy: Floats, xy: Floats) -> "Fit":
        from scipy.spatial import KDTree

        reach = _reach(len(true_xy))
        xy = xy.clip(-1, 2)
        xy = xy[np.unique((xy // reach) @ (1, 2**20), return_index=True)[1]]
        distance, nearest = KDTree(true_xy).query([xy, *(xy + reach * _AROUND[:, None])], distance_upper_bound=reach)
        near = distance < reach
        # Both sides may crowd into one part of the image, so chance is also measured with the points moved a little.
        share = max(len(true_xy) * math.pi * reach**2, float(near[1:].mean()))
        return Fit(xy[near[0]][np.unique(nearest[0][near[0]], return_index=True)[1]], len(xy), share * len(xy))


class PointEvidence(NamedTuple):
    """One image."""

    has_row: bool
    """False if a table of predictions does not mention it."""
    in_corner: bool
    """Its predictions are read as pixels, and all lie within one pixel of the corner."""
    true_outside: int
    fits: Mapping[str, Fit]
    """By reading. It is empty if the points match well as they are, or if one side has none."""


def chance_of_reading(images: Sequence[PointEvidence], reading: str, hits: Ints, possible: Ints) -> float:
    """Return how often chance would make a reading fit so well, or 1 if it fits no better than the given one.

    `hits` and `possible` are each image's true positives, and the most that it could have.
    """
    fits = [image.fits[reading] for image in images if reading in image.fits]
    found = sum(len(fit.hits) for fit in fits)
    as_given = sum(len(image.fits["given"].hits) if image.fits else tp for image, tp in zip(images, hits, strict=True))
    if found < max(2, 2 * as_given, 0.15 * possible.sum()):
        return 1.0
    # A constant model repeats its lucky hits in every image, and those count once.
    different = len(np.unique(np.concatenate([fit.hits for fit in fits]), axis=0))
    trials = sum(fit.trials for fit in fits)
    return chance_of_at_least(different, trials * different / found, sum(fit.expected for fit in fits) / trials)


def _reach(true_points: int) -> float:
    """Return how far off a point may be to stand for a true one, and not for its neighbour."""
    return min(_REACH, 0.3 / math.sqrt(max(true_points, 1)))


class PointSketch(NamedTuple):
    """Some of an image's true points, and its predicted ones, in fractions."""

    true_xy: Floats
    xy: Floats
    reach: float
    unit: Floats
    """What the predicted coordinates were divided by."""

    @staticmethod
    def of(true_xy: Floats, xy: Floats, unit: Floats) -> "PointSketch":
        some = true_xy[spread_out(np.arange(len(true_xy)), _MOST_TRUE)]
        return PointSketch(some, xy[:_MOST_PREDICTED].clip(-10, 10), _reach(len(true_xy)), unit)


def between(truths: Sequence[PointSketch], predictions: Sequence[Floats]) -> Agreement:
    """Two images agree by how near a predicted point is to each true one, whatever their classes."""
    from scipy.spatial.distance import cdist

    def of_pair(one: int, other: int) -> float:
        true_xy, _, reach, _ = truths[one]
        if not len(true_xy) or not len(predictions[other]):
            return float(len(true_xy) == len(predictions[other]))
        return float((1 - cdist(true_xy, predictions[other]).min(axis=1) / reach).clip(0).mean())

    return lambda true, found: np.array([*map(of_pair, true.tolist(), found.tolist())])


def check_alignment(sketches: Sequence[PointSketch]) -> Finding | None:
    usable = np.flatnonzero([len(each.true_xy) and len(each.xy) for each in sketches])
    sketches = [sketches[row] for row in spread_out(usable, _IMAGES)]
    if len(sketches) < 3 or sum(len(each.true_xy) for each in sketches) < 20:
        return None
    rows = np.arange(len(sketches))
    given = between(sketches, [each.xy for each in sketches])(rows, rows)
    now = given.mean()
    moves = _moves(sketches, lost=now < 0.25)
    tried = [(state, distance, between(sketches, moved)) for state, distance, moved in moves]
    if not tried:
        return None
    state, distance, agreement = max(tried, key=lambda each: each[2](rows, rows).mean())
    fits = AgainstChance.of(agreement, rows, rows)
    gain = agreement(rows, rows) - given
    is_steady = gain.mean() > 4 * gain.std(ddof=1) / math.sqrt(len(gain))
    if fits.own < max(1.05 * now, 0.2) or fits.deviations < SURE or not is_steady:
        return None
    message = (
        f"The predicted points look {state}. With that undone, they lie far closer to the true points. Undo any "
        "flipping, rotation, resizing, cropping and padding of the input before you save the predictions."
    )
    return Finding("misaligned" if distance > _SMALL_SHIFT and fits.own > 1.5 * now else "shifted", message)


def _moves(sketches: Sequence[PointSketch], *, lost: bool) -> Iterator[tuple[str, float, list[Floats]]]:
    """Yield what may have been done to the predictions, how far that moves them, and the points with it undone."""
    for turn in TURNS if lost else ():
        yield turn.state, 1, [np.column_stack(turn.undo(*each.xy.T)) for each in sketches]
    sizes = np.array([each.unit for each in sketches])
    furthest = sizes * [each.xy.max(axis=0) for each in sketches]
    for state, scales in likely_resizes(sizes, furthest) if sizes.min() > 2 else ():
        if (distance := float(np.abs(scales - 1).mean() / 2)) > _SMALL_SHIFT:
            yield state, distance, [each.xy / scale for each, scale in zip(sketches, scales, strict=True)]
    step = sum(len(each.true_xy) * len(each.xy) for each in sketches) // _PAIRS + 1
    some = [each._replace(true_xy=each.true_xy[::step]) for each in sketches]
    true = np.concatenate([each.true_xy.repeat(len(each.xy), axis=0) for each in some])
    found = np.concatenate([np.tile(each.xy, (len(each.true_xy), 1)) for each in some])
    reach = np.concatenate([np.full(len(each.true_xy) * len(each.xy), each.reach) for each in some])
    for placement in likely_placements(true, found, reach, lost=lost):
        distance = float(np.abs(placement.undo(true) - true).max(axis=1).mean())
        if distance > _SMALL_SHIFT / 4:
            yield placement.in_words(in_pixels=False), distance, [placement.undo(each.xy) for each in sketches]
