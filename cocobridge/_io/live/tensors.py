"""Turn any framework's tensors into NumPy arrays and run-length masks, without importing the framework."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as mask_api

from cocobridge._core import limits
from cocobridge._core.arrays import Floats
from cocobridge._io.shapes.masks import Rle


def to_numpy(value: Any) -> NDArray[Any]:
    """Take a tensor on any device and of any precision, a wrapper with `.tensor`, an array or nested lists."""
    value = getattr(value, "tensor", value)
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        return np.asarray((value.float() if "bfloat" in str(value.dtype) else value).numpy())
    if isinstance(value, list | tuple) and value and hasattr(value[0], "detach"):
        return np.asarray([to_numpy(item) for item in value])
    return np.asarray(value)


def to_floats(value: Any) -> Floats:
    """Return a float64 copy, which a model that reuses its buffers cannot change."""
    array = to_numpy(value)
    if array.dtype.kind == "c":
        raise ValueError("complex numbers")
    with np.errstate(invalid="ignore"):  # A signalling NaN is refused later, with its record.
        return array.astype(np.float64)


def to_segmentation(mask: Any) -> Rle | None:
    """Take COCO's RLE dict or a dense mask."""
    if mask is None or isinstance(mask, Rle):
        return mask
    if isinstance(mask, Mapping):
        height, width = mask["size"]
        return Rle((int(height), int(width)), mask["counts"])
    return encode(to_numpy(mask))


def encode(mask: NDArray[Any]) -> Rle:
    """Encode a height by width mask of booleans, of probabilities (cut at 0.5) or of logits (cut at 0)."""
    if mask.ndim == 3 and len(mask) == 1:
        mask = mask[0]
    if mask.ndim != 2 or not 0 < mask.size <= limits.MASK_PIXELS or mask.dtype.kind not in "biuf":
        raise ValueError(f"a mask of shape {mask.shape} and type {mask.dtype}")
    if mask.dtype.kind == "f" and np.isnan(mask).any():
        raise ValueError("a mask with NaN")
    inside = mask > (0.5 if mask.dtype.kind == "f" and mask.min() >= 0 else 0)
    counts = mask_api.encode(np.asfortranarray(inside).view(np.uint8))["counts"]
    return Rle((mask.shape[0], mask.shape[1]), counts.decode())
