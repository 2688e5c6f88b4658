"""Notice a second run in the files of `save_txt`, which adds to a file that is already there."""

import numpy as np

from cocobridge._formats.raw import Predictions
from cocobridge._geometry.bbox import box_iou
from cocobridge._model.arrays import Ints, offsets
from cocobridge._model.errors import counted
from cocobridge._model.findings import Finding
from cocobridge._model.shapes.boxes import to_xywh

_SAMPLE_FILES = 200
_MOST_RESTARTS = 4
_TWIN_IOU = 0.75
"""Above the 0.7 at which NMS keeps one of two boxes."""


def appended_runs(predictions: Predictions) -> list[Finding]:
    """A run lists each image's detections by score. After another, the scores start again, on the same objects.

    The rows are in the order of the files, and the boxes are centres and sizes.
    """
    scores, counts = predictions.scores, np.bincount(predictions.images.index)
    starts, files = offsets(counts), np.flatnonzero(counts > 1)
    sample = [np.arange(starts[file], starts[file + 1]) for file in files[:: len(files) // _SAMPLE_FILES + 1]]
    with np.errstate(all="ignore"):  # Unsound numbers are refused later.
        steps = [np.diff(scores[rows]) for rows in sample]
        rises, falls = (sum(np.count_nonzero(sign * step > 0) for step in steps) for sign in (1, -1))
        direction = 1 if rises <= falls else -1  # YOLOv5's detect.py writes the best last.
        restarts = [np.flatnonzero(direction * step > 0) + 1 for step in steps]
        doubled = [_second_run(predictions, rows, places) for rows, places in zip(sample, restarts, strict=True)]
    found = [row for row in doubled if row is not None]
    # A file of two lines has no order to break, so it counts only if most files are doubled.
    broken = [row for row, rows, places in zip(doubled, sample, restarts, strict=True) if len(places) and len(rows) > 2]
    restarted = len(broken) - broken.count(None)
    mostly = len(found) > 1 and 2 * len(found) * len(files) >= len(sample) * len(counts)
    if not mostly and restarted < max(2 if len(files) > 1 else 1, 0.6 * len(broken)):
        return []
    message = (
        f"{predictions.where(found[0])} seems to start a second run: the scores begin again, on the same objects, in "
        f"{len(found):,} of the {counted(len(sample), 'file')} looked at. save_txt appends to files that exist, and "
        "the repeats count as false positives. Empty the folder and export again."
    )
    return [Finding("appended-runs", message)]


def _second_run(predictions: Predictions, rows: Ints, restarts: Ints) -> int | None:
    """Return the row at which a file starts again, if its best detection so far is then found anew."""
    if len(rows) > 2 and not 0 < len(restarts) <= _MOST_RESTARTS:
        return None
    first, later = np.split(rows, restarts[:1] if len(restarts) else [1])
    best = first[predictions.scores[first].argmax()]
    twins = later[predictions.classes.index[later] == predictions.classes.index[best]]
    assert predictions.boxes is not None
    box, others = predictions.boxes[best], predictions.boxes[twins]
    if ((others == box).all(axis=1) & (predictions.scores[twins] == predictions.scores[best])).any():
        return None  # Exact copies are dropped, with a note.
    iou = box_iou(to_xywh(others, "cxcywh"), to_xywh(box[None], "cxcywh"), np.zeros(len(others), dtype=bool))
    return int(later[0]) if (iou > _TWIN_IOU).any() else None
