"""VisDrone's results for detection in images, a text file each."""

from cocobridge._formats.io.source import Source
from cocobridge._formats.raw import Keys, Predictions, Reader
from cocobridge._formats.tables.line_layouts import VISDRONE
from cocobridge._model import limits
from cocobridge._model.options import InputOptions


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    columns = VISDRONE.read(source)
    return Predictions(
        source=source.name,
        where=columns.where,
        images=columns.lines.by_file(),
        images_by="name",
        classes=Keys.of(columns.whole("category", 0, limits.CLASSES).tolist()),
        other_labels=("index+1",),
        scores=columns.numbers["score"],
        boxes=columns.stacked("x y w h"),
    )


PREDICTIONS = Reader(VISDRONE.recognises, _read_predictions)
