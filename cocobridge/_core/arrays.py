"""Array types, and the few index tricks that the whole package leans on."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core import compiled

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_SORT_BATCH = 2**10


def stable_order(keys: Ints, cuts: Ints | None = None) -> Ints:
    """Return the stable argsort of non-negative integers.

    With its position packed under each key, a plain sort does the job several times faster than `argsort`.
    `cuts` are places that no key has to cross, and NumPy sorts the parts between them faster than the whole.
    """
    if (keys[1:] >= keys[:-1]).all():
        return np.arange(len(keys))
    shift = len(keys).bit_length()
    used = int(np.bitwise_or.reduce(keys))
    if used < 0 or used.bit_length() + shift > 63:
        return np.argsort(keys, kind="stable")
    packed = np.left_shift(keys, shift, dtype=np.int64)
    packed |= np.arange(len(keys))
    if compiled.is_built and len(keys) > _SORT_BATCH:
        compiled.sorting.radix_sort(packed, shift, used.bit_length())
    else:
        for part in [packed] if cuts is None else np.split(packed, cuts[first_of_run(cuts // _SORT_BATCH)]):
            part.sort()
    packed &= (1 << shift) - 1
    return packed


def first_of_run(values: Ints) -> Bools:
    """Mark each element that differs from the one before it."""
    first = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return first


def offsets(counts: Ints | Bools) -> Ints:
    """Return the running total before each element, and the grand total last."""
    totals = np.zeros(len(counts) + 1, dtype=np.int64)
    totals[1:] = counts  # `np.cumsum` is several times slower when it has to convert as it goes.
    return np.cumsum(totals, out=totals)


def expand_ranges(starts: Ints, lengths: Ints) -> Ints:
    """Concatenate `arange(start, start + length)` for every range."""
    before = offsets(lengths)
    return np.arange(before[-1]) + np.repeat(starts - before[:-1], lengths)


def batches(sizes: Ints, budget: int) -> Iterator[slice]:
    """Cut consecutive items into slices whose sizes add up to about `budget`."""
    cuts = np.flatnonzero(first_of_run(offsets(sizes)[:-1] // budget)).tolist()
    return (slice(start, stop) for start, stop in pairwise([*cuts, len(sizes)]))


def middle(values: Floats | Ints) -> Any:
    """Return the upper median along the first axis. `np.median` would spend 15 ms on importing `numpy.ma`."""
    return np.sort(values, axis=0)[len(values) // 2]


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """Return each value once, in ascending order. `np.unique` would import `numpy.ma` too."""
    values = np.sort(values)
    return values[first_of_run(values)]


def ratio(part: Any, whole: Any, otherwise: float = np.nan) -> Floats:
    """Divide, with `otherwise` where the whole is 0."""
    quotient = np.full(np.broadcast(part, whole).shape, otherwise, dtype=np.float64)
    np.divide(part, whole, out=quotient, where=np.asarray(whole) > 0)
    return quotient


def keep_freed_memory() -> None:
    """Have glibc reuse the memory of freed arrays, since new pages from the system are slow to fill.

    It does so for blocks up to the largest that it has freed (see M_MMAP_THRESHOLD in mallopt(3)).
    """
    np.empty(2**24, np.uint8)
