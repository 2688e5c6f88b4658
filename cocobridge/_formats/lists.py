"""The small lists that options point to: class names, images, sigmas and class maps."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cocobridge._formats.source import Source, excerpt
from cocobridge._model.arrays import Floats
from cocobridge._model.columns import Key
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.options import PathLike


def read_names(names: PathLike | Sequence[str] | Mapping[int, str]) -> dict[int, str]:
    """Return class names by number."""
    listed = _read_list(names)
    try:
        return {
            int(number): str(name)
            for number, name in (listed.items() if isinstance(listed, Mapping) else enumerate(listed))
        }
    except (TypeError, ValueError) as error:
        raise InputError(
            f"--names must list class names, or map numbers to them, and not hold {excerpt(listed)}."
        ) from error


def read_image_list(images: PathLike | Sequence[Key]) -> list[Key]:
    return list(Source(_read_list(images)).decode(list[int | str]))


def read_sigmas(sigmas: PathLike | Sequence[float]) -> Floats:
    """Take numbers, the same as text, or a file of that text."""
    given: Any = sigmas
    if isinstance(sigmas, str | os.PathLike):
        text = (
            sigmas if isinstance(sigmas, str) and re.fullmatch(r"[-+\d.eE,;\s\[\]]+", sigmas) else Source(sigmas).text
        )
        given = re.findall(r"[^,;\s\[\]]+", text)
    try:
        values = np.array(given, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if not len(values) or not (np.isfinite(values) & (values > 0)).all():
        raise OptionError(
            f"The sigmas {excerpt(given)} must be positive numbers, one per keypoint, such as 0.05,0.05,0.08."
        )
    return values


def parse_pairs(text: str, flag: str) -> dict[str, str]:
    """Split "a=b,c=d"."""
    pairs = [item.rpartition("=") for item in text.split(",") if item.strip()]
    if not pairs or not all(sign for _, sign, _ in pairs):
        raise OptionError(f"{flag} is {text!r}; give name=value pairs between commas.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _read_list(value: Any) -> Any:
    if not isinstance(value, str | os.PathLike):
        return value
    source = Source(value)
    if source.head.startswith((b"[", b"{")):
        return source.json
    return [line.strip() for line in source.text.splitlines() if line.strip()]
