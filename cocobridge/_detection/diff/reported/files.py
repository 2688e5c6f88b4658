"""Tell what kind of report a file is, and read its evaluations."""

import csv
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cocobridge._benchmarks.benchmark import Benchmark
from cocobridge._detection.diff.reported.keyed import read_keyed
from cocobridge._detection.diff.reported.logs import read_log
from cocobridge._detection.diff.reported.report import Reported
from cocobridge._engine.geometry import Geometry
from cocobridge._formats.io.source import Source
from cocobridge._geometry import every_geometry
from cocobridge._model.columns import Classes
from cocobridge._model.errors import InputError

_CSV_PLACES = 5


def read_reports(source: Source, geometry: Geometry, classes: Classes, against: Benchmark | None) -> list[Reported]:
    """Return every evaluation with this geometry in a file or a dict, the one to prefer last."""
    if not source.is_file and not isinstance(source.value, Mapping):
        raise InputError(f"{source.name} is not a report. Give the file with the figures, or a dict of them.")
    reports = _read(source, geometry, classes, against)
    if not reports:
        for other in every_geometry():
            if _read(source, other, classes, against):
                finding = f"{source.name} has figures for {other.name}, not for {geometry.name}."
                raise InputError(f"{finding} Pass --iou-type {other.name}.", fix={"iou_type": other.name})
        raise InputError(
            f"{source.name} holds no AP that can be read. Give a framework's metrics file, log or printed table, "
            'or figures from 0 to 1 as in {"AP": 0.441, "AP50": 0.665}.'
        )
    for number, report in enumerate(reports, 1):
        report.label = "" if len(reports) == 1 else report.label or f"evaluation {number} of {len(reports)}"
    return [variant for report in reports for variant in _variants(report, classes)]


def _read(source: Source, geometry: Geometry, classes: Classes, against: Benchmark | None) -> list[Reported]:
    def keyed(records: Any, places: int = 3) -> list[Reported]:
        return [report for each in records for report in read_keyed(each, geometry, classes.names, against, places)]

    if source.path is None:
        return keyed([source.value])
    text = source.text
    return keyed(_json_records(text)) or keyed(_csv_rows(text), _CSV_PLACES) or read_log(text, geometry, classes.names)


def _json_records(text: str) -> list[dict[str, Any]]:
    """Read one object, a list of them, or one a line."""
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
    """A framework that takes class figures in id order and names in the file's may have been told to sort both."""
    meant = {classes.names[label]: classes.names[place] for place, label in enumerate(classes.listed)}
    figures = {(metric, name and meant.get(name, name)): figure for (metric, name), figure in report.figures.items()}
    note = report.benchmarks[0].report_format.wrong_class_names
    if note is None or figures == report.figures:
        return [report]
    return [report, replace(report, figures=figures, notes=(*report.notes, f"{note} They are set right here."))]
