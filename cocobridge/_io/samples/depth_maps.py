"""Depth maps as they are saved: integers with a scale, floats, and masks of the valid pixels beside them."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.errors import InputError
from cocobridge._io.files.folders import files_in
from cocobridge._io.samples.maps import MAP_SUFFIXES, read_map, size_of
from cocobridge._io.samples.pairing import Dataset

_GARG = (0.40810811, 0.99189189, 0.03594771, 0.96405229)


class DepthFile(NamedTuple):
    depth: Any
    mask: Path | None = None


def depth_files(side: Dataset, mask_ending: str) -> Dataset:
    """Give each depth map its mask, which is then no image of its own."""

    @cache
    def listing(folder: Path) -> dict[str, Path]:
        return {path.stem: path for path in files_in(folder, MAP_SUFFIXES, deep=False)}

    files = [
        DepthFile(item, listing(item.parent).get(item.stem + mask_ending) if isinstance(item, Path) else None)
        for item in side.items
    ]
    masks = {file.mask for file in files}
    kept = [row for row, file in enumerate(files) if not (isinstance(file.depth, Path) and file.depth in masks)]
    return side._replace(items=[files[row] for row in kept], names=side.names and [side.names[row] for row in kept])


def read_depth(item: Any, where: str, scale: float | None, mask: Path | None = None) -> tuple[Floats, bool]:
    """Return the depths, and whether they were integers. Outside the mask they are 0."""
    saved = read_map(item, where)
    if saved.ndim == 3:
        raise InputError(
            f"{where} has the shape {saved.shape}, so it is a colour picture and not a depth map. Save the depth "
            f"values themselves, as .npy or 16-bit PNG. To compare photographs, pass {flag(task='restore')}.",
            fix={"task": ...},
        )
    whole = saved.dtype.kind != "f"
    if whole and scale is None:
        labels = f" If it holds class numbers, pass {flag(task='semantic')}." if saved.dtype.itemsize == 1 else ""
        raise InputError(
            f"{where} holds integers up to {saved.max():,}, but their unit is unknown. Pass {flag(depth_scale=1000)} "
            f"for millimetres, as in NYU, or {flag(depth_scale=256)} for KITTI.{labels}",
            fix={"depth_scale": ...},
        )
    depth = saved.astype(np.float64) / (scale if whole and scale else 1)
    if mask is not None:
        valid = read_map(mask, str(mask))
        if valid.shape != depth.shape:
            raise InputError(
                f"{mask} is {size_of(valid)}, but {where} is {size_of(depth)}. Save them at the same size."
            )
        depth[~(valid > 0)] = 0
    return depth, whole


def resized(depth: Floats, shape: tuple[int, ...]) -> Floats:
    """Resize bilinearly with half-pixel centres and no smoothing, as OpenCV and PyTorch do."""
    from scipy.ndimage import zoom

    return np.asarray(zoom(depth, np.divide(shape, depth.shape), order=1, mode="nearest", grid_mode=True))


def region(crop: str | None, truth: Floats, where: str) -> Bools:
    height, width = truth.shape
    top, bottom, left, right = 0, height, 0, width
    if crop == "garg":
        top, bottom, left, right = (np.array(_GARG) * (height, height, width, width)).astype(int)
    elif crop == "nyu":
        if truth.shape != (480, 640):
            raise InputError(
                f"{where} is {size_of(truth)}, but NYU's crop is only for images of 640 x 480. Leave out "
                f"{flag('crop')}."
            )
        top, bottom, left, right = 45, 471, 41, 601
    inside = np.zeros(truth.shape, dtype=bool)
    inside[top:bottom, left:right] = True
    return inside
