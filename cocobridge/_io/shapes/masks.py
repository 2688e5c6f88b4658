"""Turn the masks of any source into `Masks`, refusing whatever could crash or hang pycocotools' C code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from cocobridge._core import compiled, limits
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints, offsets
from cocobridge._core.errors import InputError, excerpt
from cocobridge._core.parallel.mapping import parallel_map
from cocobridge._core.places import Where
from cocobridge._core.shapes import rle
from cocobridge._core.shapes.masks import Masks, PackedCounts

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

    def __init__(self, counts: PackedCounts, sizes_hw: Ints, areas: Ints) -> None:
        self.counts, self.sizes_hw, self.areas = counts, sizes_hw, areas

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, row: Any) -> Any:
        return Rle(tuple(self.sizes_hw[row].tolist()), self.counts[row])

    def __iter__(self) -> Iterator[Rle]:
        return (Rle(tuple(size.tolist()), counts) for size, counts in zip(self.sizes_hw, self.counts, strict=True))


def taken(segmentations: Sequence[Any], rows: Ints) -> Sequence[Any]:
    """Keep these rows. Masks that were checked stay so."""
    if not isinstance(segmentations, CheckedRles) or not len(rows):
        return [segmentations[row] for row in rows.tolist()]
    return CheckedRles(segmentations.counts.take(rows), segmentations.sizes_hw[rows], segmentations.areas[rows])


def checked_early(segmentations: Sequence[Any]) -> Sequence[Any]:
    """Return `CheckedRles` if that is what they all are. What is wrong with others is for `build_masks` to say."""
    if set(map(type, segmentations)) == {Rle}:
        with suppress(InputError):
            counts, sizes_hw, areas = _check_rles(segmentations, str, rle.measure)
            return CheckedRles(PackedCounts.of(counts), sizes_hw, areas)
    return segmentations


def joined(parts: Sequence[Sequence[Any]]) -> Sequence[Any]:
    checked = [part for part in parts if isinstance(part, CheckedRles)]
    if not checked or len(checked) < len(parts):
        return list(chain.from_iterable(parts))
    counts = PackedCounts.joined([part.counts for part in checked])
    return CheckedRles(
        counts, np.vstack([part.sizes_hw for part in checked]), np.hstack([part.areas for part in checked])
    )


def build_masks(segmentations: Sequence[Any], image_sizes_wh: Floats, where: Where, *, relative: bool = False) -> Masks:
    """Check one `Segmentation` a row. Polygons are drawn at the size of their row's image."""
    count = len(segmentations)
    degenerate = np.zeros(count, dtype=bool)
    if isinstance(segmentations, CheckedRles):
        return Masks(segmentations.counts, segmentations.sizes_hw, segmentations.areas.astype(np.float64), degenerate)

    shapes = np.empty(count, dtype=object)
    sizes_hw, areas = image_sizes_wh[:, ::-1].astype(np.int64), np.full(count, np.nan)
    rows = [row for row, shape in enumerate(segmentations) if type(shape) is Rle]
    rles = [segmentations[row] for row in rows]
    shapes[rows], sizes_hw[rows], areas[rows] = _check_rles(rles, lambda index: where(rows[index]), _measure_on_workers)

    rows = [row for row, shape in enumerate(segmentations) if type(shape) is list and shape]
    for row in rows:
        polygons = _polygons(segmentations[row], where, row)
        if relative:
            polygons = [(np.reshape(points, (-1, 2)) * image_sizes_wh[row]).ravel().tolist() for points in polygons]
        shapes[row] = [points for points in polygons if len(points) >= 6]
        degenerate[row] = len(shapes[row]) < len(polygons)
    _check_sizes(sizes_hw[rows], lambda index: where(rows[index]))
    _check_outlines(shapes[rows].tolist(), lambda index: where(rows[index]))
    return Masks(shapes, sizes_hw, areas, degenerate)


