"""What a source says about its images, classes or objects beyond what is scored."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Ints

Objects = NDArray[np.object_]


class Attributes(Mapping[str, Objects]):
    """Columns by name, with None where a record lacks the field. `load` gives them, and runs on first use."""

    def __init__(self, load: Callable[[], Mapping[str, Objects]] = dict) -> None:
        self._load = load

    @staticmethod
    def of(records: Iterable[Mapping[str, Any]]) -> "Attributes":
        """Take a mapping per record. Nested fields get dotted names, and lists stay as they are."""
        return Attributes(partial(columns_of, list(records)))

    def take(self, rows: Ints | Bools) -> "Attributes":
        return self if self._load is dict else Attributes(partial(_taken, self, rows))

    @cached_property
    def _columns(self) -> Mapping[str, Objects]:
        return self._load()

    def __getitem__(self, name: str) -> Objects:
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def records(self, count: int) -> list[dict[str, Any]]:
        """Return the fields of each of the `count` records, nested again."""
        records: list[dict[str, Any]] = [{} for _ in range(count)]
        for name, column in self.items():
            *parents, last = name.split(".")
            if any(".".join(parents[:end]) in self for end in range(1, len(parents) + 1)):
                parents, last = [], name  # The parent is a value elsewhere.
            for record, value in zip(records, column, strict=True):
                if value is not None:
                    _below(record, parents)[last] = value
        return records


def columns_of(records: list[Mapping[str, Any]]) -> dict[str, Objects]:
    columns: dict[str, Objects] = {}
    for row, record in enumerate(records):
        for name, value in _flattened(record, ""):
            if name not in columns:
                columns[name] = np.full(len(records), None, dtype=object)
            columns[name][row] = value
    return columns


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
    return {name: column[rows] for name, column in attributes.items()}
