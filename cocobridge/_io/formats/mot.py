"""MOTChallenge's `gt.txt` and `det.txt`, or a tracker's files, of one sequence or of all below a folder.

Each frame is an image. The track ids of predictions are dropped.
"""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Ints, first_of_run
from cocobridge._core.attributes import Attributes
from cocobridge._core.columns import GroundTruth
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._io.annotations.numbering import image_fields
from cocobridge._io.annotations.objects import refuse_scores
from cocobridge._io.files.folders import child
from cocobridge._io.files.image_files import fill_sizes
from cocobridge._io.files.lists import read_names
from cocobridge._io.files.source import Source
from cocobridge._io.formats.fixed_columns import Columns, SequenceInfo, is_mot, object_fields, read_mot
from cocobridge._io.mapping.file_names import Name
from cocobridge._io.raw import Annotations, ImageEntry, Keys, Predictions, Reader

_CLASSES = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non motorized vehicle", "static person"),
    *("distractor", "occluder", "occluder on the ground", "occluder full", "reflection", "crowd"),
)
_LIKE_PEDESTRIANS = (2, 7, 8, 12)
"""The benchmark ignores these, and the detections that find them."""
_NON_MOTORIZED_VEHICLE = 6
"""MOT20 ignores this class too."""
_MOT20 = re.compile(r"\b(MOT20|CVPR19)", re.IGNORECASE)
_FRAMES_FREELY, _FRAMES_PER_LINE = 200_000, 20
"""If there are more frames than this, frames without objects are not listed."""
_IDS_PER_SEQUENCE = limits.FRAMES + 1


def _recognises_truth(source: Source) -> bool:
    return is_mot(source, "gt")


def _read_truth(source: Source, options: InputOptions) -> Annotations:
    columns = read_mot(source, "gt")
    lines, ignored = columns.lines, columns.numbers["score"] == 0
    refuse_scores(columns.numbers["score"], columns.where, options, "mot")
    frames, file = columns.whole("frame", 0, limits.FRAMES), np.array(lines.file, dtype=np.int64)
    first = int(frames.min(initial=1))
    labelled = np.split(frames, np.searchsorted(file, np.arange(1, len(lines.stems))))
    sequences = [
        _Sequence.of(path, first, int(own.max(initial=0))) for path, own in zip(lines.paths, labelled, strict=True)
    ]
    is_sparse = sum(len(each.frames) for each in sequences) > _FRAMES_FREELY + _FRAMES_PER_LINE * len(frames)
    listed = [
        np.union1d(own, np.array([*each.frames[:1], *each.frames[-1:]], np.int64))
        if is_sparse
        else np.array(each.frames, np.int64)
        for each, own in zip(sequences, labelled, strict=True)
    ]
    ids = np.concatenate([own + index * _IDS_PER_SEQUENCE for index, own in enumerate(listed)])
    folders = [f"{stem}/img1/" if len(lines.stems) > 1 else "" for stem in lines.stems]
    entries = [
        ImageEntry(0, f"{folder}{frame:06d}{each.suffix}", *each.size)
        for folder, each, own in zip(folders, sequences, listed, strict=True)
        for frame in own.tolist()
    ]
    images = image_fields(
        fill_sizes(entries, options.image_dir, rename=True),
        np.searchsorted(ids, frames + file * _IDS_PER_SEQUENCE),
        ids.tolist() if is_sparse else (),
    )
    is_mot20 = np.array(
        [_MOT20.search(f"{stem} {each.name}") is not None for stem, each in zip(lines.stems, sequences, strict=True)]
    )
    class_list, class_ids = _classes(columns, options, is_mot20[file])
    known = "track_id class visibility" if np.isnan(columns.numbers["z"]).all() else "track_id"
    message = (
        f"Nearly all frames of {source.name} have no objects. Such frames count as images only if they have detections."
    )
    return Annotations(
        source=source.name,
        **object_fields(columns, images, class_list, class_ids, box="x y w h", attributes=known),
        difficult=ignored,
        image_attributes=Attributes.of(
            {"sequence": stem} for stem, own in zip(lines.stems, listed, strict=True) for _ in own
        ),
        findings=(Finding("empty-frames", message),) if is_sparse else (),
    )


