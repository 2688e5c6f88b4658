"""The fields by which only detections can be sliced, and the search for slices in which a run is weak."""

from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import OptionError
from cocobridge._core.slices import MOST_VALUES, PATTERN, Field, field_of, image_field, partition, spelt_as_in
from cocobridge._core.tables import Table, pick
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import COCO_SIZES
from cocobridge._tasks.detection.evaluation import Evaluation

_NEAR_EDGE = 0.01
"""Of the image's width or height."""
_ELONGATED = 1.5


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
}
_BUILT_IN = ("class", *_OF_SHAPES, *_OF_IMAGES, "area")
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
    # The objects' attributes take far longer to read.
    if name.startswith(PATTERN) or (name != "class" and name in gt.images.attributes):
        return image_field(name, gt.images, gt.source)
    attributes = attribute_names(gt)
    name = spelt_as_in(name, known := [*attributes, *_BUILT_IN])
    if name == "class":
        return Field(name, False, gt.classes.names, gt.label, detections.label)
    owner, own = attributes.get(name, (None, name))
    if owner == "class":
        return Field(name, False, gt.classes.attributes[own].tolist(), gt.label, detections.label)
    if owner == "object":
        return field_of(name, gt.attributes[own].tolist(), of_images=False)
    if owner == "image":
        return image_field(name, gt.images, gt.source)
    if name in _IN_PIXELS and gt.images.in_fractions:
        raise OptionError(
            f"The boxes of {gt.source} are fractions of images whose sizes are unknown, so they have no {name}. Pass "
            f"{flag('image_dir')} with the folder of the images.",
            fix={"image_dir": ...},
        )
    if name in _OF_SHAPES:
        values, measure = _OF_SHAPES[name]
        return Field(name, False, values, measure(gt, gt), measure(detections, gt))
    if name in _OF_IMAGES:
        return field_of(name, _OF_IMAGES[name](gt))
    if name == "area":
        slots = np.arange(len(gt) + len(detections))
        return Field(name, False, np.append(gt.area, detections.area).tolist(), slots[: len(gt)], slots[len(gt) :])
    return image_field(name, gt.images, gt.source, known)


_FALSE_ALARMS = 0.01
"""The chance that any slice is listed, if none is worse than the rest."""
_SMALLEST_GAP = 0.05


def weakest_slices(run: Evaluation) -> Table:
    """Judge slices of images by F1 and slices of objects by recall. Those that lose most objects come first."""
    gt, (objects, tp, fp) = run.gt, counts_by_image(run)
    names = dict.fromkeys([*attribute_names(gt), *usual_fields(gt)])
    cuts = (partition(field_named(name, run.matcher), MOST_VALUES) for name in names)
    slices = [each for cut in cuts if cut and len(cut) > 1 for each in cut]
    limit = NormalDist().inv_cdf(_FALSE_ALARMS / max(len(slices), 1))
    weak: list[dict[str, Any]] = []
    for each in slices:
        if each.field.of_images:
            metric, held, images = "f1", objects * each.rows, each.rows
            whole = np.array([2 * tp, tp + fp + objects], dtype=np.float64)
            part = whole * each.rows
        else:
            held = np.bincount(gt.image[run.verdicts.countable & each.rows], minlength=len(gt.images))
            metric, images = "recall", held > 0
            whole = np.array([tp, objects], dtype=np.float64)
            part = np.array([np.bincount(gt.image[run.found & each.rows], minlength=len(gt.images)), held])
        if held.any() and part[1].sum() < whole[1].sum():
            value, rest = (np.divide(*counts.sum(axis=1)) for counts in (part, whole - part))
            if rest - value >= _SMALLEST_GAP and _standard_score(part, whole) < limit:
                row = {"by": each.field.name, "value": each.value, "metric": metric}
                weak.append(row | {"images": images.sum(), "objects": held.sum(), "figure": value, "rest": rest})
    weak.sort(key=lambda row: row["objects"] * (row["figure"] - row["rest"]))
    words = {name: pick([row[name] for row in weak]) for name in ("by", "value", "metric")}
    return words | {name: np.array([row[name] for row in weak]) for name in ("images", "objects", "figure", "rest")}


def _standard_score(part: Floats, whole: Floats) -> float:
    """Test that the slice's rate is the common one. Both hold each image's numerator and denominator.

    The spread is taken over images, since the objects of one image tend to be found or missed together.
    """
    rate, share = whole[0].sum() / whole[1].sum(), part[1].sum() / whole[1].sum()
    by_image = (part[0] - rate * part[1]) - share * (whole[0] - rate * whole[1])
    return float(by_image.sum() / (np.sqrt(np.square(by_image).sum()) or 1))


def counts_by_image(run: Evaluation) -> tuple[Ints, Ints, Ints]:
    """Count the objects to find, and the true and the false positives at the operating point."""
    gt, verdicts = run.gt, run.verdicts
    rows = gt.image[verdicts.countable], gt.image[run.found], run.predictions.image[run.kept & verdicts.false]
    objects, tp, fp = (np.bincount(each, minlength=len(gt.images)) for each in rows)
    return objects, tp, fp
