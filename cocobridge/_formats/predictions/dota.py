"""DOTA's Task 1 results: a `Task1_CLASS.txt` per class, with lines of `image score x1 y1 x2 y2 x3 y3 x4 y4`."""

import re
from functools import partial

from cocobridge._formats.io.lines import is_txt_or_folder, may_hold_no_labels, text_files
from cocobridge._formats.io.source import Source
from cocobridge._formats.predictions.voc import read_class_files
from cocobridge._formats.raw import Predictions, Reader
from cocobridge._model.options import InputOptions

_PREFIX = re.compile(r"^task1_(?=.)", re.IGNORECASE)


def _recognises_predictions(source: Source) -> bool:
    if not is_txt_or_folder(source):
        return False
    stems = [path.stem for path, _ in text_files(source) if not may_hold_no_labels(path)]
    return bool(stems) and all(map(_PREFIX.match, stems))


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    return read_class_files(source, partial(_PREFIX.sub, ""), 8, "an image, a score and x and y of four corners")


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
