"""The detections whose verdict a step of the waterfall changes."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._core.arrays import Ints
from cocobridge._core.tables import pick
from cocobridge._core.waterfall import Step
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matches
from cocobridge._tasks.detection.diff.waterfall import Stage
from cocobridge._tasks.detection.errors.rows import identity_columns

if TYPE_CHECKING:
    import pandas as pd

VERDICTS = ("false positive", "true positive", "ignored", "over the cap")
_FALSE, _TRUE, _IGNORED, _CAPPED = range(4)
COLUMNS = (
    *("cause", "iou_threshold", "size", "before", "after"),
    *("record", "image_id", "file_name", "class", "score", "x", "y", "width", "height"),
)


def flips(steps: Sequence[Step]) -> "pd.DataFrame":
    """Give a row per step, IoU threshold and detection that flips there."""
    import pandas as pd

    tables = [pd.DataFrame(columns, columns=list(COLUMNS)) for step in steps for columns in _columns(step)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(COLUMNS))


def _columns(step: Step) -> Iterator[dict[str, Any]]:
    assert isinstance(step.before, Stage)
    assert isinstance(step.after, Stage)
    old, new = step.before.matches, step.after.matches
    # A detection's area matters only within a size range. Any other flip shows among all sizes.
    sizes = new.rules.size_ranges if old.rules.detection_area != new.rules.detection_area else new.rules.size_ranges[:1]
    for index, size in enumerate(sizes):
        both = zip(new.rules.iou_thresholds, _verdicts(old, index), _verdicts(new, index), strict=True)
        for threshold, before, after in both:
            if len(changed := np.flatnonzero(before != after)):
                rows = new.ranking.rows[changed]
                yield identity_columns(new.gt, new.detections, rows) | {
                    "cause": step.cause,
                    "iou_threshold": round(threshold, 2),
                    "size": size.name,
                    "before": pick(VERDICTS, before[changed]),
                    "after": pick(VERDICTS, after[changed]),
                    "record": new.detections.record[rows],
                    "score": new.detections.score[rows],
                }


def _verdicts(matches: Matches, size: int) -> Iterator[Ints]:
    """Yield, for each IoU threshold, the verdict at each position."""
    unmatched = np.where(Curves(matches).counted(size, None), _FALSE, _IGNORED)
    capped = matches.ranking.rank >= matches.rules.cap
    for matched in matches.matched[size]:
        pairs, verdicts = matches.pairs.take(matched), unmatched.copy()
        verdicts[pairs.position] = np.where(matches.countable[size, pairs.object], _TRUE, _IGNORED)
        verdicts[capped] = _CAPPED
        yield verdicts
