"""Recognise the files of another task, once reading them has failed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.options import is_path
from cocobridge._io.files.cityscapes_files import holds_maps
from cocobridge._io.files.folders import child, entries, is_file, is_folder
from cocobridge._io.files.image_files import SUFFIXES, image_header
from cocobridge._io.files.source import Source

_MARKS = {
    "panoptic": rb'"segments_info"|^panoptic_dir:',
    "classify": rb'"top5"|\A\W*(?:image|file|filename|path)\W+(?:label|class)\W*?$',
    "points": rb'"point_xy"|\A\W*\w+\W+x\W+y(?:\W+(?:class|label|score|confidence))*\W*?$',
    "semantic": rb"^masks_dir:",
    "depth": rb"^(?:depths_dir|depth_scale):",
    "restore": rb"^(?:target_dir|input_dir):",
    "track": rb"\A\d+ -?\d+ [a-z_]+(?: [-\d.e]+){14,15}\s*$",
    "detect": rb'"bbox(?:_xyxy)?"',
}
TITLES = {
    "detect": "detection",
    "classify": "classification",
    "restore": "restoration",
    "track": "tracking",
    "semantic": "semantic segmentation",
    "panoptic": "panoptic segmentation",
}


@contextmanager
def suggesting_task(asked: str, *inputs: object) -> Iterator[None]:
    """Add the right `--task` to an error, unless the error already has a fix or some input suits the current task."""
    try:
        yield
    except InputError as error:
        if any(value is not ... for value in error.fix.values()) or isinstance(error, OptionError):
            raise
        found = {Path(given): task for given in inputs if is_path(given) and (task := _task_of(Path(given)))}
        if not found or asked in found.values() or len(set(found.values())) > 1:
            raise
        path, task = next(iter(found.items()))
        advice = f"{path} seems to be for {TITLES.get(task, task)}: pass {flag(task=task)}."
        raise InputError(f"{error._text} {advice}", fix={"task": task}) from error


def _task_of(path: Path) -> str | None:
    with suppress(InputError, OSError, ValueError):
        if not is_folder(path):
            return _of_file(path)
        if holds_maps(path, "labelIds"):  # Cityscapes serves several tasks, and its folders of cities are not classes.
            return None
        for beside in (path.with_name(path.name + ".json"), child(path, "data.yaml")):
            if beside and is_file(beside) and (task := _of_file(beside)) not in (None, "detect"):
                return task
        if sidecars := [each for each in entries(path) if each.name.endswith(".meta.json")]:
            stated = re.search(r'"task": "(\w+)"', Source(sidecars[0]).text)
            return stated[1] if stated else None
        inside = entries(child(path, "val", "label_02") or path)
        if inside and inside[0].suffix == ".txt" and _of_file(inside[0]) == "track":
            return "track"
        if any(each.suffix.lower() in (".txt", ".xml", ".json", ".yaml") or each.name == "labels" for each in inside):
            return None
        if files := [each for each in inside if each.suffix.lower() in (*SUFFIXES, ".npy")]:
            return _of_file(files[0]) if files[0].suffix.lower() not in (".jpg", ".jpeg") else None
        classes = [each for each in inside if any(file.suffix.lower() in SUFFIXES for file in entries(each))]
        return "classify" if len(classes) > 1 and not child(path, "images") else None
    return None


def _of_file(path: Path) -> str | None:
    if path.suffix.lower() == ".npy":
        return "depth" if re.search(rb"'<f\d'.*\(\d+, \d+\)", Source(path).head[:128]) else None
    if path.suffix.lower() in SUFFIXES:
        with image_header(path) as image:
            return "semantic" if image.mode in ("L", "P", "1") else "restore" if image.mode[0] == "R" else "depth"
    source = Source(path)
    text = source.data if source.head.startswith(b"{") else source.head  # COCO lists its images first.
    return next((task for task, mark in _MARKS.items() if re.search(mark, text, re.MULTILINE | re.IGNORECASE)), None)
