"""Read the evaluations in a framework's report.

Metrics stand under the framework's keys, in a dict, JSON or a row of CSV; or they are printed, in Ultralytics' table,
pycocotools' summary, or the logs of Detectron2 and MMDetection.
"""

import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

from cocobridge._core.advice import flag
from cocobridge._core.columns import Classes
from cocobridge._core.errors import InputError
from cocobridge._core.options import SHAPES
from cocobridge._engine.geometry import AP_NAMES, Geometry
from cocobridge._geometry import every_geometry, geometry_named
from cocobridge._io.files.source import Source
from cocobridge._tasks.detection.benchmarks import BENCHMARKS
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.benchmarks.dota import Dota
from cocobridge._tasks.detection.diff.reported.report import MetricKey, Reported, RoundedValue, fraction

_CSV_PLACES = 5
_LIKE_A_METRIC = re.compile(r"m?a[pr][-@_ .:\d]*[sml]?", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_OURS = r"cocobridge(?:_\w+)?"
"""What `integrations` logs its metrics under, beside those of the framework."""
_TASK = re.compile(
    rf"(?:annotation type \*|Evaluating |results for |Per-category |Task: )({'|'.join(SHAPES)}|(?<=Task: ){_OURS})\b"
)
_KEYED = re.compile(r"(?:mAP|[_/]AP): |\bAP: ?[\d.]+, MR:")
_KEY_AND_VALUE = re.compile(r"(\S+/m?AP@0\.5IOU\S*),([\d.e-]+)\s*")
_SUMMARY = re.compile(
    r"\((A[PR])\) *@\[ *IoU=(0\.\d+)(:0\.95)? *\| *area= *(\w+) *\| *maxDets= *(-?\d{1,9}) *"
    r"(?:catIds= *(\w+))?\] *= *(\S+)"
)
_LVIS_LINES = 16
_MMDET_COLUMNS = {"mAP": "AP", "mAP_50": "AP50", "mAP_75": "AP75"}
_YOLO_COLUMNS = ("precision", "recall", "AP50", "AP")


def read_reports(source: Source, geometry: Geometry, classes: Classes, against: Benchmark | None) -> list[Reported]:
    """Return every evaluation with this geometry in a file or a dict, the one to prefer last."""
    if not source.is_file and not isinstance(source.value, Mapping):
        raise InputError(f"{source.name} is not a report. Give the file with the metrics, or a dict of them.")
    reports = _read(source, geometry, classes, against)
    if not reports:
        for other in every_geometry():
            if _read(source, other, classes, against):
                finding = f"{source.name} has metrics for {other.name}, not for {geometry.name}."
                raise InputError(f"{finding} Pass {flag(iou_type=other.name)}.", fix={"iou_type": other.name})
        raise InputError(
            f"{source.name} holds no AP that can be read. Give a framework's metrics file, log or printed table, "
            'or metrics from 0 to 1 as in {"AP": 0.441, "AP50": 0.665}.'
        )
    for number, report in enumerate(reports, 1):
        report.label = "" if len(reports) == 1 else report.label or f"evaluation {number} of {len(reports)}"
    return [variant for report in reports for variant in _variants(report, classes)]


def framework_of(source: Source, geometry: Geometry) -> Benchmark | None:
    """Return the framework that made a report, but only if the report explicitly names this geometry."""
    if not source.is_file and not isinstance(source.value, Mapping):
        return None
    own, of_boxes = (_read(source, each, Classes.unnamed(0), None) for each in (geometry, geometry_named("bbox")))
    return own[-1].benchmarks[0] if _values_in(own) - _values_in(of_boxes) else None


def _values_in(reports: Sequence[Reported]) -> set[tuple[MetricKey, float]]:
    """A key that names no geometry, such as "AP50", is read for each of them and gives the same value."""
    return {(key, rounded.value) for report in reports for key, rounded in report.metrics.items()}


def _read(source: Source, geometry: Geometry, classes: Classes, against: Benchmark | None) -> list[Reported]:
    def keyed(records: Any, places: int = 3) -> list[Reported]:
        return [report for each in records for report in read_keyed(each, geometry, classes.names, against, places)]

    if source.path is None:
        return keyed([source.value])
    text = source.text
    return keyed(_json_records(text)) or keyed(_csv_rows(text), _CSV_PLACES) or read_log(text, geometry, classes.names)


def _json_records(text: str) -> list[dict[str, Any]]:
    """Read one JSON object, a list of objects, or one object per line."""
    with suppress(ValueError, RecursionError):
        whole = json.loads(text)
        return [each for each in (whole if isinstance(whole, list) else [whole]) if isinstance(each, dict)]
    records = []
    for line in text.splitlines():
        if line.lstrip().startswith("{"):
            with suppress(ValueError, RecursionError):
                records.append(json.loads(line))
    return records


def _csv_rows(text: str) -> Iterator[dict[str, str]]:
    lines = text.splitlines()
    start = next((number for number, line in enumerate(lines) if "metrics/mAP50" in line), None)
    if start is not None:
        separator = max(",;\t", key=lines[start].count)
        with suppress(csv.Error):
            header, *rows = csv.reader(lines[start:], delimiter=separator)
            for row in rows:
                yield {key.strip(): cell.strip().replace(",", ".") for key, cell in zip(header, row, strict=False)}


def _variants(report: Reported, classes: Classes) -> list[Reported]:
    """Return the report, and a corrected copy if the framework may have mixed up the class names."""
    meant = {classes.names[label]: classes.names[place] for place, label in enumerate(classes.listed)}
    metrics = {(metric, name and meant.get(name, name)): rounded for (metric, name), rounded in report.metrics.items()}
    note = report.benchmarks[0].report_format.wrong_class_names
    if note is None or metrics == report.metrics:
        return [report]
    return [report, replace(report, metrics=metrics, notes=(*report.notes, f"{note} They are corrected here."))]


def read_keyed(
    record: Mapping[Any, Any],
    geometry: Geometry,
    names: Sequence[str],
    against: Benchmark | None = None,
    places: int = 3,
) -> list[Reported]:
    """Return a report per data set in the record. Metrics are taken to have `places` decimals, or as many as shown."""
    record = {key: value for key, value in record.items() if not re.match(rf"{_OURS}(?:/|$)", str(key).strip())}
    if "AP" in record and any(str(key).startswith("AP-") for key in record):  # One task of Detectron2's.
        record = {geometry.logged_as: record}
    others = SHAPES.keys() - {geometry.logged_as}
    flat = {path: value for path, value in _flatten(record) if others.isdisjoint(path.split("/")[:-1])}
    benchmark = _recognise(list(flat), against)
    known = _keys(benchmark, geometry, list(flat))
    slots: dict[str, MetricKey] = {key: (metric, None) for key, metric in known.items()}
    per_class, misleading = benchmark.class_key(geometry), benchmark.report_format.misleading_key
    if per_class and benchmark.report_format.has_class_keys(geometry, list(flat)):
        slots = {_stem(per_class[0]).format(name): (per_class[1], name) for name in names} | slots
    by_data_set: dict[str, dict[MetricKey, float]] = defaultdict(dict)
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
            _with_rounding(values, benchmark.scale, places),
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
    """Recognise the benchmark by the pattern of the keys, or else by which benchmark knows the most of them."""
    endings = {ending for path in paths for ending in _endings(path)}

    def known(benchmark: Benchmark) -> tuple[bool, int]:
        pattern = benchmark.report_format.key_pattern
        marked = pattern is not None and any(re.search(pattern, path) for path in paths)
        return marked, max(len(endings & _keys(benchmark, each, paths).keys()) for each in every_geometry())

    candidates = [kind() for kind in sorted(BENCHMARKS, key=lambda kind: kind.report_format.precedence)]
    return max([against, *candidates] if against else candidates, key=known)


def _with_rounding(values: Mapping[MetricKey, float], scale: int, places: int) -> dict[MetricKey, RoundedValue]:
    """Attach the possible rounding error. It is taken from the longest value, since others may have lost zeros."""
    scale = 100 if max(values.values()) > 1 + 1e-6 else scale
    shown = max(-int(Decimal(repr(value)).as_tuple().exponent) for value in values.values())
    rounding = 0.5 * min(10.0**-shown / scale, 10.0**-places)
    return {slot: RoundedValue(value / scale, rounding) for slot, value in values.items()}


class _Printed(NamedTuple):
    """One metric, and the kind of line that it stood in."""

    kind: str
    slot: MetricKey
    rounded: RoundedValue | None
    cap: int | None = None


def read_log(text: str, geometry: Geometry, names: Sequence[str]) -> list[Reported]:
    """Return every evaluation with this geometry in the text, in order."""
    lines = _COLOUR.sub("", text).splitlines()
    reports = _ultralytics_tables(lines, geometry)
    if reports is None:
        framework = _framework(text)
        found = _dota_lines(lines, geometry) if framework == Dota.name else _scan(lines, geometry, names, framework)
        reports = _gather(found, framework)
    return [report for report in reports if report.metrics]


def _ultralytics_tables(lines: list[str], geometry: Geometry) -> list[Reported] | None:
    """Read Ultralytics' tables. A row is a name, two counts, four box metrics, and optionally four more metrics."""
    reports: list[Reported] = []
    second = geometry.name
    for line in lines:
        if "Instances" in line and "mAP50" in line:
            second = "segm" if "Mask(" in line else "keypoints" if "Pose(" in line else "bbox"
        words = line.split()
        for width in (10, 6):
            name, row = " ".join(words[:-width]), words[-width:]
            values = [value for word in row[2:] if (value := fraction(word)) is not None and value <= 1]
            if not (name and len(values) == width - 2 and row[0].isdecimal() and row[1].isdecimal()):
                continue
            if name == "all":
                of_poses = width == 10 and second == "keypoints" and geometry.shape == "boxes"
                reports.append(
                    Reported("ultralytics", images=int(row[0]), objects=int(row[1]), boxes_of_poses=of_poses)
                )
            wanted = values[:4] if geometry.logged_as == "bbox" else values[4:] if second == geometry.name else []
            for metric, value in zip(_YOLO_COLUMNS, wanted if reports else [], strict=False):
                digit = math.floor(math.log10(value)) - 2 if value else -9  # The third significant one.
                rounding = 0.5 * 10.0 ** min(digit, -3)
                reports[-1].metrics[metric, None if name == "all" else name] = RoundedValue(value, rounding)
            break
    return reports or None


def _dota_lines(lines: list[str], geometry: Geometry) -> Iterator[_Printed]:
    """Read DOTA's output. The devkit prints a class's name and then its AP, and the server prints one line."""
    if geometry.name not in Dota.iou_types:
        return
    name = None
    for line in lines:
        key, _, value = (part.strip() for part in line.partition(":"))
        if key == "classname":
            name = value
        elif key.lower() == "map" or (key == "ap" and name):
            yield _Printed("dota", ("AP50", name if key == "ap" else None), _printed_value(value))
        elif key == "ap of each class":
            for each, _, number in (pair.rpartition(":") for pair in value.split(",")):
                yield _Printed("dota", ("AP50", each.strip()), _printed_value(number.strip()))


def _framework(text: str) -> str:
    for kind in reversed(BENCHMARKS):
        if (pattern := kind.report_format.log_pattern) and re.search(pattern, text):
            return kind().family
    return BENCHMARKS[0].name


def _scan(lines: list[str], geometry: Geometry, names: Sequence[str], framework: str) -> Iterator[_Printed]:
    task: str = geometry.logged_as
    header: list[str] = []
    benchmark = Reported(framework).benchmarks[0]
    for number, line in enumerate(lines):
        # Detectron2 names the task only after LVIS's summary.
        ahead = lines[number : number + _LVIS_LINES] if "max detections per image" in line else [line]
        if match := _TASK.search("\n".join(ahead)):
            task = match[1]
        if match := re.search(rf"{geometry.name}_mAP_copypaste: ((?:\S+ ){{5}}\S+)\s*$", line):
            yield from _row("copypaste", AP_NAMES, match[1].split())
        elif geometry.name in benchmark.iou_types and (own := benchmark.printed_in(line)):
            yield from (_Printed("own", slot, _printed_value(word)) for slot, word in own.items())
        elif pairs := _pairs(line):
            for report in read_keyed(pairs, geometry, names):
                yield from (_Printed("keys", slot, rounded) for slot, rounded in report.metrics.items())
        elif task != geometry.logged_as:
            continue
        elif match := _SUMMARY.search(line):
            yield from _summary_line(match, geometry)
        elif "copypaste: " in line or line.lstrip().startswith("|"):
            kind, cells = _cells(line)
            if cells and cells[0] in ("AP", "category"):
                header = cells
            elif len(cells) == len(header) and "".join(cells).strip(":-"):
                yield from _table_row(header, cells, kind)


def _cells(line: str) -> tuple[str, list[str]]:
    if "copypaste: " not in line:
        return "table", [cell.strip() for cell in line.split("|")[1:-1]]
    first, *rest = (cell.strip() for cell in line.split(","))
    return "copypaste", [first.rpartition(" ")[2], *rest]


def _pairs(line: str) -> dict[str, str]:
    """Read a line of MMEngine or of CrowdDet, or a row of the Open Images challenge's metrics file."""
    if match := _KEY_AND_VALUE.fullmatch(line):
        return {re.sub(r"/b'(.*)'$", r"/\1", match[1]): match[2]}
    if not _KEYED.search(line):
        return {}
    return dict(pair.rpartition(":")[::2] for pair in re.split(r"  +| - |(?<=\d)(?: (?=\w+/)|, |\.$)", line))


def _summary_line(match: re.Match[str], geometry: Geometry) -> Iterator[_Printed]:
    kind, threshold, span, size, cap, frequency, value = match.groups()
    metric = kind + ("" if span else f"{float(threshold) * 100:.0f}") + ("" if size == "all" else size[0])
    if frequency:
        metric += frequency.replace("all", "")
    elif metric == "AR" and "AR" not in geometry.summary:
        metric += cap
    elif metric in ("AR50", "AR75") and "AR" not in geometry.summary:
        return  # This is recall at one IoU, whose name would clash with recall at that cap.
    yield _Printed("summary", (metric, None), _printed_value(value), max(int(cap), 0))


def _table_row(header: list[str], cells: list[str], kind: str) -> Iterator[_Printed]:
    if header[:1] == ["AP"]:
        yield from _row(kind, header, cells, scale=100)
    elif header[1:2] == ["AP"]:
        for name, value in zip(cells[::2], cells[1::2], strict=False):
            if name:
                yield _Printed(kind, ("AP", name), _printed_value(value, 100))
    else:
        for column, value in zip(header, cells, strict=True):
            if column in _MMDET_COLUMNS:
                yield _Printed(kind, (_MMDET_COLUMNS[column], cells[0]), _printed_value(value))


def _row(kind: str, metrics: Sequence[str], words: list[str], scale: int = 1) -> Iterator[_Printed]:
    return (
        _Printed(kind, (metric, None), _printed_value(word, scale)) for metric, word in zip(metrics, words, strict=True)
    )


def _printed_value(word: str, scale: int = 1) -> RoundedValue | None:
    value, places = fraction(word), min(len(word.partition(".")[2]), 20)
    return None if value is None else RoundedValue(value / scale, 0.5 * min(10.0**-places / scale, 1e-3))


def _gather(found: Iterator[_Printed], framework: str) -> list[Reported]:
    """Group printed metrics into evaluations.

    A new evaluation starts where a metric repeats in the same kind of line. If a metric is printed in several ways, the
    most precise value is kept.
    """
    reports = [Reported(framework)]
    seen: set[tuple[str, MetricKey]] = set()
    for kind, slot, rounded, cap in found:
        if (kind, slot) in seen and (rounded or slot[1] is None):
            reports.append(Reported(framework))
            seen.clear()
        seen.add((kind, slot))
        report = reports[-1]
        if rounded and (slot not in report.metrics or rounded.rounding < report.metrics[slot].rounding):
            report.metrics[slot] = rounded
        if cap and slot[0] == "AP":
            report.headline_max_dets = cap
        elif cap and slot[0] == "AP50":
            report.max_dets = cap
    return reports
