"""The extra fields that a file has for its images, classes or objects, which are not used for scoring."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Ints

Objects = NDArray[np.object_]

MOST_COLUMNS = 200
RARE = "\0"
"""The stored column that holds all rare fields, as a dict for each record that has any."""


class Attributes(Mapping[str, Objects]):
    """Columns by name, with None where a record lacks the field. `load` is called to read them on first use.

    If there are very many fields, the rare ones can be looked up by name but are not listed. A column for each of them
    would need memory in proportion to the square of the number of records.
    """

    def __init__(self, load: Callable[[], Mapping[str, Objects]] = dict) -> None:
        self._load = load

    @staticmethod
    def of(records: Iterable[Mapping[str, Any]]) -> "Attributes":
        """Take a mapping per record. Nested fields get dotted names, and lists stay as they are."""
        return Attributes(partial(columns_of, list(records)))

    def take(self, rows: Ints | Bools) -> "Attributes":
        return self if self._load is dict else Attributes(partial(_taken, self, rows))

    @cached_property
    def stored(self) -> Mapping[str, Objects]:
        """The columns, with `RARE` among them. Other `Attributes` are made from these."""
        return self._load()

    @cached_property
    def rare_names(self) -> Collection[str]:
        return dict.fromkeys(name for fields in self.stored.get(RARE, ()) for name in fields or ())

    def __getitem__(self, name: str) -> Objects:
        if name in self.stored or name not in self.rare_names:
            return self.stored[name]
        return np.fromiter((fields and fields.get(name) for fields in self.stored[RARE]), object)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.stored if name != RARE)

    def __len__(self) -> int:
        return len(self.stored) - (RARE in self.stored)

    def records(self, count: int, rename: Callable[[str], str] = str) -> list[dict[str, Any]]:
        """Return the fields of each of the `count` records, nested again."""
        names = {name: rename(name) for name in (*self, *self.rare_names)}
        taken, paths = set(names.values()), {}
        for name, new in names.items():
            parts = new.split(".")
            # Another field has the name of one of this field's parents.
            is_a_value = any(".".join(parts[:end]) in taken for end in range(1, len(parts)))
            paths[name] = [new] if is_a_value else parts
        records: list[dict[str, Any]] = [{} for _ in range(count)]
        for name, column in self.stored.items():
            for record, cell in zip(records, column, strict=True):
                for field, value in () if cell is None else cell.items() if name == RARE else [(name, cell)]:
                    _below(record, paths[field][:-1])[paths[field][-1]] = value
        return records


def columns_of(records: list[Mapping[str, Any]], most: int = MOST_COLUMNS) -> dict[str, Objects]:
    """Turn records into columns. If there are more than `most` fields, only the most common get their own column."""
    cells: dict[str, tuple[list[int], list[Any]]] = defaultdict(lambda: ([], []))
    for row, record in enumerate(records):
        for name, value in _flattened(record, ""):
            rows, values = cells[name]
            rows.append(row)
            values.append(value)
    common = set(cells)
    if len(cells) > most:
        counts = Counter({name: len(rows) for name, (rows, _) in cells.items()})
        common = {name for name, count in counts.most_common(most) if count > 1 or len(records) == 1}
    columns: dict[str, Objects] = defaultdict(lambda: np.full(len(records), None, dtype=object))
    for name, (rows, values) in cells.items():
        if name in common:
            columns[name][rows] = np.fromiter(values, object, len(values))
            continue
        rare = columns[RARE]
        for row, value in zip(rows, values, strict=True):
            rare[row] = rare[row] or {}
            rare[row][name] = value
    return dict(columns)


def _flattened(record: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield f"{prefix}{name}", value


def _below(record: dict[str, Any], names: list[str]) -> dict[str, Any]:
    for name in names:
        record = record.setdefault(name, {})
    return record


def _taken(attributes: Attributes, rows: Ints | Bools) -> dict[str, Objects]:
    return {name: column[rows] for name, column in attributes.stored.items()}
