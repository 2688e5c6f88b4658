"""A table with a row per object or detection, and the usual column names: CSV, TSV, or a DataFrame.

TensorFlow's scripts, Roboflow, VoTT and RetinaNet write ground truth so. Open Images' table is in fractions, and does
not give the sizes of its images.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.attributes import Attributes, Objects
from cocobridge._core.errors import OptionError, excerpt, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.places import Where
from cocobridge._io.annotations.numbering import class_fields, image_fields
from cocobridge._io.annotations.objects import refuse_scores
from cocobridge._io.files.folders import SPLITS, child, files_in, folder_of_split
from cocobridge._io.files.image_files import fill_sizes
from cocobridge._io.files.lists import given_names
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import as_numbers, class_key, is_number, to_floats
from cocobridge._io.raw import NO_CLASS, Annotations, ImageEntry, Keys, Predictions, Reader
from cocobridge._io.tables.boxes import (
    CROWDS,
    IMAGE_SIZES,
    NAMELESS,
    OPEN_IMAGES_COLUMNS,
    Roles,
    TableRows,
    is_table,
    open_table,
    position_of,
    require,
)
from cocobridge._io.tables.delimited import find_header, plain
from cocobridge._io.tables.table import Table

_TRUE = ("1", "1.0", "1,0", "true", "yes")


def _recognises_truth(source: Source) -> bool:
    return any(map(is_table, _tables_of_any_split(source)))


def _tables_of_any_split(source: Source) -> list[Source]:
    inner = (child(source.path, name) for name in SPLITS) if source.path else ()
    return list(map(_table_in, (source, *map(Source, filter(None, inner)))))


def _table_in(source: Source) -> Source:
    """A folder stands for its only table of boxes."""
    if source.path is None or not source.is_folder:
        return source
    files = list(map(Source, files_in(source.path, {".csv"}, deep=False)))
    tables = [file for file in files if Roles.among(open_table(file).names).box] or files
    return tables[0] if len(tables) == 1 else source


def _read_truth(source: Source, options: InputOptions, name: str = "csv") -> Annotations:
    if source.path and source.is_folder:
        source = Source(folder_of_split(source.path, options.split, ".csv"))
    return read_truth_table(_open(_table_in(source)), options, name)


def read_truth_table(table: Table, options: InputOptions, name: str) -> Annotations:
    """Read ground truth from a table. `name` is the name of the format."""
    roles = require(table, "score", "class")
    rows = TableRows(table, roles, options, scored=False, further=[at for at in table.named if plain(table.header[at])])
    if options.class_field is not None:
        rows.label = position_of(replace(table, renamed={}), plain(options.class_field))
        if rows.label not in rows.further:
            raise OptionError(
                f"{flag('class_field')} is {options.class_field!r}, but {table.place} has the columns "
                f"{excerpt(table.header)}.",
                fix={"class_field": ...},
            )
    columns, where, kept = rows.columns, rows.where, np.flatnonzero(~rows.blank)
    files = columns.text(rows.image, required=True)
    names = Keys([NO_CLASS], np.zeros(len(files.index), np.int64))
    if rows.label is not None:
        names = columns.text(rows.label, required=~rows.blank)
    sizes = _image_sizes(rows)
    words = {place: columns.text(place) for place in rows.further if place not in (rows.image, rows.label, *sizes)}
    rest = {table.header[place]: Keys(keys.values, keys.index[kept]) for place, keys in words.items()}
    by_role = {table.names[place]: rest[table.header[place]] for place in words}
    if roles.score and roles.score[0] in by_role:
        refuse_scores(_numbers(by_role[roles.score[0]], where), where, options, name)
    images = [ImageEntry(0, str(file)) for file in files.values]
    if sizes:
        first = np.unique(files.index, return_index=True)[1]
        widths, heights = (np.nan_to_num(_numbers(columns.text(place), columns.where)[first]) for place in sizes)
        images = [ImageEntry(0, each.file_name, *size) for each, *size in zip(images, widths, heights, strict=True)]
    images = fill_sizes(images, options.image_dir, rename=roles.image[0].endswith("id"))
    id_column = position_of(table, "imageid")
    image_ids = [] if id_column is None else _own_ids(files, columns.text(id_column))
    own = by_role.get("categoryid")
    if rows.label is not None and table.names[rows.label] == "categoryid":
        own = Keys(names.values, names.index[kept])
    return Annotations(
        source=table.source,
        where=where,
        **image_fields(images, files.index[kept], image_ids),
        **_class_fields(_used(names, kept), own, where, options),
        **rows.shapes(),
        crowd=_flags(by_role, CROWDS, len(kept)),
        difficult=_flags(by_role, ("difficult",), len(kept)),
        attributes=Attributes(partial(_typed, rest)),
        findings=(*rows.findings, *(_one_class(table, list(rest)) if rows.label is None else ())),
    )


def _open(source: Source) -> Table:
    """Open the table, and supply the header that RetinaNet's table lacks."""
    table = open_table(source)
    if source.is_file and Roles.among(table.names).lacking("score", "class"):
        first = find_header(source, ())
        cells = [cell.strip() for cell in first.cells]
        are_corners = all(is_number(cell) or not cell for cell in cells[1:5])
        if len(cells) >= len(NAMELESS) and not any(cells[len(NAMELESS) :]) and are_corners:
            return Table.of_file(source, first._replace(cells=NAMELESS, end=first.start))
    return table


