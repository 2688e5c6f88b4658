"""Figures in print: Ultralytics' table, pycocotools' summary, and the logs of Detectron2 and MMDetection."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cocobridge._benchmarks import BENCHMARKS
from cocobridge._benchmarks.dota import Dota
from cocobridge._detection.diff.reported.keyed import read_keyed
from cocobridge._detection.diff.reported.report import Figure, Reported, Slot, fraction
from cocobridge._engine.geometry import AP_NAMES, Geometry
from cocobridge._model.options import SHAPES

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TASK = re.compile(rf"(?:annotation type \*|Evaluating |results for |Per-category |Task: )({'|'.join(SHAPES)})\b")
_KEYED = re.compile(r"(?:mAP|[_/]AP): |\bAP: ?[\d.]+, MR:")
_KEY_AND_VALUE = re.compile(r"(\S+/m?AP@0\.5IOU\S*),([\d.e-]+)\s*")
_SUMMARY = re.compile(
    r"\((A[PR])\) *@\[ *IoU=(0\.\d+)(:0\.95)? *\| *area= *(\w+) *\| *maxDets= *(-?\d{1,9}) *"
    r"(?:catIds= *(\w+))?\] *= *(\S+)"
)
_LVIS_LINES = 16
_MMDET_COLUMNS = {"mAP": "AP", "mAP_50": "AP50", "mAP_75": "AP75"}
_YOLO_COLUMNS = ("precision", "recall", "AP50", "AP")


class _Printed(NamedTuple):
    """One figure, and the kind of line that it stood in."""

    kind: str
    slot: Slot
    figure: Figure | None
    cap: int | None = None


def read_log(text: str, geometry: Geometry, names: Sequence[str]) -> list[Reported]:
    """Return every evaluation with this geometry in the text, in order."""
    lines = _COLOUR.sub("", text).splitlines()
    reports = _ultralytics_tables(lines, geometry)
    if reports is None:
        framework = _framework(text)
        found = _dota_lines(lines, geometry) if framework == Dota.name else _scan(lines, geometry, names)
        reports = _gather(found, framework)
    return [report for report in reports if report.figures]


def _ultralytics_tables(lines: list[str], geometry: Geometry) -> list[Reported] | None:
    """A row is a name, two counts, and four figures for boxes and perhaps four for masks or poses."""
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
                reports[-1].figures[metric, None if name == "all" else name] = Figure(value, rounding)
            break
    return reports or None


def _dota_lines(lines: list[str], geometry: Geometry) -> Iterator[_Printed]:
    """The devkit prints each class's name and then its AP, and the server all classes on one line."""
    if geometry.name not in Dota.iou_types:
        return
    name = None
    for line in lines:
        key, _, value = (part.strip() for part in line.partition(":"))
        if key == "classname":
            name = value
        elif key.lower() == "map" or (key == "ap" and name):
            yield _Printed("dota", ("AP50", name if key == "ap" else None), _figure(value))
        elif key == "ap of each class":
            for each, _, number in (pair.rpartition(":") for pair in value.split(",")):
                yield _Printed("dota", ("AP50", each.strip()), _figure(number.strip()))


def _framework(text: str) -> str:
    for kind in reversed(BENCHMARKS):
        if (pattern := kind.report_format.log_pattern) and re.search(pattern, text):
            return kind().family
    return BENCHMARKS[0].name


def _scan(lines: list[str], geometry: Geometry, names: Sequence[str]) -> Iterator[_Printed]:
    task: str = geometry.logged_as
    header: list[str] = []
    for number, line in enumerate(lines):
        # Detectron2 names the task only after LVIS's summary.
        ahead = lines[number : number + _LVIS_LINES] if "max detections per image" in line else [line]
        if match := _TASK.search("\n".join(ahead)):
            task = match[1]
        if match := re.search(rf"{geometry.name}_mAP_copypaste: ((?:\S+ ){{5}}\S+)\s*$", line):
            yield from _row("copypaste", AP_NAMES, match[1].split())
        elif pairs := _pairs(line):
            for report in read_keyed(pairs, geometry, names):
                yield from (_Printed("keys", slot, figure) for slot, figure in report.figures.items())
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
        return  # Recall at one IoU, which a name for a cap would hide.
    yield _Printed("summary", (metric, None), _figure(value), max(int(cap), 0))


def _table_row(header: list[str], cells: list[str], kind: str) -> Iterator[_Printed]:
    if header[:1] == ["AP"]:
        yield from _row(kind, header, cells, scale=100)
    elif header[1:2] == ["AP"]:
        for name, value in zip(cells[::2], cells[1::2], strict=False):
            if name:
                yield _Printed(kind, ("AP", name), _figure(value, 100))
    else:
        for column, value in zip(header, cells, strict=True):
            if column in _MMDET_COLUMNS:
                yield _Printed(kind, (_MMDET_COLUMNS[column], cells[0]), _figure(value))


def _row(kind: str, metrics: Sequence[str], words: list[str], scale: int = 1) -> Iterator[_Printed]:
    return (_Printed(kind, (metric, None), _figure(word, scale)) for metric, word in zip(metrics, words, strict=True))


def _figure(word: str, scale: int = 1) -> Figure | None:
    value, places = fraction(word), min(len(word.partition(".")[2]), 20)
    return None if value is None else Figure(value / scale, 0.5 * min(10.0**-places / scale, 1e-3))


def _gather(found: Iterator[_Printed], framework: str) -> list[Reported]:
    """An evaluation ends where a figure comes again in the same kind of line. Of its copies, the finest is kept."""
    reports = [Reported(framework)]
    seen: set[tuple[str, Slot]] = set()
    for kind, slot, figure, cap in found:
        if (kind, slot) in seen and (figure or slot[1] is None):
            reports.append(Reported(framework))
            seen.clear()
        seen.add((kind, slot))
        report = reports[-1]
        if figure and (slot not in report.figures or figure.rounding < report.figures[slot].rounding):
            report.figures[slot] = figure
        if cap and slot[0] == "AP":
            report.headline_max_dets = cap
        elif cap and slot[0] == "AP50":
            report.max_dets = cap
    return reports
