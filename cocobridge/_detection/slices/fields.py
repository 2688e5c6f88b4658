"""What a data set can be sliced by: built-in properties, the ground truth's attributes, and patterns in file names."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import COCO_SIZES
from cocobridge._formats.raw import Keys
from cocobridge._model.arrays import Floats, Ints
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import OptionError, first_few

PATTERN = "file_name:"
_NEAR_EDGE = 0.01
"""Of the image's width or height."""
_ELONGATED = 1.5


class Field(NamedTuple):
    """Row `i` has the value `values[slots[i]]`, and None where it has none."""

    name: str
    of_images: bool
    values: Sequence[Any]
    slots: Ints
    """By image or by object."""
    detections: Ints | None = None
    """The same by detection, where a detection has the property too."""


def _size(rows: GroundTruth | Detections, _: GroundTruth) -> Ints:
    return np.searchsorted([size.low for size in COCO_SIZES[2:]], rows.area, side="right")


def _aspect(rows: GroundTruth | Detections, _: GroundTruth) -> Ints:
    width, height = rows.boxes_xywh[:, 2:].T
    return np.select([height > _ELONGATED * width, width > _ELONGATED * height], [0, 2], 1)


def _edge(rows: GroundTruth | Detections, gt: GroundTruth) -> Ints:
    frame: Floats = gt.images.sizes_wh[rows.image]
    corner, size = np.hsplit(rows.boxes_xywh, 2)
    near = (np.minimum(corner, frame - corner - size) <= _NEAR_EDGE * frame).any(axis=1)
    return np.where((frame > 0).all(axis=1), ~near, 2)


_OF_SHAPES: dict[str, tuple[Sequence[str | None], Callable[[GroundTruth | Detections, GroundTruth], Ints]]] = {
    "size": (("small", "medium", "large"), _size),
    "aspect": (("tall", "square", "wide"), _aspect),
    "edge": (("near", "inside", None), _edge),
}
_OF_IMAGES: dict[str, Callable[[GroundTruth], Sequence[Any]]] = {
    "crowding": lambda gt: np.bincount(gt.image[~gt.crowd], minlength=len(gt.images)).tolist(),
    "width": lambda gt: [each or None for each in gt.images.sizes_wh[:, 0].tolist()],
    "height": lambda gt: [each or None for each in gt.images.sizes_wh[:, 1].tolist()],
    "file_name": lambda gt: gt.images.file_names,
    "image_id": lambda gt: gt.images.ids,
}
BUILT_IN = ("class", *_OF_SHAPES, *_OF_IMAGES, "area")
_IN_PIXELS = ("size", "aspect", "area", "width", "height")


def usual_fields(gt: GroundTruth) -> list[str]:
    """List the built-in properties that are looked at unasked, as far as this ground truth has them."""
    usual = ("size", "aspect", "edge", "crowding")
    return [name for name in usual if name not in _IN_PIXELS or not gt.images.in_fractions]


def attribute_names(gt: GroundTruth) -> dict[str, tuple[str, str]]:
    """Map each attribute's name to its owner and its own name. One whose name is taken is `owner.name`."""
    names: dict[str, tuple[str, str]] = {}
    for owner, holder in (("image", gt.images), ("object", gt), ("class", gt.classes)):
        for name in holder.attributes:
            names[f"{owner}.{name}" if name in names else name] = (owner, name)
    return names


def field_named(name: str, matcher: Matcher) -> Field:
    """The data set's own attribute comes before a built-in property of the same name."""
    gt, detections = matcher.gt, matcher.detections
    if name.startswith(PATTERN):
        return _of_values(name, True, _captured(name.removeprefix(PATTERN), gt))
    if name != "class" and name in gt.images.attributes:  # The objects' attributes take far longer to read.
        return _of_values(name, True, gt.images.attributes[name].tolist())
    attributes = attribute_names(gt)
    known = [*attributes, *BUILT_IN]
    if name not in known:
        name = next((each for each in known if folded(each) == folded(name)), name)
    if name == "class":
        return Field(name, False, gt.classes.names, gt.label, detections.label)
    owner, own = attributes.get(name, (None, name))
    if owner == "class":
        return Field(name, False, gt.classes.attributes[own].tolist(), gt.label, detections.label)
    if owner is not None:
        return _of_values(name, owner == "image", (gt.images if owner == "image" else gt).attributes[own].tolist())
    if name in _IN_PIXELS and gt.images.in_fractions:
        raise OptionError(
            f"The boxes of {gt.source} are fractions of images whose sizes are unknown, so they have no {name}. "
            "Pass --image-dir with the folder of the images.",
            fix={"image_dir": ...},
        )
    if name in _OF_SHAPES:
        values, measure = _OF_SHAPES[name]
        return Field(name, False, values, measure(gt, gt), measure(detections, gt))
    if name in _OF_IMAGES:
        return _of_values(name, True, _OF_IMAGES[name](gt))
    if name == "area":
        slots = np.arange(len(gt) + len(detections))
        return Field(name, False, np.append(gt.area, detections.area).tolist(), slots[: len(gt)], slots[len(gt) :])
    nearest = get_close_matches(name, known, n=len(known), cutoff=0)
    raise OptionError(
        f"{gt.source} has nothing called {name!r} to slice by. The nearest are {first_few(nearest, 12)}. "
        "To add fields of your own, pass --attributes with a table."
    )


def _of_values(name: str, of_images: bool, column: Sequence[Any]) -> Field:
    """Texts that differ only in letter case or in Unicode's spelling are one value, written as it first is."""
    values = [tuple(map(str, value)) if isinstance(value, list | tuple) else value for value in column]
    spelt: dict[Any, Any] = {}
    keys = Keys.of([spelt.setdefault(folded(each) if isinstance(each, str) else each, each) for each in values])
    return Field(name, of_images, keys.values, keys.index)


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _captured(pattern: str, gt: GroundTruth) -> list[str | None]:
    """Return, for each file name, the pattern's first group or else its whole match."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise OptionError(f"{pattern!r} is not a regular expression: {error}.") from error
    matches = [compiled.search(name) for name in gt.images.file_names]
    if not any(matches):
        raise OptionError(f"{pattern!r} fits no file name of {gt.source}, such as {gt.images.file_names[0]!r}.")
    return [match and match[min(compiled.groups, 1)] for match in matches]