def _check_rles(
    rles: Sequence[Rle], where: Where, measure: Callable[[list[str], Ints], Ints]
) -> tuple[list[str], Ints, Ints]:
    """Return the compressed counts, the heights and widths, and the areas."""
    try:
        sizes_hw = np.fromiter(chain.from_iterable([mask.size for mask in rles]), np.int64, 2 * len(rles)).reshape(
            -1, 2
        )
    except OverflowError:
        sizes_hw = np.array([[min(max(side, 0), 2**62) for side in mask.size] for mask in rles], dtype=np.int64)
    _check_sizes(sizes_hw, where)
    counts = [mask.counts if type(mask.counts) is str else _as_text(mask) for mask in rles]
    areas = measure(counts, sizes_hw[:, 0] * sizes_hw[:, 1])
    if (areas < 0).any():
        index = int(np.argmax(areas < 0))
        height, width = rles[index].size
        advice = f"They must be run lengths that add up to the mask's {height} x {width} pixels."
        if counts[index].startswith(("b'", 'b"')):
            advice = "They are bytes that went through str(). Save counts.decode() instead."
        raise InputError(f"{where(index)}: the RLE counts {excerpt(rles[index].counts, 40)} are malformed. {advice}")
    return counts, sizes_hw, areas


def _measure_on_workers(counts: list[str], pixels: Ints) -> Ints:
    def measure(start: int) -> Ints:
        return rle.measure(counts[start : start + _BATCH], pixels[start : start + _BATCH])

    if compiled.is_built:  # It is done before a worker would have started.
        return rle.measure(counts, pixels)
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
    return rle.from_runs(runs)


def _polygons(shape: list[Any], where: Where, row: int) -> list[list[float]]:
    polygons = shape if isinstance(shape[0], list) else [shape]
    for points in polygons:
        if not isinstance(points, list) or len(points) % 2 or (points is shape and list in map(type, shape)):
            raise InputError(f"{where(row)}: the polygon {excerpt(points)} is not a list of x, y, x, y, ...")
    return polygons


def _check_sizes(sizes_hw: Ints, where: Where) -> None:
    if sizes_hw.min(initial=1) >= 1 and int(sizes_hw.max(initial=1)) ** 2 <= limits.MASK_PIXELS:
        return
    heights, widths = sizes_hw.T.astype(np.float64)
    if (wrong := (np.minimum(heights, widths) < 1) | (heights * widths > limits.MASK_PIXELS)).any():
        index = int(wrong.argmax())
        raise InputError(
            f"{where(index)}: the mask's size is {heights[index]:.0f} x {widths[index]:.0f}, and must be "
            f"from 1 to {limits.MASK_PIXELS:,} pixels. Give it its image's height and width, in the ground truth or "
            f"by {flag('image_dir')}.",
            fix={"image_dir": ...},
        )


def _outlines(shapes: list[list[list[float]]]) -> Floats:
    """Return the length of each object's outlines, or infinity if a point is NaN or too far out."""
    if compiled.is_built:
        return np.fromiter(map(compiled.rle.outline, shapes), np.float64, len(shapes))
    polygons = list(chain.from_iterable(shapes))
    if not polygons:
        return np.zeros(len(shapes))
    bounds = offsets(np.array([len(points) // 2 for points in polygons]))
    points = np.fromiter(chain.from_iterable(polygons), np.float64, 2 * bounds[-1]).reshape(-1, 2)
    previous = np.arange(len(points)) - 1
    previous[bounds[:-1]] = bounds[1:] - 1
    with np.errstate(invalid="ignore", over="ignore"):
        steps = np.abs(points - points.take(previous, axis=0))
        steps[~(np.abs(points) <= limits.COORDINATE)] = np.inf
        owner = np.repeat(np.arange(len(shapes)), [len(shape) for shape in shapes])
        return np.asarray(np.bincount(owner, np.add.reduceat(np.maximum(*steps.T), bounds[:-1])), np.float64)


def _check_outlines(shapes: list[list[list[float]]], where: Where) -> None:
    if (wrong := ~(_outlines(shapes) <= limits.POLYGON_OUTLINE_PIXELS)).any():
        index = int(wrong.argmax())
        raise InputError(
            f"{where(index)}: the polygon {excerpt(shapes[index])} is not finite, or its outline is past the limit of "
            f"{limits.POLYGON_OUTLINE_PIXELS:,} pixels. Give its points in pixels of the image."
        )
