"""A tracker's live output, or targets in memory: a frame, a sequence of frames, or several sequences."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.arrays import Floats, offsets
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.options import is_path
from cocobridge._core.places import PartNamer, RecordNamer
from cocobridge._io.files.source import Source
from cocobridge._io.live.outputs import field, has
from cocobridge._io.live.tensors import to_floats, to_numpy
from cocobridge._io.samples.pairing import Dataset, given_name
from cocobridge._io.samples.tracks import (
    UNIT,
    UNTRACKED,
    Tracks,
    Video,
    class_fields,
    list_predictions,
    list_truth,
    mot_rows,
    read_table,
)

_FORMS = "Give Ultralytics' Results, supervision's Detections, or a dict of `boxes` and `ids` for each frame."


class Frame(NamedTuple):
    """A copy of one frame's boxes, without its photo."""

    boxes_xyxy: Floats
    ids: Floats
    classes: Floats | None
    names: list[str] | None
    """By box."""


def is_frame(value: Any) -> bool:
    value = _unwrapped(value)
    if isinstance(value, Mapping):
        return "boxes" in value or "pred_track_instances" in value
    return has(value, "boxes", "orig_shape") or has(value, "xyxy", "tracker_id") or has(value, "pred_track_instances")


def _unwrapped(value: Any) -> Any:
    """Given one photo, Ultralytics returns a list of one `Results`."""
    return value[0] if isinstance(value, list) and len(value) == 1 and hasattr(value[0], "orig_shape") else value


def read_frame(value: Any, place: str) -> Frame:
    if not is_frame(value):
        raise InputError(f"{place} is {excerpt(value)}, which is not a frame. {_FORMS}")
    boxes, ids, labels, names = _columns(_unwrapped(value))
    try:
        boxes = to_floats(boxes)
        if boxes.size and boxes.shape[1:] != (4,):
            raise ValueError(f"boxes of shape {boxes.shape}")
        ids = np.full(len(boxes), float(UNTRACKED)) if ids is None else to_floats(ids).ravel()
        if labels is not None and to_numpy(labels).dtype.kind in "USO":
            labels, names = None, labels
        classes = None if labels is None else to_floats(labels).ravel()
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{place} cannot be read ({error}). Give the boxes as an N x 4 array of corners, with N integer ids."
        ) from error
    if isinstance(names, Mapping) and classes is not None:
        names = [names.get(int(each), int(each)) for each in classes]
    if any(each is not None and len(each) != len(boxes) for each in (ids, classes, names)):
        raise InputError(f"{place} has {len(boxes)} boxes, but not as many ids or classes. Give one for each box.")
    return Frame(boxes.reshape(-1, 4), ids, classes, None if names is None else list(map(str, names)))


def _columns(frame: Any) -> tuple[Any, Any, Any, Any]:
    """Return the boxes, the ids, the class numbers and the class names."""
    if (found := field(frame, "pred_track_instances")) is not None:
        return field(found, "bboxes"), field(found, "instances_id"), field(found, "labels"), None
    if isinstance(frame, Mapping):
        ids = next((frame[key] for key in ("ids", "track_ids", "tracker_id") if key in frame), None)
        return frame["boxes"], ids, frame.get("labels"), None
    if hasattr(frame, "xyxy"):
        return frame.xyxy, frame.tracker_id, frame.class_id, frame.data.get("class_name")
    if (found := frame.boxes if frame.boxes is not None else field(frame, "obb")) is None:
        return [], None, None, None
    names = dict(enumerate(frame.names)) if isinstance(frame.names, list) else frame.names
    return found.xyxy, found.id, found.cls, names


