"""Boxes with ids over the frames of a video, and the files that hold them: MOTChallenge's, KITTI's and tables."""

import io
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from cocobridge._core import limits
from cocobridge._core.arrays import Bools, Floats, Ints, stable_order
from cocobridge._core.errors import InputError
from cocobridge._core.options import BoxFormat
from cocobridge._core.places import RecordNamer, TakenNamer, Where
from cocobridge._core.shapes.boxes import LARGEST_FRACTION, from_xywh, to_xywh
from cocobridge._io.files.folders import child, descend, entries, files_in, spellings
from cocobridge._io.files.image_files import SUFFIXES
from cocobridge._io.files.lines import Lines, read_files
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import class_keys, is_number, numbered, split
from cocobridge._io.formats.fixed_columns import SequenceInfo, mot_files
from cocobridge._io.samples.pairing import Dataset
from cocobridge._io.tables.table import Table

UNIT = "sequence"
UNTRACKED = -1
_LARGEST_ID = 2**53
_BLOCK_BYTES = 2**15
_NUMBERS = msgspec.json.Decoder(list[float])
_MOT_ROW, _MOT_COLUMNS = "frame,id,x,y,w,h,score,class,visibility", range(6, 11)
_KITTI_ROW, _KITTI_COLUMNS = "frame id type truncated occluded alpha x1 y1 x2 y2 ...", range(10, 19)
_CORNERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"))
_SIZES = (
    *(("x", "y", "w", "h"), ("x", "y", "width", "height")),
    *(("left", "top", "width", "height"), ("bbleft", "bbtop", "bbwidth", "bbheight")),
)
_FRAME_FROM_ZERO = ("frameindex", "frameidx")
_FRAME, _ID = ("frame", "frameid", "framenumber", *_FRAME_FROM_ZERO), ("trackerid", "trackid", "id")


@dataclass(frozen=True, eq=False)
class Tracks:
    """One side of one sequence, with a row for each box."""

    where: Where
    frames: Ints
    ids: Ints
    boxes: Floats
    box_format: BoxFormat = "xyxy"
    scores: Floats | None = None
    """The scores. In MOTChallenge's ground truth, this column holds a flag instead."""
    classes: Ints | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    hidden: Floats | None = None
    """KITTI's levels of truncation and occlusion."""
    first_frame: int | None = None
    """The number of the video's first frame in `frames`. None if they are numbered as the benchmark does."""
    length: int | None = None
    """The number of frames that were given, if the source also lists empty frames."""
    relative: bool = False

    @staticmethod
    def of(where: Where, frames: Floats, ids: Floats, boxes: Floats, **more: Any) -> "Tracks":
        """Check the numbers that were read."""
        if not (finite := np.isfinite(boxes)).all():
            raise InputError(f"{where(int(finite.argmin()) // 4)}: the box holds NaN or infinity. Correct it.")
        numbers = _whole(frames, "frame", limits.FRAMES, where), _whole(ids, "id", _LARGEST_ID, where)
        return Tracks(where, *numbers, boxes, **more)

    def take(self, rows: Ints | Bools) -> "Tracks":
        if rows.dtype == bool and rows.all():
            return self
        kept: Any = np.flatnonzero(rows) if rows.dtype == bool else rows
        columns: Any = {key: each.take(kept, 0) for key, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, where=TakenNamer(self.where, kept), **columns)

    def by_frame(self) -> "Tracks":
        """Sort the rows by frame, keeping their order within a frame. No frame may be negative."""
        return self if (np.diff(self.frames) >= 0).all() else self.take(stable_order(self.frames))

    def corners(self, origin: int = 0) -> Floats:
        if self.box_format == "xyxy":
            return self.boxes - origin
        return from_xywh(to_xywh(self.boxes, self.box_format) - (origin, origin, 0, 0), "xyxy")

    def are_named(self, *names: str) -> Bools:
        """Mark the rows of these classes, which are given in lower case."""
        numbers = [number for number, name in self.names.items() if name.lower() in names]
        return np.zeros(len(self.ids), dtype=bool) if self.classes is None else np.isin(self.classes, numbers)


@dataclass(frozen=True, eq=False)
class Video:
    """One side of one sequence. The files of a folder are read only when their turn comes."""

    source: str
    content: Tracks | Callable[[], Tracks]
    is_kitti: bool = False
    first_frame: int = 1
    length: int | None = None
    size: tuple[int, int] | None = None
    photos: Path | None = None
    """The folder of the frames."""

    def read(self) -> Tracks:
        return self.content if isinstance(self.content, Tracks) else self.content()


