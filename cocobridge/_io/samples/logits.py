"""Take the best class of each pixel from a model's scores, which are far larger than the label map that they give."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._io.live.tensors import is_on_accelerator
from cocobridge._io.samples.maps import check_finite


def by_image(batch: Any) -> Any:
    """Split a batch of scores that is on a GPU, so that it is not copied whole before anything has looked at it."""
    return list(batch) if is_on_accelerator(batch) and batch.ndim == 4 else batch


def best_on_device(item: Any, size_hw: tuple[int, ...]) -> Any:
    """Turn finite scores on a GPU, classes by height by width, into a label map there. Return all else as it is."""
    if not (is_on_accelerator(item) and item.is_floating_point() and item.ndim == 3):
        return item
    are_scores = tuple(item.shape[1:]) == size_hw and min(item.shape) > 1
    return item.argmax(0).int() if are_scores and item.isfinite().all() else item


def best_classes(scores: NDArray[Any], axis: int, where: str) -> NDArray[Any]:
    """Of equal scores, the first class wins."""
    if axis or not scores.flags.c_contiguous:
        check_finite(scores, where)
        return np.asarray(scores.argmax(axis=axis))
    # `argmax` would first transpose all the scores. This reads them once, a class at a time.
    best = np.full(scores.shape[1:], -np.inf, np.result_type(scores, np.float32))
    labels = np.zeros(best.shape, np.min_scalar_type(len(scores)))
    for label, plane in zip(np.arange(len(scores), dtype=labels.dtype), scores, strict=True):
        plane = plane.astype(best.dtype, copy=False)
        if not np.isfinite(plane).all():
            check_finite(scores, where)
        np.maximum(labels, (plane > best) * label, out=labels)
        np.maximum(best, plane, out=best)
    return labels
