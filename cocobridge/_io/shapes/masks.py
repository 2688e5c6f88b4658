"""Turn the masks of any source into `Masks`, refusing whatever could crash or hang pycocotools' C code."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from pycocotools import mask as mask_api

from cocobridge._core import limits
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints, offsets
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.parallel.mapping import parallel_map
from cocobridge._core.places import Where
from cocobridge._core.shapes import rle
from cocobridge._core.shapes.masks import Masks

_BATCH = 2**12
_SECONDS_A_MASK = 2e-6


class Rle(msgspec.Struct, gc=False):
    size: tuple[int, int]
    """Height, then width."""
    counts: Any
    """Compressed text or bytes, or a list of run lengths."""


Segmentation = Rle | list[list[float] | float] | None
"""COCO's `segmentation`. A single polygon may lack its outer list."""


class CheckedRles(Sequence[Rle]):
    """Compressed masks as columns, checked by the worker that read them. They pickle far quicker than `Rle`s."""

    def __init__(self, counts: list[str], sizes_hw: Ints, areas: Ints) -> None:
        self.counts, self.sizes_hw, self.areas = counts, sizes_hw, areas

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, row: Any) -> Any:
        return Rle(tuple(self.sizes_hw[row].tolist()), self.counts[row])


def checked_early(segmentations: Sequence[Any]) -> Sequence[Any]:
    """Return `CheckedRles` if that is what they all are. What is wrong with others is for `build_masks` to say."""
    if set(map(type, segmentations)) == {Rle}:
        with suppress(InputError):
            return _check_rles(segmentations, str, rle.measure)
    return segmentations


def joined(parts: Sequence[Sequence[Any]]) -> Sequence[Any]:
    checked = [part for part in parts if isinstance(part, CheckedRles)]
    if not checked or len(checked) < len(parts):
        return list(chain.from_iterable(parts))
    counts = list(chain.from_iterable(part.counts for part in checked))
    return CheckedRles(
        counts, np.vstack([part.sizes_hw for part in checked]), np.hstack([part.areas for part in checked])
    )


def build_masks(segmentations: Sequence[Any], image_sizes_wh: Floats, where: Where, *, relative: bool = False) -> Masks:
    """Check one `Segmentation` a row. Polygons are drawn at the size of their row's image."""
    count = len(segmentations)
    degenerate = np.zeros(count, dtype=bool)
    if isinstance(segmentations, CheckedRles):
        shapes = np.fromiter(segmentations.counts, object, count)
        return Masks(shapes, segmentations.sizes_hw, segmentations.areas.astype(np.float64), degenerate)

    shapes = np.empty(count, dtype=object)
    sizes_hw, areas = image_sizes_wh[:, ::-1].astype(np.int64), np.full(count, np.nan)
    rows = [row for row, shape in enumerate(segmentations) if type(shape) is Rle]
    rles = _check_rles([segmentations[row] for row in rows], lambda index: where(rows[index]), _measure_on_workers)
    shapes[rows], sizes_hw[rows], areas[rows] = rles.counts, rles.sizes_hw, rles.areas

    rows = [row for row, shape in enumerate(segmentations) if type(shape) is list and shape]
    for row in rows:
        polygons = _polygons(segmentations[row], where, row)
        if relative:
            polygons = [(np.reshape(points, (-1, 2)) * image_sizes_wh[row]).ravel().tolist() for points in polygons]
        shapes[row] = [points for points in polygons if len(points) >= 6]
        degenerate[row] = len(shapes[row]) < len(polygons)
    _check_sizes(sizes_hw[rows].astype(np.float64), lambda index: where(rows[index]))
    _check_outlines(shapes[rows].tolist(), lambda index: where(rows[index]))
    return Masks(shapes, sizes_hw, areas, degenerate)