def list_truth(source: Source, split_name: str | None) -> Dataset:
    assert source.path is not None
    if source.is_folder:
        folder = descend(source.path, *spellings(split_name))
        source = Source(reduce(descend, ("training", "label_02"), folder))
    videos = {name: _true_video(name, video, split_name) for name, video in _videos(source, "gt").items()}
    if split_name and source.path and (listed := _kitti_lengths(source.path.absolute().parent, split_name)):
        videos = {name: video for name, video in videos.items() if name in listed}
    return Dataset.named(source.name, videos.items(), unit=UNIT)


def list_predictions(source: Source) -> Dataset:
    assert source.path is not None
    if source.is_folder and (by_sequence := _ultralytics_files(source.path)):
        videos = {
            name: Video(str(next(iter(files)).parent), partial(_read_ultralytics, files, first))
            for name, (files, first) in by_sequence.items()
        }
    else:
        videos = _videos(Source(descend(source.path, "data")) if source.is_folder else source, "det")
    return Dataset.named(source.name, videos.items(), unit=UNIT)


def _videos(source: Source, usual: str) -> dict[str, Video]:
    assert source.path is not None
    files = mot_files(source, usual) or {path.stem: path for path in files_in(source.path, {".csv"}, deep=False)}
    if not files:
        raise InputError(
            f"{source.name} holds no tracks. Give a folder with SEQUENCE.txt or SEQUENCE/gt/gt.txt for each sequence."
        )
    if source.is_file:  # It may be a pipe, which can be read only once.
        return {name: Video(source.name, _read_file(source), _is_kitti(source)) for name in files}
    return {name: Video(str(path), partial(_read_file, path), _is_kitti(Source(path))) for name, path in files.items()}


def _true_video(name: str, video: Video, split_name: str | None) -> Video:
    """Add what the data set says of a sequence, beside its labels."""
    folder = Path(video.source).absolute().parent
    if video.is_kitti or folder.name.lower() == "label_02":
        length, photos = _kitti_lengths(folder.parent, split_name).get(name), folder.parent / "image_02" / name
        return replace(video, is_kitti=True, first_frame=0, length=length, photos=photos)
    folder = folder.parent if folder.name.lower() == "gt" else folder
    if folder.name != name:
        return video
    info = SequenceInfo.of(folder)
    return replace(video, length=info.length, size=info.size, photos=folder / "img1")


def _kitti_lengths(folder: Path, split_name: str | None) -> dict[str, int]:
    path = child(folder, f"evaluate_tracking.seqmap.{split_name or 'training'}", "evaluate_tracking.seqmap")
    rows = [split(line) for _, line in numbered(Source(path).text)] if path else []
    return {words[0]: int(words[3]) for words in rows if len(words) > 3 and words[3].isdecimal()}


def frame_photos(folder: Path | None) -> dict[int, Path]:
    """Return the photos that are named by their frame's number."""
    paths = entries(folder) if folder else []
    return {int(path.stem): path for path in paths if path.stem.isdecimal() and path.suffix.lower() in SUFFIXES}


def _first_row(source: Source) -> list[str]:
    rows = (split(line) for _, line in numbered(source.head[:4096].decode(errors="replace")))
    return next((words for words in rows if len(words) > 2 and is_number(words[0])), [])


def _is_kitti(source: Source) -> bool:
    words = _first_row(source)
    return len(words) in _KITTI_COLUMNS and not is_number(words[2]) and all(map(is_number, words[3:]))


def _read_file(given: Path | Source) -> Tracks:
    source = Source.of(given)
    if source.head.startswith((b"{", b"[")) or source.is_pickle:
        raise InputError(f"{source.name} holds no tracks. Give MOTChallenge's or KITTI's text file, or a CSV table.")
    if not (is_kitti := _is_kitti(source)):
        if _has_own_columns(source):
            return read_table(source)
        if (table := _plain_numbers(source)) is not None:
            return mot_rows(table, RecordNamer(f"{source.name} line"))
    lines = read_files([(source, "")])
    if not is_kitti:
        return mot_rows(_numbers(lines, lines.words, _MOT_COLUMNS, _MOT_ROW), lines.places())
    table = _numbers(lines, [[*words[:2], "0", *words[3:]] for words in lines.words], _KITTI_COLUMNS, _KITTI_ROW)
    more = class_fields(None, [words[2].lower() for words in lines.words], lines.where) | {"hidden": table[:, 3:5]}
    scores = table[:, 17] if table.shape[1] > 17 else None
    return Tracks.of(lines.places(), table[:, 0], table[:, 1], table[:, 6:10], scores=scores, **more)


