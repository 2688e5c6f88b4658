"""MOTChallenge's `gt.txt` and `det.txt`, or a tracker's files, of one sequence or of all below a folder.

Each frame is an image. The track ids of predictions are dropped.
"""

import re
from pathlib import Path

import numpy as np

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints, offsets
from cocobridge._core.attributes import Attributes
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.numbering import image_fields
from cocobridge._io.annotations.objects import refuse_scores
from cocobridge._io.files.folders import child
from cocobridge._io.files.image_files import fill_sizes
from cocobridge._io.files.lists import read_names
from cocobridge._io.files.source import Source
from cocobridge._io.formats.fixed_columns import Columns, is_mot, object_fields, read_mot
from cocobridge._io.raw import Annotations, ImageEntry, Keys, Predictions, Reader

_CLASSES = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non motorized vehicle", "static person"),
    *("distractor", "occluder", "occluder on the ground", "occluder full", "reflection", "crowd"),
)
_LIKE_PEDESTRIANS = (2, 7, 8, 12)
"""The benchmark ignores these, and the detections that find them."""


def _recognises_truth(source: Source) -> bool:
    return is_mot(source, "gt")


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    columns = read_mot(source, "gt")
    lines, ignored = columns.lines, columns.numbers["score"] == 0
    refuse_scores(columns.numbers["score"], columns.where, options, "mot")
    frames, file = columns.whole("frame", 0, limits.FRAMES), np.array(lines.file, dtype=np.int64)
    first = int(frames.min(initial=1))
    folders = [f"{stem}/img1/" if len(lines.stems) > 1 else "" for stem in lines.stems]
    sequences = [
        _frames(path, folder, first, int(frames[file == index].max(initial=0)))
        for index, (path, folder) in enumerate(zip(lines.paths, folders, strict=True))
    ]
    images = fill_sizes([image for each in sequences for image in each], options.image_dir, rename=True)
    image = offsets(np.array([len(each) for each in sequences]))[file] + frames - first
    class_list, ids = _classes(columns, options)
    known = "track_id class visibility" if np.isnan(columns.numbers["z"]).all() else "track_id"
    fields = object_fields(columns, image_fields(images, image), class_list, ids, box="x y w h", attributes=known)
    of_images = ({"sequence": stem} for stem, each in zip(lines.stems, sequences, strict=True) for _ in each)
    return Annotations(source=source.name, difficult=ignored, image_attributes=Attributes.of(of_images), **fields)


def _frames(path: Path, folder: str, first: int, last: int) -> list[ImageEntry]:
    """`seqinfo.ini` gives the frames' number, size and suffix."""
    info = child(path.absolute().parent.parent, "seqinfo.ini")
    settings = dict(re.findall(r"(?m)^\s*(\w+)\s*=\s*(\S+)", Source(info).text)) if info else {}
    length, width, height = (
        int(settings[key]) if re.fullmatch(r"[0-9]{1,6}", settings.get(key, "")) else 0
        for key in ("seqLength", "imWidth", "imHeight")
    )
    numbers = range(first, max(last, first + length - 1) + 1)
    return [ImageEntry(0, f"{folder}{number:06d}{settings.get('imExt', '.jpg')}", width, height) for number in numbers]


def _classes(columns: Columns, options: InputOptions) -> tuple[list[tuple[int, str]], Ints]:
    """CVAT lists its classes in `labels.txt`. With ten columns there is none, only a position in the world."""
    given, wide = columns.numbers["class"], ~np.isnan(columns.numbers["z"])
    if wide.any() and options.gt_format is None and np.isin(given, range(12)).all() and given.any():
        raise columns.lines.refuse(
            int(wide.argmax()),
            "column 8 may be a class, as in VisDrone's videos, which are not read. To take it for MOT15's position "
            f"in the world, and every box for a pedestrian, pass {flag(gt_format='mot')}.",
            fix={"gt_format": "mot"},
        )
    columns.numbers["class"] = np.where(wide | np.isnan(given) | (given == -1), 1, given)
    if listed := child(columns.lines.paths[0].parent, "labels.txt"):
        names = read_names(listed)
        return [(n + 1, name) for n, name in names.items()], columns.whole("class", 1, len(names))
    ids = columns.whole("class", 0, limits.CLASSES)
    ids[np.isin(ids, _LIKE_PEDESTRIANS) & (columns.numbers["score"] == 0)] = 1
    used = np.unique(ids).tolist() or [1]
    if not (ids[columns.numbers["score"] != 0] == 1).all() or not set(used) <= set(range(1, len(_CLASSES) + 1)):
        return [(key, str(key)) for key in used], ids  # Another data set, with classes of its own.
    return [(key, _CLASSES[key - 1]) for key in used], ids


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)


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
