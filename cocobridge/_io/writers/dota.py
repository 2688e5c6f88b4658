"""DOTA's labels, in `labelTxt/` beside `images/`; and its Task 1 results, a file per class. Numbers are not rounded."""

import re
from pathlib import Path

import numpy as np

from cocobridge._core.columns import Classes, Detections, GroundTruth
from cocobridge._core.errors import InputError, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.shapes.corners import corners
from cocobridge._io.writers import common


def write(export: common.Export, folder: Path) -> list[Finding]:
    gt = export.gt
    names, renamed = common.file_names(export, spaces=False)
    (classes, respelt), points = _class_names(gt.classes), corners(gt).reshape(-1, 8).tolist()
    difficult = gt.difficult | gt.crowd
    (folder / "labelTxt").mkdir(parents=True)
    common.write_lines(folder / "classes.txt", classes)
    for image, objects in common.rows_by_image(gt):
        lines = (f"{common.as_words(points[row])} {classes[gt.label[row]]} {int(difficult[row])}" for row in objects)
        common.write_lines(folder / "labelTxt" / f"{names[image].stem}.txt", lines)
    crowds = common.lost(gt.crowd, "crowds-lost", "DOTA has no crowds, so {} crowds were written as difficult objects.")
    return [*crowds, *respelt, *renamed, *common.copy_pictures(export, names, folder, "images")]


def write_results(gt: GroundTruth, detections: Detections, folder: Path) -> list[Finding]:
    """Write a file for every class, even an empty one, because the devkit fails on a missing file."""
    names, renamed = common.file_names(common.Export(gt, None, "", [None] * len(gt.images)), spaces=False)
    classes, respelt = _class_names(gt.classes)
    table = np.column_stack([detections.score, corners(detections).reshape(-1, 8)])
    folder.mkdir()
    for label, name in enumerate(classes):
        rows = np.flatnonzero(detections.label == label)
        lines = (f"{names[detections.image[row]].stem} {common.as_words(table[row].tolist())}" for row in rows)
        common.write_lines(folder / f"Task1_{name}.txt", lines)
    return [*respelt, *renamed]


def _class_names(classes: Classes) -> tuple[list[str], list[Finding]]:
    """Make each class name one word that is safe in a file name."""
    names = [common.safe_name(re.sub(r"[\s,;]+", "-", name)) for name in classes.names]
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(f"Two of the classes {first_few(names)} would share a name in DOTA's files. Rename one.")
    changed = [f"{old!r} as {new!r}" for old, new in zip(classes.names, names, strict=True) if old != new]
    message = (
        "A class name must be one word in DOTA's files, so these classes were written differently: "
        f"{first_few(changed)}."
    )
    return names, [Finding("classes-renamed", message)] if changed else []
