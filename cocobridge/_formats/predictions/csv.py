"""A table with a row per detection and the usual column names: CSV, TSV, or a pandas or Polars DataFrame."""

import csv
import io
from typing import Any

from cocobridge._formats.io.source import Source
from cocobridge._formats.predictions.named_columns import Roles, read_columns
from cocobridge._formats.raw import Predictions
from cocobridge._model.errors import InputError, excerpt
from cocobridge._model.options import InputOptions
from cocobridge._model.places import RecordNamer

_SEPARATORS = ",;\t| "
_TITLE_LINES = 20
_HEADER_CHARACTERS = 2**14


def recognises(source: Source) -> bool:
    if source.path is None:
        return hasattr(source.value, "columns")
    return source.is_file and (
        (bool(source.head) and source.path.suffix.lower() in (".csv", ".tsv"))
        or sum(map(bool, _find_header(source.head.decode(errors="replace"))[0])) >= 3
    )


def read(source: Source, options: InputOptions) -> Predictions:
    if source.path is None and recognises(source):
        return _read_frame(source, options)
    if not source.is_file:
        raise InputError(f"{source.name} is not a table. Give a CSV file or a DataFrame.")
    _, skipped, separator = _find_header(source.text[: 4 * _HEADER_CHARACTERS])
    header, rows, numbers = _read_rows(source, skipped, separator)
    _require(header, f"{source.name} line {skipped + 1}")
    return read_columns(
        header,
        lambda position: [row[position] for row in rows],
        source.name,
        lambda row: f"{source.name} line {numbers[row]}",
        options,
    )


def _read_frame(source: Source, options: InputOptions) -> Predictions:
    frame: Any = source.value
    if any(name not in (None, *frame.columns) for name in getattr(getattr(frame, "index", None), "names", ())):
        frame = frame.reset_index(allow_duplicates=True)
    header = list(frame.columns)
    _require(header, source.name)
    where = RecordNamer(f"{source.name} row")
    return read_columns(header, lambda position: frame[header[position]].to_list(), source.name, where, options)


def _require(header: list[Any], place: str) -> None:
    if lacking := Roles.among(header).lacking():
        raise InputError(f"{place} has no column for the {lacking}, only {excerpt(header, 160)}. Add or rename one.")


def _find_header(text: str) -> tuple[Roles, int, str]:
    """Return the roles in the likeliest header, the number of lines above it, and its separator."""
    lines = list(enumerate(io.StringIO(text, newline=None)))
    lines = [(number, line) for number, line in lines if line.strip() and '":' not in line]  # JSON has the same words.
    candidates = [
        (Roles.among(line[:_HEADER_CHARACTERS].split(separator)), number, separator)
        for number, line in lines[:_TITLE_LINES] or [(0, "")]
        for separator in _SEPARATORS
    ]
    return max(candidates, key=lambda candidate: sum(map(bool, candidate[0])))


def _read_rows(source: Source, skipped: int, separator: str) -> tuple[list[str], list[list[str]], list[int]]:
    """Return the header, the rows and their line numbers. Blank rows and repeats of the header are passed over."""
    file = io.StringIO(source.text, newline=None)
    for _ in range(skipped):
        file.readline()
    reader = csv.reader(file, delimiter=separator, skipinitialspace=True)
    rows, numbers = [], []
    try:
        header = next(reader, [])
        named = max((position + 1 for position, name in enumerate(header) if name.strip()), default=0)
        for row in reader:
            if row == header or not "".join(row).strip() or (row[0].startswith("#") and len(row) < named):
                continue
            if len(row) < named or "".join(row[len(header) :]).strip():
                raise InputError(
                    f"{source.name} line {skipped + reader.line_num}: {excerpt(row)} has {len(row)} cells, but the "
                    f"header has {len(header)}. Complete the row, and quote any cell that holds {separator!r}."
                )
            rows.append(row)
            numbers.append(skipped + reader.line_num)
    except csv.Error as error:
        raise InputError(
            f"{source.name} line {skipped + reader.line_num}: not valid CSV ({error}). Look for an unclosed quote."
        ) from error
    return header, rows, numbers
