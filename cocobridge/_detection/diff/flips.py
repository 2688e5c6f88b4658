"""The detections whose verdict a step of the waterfall changes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cocobridge._detection.diff.waterfall import Step
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matches
from cocobridge._model.arrays import Ints

if TYPE_CHECKING:
    import pandas as pd

VERDICTS = ("false positive", "true positive", "ignored", "over the cap")
_FALSE, _TRUE, _IGNORED, _CAPPED = range(4)
COLUMNS = (
    *("cause", "iou_threshold", "size", "before", "after"),
    *("record", "image_id", "file_name", "class", "score", "x", "y", "width", "height"),
)


def flips(steps: list[Step]) -> "pd.DataFrame":
    """Give a row per step, IoU threshold and detection that flips there."""
    import pandas as pd

    tables = [table for step in steps for table in _tables(step)]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=list(COLUMNS))


def _tables(step: Step) -> Iterator["pd.DataFrame"]:
    import pandas as pd

    old, new = step.before.matches, step.after.matches
    gt, detections = new.gt, new.detections
    words, ids, files, names = (
        np.array(column, dtype=object) for column in (VERDICTS, gt.images.ids, gt.images.file_names, gt.classes.names)
    )
    # A detection's area matters only within a size range. Any other flip shows among all sizes.
    sizes = new.rules.size_ranges if old.rules.detection_area != new.rules.detection_area else new.rules.size_ranges[:1]
    for index, size in enumerate(sizes):
        both = zip(new.rules.iou_thresholds, _verdicts(old, index), _verdicts(new, index), strict=True)
        for threshold, before, after in both:
            if len(changed := np.flatnonzero(before != after)):
                rows = new.ranking.rows[changed]
                image = detections.image[rows]
                columns = (
                    *(step.cause, round(threshold, 2), size.name, words[before[changed]], words[after[changed]]),
                    *(detections.record[rows], ids[image], files[image], names[detections.label[rows]]),
                    *(detections.score[rows], *detections.boxes_xywh[rows].T),
                )
                yield pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def _verdicts(matches: Matches, size: int) -> Iterator[Ints]:
    """Yield, for each IoU threshold, the verdict at each position."""
    unmatched = np.where(Curves(matches).counted(size, None), _FALSE, _IGNORED)
    capped = matches.ranking.rank >= matches.rules.cap
    for matched in matches.matched[size]:
        pairs, verdicts = matches.pairs.take(matched), unmatched.copy()
        verdicts[pairs.position] = np.where(matches.countable[size, pairs.object], _TRUE, _IGNORED)
        verdicts[capped] = _CAPPED
        yield verdicts
