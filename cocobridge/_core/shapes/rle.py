"""Check, measure and make compressed run-length masks: with the compiled module, or else with NumPy and pycocotools.

The text holds one signed number per run, in groups of five bits, least significant first, each group a character from
"0" on. Bit 6 of a character says that another follows. From the fourth run on, the number is the difference from the
run two places earlier. Runs alternate between background and object, and must add up to the mask's pixels.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as mask_api

from cocobridge._core import compiled
from cocobridge._core.arrays import Ints, batches, first_of_run, keep_freed_memory, offsets

_BATCH_CHARACTERS = 2**18
_LONGEST_NUMBER = 6
_CONTINUING = bytes(range(ord("0") + 32, ord("0") + 64))
_SIGNED = bytes(((character - ord("0") ^ 16) - 16) % 256 for character in range(256))
"""The value of a number's last group, which carries its sign."""


def measure(counts: Sequence[str], pixels: Ints) -> Ints:
    """Return the area of each mask, or -1 where its text is malformed or does not cover exactly its pixels."""
    if compiled.is_built:
        measured = np.empty(len(counts), np.int64)
        compiled.rle.measure(counts, np.ascontiguousarray(pixels, np.int64), measured)
        return measured
    keep_freed_memory()
    lengths = np.fromiter(map(len, counts), np.int64, len(counts))
    parts = list(batches(lengths, _BATCH_CHARACTERS))
    areas = [_measure_batch(counts[part], lengths[part], pixels[part]) for part in parts]
    return np.concatenate([np.empty(0, np.int64), *areas])


def from_pixels(mask: NDArray[Any]) -> str:
    """Encode height by width booleans or integers, of which those above 0 are the object."""
    inside = mask if mask.dtype in (np.bool_, np.uint8) else mask > 0
    if compiled.is_built and not inside.flags.f_contiguous:
        return compiled.rle.encode(np.ascontiguousarray(inside), *inside.shape)
    return str(mask_api.encode(np.asfortranarray(inside.view(np.uint8) > 0).view(np.uint8))["counts"].decode())


def from_edges(edges: Ints, pixels: int) -> str:
    """Encode a mask, given the pixels that differ from the one before them. Before the first is background."""
    if compiled.is_built:
        return compiled.rle.compress(np.ascontiguousarray(edges, np.int64), pixels)
    return from_runs(np.diff(edges, prepend=0, append=pixels).tolist())


def from_runs(runs: list[int]) -> str:
    """Compress run lengths that are known to be sound, keeping any that are empty."""
    # pycocotools writes past its buffer if every number takes six characters. So one more is added, which takes one.
    padded = [*runs, runs[-2] if len(runs) > 2 else 0]
    return str(
        mask_api.frPyObjects({"size": [sum(padded), 1], "counts": padded}, sum(padded), 1)["counts"].decode()[:-1]
    )


def from_polygons(polygons: list[list[float]], height: int, width: int) -> str:
    """Encode the union of polygons that are known to be sound, each of three points or more."""
    if compiled.is_built:
        return compiled.rle.draw(polygons, height, width)
    parts = mask_api.frPyObjects(polygons or [[0.0] * 6], height, width)
    return str((parts[0] if len(parts) == 1 else mask_api.merge(parts))["counts"].decode())


def object_runs(counts: Sequence[str]) -> tuple[Ints, Ints, Ints]:
    """Return the mask, the first pixel and the end of each run of the object. The masks must be sound."""
    decoded = _decode("".join(counts), offsets(np.fromiter(map(len, counts), np.int64, len(counts))))
    assert decoded is not None
    runs, bounds = decoded
    mask = np.repeat(np.arange(len(counts)), np.diff(bounds))
    place = np.arange(len(runs)) - bounds[mask]
    inside = place % 2 == 1
    for chain in (np.flatnonzero(inside), np.flatnonzero(~inside & (place > 0))):
        sums = offsets(runs[chain])
        runs[chain] = sums[1:] - sums[np.arange(len(chain)) - (place[chain] - 1) // 2]
    passed = offsets(runs)
    kept = np.flatnonzero(inside & (runs > 0))
    mask = mask[kept]
    starts, stops = passed[kept] - passed[bounds[mask]], passed[kept + 1] - passed[bounds[mask]]
    opens = first_of_run(mask) | (starts != np.roll(stops, 1))  # An empty gap parts nothing.
    return mask[opens], starts[opens], stops[np.roll(opens, -1)]


def _measure_batch(counts: Sequence[str], lengths: Ints, pixels: Ints) -> Ints:
    decoded = _decode("".join(counts), offsets(lengths)) if lengths.all() else None
    if decoded is not None:
        runs, areas = _sum_runs(*decoded)
        if runs is not None:
            return np.where(runs == pixels, areas, -1)
    if len(counts) == 1:
        return np.array([-1])
    halves = (slice(None, len(counts) // 2), slice(len(counts) // 2, None))
    return np.concatenate([_measure_batch(counts[half], lengths[half], pixels[half]) for half in halves])


def _decode(text: str, bounds: Ints) -> tuple[Ints, Ints] | None:
    """Return all the numbers, and where each mask's start; None if any text is malformed."""
    if not text.isascii():
        return None
    characters = text.encode()
    groups = np.frombuffer(characters, np.uint8) - np.uint8(ord("0"))
    continues = groups >= 32
    if groups.max() > 63 or continues[bounds[1:] - 1].any():
        return None
    numbers = np.frombuffer(characters.translate(_SIGNED, delete=_CONTINUING), np.int8).astype(np.int64)
    inner = np.flatnonzero(continues)
    owner = inner - np.arange(len(inner))
    at = np.flatnonzero(~continues[inner + 1])
    for _ in range(_LONGEST_NUMBER - 1):
        numbers[owner[at]] = numbers[owner[at]] * 32 + (groups[inner[at]] & 31)
        at = at[continues[inner[at] - 1]] - 1
    return None if len(at) else (numbers, bounds - np.searchsorted(inner, bounds))


def _sum_runs(numbers: Ints, bounds: Ints) -> tuple[Ints | None, Ints]:
    """Return each mask's pixels, or None if a run is negative, and each mask's area."""
    starts = bounds[:-1]
    leading = numbers[starts]
    numbers[starts] = 0  # The third run is not a difference from the first.
    sums = np.zeros((2, len(starts)), dtype=np.int64)
    for parity in (0, 1):
        chain, edges = numbers[parity::2].copy(), (bounds + 1 - parity) // 2
        filled = np.flatnonzero(np.diff(edges))
        if len(filled):
            # Taking each mask's total off the next one's start makes one running sum restart at every mask.
            chain[edges[filled[1:]]] -= np.add.reduceat(chain, edges[filled])[:-1]
            runs = np.cumsum(chain, out=chain)
            if runs.min() < 0:
                return None, leading
            sums[parity, filled] = np.add.reduceat(runs, edges[filled])
    areas = np.where(starts % 2 == 0, sums[1], sums[0])
    return (None if leading.min() < 0 else leading + sums.sum(axis=0)), areas