def _check_rles(rles: Sequence[Rle], where: Where, measure: Callable[[list[str], Ints], Ints]) -> CheckedRles:
    try:
        sizes = np.fromiter(chain.from_iterable([mask.size for mask in rles]), np.float64, 2 * len(rles)).reshape(-1, 2)
    except OverflowError:
        sizes = np.array([[min(max(side, 0), 2**62) for side in mask.size] for mask in rles], dtype=np.float64)
    _check_sizes(sizes, where)
    sizes_hw = sizes.astype(np.int64)
    counts = [mask.counts if type(mask.counts) is str else _as_text(mask) for mask in rles]
    areas = measure(counts, sizes_hw[:, 0] * sizes_hw[:, 1])
    if (areas < 0).any():
        index = int(np.argmax(areas < 0))
        height, width = rles[index].size
        advice = f"They must be run lengths that add up to the mask's {height} x {width} pixels."
        if counts[index].startswith(("b'", 'b"')):
            advice = "They are bytes that went through str(). Save counts.decode() instead."
        raise InputError(f"{where(index)}: the RLE counts {excerpt(rles[index].counts, 40)} are malformed. {advice}")
    return CheckedRles(counts, sizes_hw, areas)


def _measure_on_workers(counts: list[str], pixels: Ints) -> Ints:
    def measure(start: int) -> Ints:
        return rle.measure(counts[start : start + _BATCH], pixels[start : start + _BATCH])

    starts, seconds = range(0, len(counts) + 1, _BATCH), len(counts) * _SECONDS_A_MASK
    return np.concatenate(parallel_map(measure, starts, "Checking masks", seconds=seconds, portable=False))


def _as_text(mask: Rle) -> str:
    """Compress a list of run lengths. What is malformed becomes empty text, which `rle.measure` refuses."""
    if isinstance(mask.counts, bytes):
        return mask.counts.decode("latin-1")
    try:
        runs = msgspec.convert(mask.counts, list[int], strict=False)
    except msgspec.ValidationError:
        return ""
    height, width = mask.size
    if sum(runs) != height * width or min(runs) < 0:
        return ""
    return str(mask_api.frPyObjects({"size": [height, width], "counts": runs}, height, width)["counts"].decode())


def _polygons(shape: list[Any], where: Where, row: int) -> list[list[float]]:
    polygons = shape if isinstance(shape[0], list) else [shape]
    for points in polygons:
        if not isinstance(points, list) or len(points) % 2 or (points is shape and list in map(type, shape)):
            raise InputError(f"{where(row)}: the polygon {excerpt(points)} is not a list of x, y, x, y, ...")
    return polygons


def _check_sizes(sizes_hw: Floats, where: Where) -> None:
    if (wrong := (sizes_hw < 1).any(axis=1) | (sizes_hw.prod(axis=1) > limits.MASK_PIXELS)).any():
        index = int(wrong.argmax())
        raise InputError(
            f"{where(index)}: the mask's size is {sizes_hw[index, 0]:.0f} x {sizes_hw[index, 1]:.0f}, and must be "
            f"from 1 to {limits.MASK_PIXELS:,} pixels. Give it its image's height and width, in the ground truth or "
            f"by {flag('image_dir')}.",
            fix={"image_dir": ...},
        )


def _check_outlines(shapes: list[list[list[float]]], where: Where) -> None:
    polygons = list(chain.from_iterable(shapes))
    if not polygons:
        return
    bounds = offsets(np.array([len(points) // 2 for points in polygons]))
    points = np.fromiter(chain.from_iterable(polygons), np.float64, 2 * bounds[-1]).reshape(-1, 2)
    previous = np.arange(len(points)) - 1
    previous[bounds[:-1]] = bounds[1:] - 1
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(points - points.take(previous, axis=0))
        steps[~(np.abs(points) <= limits.COORDINATE)] = np.inf
        owner = np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])
        outlines = np.bincount(owner, np.add.reduceat(np.maximum(*steps.T), bounds[:-1]))
    if (wrong := ~(outlines <= limits.POLYGON_OUTLINE_PIXELS)).any():
        index = int(wrong.argmax())
        raise InputError(
            f"{where(index)}: the polygon {excerpt(shapes[index])} is not finite, or its outline is past the limit of "
            f"{limits.POLYGON_OUTLINE_PIXELS:,} pixels. Give its points in pixels of the image."
        )
