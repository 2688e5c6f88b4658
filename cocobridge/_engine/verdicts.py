"""What became of each detection and each object at one IoU threshold."""

from dataclasses import dataclass, replace

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import OptionError
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import ANY_SIZE, Rules


@dataclass(frozen=True, eq=False)
class Verdicts:
    """By detection row, before any cap or score threshold. A detection that is neither true nor false is ignored."""

    true: Bools
    false: Bools
    object: Ints
    """The row of the matched object, or -1."""
    overlap: Floats
    """With that object, or 0."""
    countable: Bools
    """By object row: whether it has to be found."""

    def found(self, kept: Bools) -> Bools:
        """Mark the objects that a kept detection is a true positive for."""
        found = np.zeros(len(self.countable), dtype=bool)
        found[self.object[kept & self.true]] = True
        return found


def verdicts_of(matches: Matches) -> Verdicts:
    """Read the first IoU threshold in the first size range."""
    pairs = matches.pairs.take(matches.matched[0, 0])
    rows = matches.ranking.rows[pairs.position]
    taken = np.full(len(matches.detections), -1)
    taken[rows] = pairs.object
    overlap = np.zeros(len(taken))
    overlap[rows] = pairs.iou
    true = np.zeros(len(taken), dtype=bool)
    true[rows] = matches.countable[0, pairs.object]
    return Verdicts(true, (taken < 0) & ~np.isnan(matches.detection_area), taken, overlap, matches.countable[0])


def judge(matcher: Matcher, iou_threshold: float, rules: Rules | None = None) -> Verdicts:
    """Match at one threshold, for objects of any size. The rules are COCO's unless given."""
    rules = at_one_threshold(rules or Rules(), iou_threshold)
    if rules not in matcher.judged:
        matcher.judged[rules] = verdicts_of(matcher.match(rules))
    verdicts: Verdicts = matcher.judged[rules]
    return verdicts


def at_one_threshold(rules: Rules, iou_threshold: float) -> Rules:
    rules = rules.for_matching()
    return replace(rules, iou_thresholds=(iou_threshold,), size_ranges=(ANY_SIZE,), detection_area="record")


def beyond_slice(rows: GroundTruth | Detections) -> Bools:
    """Mark the rows that would count, were they not outside the slice."""
    outside = np.zeros(len(rows), dtype=bool) if rows.outside is None else rows.outside
    return outside & ~rows.crowd & ~rows.difficult if isinstance(rows, GroundTruth) else outside


def check_iou_threshold(iou_threshold: float) -> None:
    if not 0 < iou_threshold <= 1:
        raise OptionError(f"The IoU threshold is {iou_threshold}; give a fraction above 0 and at most 1, such as 0.5.")
