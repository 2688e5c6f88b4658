"""`--attributes`: a table with a row per image, joined to the ground truth."""

import re
import sys
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from cocobridge._core.attributes import Attributes, columns_of
from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import InputError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._io.files.source import Source
from cocobridge._io.ground_truth import index_by_id
from cocobridge._io.mapping.file_names import NameIndex
from cocobridge._io.tables.delimited import plain
from cocobridge._io.tables.table import Table, text_of

_BY_ID = ("imageid", "id")
_IMAGE_COLUMNS = ("filename", "file", "image", "imagename", "imagepath", "filepath", "path", *_BY_ID, "name")
_NO_VALUE = re.compile(r"#?n/a|nan|null|#[A-Z/0]+[!?]", re.IGNORECASE)


def with_attributes(gt: GroundTruth, given: Any) -> GroundTruth:
    """Add the table's columns to the attributes of the images, in place of any of the same name."""
    table = Table.of(Source(given), _IMAGE_COLUMNS)
    if (key := table.find(_IMAGE_COLUMNS)) is None:
        raise InputError(f"{table.place} has no column that names the images. Name that column file_name or image_id.")
    cells = table.read(table.named, image=key).cells
    names = [text_of(_value(cell)) for cell in cells[key]]
    images = _images_of(names, gt, ids_first=plain(table.header[key]) in _BY_ID)
    counts = Counter(images)
    if repeated := list(dict.fromkeys(repr(n) for n, i in zip(names, images, strict=True) if i >= 0 and counts[i] > 1)):
        raise InputError(f"{table.source} has several rows for {first_few(repeated)}. Keep one row per image.")

    records: list[Any] = [{} for _ in gt.images.ids]
    columns = {table.header[at]: cells[at] for at in table.named if table.header[at] != table.header[key]}
    for row, image in enumerate(images):
        if image >= 0:
            records[image] = {name: _value(column[row]) for name, column in columns.items()}
    lacking = [repr(gt.images.called(image)) for image in range(len(records)) if image not in counts]
    unmatched = [repr(name) for name, image in zip(names, images, strict=True) if image < 0]
    if len(lacking) == len(records):
        raise InputError(
            f"{table.source} names no image of {gt.source}. The ground truth has images such as {lacking[0]}, but the "
            f"table has {first_few(unmatched)}."
        )
    found = []
    if lacking:
        finding = f"{table.source} has no row for {counted(len(lacking), 'image')}: {first_few(lacking)}."
        others = f" These rows do not match exactly one image: {first_few(unmatched)}." if unmatched else ""
        found.append(Finding("attributes-missing", f"{finding} Those images are in the slice (none).{others}"))
    joined = Attributes(partial(_joined, gt.images.attributes, records))
    return replace(gt, images=replace(gt.images, attributes=joined), findings=(*gt.findings, *found))


def _joined(own: Attributes, records: list[Any]) -> dict[str, Any]:
    return {**own.stored, **columns_of(records, most=sys.maxsize)}


def _value(cell: Any) -> Any:
    """Read a blank cell or a spreadsheet error as None, and accept decimal commas in numbers."""
    if not isinstance(cell, str):
        return None if str(cell) == "nan" else cell
    text = "" if _NO_VALUE.fullmatch(cell.strip()) else cell.strip()
    return text.replace(",", ".") if re.fullmatch(r"-?\d+,(\d{1,2}|\d{4,})", text) else text or None


def _images_of(names: list[str], gt: GroundTruth, *, ids_first: bool) -> list[int]:
    """Return each row's image, or -1. Rows are matched by id or by name, whichever finds more images."""
    ids, files = index_by_id(gt.images.ids), NameIndex(gt.images.file_names)
    by_id = [ids.get(name, -1) for name in names]
    by_name = [found[0] if len(found := files.candidates(name)) == 1 else -1 for name in names]
    return min((by_id, by_name) if ids_first else (by_name, by_id), key=lambda images: images.count(-1))
