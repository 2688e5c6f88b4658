"""Read the overall metrics that a framework reported for a `SampleTask`, and set them beside ours."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from cocobridge._core.errors import InputError, first_few
from cocobridge._core.metric import MetricSet
from cocobridge._io.files.source import Source

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_KEY_AND_VALUE = re.compile(r"(?<!\S)(\S+): +(-?[0-9.]+(?:e-?[0-9]+)?)(?![^\s,])")
_FLOAT32 = 1e-6


class Report(NamedTuple):
    """One evaluation."""

    label: str | None
    """Which one it is, if the file has several."""
    metrics: dict[str, tuple[float, float]]
    """By our name: the value on our scale, and the most that rounding may have moved it."""

    def gaps(self, ours: Mapping[str, float | None], declared: MetricSet, tolerance: float | None) -> dict[str, Any]:
        """Return what the JSON of `diff` says of each reported metric. A count may be off by that share of itself."""
        gaps = {}
        for name, (value, rounding) in self.metrics.items():
            size = 1 if _is_fraction(name, declared) else max(abs(value), 1)
            allowed = rounding + _FLOAT32 if tolerance is None else tolerance * size
            own = ours.get(name)
            value = int(value) if type(own) is int and value.is_integer() else value
            gaps[name] = {"reported": value, "unexplained": None if own is None else value - own, "tolerance": allowed}
        return gaps


def all_fit(gaps: Mapping[str, Any]) -> bool:
    return all(gap["unexplained"] is not None and abs(gap["unexplained"]) <= gap["tolerance"] for gap in gaps.values())


def read_reports(source: Source, keys: Mapping[str, str], declared: MetricSet) -> list[Report]:
    """Return every evaluation in a dict, in JSON or in a log. `keys` has our name for each of the framework's."""
    reports = []
    for record in _records(source):
        values = {keys[key]: value for key, value in _flattened(record) if key in keys}
        if values:
            scale = 100 if any(value > 1 and _is_fraction(name, declared) for name, value in values.items()) else 1
            reports.append(
                {name: _rounded(values[name], scale if _is_fraction(name, declared) else 1) for name in values}
            )
    if not reports:
        raise InputError(
            f"{source.name} has no metric that can be read, such as {first_few(list(keys), 3)}. Give the framework's "
            "log or metrics file, or a dict of the metrics."
        )
    count = len(reports)
    return [Report(f"evaluation {at} of {count}" if count > 1 else None, each) for at, each in enumerate(reports, 1)]


def _records(source: Source) -> Iterator[Any]:
    """Yield JSON's objects, each line of `key: value` pairs, and each line of numbers under a line of as many names."""
    if not source.is_file:
        yield source.value
        return
    with suppress(ValueError, RecursionError):
        whole = json.loads(source.text)
        yield from whole if isinstance(whole, list) else [whole]
        return
    for above, line in pairwise(["", *_COLOUR.sub("", source.text).splitlines()]):
        if line.lstrip().startswith("{"):
            with suppress(ValueError, RecursionError):
                yield json.loads(line)
        elif pairs := _KEY_AND_VALUE.findall(line) if "copypaste: " not in line else None:
            yield dict(pairs)
        else:
            names, cells = (re.findall(r"[^\s,]+", each.rpartition("copypaste: ")[2]) for each in (above, line))
            if len(names) == len(cells):
                yield dict(zip(names, cells, strict=True))


def _flattened(record: Any, depth: int = 6) -> Iterator[tuple[str, Decimal]]:
    """Yield the finite numbers, each under its key without the prefix, which users may set."""
    for key, value in record.items() if isinstance(record, Mapping) and depth else ():
        if isinstance(value, Mapping):
            yield from _flattened(value, depth - 1)
            continue
        with suppress(TypeError, ValueError, ArithmeticError, RuntimeError):
            if math.isfinite(float(value)):
                yield str(key).rpartition("/")[2], Decimal(value if isinstance(value, str) else repr(float(value)))


def _rounded(value: Decimal, scale: int) -> tuple[float, float]:
    """A value may have lost its last zeros, so it is taken to have three decimals at least."""
    return float(value) / scale, 0.5 * min(10.0 ** min(int(value.as_tuple().exponent), 0) / scale, 1e-3)


def _is_fraction(name: str, declared: MetricSet) -> bool:
    return (metric := declared.named(name)) is not None and metric.bounds[1] == 1