def _image_sizes(rows: TableRows) -> list[int]:
    pairs = ([position_of(rows.table, name, rows.box) for name in names.split()] for names in IMAGE_SIZES)
    return next(([width, height] for width, height in pairs if width is not None and height is not None), [])


def _numbers(keys: Keys, where: Where) -> Floats:
    cells = [str(value) or "nan" for value in keys.values]
    return to_floats(cells, lambda slot: where(keys.first_row(slot) or 0))[keys.index]


def _used(keys: Keys, rows: Ints) -> Keys:
    slots = Keys.of(keys.index[rows])
    return Keys([keys.values[int(slot)] for slot in slots.values], slots.index)


def _own_ids(names: Keys, ids: Keys | None) -> list[int]:
    """Return the id of each name, if a column beside them gives each a whole number of its own."""
    if ids is None or not len(names.index):
        return []
    slots = ids.index[np.unique(names.index, return_index=True)[1]]
    numbers = [class_key(str(ids.values[slot])) for slot in slots.tolist()]
    whole = [number for number in numbers if isinstance(number, int) and abs(number) < 10**15]
    return whole if len(set(whole)) == len(names.values) and (slots[names.index] == ids.index).all() else []


def _class_fields(names: Keys, ids: Keys | None, where: Where, options: InputOptions) -> dict[str, Any]:
    given = given_names(options)
    if not (own := _own_ids(names, ids)):
        return class_fields(names, given, where)
    listed = [
        (key, (given or {}).get(key, name) if class_key(str(name)) == key else name)
        for key, name in zip(own, names.values, strict=True)
    ]
    return {"class_list": sorted(listed), "classes": Keys(own, names.index)}


def _flags(columns: Mapping[str, Keys], names: tuple[str, ...], count: int) -> Any:
    flags = np.zeros(count, dtype=bool)
    for keys in (columns[name] for name in names if name in columns):
        flags |= np.array([str(value).casefold() in _TRUE for value in keys.values], dtype=bool)[keys.index]
    return flags


def _typed(columns: Mapping[str, Keys]) -> dict[str, Objects]:
    """Convert columns that hold only numbers to numbers, and empty cells to None."""
    typed = {}
    for name, keys in columns.items():
        cells = list(map(str, keys.values))
        values: list[Any] = [cell or None for cell in cells]
        if all(is_number(cell) for cell in cells if cell):
            values = [_number(cell) if cell else None for cell in cells]
        typed[name] = np.array(values, dtype=object)[keys.index]
    return typed


def _number(cell: str) -> float | None:
    number = key if isinstance(key := class_key(cell), int) else float(cell.replace(",", "."))
    return number if abs(number) < np.inf else None


def _one_class(table: Table, others: list[str]) -> list[Finding]:
    if not others:
        return []
    message = (
        f"{table.place} has no column with a name such as 'class' or 'label', so every box gets the class "
        f"{NO_CLASS!r}. If one of {first_few(list(map(repr, others)))} holds the class, name it with "
        f"{flag('class_field')}."
    )
    return [Finding("no-class-column", message)]


GROUND_TRUTH = Reader(_recognises_truth, _read_truth)


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    return read_table(open_table(source, "predictions"), options)


def read_table(table: Table, options: InputOptions) -> Predictions:
    roles = require(table)
    rows = TableRows(table, roles, options, scored=True)
    assert rows.label is not None
    images, by_id = rows.columns.text(rows.image, required=True), roles.image[0].endswith("id")
    return Predictions(
        source=table.source,
        where=rows.where,
        images=as_numbers(images, stems=True) if by_id else images,
        images_by="id" if by_id else "name",
        classes=as_numbers(rows.columns.text(rows.label, required=True), stems=rows.has_names),
        labels="ids" if table.names[rows.label] == "categoryid" else "index",
        digits_are_names="yes" if rows.has_names else "no" if table.names[rows.label].endswith("id") else "perhaps",
        findings=tuple(rows.findings),
        scores=rows.scores,
        layout_is_open=rows.layout_is_open,
        **rows.shapes(),
    )


PREDICTIONS = Reader(is_table, _read_predictions)


def _recognises_open_images(source: Source) -> bool:
    tables = filter(is_table, _tables_of_any_split(source))
    return any(set(open_table(table).names) >= OPEN_IMAGES_COLUMNS for table in tables)


def _read_open_images(source: Source, options: InputOptions) -> Annotations:
    """Read the table. Without sizes, the images count as 1 x 1, since IoU is the same in fractions as in pixels."""
    raw = _read_truth(source, options, "open-images")
    if options.shape != "boxes" or options.image_dir or not raw.relative or any(each.width for each in raw.image_list):
        return raw
    message = (
        f"The boxes in {raw.source} are fractions of images whose sizes are unknown, so there are no metrics by object "
        f"size. To get them, pass {flag('image_dir')} with the folder of the images."
    )
    images = [entry._replace(width=1, height=1) for entry in raw.image_list]
    return replace(
        raw, image_list=images, true_areas=False, findings=(*raw.findings, Finding("sizes-unknown", message))
    )


OPEN_IMAGES = Reader(_recognises_open_images, _read_open_images)
