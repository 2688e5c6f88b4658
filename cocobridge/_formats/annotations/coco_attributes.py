"""The further fields of a COCO file's records, which are read only if something asks for them."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from cocobridge._formats.io.source import Source
from cocobridge._formats.shapes.coco_records import STANDARD_FIELDS
from cocobridge._model.attributes import Attributes, Objects, columns_of
from cocobridge._model.errors import InputError


def further_fields(source: Source, part: str, count: int) -> Attributes:
    """`part` is "images", "categories" or "annotations", and has `count` records."""
    if source.path is None or not source.path.is_file():
        return Attributes(partial(_load, source, part, count))
    path = source.path.absolute()
    return Attributes(partial(_load_again, path, _stamp(path), part, count))


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _load_again(path: Path, stamp: tuple[int, int], part: str, count: int) -> dict[str, Objects]:
    source = Source(path)
    if _stamp(path) != stamp:
        raise _changed(source)
    return _load(source, part, count)


def _load(source: Source, part: str, count: int) -> dict[str, Objects]:
    records = _further(source, part)
    if len(records) != count:
        raise _changed(source)
    return columns_of(records)


def _further(source: Source, part: str) -> list[Any]:
    standard = STANDARD_FIELDS[part]
    if source.path is not None:
        with suppress(ValueError):  # Polygons stay bytes. A file with NaN in it needs Python's own parser.
            shape = msgspec.defstruct("Part", [(part, list[dict[str, msgspec.Raw]], [])])
            return [
                {name: msgspec.json.decode(raw) for name, raw in record.items() if name not in standard}
                for record in getattr(msgspec.json.decode(source.data, type=shape), part)
            ]
    return [{name: record[name] for name in record if name not in standard} for record in source.json.get(part, ())]


def _changed(source: Source) -> InputError:
    return InputError(f"{source.name} has changed since it was read, so its attributes are unknown. Read it again.")
