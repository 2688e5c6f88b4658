"""The formats, in the order in which they are tried, and advice on those that are not read.

Adding a format takes a module and an entry here.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.options import InputOptions
from cocobridge._io.files.folders import files_in
from cocobridge._io.files.json_files import is_json_lines
from cocobridge._io.files.source import ZIP_MAGIC, Source
from cocobridge._io.raw import Predictions

PREDICTIONS = {
    "log": "log",  # First, since a log may start like JSON.
    "jsonl": "json_lines",
    "ultralytics": "ultralytics",
    "sahi": "sahi",
    "coco": "coco_results",
    "detectron2": "detectron2",
    "mmdet": "mmdet",
    "supervision": "supervision",
    "libreyolo": "libreyolo",
    "huggingface": "huggingface",
    "darknet": "darknet",
    "darkflow": "box_lists:DARKFLOW",
    "wider-face": "box_lists:WIDER_RESULTS",
    "odgt": "odgt:PREDICTIONS",
    "bdd": "bdd:PREDICTIONS",
    "cityscapes": "cityscapes:PREDICTIONS",
    "dota": "dota:PREDICTIONS",
    "kitti": "kitti:PREDICTIONS",
    "visdrone": "visdrone:PREDICTIONS",
    "mot": "mot:PREDICTIONS",
    "voc": "voc:PREDICTIONS",
    "yolo": "yolo:PREDICTIONS",
    "text": "text:PREDICTIONS",
    "kaggle": "kaggle",
    "csv": "csv:PREDICTIONS",
    "shards": "shards",
}

ANNOTATIONS = {
    "coco": "coco_annotations",
    "cityscapes": "cityscapes:GROUND_TRUTH",
    "mrlabeler": "mrlabeler",
    "cvat": "cvat",
    "voc": "voc:GROUND_TRUTH",
    "keras-yolo": "box_lists:KERAS_YOLO",
    "wider-face": "box_lists:WIDER_TRUTH",
    "yolo": "yolo:GROUND_TRUTH",
    "dota": "dota:GROUND_TRUTH",
    "kitti": "kitti:GROUND_TRUTH",
    "visdrone": "visdrone:GROUND_TRUTH",
    "mot": "mot:GROUND_TRUTH",
    "text": "text:GROUND_TRUTH",
    "labelme": "labelme",
    "label-studio": "label_studio",
    "via": "via",
    "bdd": "bdd:GROUND_TRUTH",
    "odgt": "odgt:GROUND_TRUTH",
    "create-ml": "box_lists:CREATE_ML",
    "open-images": "csv:OPEN_IMAGES",
    "csv": "csv:GROUND_TRUTH",
}

LIVE_ANNOTATIONS = {
    "fiftyone": "fiftyone",
    "datasets": "datasets",
    "targets": "targets",
}
"""What libraries hold in memory. These are tried first, for a source that is no path."""

_OWN_FOLDERS = (
    *("mmdet", "voc", "yolo", "text", "bdd", "dota", "kitti", "visdrone", "mot", "darkflow", "wider-face"),
    "cityscapes",
)
"""The formats whose one result is a folder."""
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".7z", ".rar")
_SAMPLE_FILES = 10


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
    if chosen is not None and chosen not in formats:
        raise OptionError(f"{flag(option)} is {chosen!r}. Choose from {', '.join(formats)}.")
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
        f"{source.name} is not in any known format of {what}. Name its format with {flag(option)}: "
        f"{', '.join(formats)}.",
        fix={option: ...},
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
    return resolve_name(f"cocobridge._io.formats.{place}")


class UnreadFormat(NamedTuple):
    title: str
    suffix: str
    mark: bytes
    """A pattern that the start of such a file has."""
    advice: str


UNREAD = (
    UnreadFormat(
        "LabelMe XML (<polygon> of <pt>)",
        ".xml",
        rb"<polygon>[\s\S]*?<pt>",
        "Convert it to COCO, as Datumaro or CVAT can.",
    ),
    UnreadFormat("VoTT's JSON", ".json", rb'"assets?"\s*:\s*\{[\s\S]*"boundingBox"', "Export from VoTT as CSV."),
    UnreadFormat(
        "VIA's CSV", ".csv", rb"region_shape_attributes", "Load it in VIA, and export the annotations as JSON."
    ),
    UnreadFormat("Label Studio's CSV", ".csv", rb'""original_width""', "Export from Label Studio as JSON."),
)


def refuse_archive(source: Source) -> None:
    name = source.name.lower()
    if source.is_file and name.endswith((".xlsx", ".ods")):
        raise InputError(f"{source.name} is a spreadsheet. Save it as CSV.")
    if source.is_file and (name.endswith(_ARCHIVES) or source.head.startswith(ZIP_MAGIC)) and not _is_pickle(source):
        raise InputError(f"{source.name} is an archive. Unpack it, and give the file or folder inside.")


def refuse_unread(source: Source) -> None:
    """Call this once reading has failed, since it names the cause better than a reader that tried."""
    if source.path is None:
        return
    files: Iterable[Source]
    for known in UNREAD:
        if source.is_folder:
            files = map(Source, files_in(source.path, {known.suffix})[:_SAMPLE_FILES])
        else:
            files = [source] if source.name.lower().endswith(known.suffix) else []
        if any(re.search(known.mark, file.head[: 2**13]) for file in files):
            raise InputError(f"{source.name} is {known.title}, which cocobridge cannot read. {known.advice}") from None


def _is_pickle(source: Source) -> bool:
    """`torch.save` writes a zip file."""
    return not source.name.lower().endswith(_ARCHIVES[1:]) and source.is_pickle
