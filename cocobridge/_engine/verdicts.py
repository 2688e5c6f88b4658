"""What became of each detection and each object at one IoU threshold."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import ANY_SIZE, Rules
from cocobridge._model.arrays import Bools, Ints
from cocobridge._model.errors import OptionError


@dataclass(frozen=True, eq=False)
class Verdicts:
    """By detection row, before any cap or score threshold. A detection that is neither true nor false is ignored."""

    true: Bools
    false: Bools
    object: Ints
    """The row of the matched object, or -1."""
    countable: Bools
    """By object row: whether it has to be found."""


_JUDGED: WeakKeyDictionary[Matcher, dict[float, Verdicts]] = WeakKeyDictionary()
"""The checks and the metrics ask for the same verdicts."""


def verdicts_of(matches: Matches) -> Verdicts:
    """Read the first IoU threshold in the first size range."""
    pairs = matches.pairs.take(matches.matched[0, 0])
    rows = matches.ranking.rows[pairs.position]
    taken = np.full(len(matches.detections), -1)
    taken[rows] = pairs.object
    true = np.zeros(len(taken), dtype=bool)
    true[rows] = matches.countable[0, pairs.object]
    return Verdicts(true, taken < 0, taken, matches.countable[0])


def judge(matcher: Matcher, iou_threshold: float) -> Verdicts:
    """Match as the operating point does: COCO's rules at one threshold, for objects of any size."""
    known = _JUDGED.setdefault(matcher, {})
    if iou_threshold not in known:
        known[iou_threshold] = verdicts_of(
            matcher.match(Rules(iou_thresholds=(iou_threshold,), size_ranges=(ANY_SIZE,)))
        )
    return known[iou_threshold]


def check_iou_threshold(iou_threshold: float) -> None:
    if not 0 < iou_threshold <= 1:
        raise OptionError(f"The IoU threshold is {iou_threshold}; give a fraction above 0 and at most 1, such as 0.5.")
