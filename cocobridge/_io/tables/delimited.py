"""A CSV file: find its header, check its rows, and let pandas parse them.

pandas fills up a row that is too short, and does not say which line a row came from. So the rows are checked first.
"""

import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import find_spec, module_from_spec
from itertools import islice, product
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Ints
from cocobridge._core.errors import InputError, counted, excerpt
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import SPREADSHEET_ERROR

_SEPARATORS = ",;\t| "
_TITLE_LINES = 20
_HEADER_CHARACTERS = 2**14
_BLOCK_CHARACTERS = 2**18
_UNCLOSED_QUOTE = "Look for an unclosed quote."


class Header(NamedTuple):
    cells: Sequence[str]
    separator: str
    start: int
    """The number of lines above it."""
    end: int
    """The number of lines above the first row."""


def plain(name: object) -> str:
    """Reduce "BBox X-min (px)" to "xmin"."""
    letters = re.sub(r"\(.{0,20}\)|[\W_]", "", str(name)[:200].casefold())
    return re.sub(r"^b?box(?!es$|$)", "", letters)


def find_header(source: Source, names: Collection[str]) -> Header:
    """Take the line and the separator that give most of these `plain` names, or else the first line."""
    with _opened(source, errors="replace") as text:
        start = io.StringIO(text.read(4 * _HEADER_CHARACTERS))
    # Skip JSON, which has the same words as a header, and Excel's `sep=;` line.
    lines = [(number, line) for number, line in enumerate(start) if not re.search(r'^\s*$|":|^sep=.$', line)]
    lines = [(number, line[:_HEADER_CHARACTERS]) for number, line in lines[:_TITLE_LINES]] or [(0, "")]

    def merit(row: int, separator: str) -> tuple[int, int, int]:
        line = lines[row][1]
        cells = line.split(separator)
        known = len(set(map(plain, cells)).intersection(names)) if len(cells) > 1 else 0
        if separator == " ":  # A title can look like a header with spaces, but has no rows of its length below it.
            has_rows = all(len(below.split()) == len(line.split()) for _, below in lines[row + 1 : row + 3])
            if re.search(r"[,;\t|]", line) or known < (1 if has_rows else 4):
                return -1, 0, 0
        return known, -row, len(cells)

    row, separator = max(product(range(len(lines)), _SEPARATORS), key=lambda choice: merit(*choice))
    above = lines[row][0]
    with _opened(source, errors="replace") as text:
        reader = _csv_reader((line.replace("\0", "") for line in islice(text, above, None)), separator)
        return Header(next(reader, []), separator, above, above + reader.line_num)


def read_columns(
    source: Source, header: Header, text: Collection[int], numbers: Collection[int]
) -> tuple[dict[int, NDArray[Any]], Ints]:
    """Return the columns at these positions, and the line of each row.

    `numbers` are floats with NaN for an empty cell. If pandas cannot read them all, they are left as text.
    """
    data, lines = _checked_rows(source, header)
    if not len(lines):
        return {position: np.empty(0, object) for position in (*text, *numbers)}, lines
    first_row = next(_csv_reader(map(bytes.decode, io.BytesIO(data)), header.separator))
    if not any(first_row[position].strip().lower() in ("true", "false") for position in numbers):  # pandas takes those.
        for decimal in ".,":
            with suppress(ValueError):
                return _parse(data, header.separator, text, numbers, decimal), lines
    try:
        return _parse(data, header.separator, (*text, *numbers)), lines
    except ValueError as error:
        raise InputError(f"{source.name} line {lines[-1]} is not valid CSV. {_UNCLOSED_QUOTE}") from error


def _parse(
    data: bytes, separator: str, text: Collection[int], numbers: Collection[int] = (), decimal: str = "."
) -> dict[int, NDArray[Any]]:
    import pandas as pd

    types = dict.fromkeys(text, "object") | dict.fromkeys(numbers, "float")  # As "category", 007 would become 7.
    options: dict[str, Any] = {"dtype": types, "na_values": {position: [""] for position in numbers}}
    if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1):  # Later versions are exact, and warn of the option.
        options["float_precision"] = "round_trip"
    frame = pd.read_csv(
        io.BytesIO(data),
        sep=separator,
        decimal=decimal,
        header=None,
        usecols=list(types),
        keep_default_na=False,
        skipinitialspace=b" " in data,  # This option makes parsing 40% slower.
        skip_blank_lines=False,
        **options,
    )
    return {position: frame[position].to_numpy() for position in types}


