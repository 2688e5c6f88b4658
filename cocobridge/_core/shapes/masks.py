"""A column of masks, kept as they were given and turned into run-length form when needed."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as mask_api

from cocobridge._core import limits
from cocobridge._core.arrays import Bools, Floats, Ints

Pixels = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Masks:
    """Masks that are known to be safe for pycocotools' C code; `_io.shapes.masks.build_masks` makes them."""

    shapes: NDArray[np.object_]
    """Per row: compressed RLE counts as text, a list of polygons, or None for no mask."""
    sizes_hw: Ints
    rle_areas: Floats
    """NaN where the shape is not RLE."""
    degenerate: Bools
    """Rows that had a polygon of fewer than three points, which covers nothing and was left out."""
    _rasterised: dict[int, str] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.shapes)

    def __getitem__(self, rows: Ints | Bools) -> "Masks":
        return Masks(self.shapes[rows], self.sizes_hw[rows], self.rle_areas[rows], self.degenerate[rows])

    @cached_property
    def missing(self) -> Bools:
        return np.asarray(np.equal(self.shapes, np.array(None)))

    @cached_property
    def areas(self) -> Floats:
        areas = self.rle_areas.copy()
        rows = np.flatnonzero(np.isnan(areas))
        areas[rows] = [mask_api.area(rle) for rle in self.rles(rows)]
        return areas

    @cached_property
    def boxes_xywh(self) -> Floats:
        rles = self.rles(np.arange(len(self)))
        return np.asarray(mask_api.toBbox(rles) if rles else [], dtype=np.float64).reshape(-1, 4)

    def rles(self, rows: Ints) -> list[dict[str, Any]]:
        """Return these rows as `pycocotools.mask` takes them. A missing mask is an empty one."""
        return [
            {"size": size, "counts": shape if isinstance(shape, str) else self._rasterise(row, shape, size)}
            for row, shape, size in zip(rows.tolist(), self.shapes[rows], self.sizes_hw[rows].tolist(), strict=True)
        ]

    def misfits(self, image_sizes_wh: Floats) -> Bools:
        """Mark the masks that are not of their image's size, where a mask can have that."""
        (height, width), (across, down) = self.sizes_hw.T, image_sizes_wh.astype(np.int64).T
        pixels = across * down
        return np.asarray(((width != across) | (height != down)) & (pixels > 0) & (pixels <= limits.MASK_PIXELS))

    def redrawn(self, rows: Bools, draw: Callable[[int, Pixels], Pixels]) -> "Masks":
        """Replace the marked masks by what `draw` makes of each one's row and pixels."""
        shapes, sizes_hw, areas = self.shapes.copy(), self.sizes_hw.copy(), self.rle_areas.copy()
        for row, rle in zip(np.flatnonzero(rows).tolist(), self.rles(np.flatnonzero(rows)), strict=True):
            new = mask_api.encode(np.asfortranarray(draw(row, decode(rle))))
            shapes[row], sizes_hw[row], areas[row] = new["counts"].decode(), new["size"], mask_api.area(new)
        return Masks(shapes, sizes_hw, areas, self.degenerate)

    def resized(self, image_sizes_wh: Floats, letterbox: str | None = None) -> "Masks":
        """Bring each mask to its image's size. With `letterbox`, its own size is the frame that padded the image."""

        def draw(row: int, pixels: Pixels) -> Pixels:
            size_hw, frame_hw = image_sizes_wh[row, ::-1].astype(np.int64), np.array(pixels.shape)
            used_hw = size_hw * (frame_hw / size_hw).min() if letterbox else frame_hw
            start_hw = (frame_hw - used_hw) / 2 if letterbox == "centre" else (0, 0)
            return stretch(pixels, size_hw.tolist(), start_hw, used_hw)

        return self.redrawn(self.misfits(image_sizes_wh), draw)

    def _rasterise(self, row: int, polygons: Sequence[Sequence[float]] | None, size_hw: list[int]) -> str:
        if row not in self._rasterised:
            parts = mask_api.frPyObjects(polygons or [[0.0] * 6], *(max(side, 1) for side in size_hw))
            self._rasterised[row] = (parts[0] if len(parts) == 1 else mask_api.merge(parts))["counts"].decode()
        return self._rasterised[row]


def stretch(pixels: Pixels, size_hw: Sequence[int], start_hw: Any = (0, 0), length_hw: Any = None) -> Pixels:
    """Resize a mask, or a window of it, by nearest neighbour."""
    windows = zip(start_hw, pixels.shape if length_hw is None else length_hw, size_hw, strict=True)
    down, across = (
        (start + (np.arange(new) + 0.5) * old / max(new, 1)).astype(np.int64) for start, old, new in windows
    )
    return np.asarray(pixels.T.take(across, axis=0).take(down, axis=1).T)


def decode(rle: dict[str, Any]) -> Pixels:
    """Return a mask's pixels, without the warning that pycocotools' compiled code draws from NumPy 2."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "__array__ implementation doesn't accept a copy keyword", DeprecationWarning)
        return np.asarray(mask_api.decode(rle))