class _Sequence(NamedTuple):
    name: str
    frames: range
    size: tuple[int, int]
    suffix: str

    @staticmethod
    def of(path: Path, first: int, last: int) -> "_Sequence":
        info = SequenceInfo.of(path.absolute().parent.parent)
        frames = range(first, max(last, first + (info.length or 0) - 1) + 1)
        return _Sequence(info.name, frames, info.size or (0, 0), info.suffix)


def with_predicted_frames(gt: GroundTruth, predictions: Predictions) -> GroundTruth:
    """Add the empty frames that have detections to a ground truth that lists no others."""
    ids, names = np.array(gt.images.ids), gt.images.file_names
    starts = np.flatnonzero(first_of_run(ids // _IDS_PER_SEQUENCE)).tolist()
    spans = {Name.of(names[row]).folders[:1]: (row, end - 1) for row, end in pairwise([*starts, len(ids)])}
    added: dict[int, int] = {}
    """By the id of a frame, the row of the first one of its sequence."""
    for name in map(Name.of, predictions.images.values):
        own = [span for folder, span in spans.items() if len(spans) == 1 or {*folder} & {*name.folders}]
        for first, last in own[:1] if name.number is not None else ():
            key = int(ids[first] - ids[first] % _IDS_PER_SEQUENCE) + (name.number or 0)
            if ids[first] < key < ids[last]:
                added[key] = first
    rows = added | {key: row for row, key in enumerate(ids.tolist())}
    every = sorted(rows)
    images = gt.images[np.array([rows[key] for key in every])]
    called = (
        re.sub(r"\d+(?=\.\w+$)", f"{key % _IDS_PER_SEQUENCE:06d}", name)
        for key, name in zip(every, images.file_names, strict=True)
    )
    images = replace(images, ids=tuple(every), file_names=tuple(called))
    return replace(gt, images=images, image=np.searchsorted(every, ids[gt.image]))


def _classes(columns: Columns, options: InputOptions, is_mot20: Bools) -> tuple[list[tuple[int, str]], Ints]:
    """Return the classes, which CVAT lists in `labels.txt`. Files with ten columns have no class column."""
    given, wide = columns.numbers["class"], ~np.isnan(columns.numbers["z"])
    if wide.any() and options.gt_format is None and np.isin(given, range(12)).all() and given.any():
        raise columns.lines.refuse(
            int(wide.argmax()),
            "column 8 may be a class, as in VisDrone's video annotations, which are not supported. If it is MOT15's "
            f"world coordinate and every box is a pedestrian, pass {flag(gt_format='mot')}.",
            fix={"gt_format": "mot"},
        )
    columns.numbers["class"] = np.where(wide | np.isnan(given) | (given == -1), 1, given)
    if listed := child(columns.lines.paths[0].parent, "labels.txt"):
        names = read_names(listed)
        return [(n + 1, name) for n, name in names.items()], columns.whole("class", 1, len(names))
    ids = columns.whole("class", 0, limits.CLASSES)
    is_distractor = np.isin(ids, _LIKE_PEDESTRIANS) | (is_mot20 & (ids == _NON_MOTORIZED_VEHICLE))
    ids[is_distractor & (columns.numbers["score"] == 0)] = 1
    used = np.unique(ids).tolist() or [1]
    if not (ids[columns.numbers["score"] != 0] == 1).all() or not set(used) <= set(range(1, len(_CLASSES) + 1)):
        return [(key, str(key)) for key in used], ids  # Another data set, with classes of its own.
    return [(key, _CLASSES[key - 1]) for key in used], ids


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)


def _recognises_predictions(source: Source) -> bool:
    return is_mot(source, "det")


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    """Read the boxes. Column 8 is -1 or a world coordinate, unless a multi-class tracker has put the class there."""
    columns = read_mot(source, "det")
    lines, given = columns.lines, columns.numbers["class"]
    frames = zip(lines.file, columns.whole("frame", 0, limits.FRAMES).tolist(), strict=True)
    classless = not ((given >= 0) & (given == np.floor(given))).all()
    classes = ["pedestrian"] * len(given) if classless else columns.whole("class", 0, limits.CLASSES).tolist()
    on_ids = f"The track ids in {source.name} are not used in detection. For HOTA and MOTA, pass {flag(task='track')}."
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
        findings=(Finding("tracks-as-detections", on_ids),) if (columns.numbers["track_id"] > 0).any() else (),
    )


PREDICTIONS = Reader(_recognises_predictions, _read_predictions)
