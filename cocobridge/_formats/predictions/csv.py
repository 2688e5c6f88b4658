"""A table with a row per detection and the usual column names: CSV, TSV, or a pandas or Polars DataFrame."""

from cocobridge._formats.io.source import Source
from cocobridge._formats.io.words import as_numbers
from cocobridge._formats.raw import Predictions, Reader
from cocobridge._formats.tables.delimited import plain
from cocobridge._formats.tables.named_columns import is_table, open_table, require
from cocobridge._formats.tables.rows import TableRows
from cocobridge._formats.tables.table import Table
from cocobridge._model.options import InputOptions


def _read_predictions(source: Source, options: InputOptions) -> Predictions:
    return read_table(open_table(source), options)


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
        classes=as_numbers(rows.columns.text(rows.label, required=True)),
        labels="ids" if plain(table.header[rows.label]) == "categoryid" else "index",
        scores=rows.scores,
        layout_is_open=rows.layout_is_open,
        **rows.shapes(),
    )


PREDICTIONS = Reader(is_table, _read_predictions)
