"""Tables with a row for each detection and each object, which give its outcome."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Ints
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.tables import Table, pick
from cocobridge._tasks.detection.errors.error_types import MISSED, TYPES, ErrorTypes


def detection_rows(typed: ErrorTypes, kept: Bools) -> Table:
    """Tabulate the detections. `object` is the row in `object_rows` that one matches or its error concerns, or -1."""
    gt, detections, verdicts = typed.matcher.gt, typed.matcher.detections, typed.verdicts
    words, verdict = ("ignored", "tp", "fp", "below_threshold"), verdicts.true + 2 * verdicts.false
    table = {
        "record": detections.record,
        **identity_columns(gt, detections),
        "score": detections.score,
        "outcome": pick(words, np.where(kept, verdict, 3)),
        "outcome_at_any_score": pick(words, verdict),
        "type": pick((*TYPES, None), np.where(verdicts.false, typed.kind, -1)),
        "object": typed.nearest,
        "object_class": pick((*gt.classes.names, None), np.append(gt.label, -1)[typed.nearest]),
        "overlap": typed.overlap,
    }
    return _with_attributes(table, "image", gt.images.attributes, detections.image)


def object_rows(typed: ErrorTypes, kept: Bools) -> Table:
    """Tabulate the objects. `detection` is a row of `detection_rows`, or -1.

    That detection is the object's true positive, if it reaches the threshold. Otherwise it is the best kept error that
    is aimed at the object, which also gives the object its type. Failing both, it is the true positive under the
    threshold.
    """
    gt, detections, verdicts = typed.matcher.gt, typed.matcher.detections, typed.verdicts
    found, finder = verdicts.found(kept), np.full(len(gt), -1)
    aimed = np.flatnonzero(kept & typed.aiming & (typed.target >= 0))
    aimed = aimed[np.argsort(detections.score[aimed], kind="stable")]
    for rows in (np.flatnonzero(verdicts.true & ~kept), aimed, np.flatnonzero(verdicts.true & kept)):
        finder[typed.nearest[rows]] = rows  # The last one stays.
    kind = np.full(len(gt), MISSED)
    kind[typed.target[aimed]] = typed.kind[aimed]
    table = {
        "record": gt.record,
        **identity_columns(gt, gt),
        "area": gt.area,
        "crowd": gt.crowd,
        "outcome": pick(("ignored", "fn", "tp"), verdicts.countable.astype(np.int64) + found),
        "type": pick((*TYPES, None), np.where(verdicts.countable & ~found, kind, -1)),
        "detection": finder,
        "score": np.append(detections.score, np.nan)[finder],
        "overlap": np.append(typed.overlap, np.nan)[finder],
    }
    table = _with_attributes(table, "object", gt.attributes, np.arange(len(gt)))
    return _with_attributes(table, "image", gt.images.attributes, gt.image)


def identity_columns(gt: GroundTruth, table: GroundTruth | Detections, rows: Ints | slice = slice(None)) -> Table:
    """Return the image, the class and the box of some objects or detections."""
    return {
        "image_id": pick(gt.images.ids, table.image[rows]),
        "file_name": pick(gt.images.file_names, table.image[rows]),
        "class": pick(gt.classes.names, table.label[rows]),
        **dict(zip(("x", "y", "width", "height"), table.boxes_xywh[rows].T, strict=True)),
    }


def _with_attributes(table: Table, owner: str, attributes: Mapping[str, NDArray[Any]], rows: Ints) -> Table:
    """Add the attributes as columns. If a name is taken, it gets the prefix "image." or "object."."""
    return table | {f"{owner}.{name}" if name in table else name: each[rows] for name, each in attributes.items()}