def _has_own_columns(source: Source) -> bool:
    """Say whether a header names other columns than a MOT file starts with, or the same in another order."""
    if re.search(rb"(?i)\b(x[ _-]?max|x2)\b", source.head[:1024]):
        return True
    if not re.search(rb"(?im)^[^#\n]*frame", source.head[:1024]):
        return False
    table, layout = _table_and_layout(source)
    positions = [table.find(names) for names in (_FRAME, _ID, *zip(layout))]
    return None not in positions and positions != [*range(6)]


def _table_and_layout(source: Source) -> tuple[Table, tuple[str, ...]]:
    """Return a table, and the names of its four columns of the box."""
    layouts = (*_CORNERS, *_SIZES)
    table = Table.of(source, {name for names in layouts for name in names})
    return table, next((each for each in layouts if {*each} <= {*table.names}), _CORNERS[0])


def _plain_numbers(source: Source) -> Floats | None:
    """Read a file in which every line is a full row of MOT's, and return None for any other.

    Such rows are a JSON list but for the line ends. msgspec reads that in a third of the time of `np.loadtxt`.
    """
    data = source.data.rstrip()
    if b"," not in data[:100]:
        data = data.replace(b" ", b",")
    marks = data.translate(None, b"0123456789.eE+- \r") + b"\n"
    width, rows = marks.index(b"\n") + 1, marks.count(b"\n")
    if width not in _MOT_COLUMNS or marks != (b"," * (width - 1) + b"\n") * rows:
        return None
    table, text, filled = np.empty(rows * width), io.BytesIO(data), 0
    while block := text.read(_BLOCK_BYTES) + text.readline():
        try:
            numbers = _NUMBERS.decode(b"[%b]" % block.rstrip().replace(b"\n", b","))
        except ValueError:
            return None
        struct.pack_into(f"{len(numbers)}d", table.data, 8 * filled, *numbers)
        filled += len(numbers)
    return table.reshape(rows, width)


def _numbers(lines: Lines, rows: Sequence[Sequence[str]], columns: range, layout: str) -> Floats:
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else columns[0]
    for row, words in enumerate(rows):
        if len(words) not in columns:
            raise lines.refuse(row, f"expected `{layout}`.")
        if len(words) != width:
            raise lines.refuse(row, f"there are {len(words)} columns, but {width} in other rows.")
    return lines.numbers(rows)[0].reshape(-1, width)


def mot_rows(table: Floats, where: Where) -> Tracks:
    """Read the rows of a MOT file. The eighth column is a class, unless it is -1 or a world coordinate."""
    if table.shape[1] not in _MOT_COLUMNS:
        raise InputError(f"{where(0)} has {table.shape[1]} columns. Give `{_MOT_ROW}`.")
    scores, classes = table[:, 6] if table.shape[1] > 6 else None, None
    eighth = table[:, 7:8].ravel()
    if 0 <= eighth.max(initial=-1) < _LARGEST_ID and eighth.min() >= -1 and (eighth == np.floor(eighth)).all():
        classes = eighth.astype(np.int64)
    return Tracks.of(where, table[:, 0], table[:, 1], table[:, 2:6], box_format="xywh", scores=scores, classes=classes)


