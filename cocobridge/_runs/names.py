"""What runs are called, when the user gives only their paths."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from cocobridge._core.options import is_path

_TELLS_NOTHING = re.compile(
    r"(coco_instances_results|instances_predictions|post_process\w+|predictions(_\w+)?|results?|preds|labels)(\..*)?"
    r"|val|test|inference"
)


def run_names(predictions: Sequence[Any]) -> list[str]:
    """Name runs after their files, or after the nearest meaningful folder if a framework chose the file name.

    If that gives two runs the same name, or their folders have the same name, use the parts in which the paths differ.
    """
    paths = [Path(each).absolute() for each in predictions if is_path(each)]
    names = [next((part for part in path.parts[::-1] if not _TELLS_NOTHING.fullmatch(part)), "") for path in paths]
    folders = {path.parent for path in paths}
    alike = len({folder.name for folder in folders}) < len(folders)
    if len(set(names)) < len(predictions) or alike or all(_TELLS_NOTHING.fullmatch(path.name) for path in paths):
        return names_by_path(predictions)
    return names


def names_by_path(predictions: Sequence[Any]) -> list[str]:
    """Name each path by as few as possible of the outermost parts in which it differs. Name other runs by position."""
    paths = [Path(each).absolute() if is_path(each) else None for each in predictions]
    distinct = {path for path in paths if path}
    folders = zip(*(path.parent.parts for path in distinct), strict=False)
    common = len(list(takewhile(lambda parts: len(set(parts)) == 1, folders)))

    def shortest(path: Path) -> str:
        parts = path.parts[common:]
        others = [other.parts[common:] for other in distinct - {path}]
        depth = next((n for n in range(1, len(parts)) if all(parts[:n] != each[:n] for each in others)), len(parts))
        return "/".join(parts[:depth])

    names = [shortest(path) if path else "run" for path in paths]
    if len(names) == 1:
        return names
    return [
        f"{name} {number}" if names.count(name) > 1 or not path else name
        for number, (name, path) in enumerate(zip(names, paths, strict=True), 1)
    ]
