"""Roboflow's COCO export lists the project itself as category 0: a parent of the others, without objects.

It stays among the classes, since models trained on that file number it and stored hashes cover it.
"""

from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Ints
from cocobridge._core.columns import Classes, GroundTruth
from cocobridge._core.findings import Finding


def mark_parent(classes: Classes, label: Ints) -> Classes:
    """Mark category 0 as a parent if it has no objects, and shares its name with a class or is a supercategory."""
    if classes.ids[0] != 0 or len(classes) < 2 or 0 in label:
        return classes
    name = classes.names[0]
    is_parent = name in classes.names[1:] or name in list(classes.attributes.get("supercategory", [None]))[1:]
    return replace(classes, has_parent=is_parent)


def without_parent(gt: GroundTruth) -> tuple[GroundTruth, list[Finding]]:
    """Remove the parent category for formats without category ids, as Roboflow's own exports do."""
    old = gt.classes
    if not old.has_parent:
        return gt, []
    listed = tuple(label - 1 for label in old.listed if label)
    classes = Classes(old.ids[1:], old.names[1:], listed, old.attributes.take(np.arange(1, len(old))))
    message = (
        f"Category 0 of {gt.source}, {old.names[0]!r}, is a parent category without objects, as in Roboflow's exports. "
        f"It was left out, so the classes start with {old.names[1]!r}."
    )
    return replace(gt, classes=classes, label=gt.label - 1), [Finding("parent-category", message)]
