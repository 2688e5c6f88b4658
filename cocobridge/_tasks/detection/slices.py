"""What detections can be sliced by, beside the fields of every task: properties of shapes, and further attributes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import OptionError
from cocobridge._core.slices import PATTERN, Field, field_of, image_field, spelt_as_in
from cocobridge._engine.matching import Matcher

_NEAR_EDGE = 0.01
"""The distance that counts as near the edge, as a fraction of the image's width or height."""
_ELONGATED = 1.5


def _aspect(rows: GroundTruth | Detections, _: GroundTruth) -> Ints:
    width, height = rows.boxes_xywh[:, 2:].T
    return np.select([height > _ELONGATED * width, width > _ELONGATED * height], [0, 2], 1)


def _edge(rows: GroundTruth | Detections, gt: GroundTruth) -> Ints:
    frame: Floats = gt.images.sizes_wh[rows.image]
    corner, size = np.hsplit(rows.boxes_xywh, 2)
    near = (np.minimum(corner, frame - corner - size) <= _NEAR_EDGE * frame).any(axis=1)
    return np.where((frame > 0).all(axis=1), ~near, 2)


_OF_SHAPES: dict[str, tuple[Sequence[str | None], Callable[[GroundTruth | Detections, GroundTruth], Ints]]] = {
    "aspect": (("tall", "square", "wide"), _aspect),
    "edge": (("near", "inside", None), _edge),
}
_OF_IMAGES: dict[str, Callable[[GroundTruth], Sequence[Any]]] = {
    "crowding": lambda gt: np.bincount(gt.image[~gt.crowd], minlength=len(gt.images)).tolist(),
    "width": lambda gt: [each or None for each in gt.images.sizes_wh[:, 0].tolist()],
    "height": lambda gt: [each or None for each in gt.images.sizes_wh[:, 1].tolist()],
}
_BUILT_IN = ("class", "size", *_OF_SHAPES, *_OF_IMAGES, "area")
_IN_PIXELS = ("size", "aspect", "area", "width", "height")


def usual_fields(gt: GroundTruth) -> list[str]:
    """List the built-in fields that are sliced automatically, as far as this ground truth has them."""
    usual = ("size", "aspect", "edge", "crowding")
    return [name for name in usual if name not in _IN_PIXELS or not gt.images.in_fractions]


def attribute_names(gt: GroundTruth, *, with_rare: bool = False) -> dict[str, tuple[str, str]]:
    """Map each attribute's name to its owner and its own name. One whose name is taken is `owner.name`."""
    names: dict[str, tuple[str, str]] = {}
    for owner, holder in (("image", gt.images), ("object", gt), ("class", gt.classes)):
        for name in (*holder.attributes, *(holder.attributes.rare_names if with_rare else ())):
            names[f"{owner}.{name}" if name in names else name] = (owner, name)
    return names


def field_named(name: str, matcher: Matcher, sides: Sequence[float]) -> Field:
    """Look up a field. The data set's attributes take priority over built-in fields. `sides` separate the sizes."""
    gt, detections = matcher.gt, matcher.detections
    # The objects' attributes take far longer to read.
    if name.startswith(PATTERN) or (name != "class" and name in gt.images.attributes):
        return image_field(name, gt.images, gt.source)
    attributes = attribute_names(gt)
    if name not in attributes and name not in _BUILT_IN:
        attributes = attribute_names(gt, with_rare=True) | attributes
    name = spelt_as_in(name, known := [*attributes, *_BUILT_IN])
    if name == "class":
        return Field(name, False, gt.classes.names, gt.label, detections.label)
    owner, own = attributes.get(name, (None, name))
    if owner == "class":
        of_classes = field_of(name, gt.classes.attributes[own].tolist())
        return Field(name, False, of_classes.values, of_classes.slots[gt.label], of_classes.slots[detections.label])
    if owner == "object":
        return field_of(name, gt.attributes[own].tolist(), of_images=False)
    if owner == "image":
        return image_field(name, gt.images, gt.source)
    if name in _IN_PIXELS and gt.images.in_fractions:
        raise OptionError(
            f"The boxes of {gt.source} have relative coordinates and the image sizes are unknown, so they have no "
            f"{name}. Pass {flag('image_dir')} with the folder of the images.",
            fix={"image_dir": ...},
        )
    if name == "size":
        sizes = [np.searchsorted(np.square(sides), rows.area, side="right") for rows in (gt, detections)]
        return Field(name, False, ("small", "medium", "large"), sizes[0], sizes[1])
    if name in _OF_SHAPES:
        values, measure = _OF_SHAPES[name]
        return Field(name, False, values, measure(gt, gt), measure(detections, gt))
    if name in _OF_IMAGES:
        return field_of(name, _OF_IMAGES[name](gt))
    if name == "area":
        slots = np.arange(len(gt) + len(detections))
        return Field(name, False, np.append(gt.area, detections.area).tolist(), slots[: len(gt)], slots[len(gt) :])
    return image_field(name, gt.images, gt.source, known)
