"""The formats, in the order in which they are tried. Adding one takes a module and an entry here."""

from importlib import import_module
from typing import Any

from cocobridge._formats.io.source import Source
from cocobridge._model.advice import flag_of
from cocobridge._model.errors import InputError, OptionError

PREDICTIONS = {
    "log": "predictions.log",  # First, since a log may start like JSON.
    "ultralytics": "predictions.ultralytics",
    "sahi": "predictions.sahi",
    "coco": "predictions.coco",
    "detectron2": "predictions.detectron2",
    "mmdet": "predictions.mmdet",
    "supervision": "predictions.supervision",
    "libreyolo": "predictions.libreyolo",
    "huggingface": "predictions.huggingface",
    "voc": "predictions.voc",
    "yolo": "predictions.yolo",
    "text": "predictions.text",
    "csv": "predictions.csv",
    "shards": "predictions.shards",
}

ANNOTATIONS = {
    "coco": "annotations.coco",
    "mrlabeler": "annotations.mrlabeler",
    "cvat": "annotations.cvat",
    "voc": "annotations.voc",
    "yolo": "annotations.yolo",
    "text": "annotations.text",
}

LIVE_ANNOTATIONS = {
    "fiftyone": "annotations.fiftyone",
    "datasets": "annotations.datasets",
    "targets": "annotations.targets",
}
"""What libraries hold in memory. These are tried first, for a source that is no path."""

_OWN_FOLDERS = ("mmdet", "voc", "yolo", "text")
"""The formats whose one result is a folder."""


def may_be_sharded(source: Source, chosen: str) -> bool:
    """Say whether the source is several files of the chosen format, rather than one result in it."""
    return chosen in PREDICTIONS and chosen not in _OWN_FOLDERS and _module(PREDICTIONS["shards"]).recognises(source)


def find_reader(
    source: Source, formats: dict[str, str], chosen: str | None, *, what: str, option: str
) -> tuple[str, Any]:
    """Return the name and module of the chosen format, or of the first that recognises the source."""
    flag = flag_of(option)
    if chosen is not None and chosen not in formats:
        raise OptionError(f"{flag} is {chosen!r}; choose from {', '.join(formats)}.")
    for name in [chosen] if chosen else formats:
        reader = _module(formats[name])
        if chosen or reader.recognises(source):
            return name, reader
    if source.is_file and not source.head:
        raise InputError(f"{source.name} is empty. Export the {what} again.")
    raise InputError(
        f"{source.name} is in no known format of {what}. Name one with {flag}: {', '.join(formats)}.", fix={option: ...}
    )


def _module(name: str) -> Any:
    return import_module(f"cocobridge._formats.{name}")
