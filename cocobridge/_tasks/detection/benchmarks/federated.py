"""Ground truth in which each image was checked for some classes only, as LVIS's and Open Images' is."""

import numpy as np

from cocobridge._core.arrays import Bools
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._engine.ranking import group_of
from cocobridge._engine.rules import Scope, Selection

ABSENT, PRESENT, NOT_EXHAUSTIVE = "neg_category_ids", "pos_category_ids", "not_exhaustive_category_ids"
"""Attributes of images, each a list of class ids."""


def listed(gt: GroundTruth, *attributes: str) -> Bools:
    """Mark, by `group_of`, each class on the images that list it in any of these attributes."""
    marked = np.zeros(len(gt.classes) * len(gt.images), dtype=bool)
    first = {key: label * len(gt.images) for label, key in enumerate(gt.classes.ids)}
    for attribute in attributes:
        lists = gt.images.attributes.get(attribute, ())
        marked[[first[key] + image for image, ids in enumerate(lists) for key in ids or () if key in first]] = True
    return marked


def _without_unverified(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    verified = listed(gt, ABSENT, PRESENT)
    verified[group_of(gt, gt)[~scope.absent]] = True
    return scope._replace(dropped=scope.dropped | ~verified[group_of(detections, gt)])


VERIFIED = Selection(
    "unverified-dropped",
    "A detection counts only if its class is known to be present in that image, or known to be absent.",
    _without_unverified,
)
