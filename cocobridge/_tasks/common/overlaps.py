"""Count the pixels that each value of one label map shares with each value of another."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints, first_of_run, stable_order
from cocobridge._core.errors import InputError
from cocobridge._io.samples.maps import check_finite
from cocobridge._tasks.common.sketches import Reader, Sketch
from cocobridge._tasks.common.state import digest

_FEW_CELLS = 2**16
_BLOCK = 120_000
_COLOUR_PLACES = np.array([1, 2**8, 2**16])


class Overlaps(NamedTuple):
    truth: Ints
    predicted: Ints
    pixels: Ints
    digest: bytes
    """Of the true map."""


def whole_numbers(array: NDArray[Any], where: str) -> NDArray[Any]:
    """Return a map of integers, or of RGB bytes."""
    check_finite(array, where)
    if array.dtype.kind == "f" and (array != np.round(array)).any():
        raise InputError(
            f"{where} holds fractions, not class numbers. Take the best class of each pixel, and resize only by "
            f"nearest neighbour. If it is a depth map, pass {flag(task='depth')}."
        )
    if array.ndim == 3 and (array.shape[2] not in (3, 4) or (array.dtype != np.uint8 and (array // 256).any())):
        raise InputError(f"{where} has the shape {array.shape}. Give height by width, or RGB.")
    if array.dtype.itemsize > 2 and np.abs(array).max() >= 2**31 - 1:
        raise InputError(f"{where} holds {np.abs(array).max()}, which is too large for a class or a segment.")
    return array[..., :3].astype(np.uint8, copy=False) if array.ndim == 3 else array


def values_at(array: NDArray[Any], pixels: Ints | None = None) -> Ints:
    """Return some pixels, or all, in reading order. A colour is R + 256 G + 65536 B, as in COCO's panoptic files."""
    listed = array.reshape(-1, *array.shape[2:])
    values = (listed if pixels is None else listed.take(pixels, axis=0)).astype(np.int64)
    if array.ndim == 2:
        return values
    red, green, blue = values.T
    return np.asarray(red + (green << 8) + (blue << 16))


def sketch_of(truth: NDArray[Any], prediction: NDArray[Any], *, inspected: bool) -> Sketch:
    """Sample two label maps, with their values as they were saved."""

    def reader(array: NDArray[Any]) -> Reader:
        return lambda y, x: array[y, x] if array.ndim == 2 else array[y, x] @ _COLOUR_PLACES

    return Sketch.of(reader(truth), reader(prediction), truth.shape, inspected=inspected, classes=True)


def count_overlaps(truth: NDArray[Any], prediction: NDArray[Any]) -> Overlaps:
    """Maps are mostly long runs of one value, so only the pixels where either changes are looked at."""
    if truth.ndim != prediction.ndim:
        truth, prediction = (values_at(each).reshape(each.shape[:2]) for each in (truth, prediction))
    starts = _run_starts(truth, prediction)
    lengths = np.append(starts[1:], truth.shape[0] * truth.shape[1]) - starts
    true, predicted = values_at(truth, starts), values_at(prediction, starts)
    own = first_of_run(true)
    hashed = digest(np.array(truth.shape[:2], "<i8"), starts[own].astype("<u4"), true[own].astype("<i4"))

    lowest_true, lowest = true.min(), predicted.min()
    width = predicted.max() - lowest + 1
    keys = (true - lowest_true) * width + (predicted - lowest)
    if 0 <= keys.min() <= keys.max() < _FEW_CELLS:
        counts = np.bincount(keys, lengths)
        cells = np.flatnonzero(counts > 0)
        return Overlaps(cells // width + lowest_true, cells % width + lowest, counts[cells].astype(np.int64), hashed)
    order = stable_order(keys)
    firsts = np.flatnonzero(first_of_run(keys[order]))
    return Overlaps(true[order[firsts]], predicted[order[firsts]], np.add.reduceat(lengths[order], firsts), hashed)


def _run_starts(truth: NDArray[Any], prediction: NDArray[Any]) -> Ints:
    """Compare each value with that of the pixel before, in blocks: arrays as large as a map are slow to allocate."""
    step = 3 if truth.ndim == 3 else 1
    truth, prediction = truth.ravel(), prediction.ravel()
    true, true_before, predicted, before = truth[step:], truth[:-step], prediction[step:], prediction[:-step]
    found = [np.zeros(1, np.int64)]
    for start in range(0, len(true), _BLOCK):
        part = slice(start, start + _BLOCK)
        changed = true[part] != true_before[part]
        changed |= predicted[part] != before[part]
        found.append(changed.nonzero()[0] + (start + step))
    starts = np.concatenate(found) // step
    return starts[first_of_run(starts)] if step > 1 else starts
