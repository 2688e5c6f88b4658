"""Turn the masks of any source into `Masks`, refusing whatever could crash or hang pycocotools' C code."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from pycocotools import mask as mask_api

from cocobridge._model import limits
from cocobridge._model.arrays import Floats, Ints, offsets
from cocobridge._model.errors import InputError, excerpt
from cocobridge._model.places import Where
from cocobridge._model.shapes import rle
from cocobridge._model.shapes.masks import Masks
from cocobridge._parallel.spread import spread

_BATCH = 2**12
_SECONDS_A_MASK = 2e-6


class Rle(msgspec.Struct, gc=False):
    size: tuple[int, int]
    """Height, then width."""
    counts: Any
    """Compressed text or bytes, or a list of run lengths."""


Segmentation = Rle | list[list[float] | float] | None
"""COCO's `segmentation`. A single polygon may lack its outer list."""


def build_masks(segmentations: Sequence[Any], image_sizes_wh: Floats, where: Where, *, relative: bool = False) -> Masks:
    """Check one `Segmentation` a row. Polygons are drawn at the size of their row's image."""
    count = len(segmentations)
    shapes = np.empty(count, dtype=object)
    sizes_hw = image_sizes_wh[:, ::-1].astype(np.int64)
    areas = np.full(count, np.nan)
    degenerate = np.zeros(count, dtype=bool)

    rows = [row for row, shape in enumerate(segmentations) if type(shape) is Rle]
    rles = [segmentations[row] for row in rows]
    shapes[rows], sizes_hw[rows], areas[rows] = _check_rles(rles, lambda index: where(rows[index]))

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


def _check_rles(rles: list[Rle], where: Where) -> tuple[list[str], Ints, Ints]:
    try:
        sizes = np.fromiter(chain.from_iterable([mask.size for mask in rles]), np.float64, 2 * len(rles)).reshape(-1, 2)
    except OverflowError:
        sizes = np.array([[min(max(side, 0), 2**62) for side in mask.size] for mask in rles], dtype=np.float64)
    _check_sizes(sizes, where)
    sizes_hw = sizes.astype(np.int64)
    counts = [mask.counts if type(mask.counts) is str else _as_text(mask) for mask in rles]
    areas = _measured(counts, sizes_hw[:, 0] * sizes_hw[:, 1])
    if (areas < 0).any():
        index = int(np.argmax(areas < 0))
        height, width = rles[index].size
        advice = f"They must be run lengths that add up to the mask's {height} x {width} pixels."
        if counts[index].startswith(("b'", 'b"')):
            advice = "They are bytes that went through str(). Save counts.decode() instead."
        raise InputError(f"{where(index)}: the RLE counts {excerpt(rles[index].counts, 40)} are malformed. {advice}")
    return counts, sizes_hw, areas


def _measured(counts: list[str], pixels: Ints) -> Ints:
    def measure(start: int) -> Ints:
        return rle.measure(counts[start : start + _BATCH], pixels[start : start + _BATCH])

    starts, seconds = range(0, len(counts) + 1, _BATCH), len(counts) * _SECONDS_A_MASK
    return np.concatenate(spread(measure, starts, "Checking masks", seconds=seconds, portable=False))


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
            f"{where(index)}: the mask's size is {sizes_hw[index, 0]:.0f} x {sizes_hw[index, 1]:.0f}, and must be from "
            f"1 to {limits.MASK_PIXELS:,} pixels. Give it its image's height and width, in the ground truth or by "
            "--image-dir.",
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
