"""Test whether predictions fit their own images better than they fit other images, or only by chance.

To use these tests, a task supplies an `Agreement` between the truth of one image and the prediction for another.
"""

import math
import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._core.arrays import Floats, Ints, stable_order

UNLIKELY = 1e-5
"""A p-value below this is taken as evidence of a fault."""
SURE = 5
"""The same limit in standard deviations. It allows for the many readings that are tried."""
OFFSETS = (1, -1, 2, -2, 3, -3)
_FIRST_LOOK = 8

Agreement = Callable[[Ints, Ints], Floats]
"""Takes the images of some truths and of as many predictions, and returns how well each pair agrees. 1 is perfect."""

_SHUFFLES = 8
_ENOUGH_FOR_MOST = 10
"""Most models are so far above chance that this many images show it."""
_TAIL_TERMS = 1000
_ALL_ALIKE = 0.97
"""If the truths of different images agree this well with one another, the images cannot be told apart."""


def surprise(hits: float, trials: float, share: float) -> float:
    """Return the negative logarithm of the binomial distribution's upper tail, or 0 for no more hits than expected."""
    hits, trials = math.ceil(hits), math.ceil(max(trials, hits))
    if hits <= trials * share:
        return 0.0
    if share <= 0:
        return math.inf
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    exactly = ways + hits * math.log(share) + (trials - hits) * math.log1p(-share)
    more = np.arange(hits, min(trials, hits + _TAIL_TERMS))
    return -exactly - math.log1p(np.cumprod((trials - more) / (more + 1) * share / (1 - share)).sum())


def chance_of_at_least(hits: float, trials: float, share: float) -> float:
    return math.exp(-surprise(hits, trials, share))


def boxes_agree(objects_xywh: Floats, boxes_xywh: Floats) -> float:
    """Return the mean IoU of the objects with their best boxes, where an IoU below 0.5 counts as 0."""
    if not len(objects_xywh) or not len(boxes_xywh):
        return 0
    best = mask_api.iou(objects_xywh, boxes_xywh, [0] * len(boxes_xywh)).max(axis=1)
    return float(best @ (best >= 0.5)) / len(best)


def spread_out(rows: Ints, most: int) -> Ints:
    """Take at most `most` evenly spaced rows."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def in_name_order(names: Sequence[str]) -> Ints:
    """Order file names so that `frame10` follows `frame9`."""
    alphabetical = np.array(sorted(range(len(names)), key=names.__getitem__), dtype=np.int64)
    return alphabetical[stable_order(np.fromiter(map(len, names), np.int64, len(names))[alphabetical])]


class AgainstChance(NamedTuple):
    own: float
    shuffled: float
    """The mean agreement of the truths with their own predictions, and with those of other images."""
    deviations: float
    """The difference in standard errors."""

    @staticmethod
    def of(agreement: Agreement, truths: Ints, predictions: Ints) -> "AgainstChance":
        """This needs two images or more."""
        table = np.array([agreement(truths, predictions[rows]) for rows in _shuffles(len(truths))])
        own, shuffled = float(table[0].mean()), float(table[1:].mean())
        variance = table.var(axis=0, ddof=1).mean() * len(table) / (len(table) - 1)
        return AgainstChance(own, shuffled, (own - shuffled) / math.sqrt(variance / len(truths) + 1e-12))

    @property
    def skill(self) -> float:
        """The agreement on a scale on which 0 is chance and 1 is perfect."""
        return (self.own - self.shuffled) / max(1 - self.shuffled, 1e-9)


def _shuffles(count: int) -> list[Ints]:
    """Return the rows in their own order, and then in orders that leave none in its place."""
    order = np.array(random.Random(0).sample(range(count), count))  # NumPy's generators are slow to import.
    return [order[(np.argsort(order) + step) % count] for step in range(min(count, _SHUFFLES + 1))]


def at_chance(agreement: Agreement, between_truths: Agreement, rows: Ints) -> AgainstChance | None:
    """Return the evidence if the predictions fit other images about as well as their own."""
    few = spread_out(rows, _ENOUGH_FOR_MOST)
    if len(few) < len(rows) and AgainstChance.of(agreement, few, few).deviations > SURE:
        return None
    found = AgainstChance.of(agreement, rows, rows)
    if found.skill >= 0.5 or found.deviations >= (3 if found.skill < 0.25 else 2):
        return None
    # With a fixed camera and little motion, a good model fits the other images as well.
    alike = between_truths(rows, rows[_shuffles(len(rows))[1]]).mean()
    return None if alike > _ALL_ALIKE or found.own > (1 + alike) / 2 else found


class Neighbour(NamedTuple):
    offset: int
    """The predictions that fit an image are this many positions after it."""
    clearest: int
    """The image that shows it best."""
    better: int
    images: int
    """The offset fits `better` in that many of the `images` that were checked."""

    def in_words(self) -> str:
        place = "previous" if self.offset > 0 else "next"
        way = "earlier" if self.offset > 0 else "later"
        other = f"the {place} image" if abs(self.offset) == 1 else f"the image {abs(self.offset)} places {way}"
        return f"fit {other} better than their own, in {self.better:,} of the {self.images:,} images that were checked"


def neighbouring_image(agreement: Agreement, rows: Ints, count: int) -> Neighbour | None:
    """Find predictions that belong to a nearby image. There are `count` images in order, and `rows` are checked.

    Frames of a video fit their neighbours almost as well, so each prediction's fit to another image is compared with
    the fit of that same prediction to its own image.
    """
    if len(rows) < 4 or not (offsets := _offsets_worth_trying(agreement, rows, count)):
        return None
    own = agreement(rows, rows)
    if own.mean() > 0.999:
        return None
    gains = {}
    for offset in offsets:
        if (inside := (rows - offset >= 0) & (rows - offset < count)).sum() >= max(4, len(rows) / 2):
            gain = agreement(rows[inside] - offset, rows[inside]) - own[inside]
            # At a cut between two scenes, the difference is far larger than elsewhere.
            limit = np.sort(np.abs(gain))[len(gain) * 2 // 3] or np.inf
            gains[offset] = inside, gain.clip(-limit, limit)
    if not gains:
        return None
    offset = max(gains, key=lambda each: gains[each][1].mean())
    inside, gain = gains[offset]
    rows, own = rows[inside] - offset, own[inside]
    is_steady = gain.mean() > 3 * gain.std(ddof=1) / math.sqrt(len(gain))
    if not is_steady or gain.mean() < 0.1 * min(1 - own.mean(), own.mean() + gain.mean()):
        return None
    moved = AgainstChance.of(agreement, rows, rows + offset)
    if moved.deviations < SURE or moved.skill < 0.15:
        return None
    return Neighbour(offset, int(rows[gain.argmax()]), int(np.sum(gain > 0)), len(rows))


def _offsets_worth_trying(agreement: Agreement, rows: Ints, count: int) -> Sequence[int]:
    """Leave out an offset if, of a few of the images, most fit worse with it and none fits better."""
    reach = max(OFFSETS)
    few = spread_out(rows[(rows >= reach) & (rows < count - reach)], _FIRST_LOOK)
    if len(rows) <= 2 * _FIRST_LOOK or len(few) < _FIRST_LOOK:
        return OFFSETS
    own = agreement(few, few)
    gains = {offset: agreement(few - offset, few) - own for offset in OFFSETS}
    return [offset for offset, gain in gains.items() if gain.max() > 0 or np.mean(gain == 0) > 0.5]
