"""Figures under a framework's keys: a dict, a JSON object, or a row of a CSV file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from cocobridge._benchmarks import BENCHMARKS
from cocobridge._benchmarks.benchmark import Benchmark
from cocobridge._detection.diff.reported.report import Figure, Reported, Slot, fraction
from cocobridge._engine.geometry import Geometry
from cocobridge._geometry import every_geometry
from cocobridge._model.options import SHAPES

_LIKE_A_METRIC = re.compile(r"m?a[pr][-@_ .:\d]*[sml]?", re.IGNORECASE)


def read_keyed(
    record: Mapping[Any, Any],
    geometry: Geometry,
    names: Sequence[str],
    against: Benchmark | None = None,
    places: int = 3,
) -> list[Reported]:
    """Return a report per data set in the record. Figures are taken to have `places` decimals, or as many as shown."""
    if "AP" in record and any(str(key).startswith("AP-") for key in record):  # One task of Detectron2's.
        record = {geometry.logged_as: record}
    others = SHAPES.keys() - {geometry.logged_as}
    flat = {path: value for path, value in _flatten(record) if others.isdisjoint(path.split("/")[:-1])}
    benchmark = _recognise(list(flat), against)
    known = _keys(benchmark, geometry, list(flat))
    slots: dict[str, Slot] = {key: (metric, None) for key, metric in known.items()}
    per_class, misleading = benchmark.class_key(geometry), benchmark.report_format.misleading_key
    if per_class and benchmark.report_format.has_class_keys(geometry, list(flat)):
        slots = {_stem(per_class[0]).format(name): (per_class[1], name) for name in names} | slots
    by_data_set: dict[str, dict[Slot, float]] = defaultdict(dict)
    notes: dict[str, None] = {}
    for path, value in flat.items():
        if (key := next((each for each in _endings(path) if each in slots), None)) is not None:
            by_data_set[path.removesuffix(key)][slots[key]] = value
            if misleading and misleading[0] in key and misleading[0] != slots[key][0]:
                notes[misleading[1]] = None
    unread = tuple(path for path in flat if _LIKE_A_METRIC.fullmatch(path) and path not in known)
    when = next((f"{key} {record[key]}" for key in ("epoch", "iteration", "step") if key in record), "")
    return [
        Reported(
            benchmark.family,
            _figures(values, benchmark.scale, places),
            label=f"{when} {prefix.rstrip('/') if len(by_data_set) > 1 else ''}".strip(),
            boxes_of_poses=geometry.shape == "boxes" and any(path.endswith("(P)") for path in flat),
            notes=tuple(notes),
            unread=unread,
        )
        for prefix, values in by_data_set.items()
    ]


def _flatten(record: Mapping[Any, Any], prefix: str = "", depth: int = 6) -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            if depth:
                yield from _flatten(value, f"{prefix}{key}/", depth - 1)
        elif (number := fraction(value)) is not None:
            yield prefix + str(key).strip(), number


def _endings(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(max(len(parts) - 6, 0), len(parts))]


def _stem(key: str) -> str:
    """Drop the prefix, which users may set."""
    return key.removeprefix("metrics/").removeprefix("coco/")


def _keys(benchmark: Benchmark, geometry: Geometry, paths: Sequence[str]) -> dict[str, str]:
    if geometry.name not in benchmark.iou_types:
        return {}
    keys = benchmark.report_format.keys(benchmark.keys(geometry), geometry, paths)
    return {_stem(key): metric for key, metric in keys.items()}


def _recognise(paths: Sequence[str], against: Benchmark | None) -> Benchmark:
    """Take the benchmark whose pattern they match, or else the one that knows most of them."""
    endings = {ending for path in paths for ending in _endings(path)}

    def known(benchmark: Benchmark) -> tuple[bool, int]:
        pattern = benchmark.report_format.key_pattern
        marked = pattern is not None and any(re.search(pattern, path) for path in paths)
        return marked, max(len(endings & _keys(benchmark, each, paths).keys()) for each in every_geometry())

    candidates = [kind() for kind in sorted(BENCHMARKS, key=lambda kind: kind.report_format.precedence)]
    return max([against, *candidates] if against else candidates, key=known)


def _figures(values: Mapping[Slot, float], scale: int, places: int) -> dict[Slot, Figure]:
    """The longest figure tells the rounding of all, since the others may have lost zeros."""
    scale = 100 if max(values.values()) > 1 + 1e-6 else scale
    shown = max(-int(Decimal(repr(value)).as_tuple().exponent) for value in values.values())
    rounding = 0.5 * min(10.0**-shown / scale, 10.0**-places)
    return {slot: Figure(value / scale, rounding) for slot, value in values.items()}