def _checked_rows(source: Source, header: Header) -> tuple[bytes, Ints]:
    """Return the rows without blank lines, comments and repeats of the header, and the line that each starts on."""
    rows, starts, above = io.BytesIO(), [np.empty(0, np.int64)], header.end
    with _opened(source) as file:
        list(islice(file, above))
        while block := file.read(_BLOCK_CHARACTERS) + file.readline():
            if "\0" in block:  # pandas would cut the cell off there.
                line = above + block.count("\n", 0, block.index("\0")) + 1
                raise InputError(f"{source.name} line {line} holds a NUL character. Remove it, or export again.")
            if count := _count_plain_rows(data := block.encode(), header):
                kept = np.arange(count)
            else:
                lines, kept = _without_other_lines(block, file, header, source.name, above)
                data, count = "".join(lines).encode(), len(lines)
            rows.write(data)
            starts.append(kept + above + 1)
            above += count
    return rows.getvalue(), np.concatenate(starts)


@contextmanager
def _opened(source: Source, errors: str = "strict") -> Iterator[TextIO]:
    with source.open() as file, io.TextIOWrapper(file, "utf-8", errors) as text:
        try:
            yield text
        except UnicodeDecodeError:
            _ = source.text  # This names the line.
            raise


def _count_plain_rows(block: bytes, header: Header) -> int:
    """Count the lines if each is plainly one full row, in a tenth of the time that `csv` takes. Else return 0."""
    separator = header.separator.encode()
    others = bytes(set(range(256)).difference(separator + b'"\n'))
    marks = block.translate(None, others).replace(b'""', b"")  # Quotes around no separator or line end do not matter.
    count = marks.count(b"\n")
    full_rows = (separator * (len(header.cells) - 1) + b"\n") * count
    if separator == b" " or marks != full_rows or not block.endswith(b"\n"):
        return 0
    first_name = re.escape(next(filter(None, header.cells), "").encode())
    blank_or_header = rb'\n[%b \t"]*(?:\n|%b"?[%b\n])' % (separator, first_name, separator)
    return 0 if re.search(blank_or_header, b"\n" + block) else count


def _without_other_lines(
    block: str, rest: Iterable[str], header: Header, source: str, above: int
) -> tuple[list[str], Ints]:
    """Return the block's lines, with "" for those that are no row, and the index of each row's first line.

    If a quoted cell goes on past the block, its lines are taken from `rest`.
    """
    named = max((position + 1 for position, name in enumerate(header.cells) if name.strip()), default=0)
    lines, starts = io.StringIO(block).readlines(), []

    def with_rest() -> Iterator[str]:
        yield from lines
        for line in rest:
            lines.append(line)
            yield line

    reader = _csv_reader(with_rest(), header.separator)
    while (start := reader.line_num) < len(lines):
        row, count = next(reader), reader.line_num - start
        if row == header.cells or not "".join(row).strip() or (len(row) < named and _is_comment(row[0])):
            lines[start : start + count] = [""] * count
        elif len(row) < named or "".join(row[len(header.cells) :]).strip():
            advice = f"Complete the row, and quote any cell that holds {header.separator!r}."
            raise InputError(
                f"{source} line {above + start + 1}: {excerpt(row)} has {counted(len(row), 'cell')}, but the header "
                f"has {len(header.cells)}. " + (_UNCLOSED_QUOTE if "\n" in row[-1] else advice)
            )
        else:
            starts.append(start)
    return lines, np.array(starts, np.int64)


def _is_comment(cell: str) -> bool:
    return cell.startswith("#") and not SPREADSHEET_ERROR.match(cell)


def _csv_reader(lines: Iterable[str], separator: str) -> Any:
    return _csv().reader(lines, delimiter=separator, skipinitialspace=True)


@cache
def _csv() -> Any:
    """Return a copy of the module behind `csv`, whose limit on a cell can be lifted without changing anyone else's."""
    spec = find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module
