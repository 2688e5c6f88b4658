"""MOTChallenge's `det.txt`, or a tracker's file per sequence. Track ids are dropped."""

import numpy as np

from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Keys, Predictions, Reader
from cocobridge._formats.tables.line_layouts import is_mot, read_mot
from cocobridge._model import limits
from cocobridge._model.options import InputOptions


def _recognises_predictions(source: Source) -> bool:
    return is_mot(source, "det")


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    """Column 8 is -1 or a position in the world, unless a tracker of several classes has put the class there."""
    columns = read_mot(source, "det")
    lines, given = columns.lines, columns.numbers["class"]
    frames = zip(lines.file, columns.whole("frame", 0, limits.FRAMES).tolist(), strict=True)
    classless = not ((given >= 0) & (given == np.floor(given))).all()
    classes = ["pedestrian"] * len(given) if classless else columns.whole("class", 0, limits.CLASSES).tolist()
    return Predictions(
        source=source.name,
        where=columns.where,
        images=Keys.of([f"{lines.stems[file]}/img1/{frame:06d}" for file, frame in frames]),
        images_by="name",
        classes=Keys.of(classes),
        classless=classless,
        other_labels=("index",),
        scores=columns.numbers["score"],
        boxes=columns.stacked("x y w h"),
    )


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
