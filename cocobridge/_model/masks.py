"""A column of masks, kept as they were given and turned into run-length form when needed."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as mask_api

from cocobridge._model.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Masks:
    """Masks that are known to be safe for pycocotools' C code; `_formats.masks.build_masks` makes them."""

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
        return np.array([shape is None for shape in self.shapes], dtype=bool)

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

    def _rasterise(self, row: int, polygons: Sequence[Sequence[float]] | None, size_hw: list[int]) -> str:
        if row not in self._rasterised:
            parts = mask_api.frPyObjects(polygons or [[0.0] * 6], *(max(side, 1) for side in size_hw))
            self._rasterised[row] = (parts[0] if len(parts) == 1 else mask_api.merge(parts))["counts"].decode()
        return self._rasterised[row]


def decode(rle: dict[str, Any]) -> NDArray[np.uint8]:
    """Return a mask's pixels, without the warning that pycocotools' compiled code draws from NumPy 2."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "__array__ implementation doesn't accept a copy keyword", DeprecationWarning)
        return np.asarray(mask_api.decode(rle))
