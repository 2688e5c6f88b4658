"""Split text into lines and words, and read words as numbers or classes, as people and spreadsheets write them."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.places import Where
from cocobridge._io.raw import Keys

_NUMBER = re.compile(r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|[-+]?(?:nan|inf)", re.IGNORECASE)
_WHOLE = re.compile(r"(-?[0-9]{1,18})(?:[.,]0+)?")
_SCIENTIFIC = re.compile(r"[0-9]\.[0-9]+e\+[0-9]+")
SPREADSHEET_ERROR = re.compile(
    r"#(?:DIV/0!|N/A\b|NV\b|NAME\?|(?:NULL|NUM|REF|VALUE|SPILL|CALC|WERT|ZAHL|BEZUG)!)|\bErr:\d{3}"
)
"""Matches what a spreadsheet saves in place of a number. It starts like a comment, but is not one."""
_SPACED_NUMBERS = re.compile(r"\d\s+[-+.\d]")


def numbered(text: str) -> list[tuple[int, str]]:
    """Return the lines that are not blank, trimmed, with the numbers that an editor shows."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").split("\n")
    return [(number, line) for number, line in enumerate(map(str.strip, lines), 1) if line]


def split(line: str) -> list[str]:
    """Split at white space and semicolons, and at commas unless something else already separates the numbers."""
    if line.startswith('"'):  # A spreadsheet quotes every cell, or a whole line that it took for one.
        line = line.replace('"', "")
    if "," in line or ";" in line:
        line = line.replace(";", " ")
        return (line if _SPACED_NUMBERS.search(line) else line.replace(",", " ")).split()
    return line.split()


def empty_cells_after(line: str) -> int:
    """Count the empty cells at the end of a line, which `split` leaves out."""
    return len(re.findall("[,;]", line[len(line.rstrip(' ",;')) :]))


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def first_ending_in_number(names: Sequence[str], known: Collection[str] = ()) -> int | None:
    """Find a row whose name, such as "cat 0.9", may have swallowed a column too many."""
    suspect = {name for name in set(names).difference(known) if " " in name and is_number(name.rpartition(" ")[2])}
    return next(row for row, name in enumerate(names) if name in suspect) if suspect else None


def class_key(name: str) -> Key:
    """Take "3", "3.0" and "3.0e+00" for the class number 3, and anything else for a name."""
    whole = _WHOLE.fullmatch(repr(float(name)) if _SCIENTIFIC.fullmatch(name) else name)
    return int(whole[1]) if whole else name


def class_keys(names: Sequence[str]) -> Keys:
    keys = {name: class_key(name) for name in set(names)}
    return Keys.of([keys[name] for name in names])


def as_numbers(keys: Keys, *, stems: bool = False) -> Keys:
    """Take "7" and "7.0" for the number 7. Among `stems`, "007" stays as it is."""
    words = map(str, keys.values)
    distinct = Keys.of([word if stems and re.match(r"0\d", word) else class_key(word) for word in words])
    same = len(distinct.values) == len(keys.values)
    return Keys(distinct.values, keys.index if same else distinct.index[keys.index])


def to_floats(cells: Sequence[str], where: Where) -> Floats:
    """Read numbers. A comma is a decimal comma only if no number has a point, as it may otherwise mark thousands."""
    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        pass
    has_point = any("." in cell for cell in cells)
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            values[index] = float(cell if has_point else cell.replace(",", "."))
        except ValueError:
            mixed = "Write every number with the same decimal mark, and without a thousands separator."
            advice = mixed if "," in cell else "Correct the value, or remove the record."
            raise InputError(f"{where(index)}: {excerpt(cell)} is not a number. {advice}") from None
    return values
