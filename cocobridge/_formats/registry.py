"""The formats, in the order in which they are tried. Adding one takes a module and an entry here."""

from contextlib import suppress
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

from cocobridge._formats.io.json_files import is_json_lines
from cocobridge._formats.io.source import Source
from cocobridge._formats.io.unread import refuse_archive, refuse_unread
from cocobridge._formats.raw import Predictions
from cocobridge._model.advice import flag_of
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.options import InputOptions

PREDICTIONS = {
    "log": "predictions.log",  # First, since a log may start like JSON.
    "jsonl": "predictions.json_lines",
    "ultralytics": "predictions.ultralytics",
    "sahi": "predictions.sahi",
    "coco": "predictions.coco",
    "detectron2": "predictions.detectron2",
    "mmdet": "predictions.mmdet",
    "supervision": "predictions.supervision",
    "libreyolo": "predictions.libreyolo",
    "huggingface": "predictions.huggingface",
    "darknet": "predictions.darknet",
    "odgt": "readers.odgt:PREDICTIONS",
    "bdd": "readers.bdd:PREDICTIONS",
    "dota": "readers.dota:PREDICTIONS",
    "kitti": "readers.kitti:PREDICTIONS",
    "visdrone": "readers.visdrone:PREDICTIONS",
    "mot": "readers.mot:PREDICTIONS",
    "voc": "readers.voc:PREDICTIONS",
    "yolo": "readers.yolo:PREDICTIONS",
    "text": "readers.text:PREDICTIONS",
    "kaggle": "predictions.kaggle",
    "csv": "readers.csv:PREDICTIONS",
    "shards": "predictions.shards",
}

ANNOTATIONS = {
    "coco": "annotations.coco",
    "mrlabeler": "annotations.mrlabeler",
    "cvat": "annotations.cvat",
    "voc": "readers.voc:GROUND_TRUTH",
    "yolo": "readers.yolo:GROUND_TRUTH",
    "dota": "readers.dota:GROUND_TRUTH",
    "kitti": "readers.kitti:GROUND_TRUTH",
    "visdrone": "readers.visdrone:GROUND_TRUTH",
    "mot": "readers.mot:GROUND_TRUTH",
    "text": "readers.text:GROUND_TRUTH",
    "labelme": "annotations.labelme",
    "label-studio": "annotations.label_studio",
    "via": "annotations.via",
    "bdd": "readers.bdd:GROUND_TRUTH",
    "odgt": "readers.odgt:GROUND_TRUTH",
    "open-images": "readers.csv:OPEN_IMAGES",
    "csv": "readers.csv:GROUND_TRUTH",
}

LIVE_ANNOTATIONS = {
    "fiftyone": "annotations.fiftyone",
    "datasets": "annotations.datasets",
    "targets": "annotations.targets",
}
"""What libraries hold in memory. These are tried first, for a source that is no path."""

_OWN_FOLDERS = ("mmdet", "voc", "yolo", "text", "bdd", "dota", "kitti", "visdrone", "mot")
"""The formats whose one result is a folder."""


def read_predictions_in(source: Source, options: InputOptions) -> Predictions:
    """Read predictions in the format that the options name, or else in the first that recognises them."""
    chosen = options.format or ("log" if options.pattern else None)
    if chosen and may_be_sharded(source, chosen):
        chosen = "shards"
    elif chosen in PREDICTIONS and chosen != "log" and is_json_lines(source):
        chosen = "jsonl"
    name, found = read(source, PREDICTIONS, chosen, options, what="predictions", option="format")
    predictions: Predictions = found
    return replace(predictions, format=predictions.format or name)


def may_be_sharded(source: Source, chosen: str) -> bool:
    """Say whether the source is several files of the chosen format, rather than one result in it."""
    return chosen in PREDICTIONS and chosen not in _OWN_FOLDERS and reader_at(PREDICTIONS["shards"]).recognises(source)


def read(
    source: Source, formats: dict[str, str], chosen: str | None, options: InputOptions, *, what: str, option: str
) -> tuple[str, Any]:
    """Return the name of the source's format, and what its reader makes of it."""
    refuse_archive(source)
    try:
        name, reader = find_reader(source, formats, chosen, what=what, option=option)
        return name, reader.read(source, options)
    except InputError:
        if chosen is None:
            refuse_unread(source)
        raise


def find_reader(
    source: Source, formats: dict[str, str], chosen: str | None, *, what: str, option: str
) -> tuple[str, Any]:
    """Return the name and reader of the chosen format, or of the first that recognises the source."""
    flag = flag_of(option)
    if chosen is not None and chosen not in formats:
        raise OptionError(f"{flag} is {chosen!r}; choose from {', '.join(formats)}.")
    for name in [chosen] if chosen else formats:
        reader = reader_at(formats[name])
        if chosen or reader.recognises(source):
            return name, reader
    if source.is_file and not source.head:
        raise InputError(f"{source.name} is empty. Export the {what} again.")
    if source.is_file and source.name.lower().removesuffix(".gz").endswith(".json") and not is_json_lines(source):
        _ = source.json  # If it does not parse, this names the line.
    if other := _format_among(source, ANNOTATIONS if formats is PREDICTIONS else PREDICTIONS):
        raise InputError(
            f"{source.name} looks like {'ground truth' if formats is PREDICTIONS else 'predictions'} in the format "
            f"{other!r}, not like {what}. If the two are swapped, give the ground truth first."
        )
    raise InputError(
        f"{source.name} is in no known format of {what}. Name one with {flag}: {', '.join(formats)}.", fix={option: ...}
    )


def _format_among(source: Source, formats: dict[str, str]) -> str | None:
    """Leave aside the formats that take any JSON, any folder of it, or any log."""
    with suppress(InputError):
        vague = ("shards", "jsonl", "log", *(() if formats is PREDICTIONS else ("coco",)))
        return next(
            (name for name in formats if name not in vague and reader_at(formats[name]).recognises(source)), None
        )
    return None


def reader_at(place: str) -> Any:
    """Import a module with `recognises` and `read`, or after a colon a `Reader` in a module."""
    return resolve_name(f"cocobridge._formats.{place}")
