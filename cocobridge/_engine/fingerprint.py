"""A hash of ground truth as it is scored. Saved results hold it, so what goes into it must never change."""

import hashlib
from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Floats, stable_order
from cocobridge._core.columns import Classes, GroundTruth
from cocobridge._engine.geometry import Geometry


def fingerprint(gt: GroundTruth, geometry: Geometry) -> str:
    """Hash the ids, the class names, and every property of the objects that can affect a metric with this geometry."""
    gt = gt if (gt.image[1:] >= gt.image[:-1]).all() else gt.take(stable_order(gt.image))
    digest = hashlib.sha256(repr((gt.images.ids, gt.classes.ids)).encode())
    digest.update("\n".join(gt.classes.names).encode(errors="backslashreplace"))
    for part in geometry.hashed(gt):
        digest.update(part if isinstance(part, bytes) else np.ascontiguousarray(part, dtype="<f8").data)
    return digest.hexdigest()


def objects_fingerprint(gt: GroundTruth, geometry: Geometry) -> str:
    """Like `fingerprint`, but without the class names and without the classes that have no objects."""
    used, label = np.unique(gt.label, return_inverse=True)
    classes = replace(Classes.unnamed(len(used)), ids=tuple(gt.classes.ids[each] for each in used))
    return fingerprint(replace(gt, classes=classes, label=label), geometry)


def rows_fingerprint(rows: Floats) -> str:
    """Hash rows of numbers, whatever their order."""
    rows = np.where(np.isnan(rows), -np.inf, rows.round(4)) + 0.0
    return hashlib.sha256(rows[np.lexsort(rows.T)].astype("<f8").tobytes()).hexdigest()


def selection_fingerprint(gt: GroundTruth) -> str:
    """Hash which objects are outside the slice that is scored."""
    assert gt.outside is not None
    return hashlib.sha256(gt.outside[stable_order(gt.image)].tobytes()).hexdigest()
