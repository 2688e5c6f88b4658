"""The small lists that options point to: class names, images, sigmas and class maps."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Key
from cocobridge._core.errors import InputError, OptionError, excerpt
from cocobridge._core.options import InputOptions, PathLike, is_path
from cocobridge._io.files.source import Source
from cocobridge._io.files.words import class_key, numbered

_COMMENT = re.compile(r"(#+|//)(\s+\S|[^\W\d_]{2})|[#=-]{3,}$")
"""Matches a comment line. `#` and `#1` are class names, not comments."""
_HEADER = re.compile(
    r"classes|names|labels|categories|((id|index)\W+)?(class|label|category|object)[ _]?(names?|list)"
    r"|(id|index)\W+(name|class|label|category)|.*[^\W\d_]{3}\s*:",
    re.IGNORECASE,
)
"""Matches a first line that is a header and could not be a class name."""
_LABEL_MAP = re.compile(rb"^\s*item\s*:?\s*\{", re.MULTILINE)
_TOKEN = re.compile(r"""#.*|[{}]|(\w+)\s*:\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[-\w]+)""")


def may_be_header(name: str) -> bool:
    """Say whether the first of some class names could also be their title."""
    return re.search(r"^(class|name|label|category)$|\b(classes|names|labels|categories)\b", name.lower()) is not None


def read_names(names: PathLike | Sequence[str] | Mapping[int, str]) -> dict[int, str]:
    """Return class names by number: from a list, a dict, or any of the files that docs/formats.md lists."""
    if not is_path(names):
        return names_in(names, "names")
    if os.fspath(names).lower().endswith((".yaml", ".yml")):
        from cocobridge._io.files.markup import load_yaml

        listed = load_yaml(Source(names))
    elif _LABEL_MAP.search(Source(names).head):
        listed = _label_map(Source(names))
    else:
        listed = _read_list(names, _HEADER)
    if isinstance(listed, dict) and isinstance(listed.get("categories"), list):
        listed = {each.get("id"): each.get("name") for each in listed["categories"] if isinstance(each, dict)}
    if isinstance(listed, dict):
        inner = [listed[key] for key in ("id2label", "names") if isinstance(listed.get(key), list | dict)]
        listed = inner[0] if inner else listed
    return names_in(listed, os.fspath(names))


def _label_map(source: Source) -> dict[str | None, str | None]:
    """Read TensorFlow's `item { id: 1 name: 'cat' }`. Deeper blocks, such as keypoints, have ids of their own."""
    items: list[dict[str, str]] = []
    depth = 0
    for token in _TOKEN.finditer(source.text):
        depth += (token[0] == "{") - (token[0] == "}")
        if depth == 1 and token[0] == "{":
            items.append({})
        elif depth == 1 and token[1]:
            items[-1][token[1]] = re.sub(r"^['\"]|['\"]$|\\(?=['\"])", "", token[2])
    return {item.get("id"): item.get("display_name", item.get("name")) for item in items}


def given_names(options: InputOptions) -> dict[int, str] | None:
    return None if options.names is None else read_names(options.names)


def names_in(listed: Any, place: str) -> dict[int, str]:
    """Check a list of names, a mapping from numbers to names, or the reverse of that (`label2id`)."""
    pairs = list(listed.items()) if isinstance(listed, Mapping) else []
    if isinstance(listed, Iterable) and not isinstance(listed, str | Mapping):
        pairs = list(enumerate(listed))
    if all(isinstance(class_key(str(key)), str) and isinstance(value, int) for key, value in pairs):
        pairs = [(number, name) for name, number in pairs]
    names = {}
    for key, name in pairs:
        number = class_key(str(key))
        if isinstance(number, str) or not isinstance(name, str | int) or number in names:
            raise InputError(
                f"{place}: {excerpt(key)} with {excerpt(name)} is not a unique class number with a name. List the "
                "class names in order, or map each number to its name."
            )
        names[number] = str(name).strip()
    if not names:
        raise InputError(f"{place} holds no class names, only {excerpt(listed)}. List them in order.")
    return names


def read_image_list(images: PathLike | Sequence[Key]) -> list[Key]:
    """Take names or ids, one a line or as a list; or COCO ground truth, for its images' ids as it lists them."""
    listed = _read_list(images)
    if isinstance(listed, Mapping) and isinstance(listed.get("images"), list):
        listed = [image.get("id") if isinstance(image, Mapping) else image for image in listed["images"]]
    return list(Source(listed, flag("image_list")).decode(list[int | str]))


def read_sigmas(sigmas: PathLike | Sequence[float]) -> Floats:
    """Take numbers, the same as text, or a file of that text."""
    given: Any = sigmas
    if is_path(sigmas):
        is_text = isinstance(sigmas, str) and re.fullmatch(r"[-+\d.eE,;\s\[\]]+", sigmas)
        given = re.findall(r"[^,;\s\[\]]+", str(sigmas) if is_text else Source(sigmas).text)
    try:
        values = np.array(given, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if not len(values) or not (np.isfinite(values) & (values > 0)).all():
        raise OptionError(
            f"The sigmas {excerpt(given)} must be positive numbers, one per keypoint, such as 0.05,0.05,0.08."
        )
    return values


def parse_pairs(text: str, option: str) -> dict[str, str]:
    """Split "a=b,c=d"."""
    pairs = [item.rpartition("=") for item in text.split(",") if item.strip()]
    if not pairs or not all(sign for _, sign, _ in pairs):
        raise OptionError(f"{flag(option)} is {text!r}; give name=value pairs separated by commas.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _read_list(value: Any, header: re.Pattern[str] | None = None) -> Any:
    if not is_path(value):
        return value
    source = Source(value)
    if source.is_folder:
        raise InputError(f"{source.name} is a folder. Give a file with one name per line, or a JSON list.")
    if source.head.startswith((b"[", b"{")):
        return source.json
    lines = [line for _, line in numbered(source.text) if not _COMMENT.match(line)]
    return lines[1:] if header and len(lines) > 1 and header.fullmatch(lines[0]) else lines
