"""KITTI's results: its labels, with the score as a sixteenth column."""

import numpy as np

from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import class_keys
from cocobridge._formats.raw import Predictions, Reader
from cocobridge._formats.tables.line_layouts import KITTI
from cocobridge._model.options import InputOptions


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    columns = KITTI.read(source)
    if (unscored := np.isnan(columns.numbers["score"])).any():
        raise columns.lines.refuse(
            int(unscored.argmax()),
            "no score in column 16. If this is the ground truth, give it before the predictions.",
        )
    return Predictions(
        source=source.name,
        where=columns.where,
        images=columns.lines.by_file(),
        images_by="name",
        classes=class_keys(columns.names),
        labels="index",
        scores=columns.numbers["score"],
        boxes=columns.stacked("x1 y1 x2 y2"),
        box_format="xyxy",
    )


PREDICTIONS = Reader(KITTI.recognises, _read_predictions)
