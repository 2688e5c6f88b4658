"""Panoptic segments: COCO's JSON with a folder of PNGs, or a map of ids with its `segments_info`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from cocobridge._core.errors import InputError, InputNotFoundError
from cocobridge._core.options import is_path
from cocobridge._io.files.folders import is_folder
from cocobridge._io.files.inputs import note_inputs
from cocobridge._io.files.source import Source
from cocobridge._io.samples.maps import list_live
from cocobridge._io.samples.pairing import Dataset

_MAP_KEYS = ("segmentation", "panoptic", "panoptic_seg")


class Segment(msgspec.Struct, gc=False, omit_defaults=True):
    id: Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
    category_id: int | None = None
    label_id: int | None = None
    """What transformers calls the category."""
    iscrowd: int | bool = 0
    area: float | None = None


class Segments(NamedTuple):
    """One image."""

    ids: Any
    """A path, an array or a tensor."""
    packed: bytes
    """`info` as JSON. Keeping it as many small objects would make a forked process copy their memory pages."""

    @property
    def info(self) -> list[Segment]:
        return msgspec.json.decode(self.packed, type=list[Segment])


class Category(msgspec.Struct):
    id: int
    name: str | None = None
    isthing: int | bool | None = None


class _Annotation(msgspec.Struct, dict=True):
    image_id: int | str
    file_name: str
    segments_info: list[Segment]

    def __post_init__(self) -> None:
        self.packed = msgspec.json.encode(self.segments_info)
        self.segments_info.clear()


class _File(msgspec.Struct):
    annotations: list[_Annotation]
    categories: list[Category] = []


class SegmentFile(NamedTuple):
    side: Dataset
    categories: list[Category]
    image_ids: list[int | str] | None = None


def read_segments(given: Any, role: str, folder: Path | None = None) -> SegmentFile:
    """`X.json` has its PNGs in the folder `X`, and either may be given. Images are named after their PNGs."""
    if not is_path(given):
        side = list_live([given] if _is_one(given) else given, role)
        items = [_of_live(item, f"{side.source}, image {row}") for row, item in enumerate(side.items)]
        return SegmentFile(side._replace(items=items), [])
    path = Path(given)
    source = Source(Path(f"{path if path.name else path.absolute()}.json") if is_folder(path) else path)
    assert source.path is not None
    file = source.decode(_File)
    folder = folder or source.path.with_suffix("")
    if not is_folder(folder):
        raise InputNotFoundError(f"{source.name} needs its PNGs in the folder {folder}. Move or link them there.")
    note_inputs([folder])
    entries = [(each.file_name, Segments(folder / each.file_name, each.packed)) for each in file.annotations]
    return SegmentFile(
        Dataset.named(source.name, entries), file.categories, [each.image_id for each in file.annotations]
    )


def _is_one(given: Any) -> bool:
    if isinstance(given, Mapping):
        return any(key in given for key in _MAP_KEYS)
    return isinstance(given, tuple) and len(given) == 2 and hasattr(given[0], "ndim")


def _of_live(item: Any, where: str) -> Segments:
    if not _is_one(item):
        raise InputError(f"{where} is not a map of segment ids with its segments_info, as a pair or in a dict.")
    if isinstance(item, Mapping):
        ids = next(item[key] for key in _MAP_KEYS if key in item)
        item = ids if isinstance(ids, tuple) and len(ids) == 2 else (ids, item.get("segments_info"))
    info = Source(item[1], f"The segments_info of {where}").decode(list[Segment])
    return Segments(item[0], msgspec.json.encode(info))
