"""Pick values out of a parsed configuration, in which anything may be missing or of another type."""

from pathlib import PureWindowsPath
from typing import Any


def at(tree: Any, path: str) -> Any:
    """Follow keys between dots. None if one is missing."""
    for key in path.split("."):
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def number(tree: Any, path: str) -> Any:
    """Return a number from 0 up, or None. Those of a YAML file come as text."""
    value = at(tree, path)
    try:
        value = float(value) if isinstance(value, str) else value
    except ValueError:
        return None
    return value if type(value) in (int, float) and 0 <= value < 1e15 else None


def text(tree: Any, path: str) -> str | None:
    value = at(tree, path)
    return value if isinstance(value, str) and value not in ("", "null", "~") else None


def last_name(path: str | None) -> str | None:
    """Drop the folders of a path from any system."""
    return PureWindowsPath(path).name if path else None
