"""Tell images that a model was never run on from those on which it found nothing."""

import math

import numpy as np

from cocobridge._core.arrays import Bools, Ints, middle


def leaves_out_too_many(objects: Ints, seen: Bools, counts: Ints) -> bool:
    """Say whether far more images with objects are missing than a model that predicts so much elsewhere leaves empty.

    Each array is by image: its true objects, whether the predictions mention it, and how many predictions it has.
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