def joined(source: str, numbers: Sequence[int], frames: Sequence[Frame], **more: Any) -> Video:
    """Make a sequence of frames that have these numbers."""
    counts = np.array([len(each.ids) for each in frames], dtype=np.int64)
    where = PartNamer([RecordNamer(f"{source}, frame {number}, box") for number in numbers], offsets(counts))
    filled = [each for each in frames if len(each.ids)]
    classes, names = [each.classes for each in filled], [each.names for each in filled]
    labels = class_fields(
        None if any(each is None for each in classes) else np.concatenate([[], *classes]),
        None if None in names else [name for each in names for name in each or ()],
        where,
    )
    ids = np.concatenate([np.empty(0), *(each.ids for each in filled)])
    boxes = np.concatenate([np.empty((0, 4)), *(each.boxes_xyxy for each in filled)])
    tracks = Tracks.of(where, np.repeat(np.array(numbers, float), counts), ids, boxes, **labels, **more)
    return Video(source, tracks, first_frame=0 if 0 in numbers else 1)


def list_videos(given: Any, role: str, split: str | None = None) -> Dataset:
    """Take a path, one sequence, or a list or a dict of sequences. A generator is used up, and no photo is kept."""
    if isinstance(given, Dataset):
        return given
    if is_path(given):
        return list_truth(Source(given), split) if role == "truth" else list_predictions(Source(given))
    source = given_name(role)
    if isinstance(given, Mapping) and not is_frame(given) and not is_frame(next(iter(given.values()), None)):
        videos = ((name, _video(each, f"{source}, {name!r}", role)) for name, each in given.items())
        return Dataset.named(source, videos, unit=UNIT)
    if isinstance(given, Iterable) and not (isinstance(given, Mapping) or hasattr(given, "shape") or is_frame(given)):
        first, given = _peeked(given)
        if first and not is_frame(first[0]) and not _is_row(first[0]):
            listed = [_video(each, f"{source}, sequence {number}", role) for number, each in enumerate(given)]
            return Dataset(source, listed, unit=UNIT)
    return Dataset(source, [_video(given, source, role)], unit=UNIT)


def _video(given: Any, source: str, role: str) -> Video:
    if is_path(given):
        found = list_videos(given, role)
        if len(found.items) != 1:
            raise InputError(
                f"{given} holds {len(found.items)} sequences, but one is expected here. Give the path of a single "
                "sequence."
            )
        video: Video = found.items[0]
        return video
    if hasattr(given, "columns") and not all(isinstance(each, Integral) for each in given.columns):
        return Video(source, read_table(Source(given, source)))
    if is_frame(given) or not isinstance(given, Iterable):
        raise InputError(f"{source} is {excerpt(given)}, which is not a sequence of frames. {_FORMS}")
    if isinstance(given, Mapping):
        if not all(isinstance(key, Integral) for key in given):
            raise InputError(f"{source} is a dict of frames, so its keys have to be the numbers of those frames.")
        frames = [read_frame(each, f"{source}, frame {key}") for key, each in given.items()]
        return joined(source, list(given), frames)
    if not hasattr(given, "shape"):
        first, given = _peeked(given)
        if not first or not _is_row(first[0]):
            frames = [read_frame(each, f"{source}, frame {number}") for number, each in enumerate(given, 1)]
            return joined(source, range(1, len(frames) + 1), frames, first_frame=1, length=len(frames) or None)
        given = list(given)
    try:
        table = to_floats(given)
        table = table.reshape(len(table), -1) if table.size else np.empty((0, 6))
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} is not a table of numbers: {error}. Give the rows of a MOT file.") from error
    return Video(source, mot_rows(table, RecordNamer(f"{source} row")))


def _peeked(given: Iterable[Any]) -> tuple[list[Any], Iterable[Any]]:
    """Return the first item in a list, and all items."""
    rest = iter(given)
    first = list(islice(rest, 1))
    return first, chain(first, rest)


def _is_row(value: Any) -> bool:
    if hasattr(value, "ndim"):
        return bool(value.ndim == 1)
    return isinstance(value, list | tuple) and bool(value) and isinstance(value[0], int | float | np.number)
