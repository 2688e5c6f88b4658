"""The further fields of a COCO file's records, which are read only if something asks for them."""

from collections.abc import Callable, Iterable, Sequence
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


def read_now(source: Source, *parts: str) -> list[Attributes]:
    """Read several parts in one pass, without waiting to be asked."""
    return [Attributes.of(records) for records in _further(source, parts)]


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _load_again(path: Path, stamp: tuple[int, int], part: str, count: int) -> dict[str, Objects]:
    source = Source(path)
    if _stamp(path) != stamp:
        raise _changed(source)
    return _load(source, part, count)


def _load(source: Source, part: str, count: int) -> dict[str, Objects]:
    [records] = _further(source, [part])
    if len(records) != count:
        raise _changed(source)
    return columns_of(records)


def _further(source: Source, parts: Sequence[str]) -> list[list[Any]]:
    def of(part: str, records: Iterable[Any], decode: Callable[[Any], Any]) -> list[Any]:
        standard = STANDARD_FIELDS[part]
        return [{name: decode(record[name]) for name in record if name not in standard} for record in records]

    if source.path is not None:
        with suppress(ValueError):  # Polygons stay bytes. A file with NaN in it needs Python's own parser.
            shape = msgspec.defstruct("Parts", [(part, list[dict[str, msgspec.Raw]], []) for part in parts])
            found = msgspec.json.decode(source.borrowed_data(), type=shape)
            return [of(part, getattr(found, part), msgspec.json.decode) for part in parts]
    return [of(part, source.json.get(part, ()), lambda value: value) for part in parts]


def _changed(source: Source) -> InputError:
    return InputError(f"{source.name} has changed since it was read, so its attributes are unknown. Read it again.")
