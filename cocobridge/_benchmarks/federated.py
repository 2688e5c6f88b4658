"""Ground truth in which each image was checked for some classes only, as LVIS's and Open Images' is."""

import numpy as np

from cocobridge._engine.ranking import group_of
from cocobridge._engine.scope import Scope, Selection
from cocobridge._model.arrays import Bools
from cocobridge._model.columns import Detections, GroundTruth

ABSENT, PRESENT, NOT_EXHAUSTIVE = "neg_category_ids", "pos_category_ids", "not_exhaustive_category_ids"
"""Attributes of images, each a list of class ids."""


def listed(gt: GroundTruth, attribute: str) -> Bools:
    """Mark, by `group_of`, each class on the images that list it."""
    marked = np.zeros((len(gt.classes), len(gt.images)), dtype=bool)
    labels = {key: label for label, key in enumerate(gt.classes.ids)}
    lists = gt.images.attributes.get(attribute, ())
    cells = [(labels[key], image) for image, ids in enumerate(lists) for key in ids or () if key in labels]
    marked[tuple(np.array(cells, dtype=np.int64).reshape(-1, 2).T)] = True
    return marked.ravel()


def _without_unverified(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    verified = listed(gt, ABSENT) | listed(gt, PRESENT)
    verified[group_of(gt, gt)[~scope.absent]] = True
    return scope._replace(dropped=scope.dropped | ~verified[group_of(detections, gt)])


VERIFIED = Selection(
    "unverified-dropped",
    "A detection counts only if its class is known to be in that image, or known not to be.",
    _without_unverified,
)
