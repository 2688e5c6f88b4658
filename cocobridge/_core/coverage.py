"""Tell images that a model was never run on from those on which it found nothing."""

import math

import numpy as np

from cocobridge._core.arrays import Bools, Ints, middle


def leaves_out_too_many(objects: Ints, seen: Bools, counts: Ints) -> bool:
    """Say whether more images are missing from the predictions than a model with this many predictions would skip.

    Each array has one entry per image: its number of true objects, whether the predictions mention it, and its number
    of predictions. Only images with objects are considered.
    """
    occupied = objects > 0
    missing, predicted = np.count_nonzero(occupied & ~seen), occupied & seen
    if not predicted.any():
        return False
    counts = counts[predicted]
    # The images that are mentioned have at least one prediction each, which says nothing about the model.
    per_object = max(counts.sum() - len(counts), 0) / objects[predicted].sum()
    expected = np.exp(-np.minimum(per_object * objects[occupied], middle(counts) - 1) / 2).sum()
    return bool(missing > 3 + expected + 3 * math.sqrt(expected) and missing >= 0.2 * occupied.sum())
