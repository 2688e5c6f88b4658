"""Greedy assignment of detections to objects, for every size range and IoU threshold at once.

A *lane* is one size range at one threshold. Each lane is a bit, so that one integer operation serves 64 of them.
"""

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run
from cocobridge._engine.pairs import Pairs

Lanes = NDArray[np.uint64]


def assign(pairs: Pairs, thresholds: Floats, countable: Bools, reusable: Bools) -> Bools:
    """Return, by size range, threshold and pair, whether the pair is a match.

    `pairs` are by position, each detection's favourite object first. `countable` is by size range and object.
    A `reusable` object takes any number of detections.
    """
    size_of, threshold_of = np.divmod(np.arange(len(countable) * len(thresholds)), len(thresholds))
    detection = np.cumsum(first_of_run(pairs.position)) - 1
    levels = np.sort(thresholds)
    level = np.searchsorted(levels, pairs.iou, side="right")
    matched = np.empty((len(size_of), len(detection)), dtype=bool)
    for start in range(0, len(size_of), 64):
        word = slice(start, start + 64)
        reached = _pack(thresholds[threshold_of[word], None] <= np.append(-np.inf, levels))[level]
        counts = _pack(countable[size_of[word]])[pairs.object]
        # A detection prefers any countable object to any ignored one, so the ignored only get what is left.
        busy = np.zeros(len(detection), dtype=np.uint64)
        won = _greedy(detection, pairs.object, reached & counts, reusable, busy)
        won |= _greedy(detection, pairs.object, reached & ~counts & ~busy[detection], reusable, busy)
        _unpack(won, out=matched[word])
    return matched.reshape(len(countable), len(thresholds), len(detection))


def _greedy(detection: Ints, objects: Ints, wanted: Lanes, reusable: Bools, busy: Lanes) -> Lanes:
    """Give each pair, in order, the wanted lanes in which both sides are free, and mark them in `busy`.

    A pair depends only on earlier pairs that share its detection or its object. Each round settles all the pairs that
    have none of those left, so the number of rounds is the longest chain of rivals, however many detections there are.
    """
    won = np.zeros_like(wanted)
    taken = np.zeros(len(reusable), dtype=np.uint64)
    earliest = np.empty(len(reusable), dtype=np.int64)
    pending = np.flatnonzero(wanted != 0)
    lanes = wanted[pending]
    while len(pending):
        who, what = detection[pending], objects[pending]
        earliest[what] = len(wanted)
        np.minimum.at(earliest, what, pending)
        ready = np.flatnonzero(first_of_run(who) & ((earliest[what] == pending) | reusable[what]))
        settled = lanes[ready]
        won[pending[ready]] = settled
        busy[who[ready]] |= settled
        taken[what[ready]] |= settled * ~reusable[what[ready]]
        lanes &= ~(busy[who] | taken[what])
        left = np.flatnonzero(lanes != 0)
        pending, lanes = pending[left], lanes[left]
    return won


def _pack(flags: Bools) -> Lanes:
    """Turn up to 64 rows of flags into one integer a column."""
    words = np.zeros(flags.shape[1], dtype=np.uint64)
    for bit, row in enumerate(flags):
        words |= row * np.uint64(1 << bit)
    return words


def _unpack(words: Lanes, out: Bools) -> None:
    octets = np.ascontiguousarray(words.astype("<u8").view(np.uint8).reshape(-1, 8).T)
    for bit, row in enumerate(out):
        np.not_equal(octets[bit // 8] & (1 << bit % 8), 0, out=row)