def read_table(source: Source) -> Tracks:
    """Read named columns, such as supervision's `CSVSink` writes. A row without an id was not tracked."""
    table, layout = _table_and_layout(source)
    frame, box, ids = table.require(_FRAME), [table.require([name]) for name in layout], table.require(_ID)
    optional = [table.find(names) for names in (("confidence", "conf", "score", "flag"), ("classid",))]
    named, video = table.find(("classname", "class", "label")), table.find(("sequence", "seq", "video"))
    columns = table.read([named, video], [frame, ids, *box, *(each for each in optional if each is not None)])
    if video is not None and len(columns.text(video).values) > 1:
        raise InputError(
            f"{source.name} holds several sequences. Give a separate table for each, in a folder or in a dict by name."
        )
    numbers, has_id = columns.numbers([frame, *box]), ~columns.blank([ids])
    track_ids = np.full(len(numbers), float(UNTRACKED))
    track_ids[has_id] = columns.numbers([ids], has_id)[:, 0]
    scores, classes = (
        None if each is None or columns.blank([each]).any() else columns.numbers([each])[:, 0] for each in optional
    )
    names = None if named is None else columns.text(named).rows()
    labels = class_fields(classes, names, columns.where)
    return Tracks.of(
        columns.where,
        numbers[:, 0],
        track_ids,
        numbers[:, 1:],
        box_format="xyxy" if layout in _CORNERS else "xywh",
        scores=scores,
        first_frame=0 if frame == table.find(_FRAME_FROM_ZERO) else None,
        **labels,
    )


def class_fields(numbers: Floats | None, names: Sequence[Any] | None, where: Where) -> dict[str, Any]:
    """Return `classes` and `names` from each row's class number, its name, or both.

    Classes without a number get negative ones, which no class map can mean.
    """
    if numbers is None:
        keys = class_keys([str(name) for name in names or ()])
        own = [key if isinstance(key, int) else ~slot for slot, key in enumerate(keys.values)]
        named = {number: key for number, key in zip(own, keys.values, strict=True) if isinstance(key, str)}
        return {"classes": np.array(own)[keys.index], "names": named} if names else {}
    classes = _whole(numbers, "class", _LARGEST_ID, where)
    return {"classes": classes, "names": dict(zip(classes.tolist(), map(str, names or ()), strict=False))}


def _whole(values: Floats, name: str, most: int, where: Where) -> Ints:
    if not (valid := (np.abs(values) <= most) & (values == np.floor(values))).all():
        row = int(valid.argmin())
        raise InputError(f"{where(row)}: the {name} is {values[row]:g}. Give a whole number, at most {most:,}.")
    return values.astype(np.int64)


def _ultralytics_files(folder: Path) -> dict[str, tuple[dict[Path, int], int | None]]:
    """Group what `track(save_txt=True)` wrote by sequence, each file with its frame, and say how frames are counted.

    It writes `labels/VIDEO_FRAME.txt`, counting from 1, or else names each file after its photo.
    """
    paths = [path for path in files_in(folder, {".txt"}) if re.search(r"[0-9]$", path.stem)]
    words = next(filter(None, (_first_row(Source(path)) for path in paths)), [])
    if not (5 <= len(words) <= 7 and all(map(is_number, words))):
        return {}
    if max(float(word.replace(",", ".")) for word in words[1:5]) > LARGEST_FRACTION:
        return {}
    files: dict[str, dict[Path, int]] = defaultdict(dict)
    for path in paths:
        if not (match := re.fullmatch(r"(?:(.*)_)?([0-9]{1,7})", path.stem)):
            raise InputError(f"{path} is not named after a frame. Name it FRAME.txt or SEQUENCE_FRAME.txt.")
        home = path.absolute().parents[path.parent.name.lower() == "labels"]
        files[match[1] or home.name][path] = int(match[2])
    return {name: (own, None if next(iter(own)).stem.isdecimal() else 1) for name, own in files.items()}


def _read_ultralytics(files: Mapping[Path, int], first_frame: int | None) -> Tracks:
    """Read lines of a class, a box, an optional score, and an id if the tracker has confirmed the box."""
    lines = read_files((path, "") for path in files)
    for row, words in enumerate(lines.words):
        if not 5 <= len(words) <= 7:
            raise lines.refuse(row, "expected `class cx cy w h [score] id`.")
    values, bounds = lines.numbers(lines.words)
    counts, where = np.diff(bounds), lines.places()
    table, last = values[bounds[:-1, None] + np.arange(5)], values[bounds[1:] - 1]
    has_scores = (counts == 7).any() or (last[counts == 6] % 1 != 0).any()
    ids = np.where(counts == 6 + has_scores, last, UNTRACKED)
    frames = np.array([files[path] for path in lines.paths], dtype=np.float64)[lines.file]
    more = class_fields(table[:, 0], None, where) | {"first_frame": first_frame}
    return Tracks.of(where, frames, ids, table[:, 1:], box_format="cxcywh", relative=True, **more)
