"""Turn any framework's tensors into NumPy arrays and run-length masks, without importing the framework."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core import limits
from cocobridge._core.arrays import Floats
from cocobridge._core.shapes import rle
from cocobridge._io.shapes.masks import Rle

PIXELS_AT_ONCE = 2**24
"""How many pixels of dense masks are worked on at a time, which bounds the memory that is needed on a GPU."""


def to_numpy(value: Any) -> NDArray[Any]:
    """Take a tensor on any device and of any precision, a wrapper with `.tensor`, an array or nested lists."""
    value = getattr(value, "tensor", value)
    if hasattr(value, "detach"):
        if getattr(value, "is_cpu", False) and not value.requires_grad:
            try:
                return np.asarray(value.numpy())
            except TypeError:  # NumPy has no bfloat16.
                pass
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


def is_on_accelerator(value: Any) -> bool:
    """Say whether it is a tensor of PyTorch's that would have to be copied from a GPU."""
    return getattr(value, "is_cpu", True) is False


def to_segmentations(masks: Iterable[Any]) -> list[Rle | None]:
    """Take one image's masks, in any form that `to_segmentation` takes, or as one tensor."""
    stack: Any = masks
    if is_on_accelerator(stack) and (stack.ndim == 3 or (stack.ndim == 4 and stack.shape[1] == 1)):
        return list(_encode_on_device(stack if stack.ndim == 3 else stack[:, 0]))
    if getattr(stack, "is_cpu", False) and stack.ndim > 2:
        masks = to_numpy(stack)
    return [to_segmentation(mask) for mask in masks]


def to_segmentation(mask: Any) -> Rle | None:
    """Take COCO's RLE dict or a dense mask."""
    if mask is None or isinstance(mask, Rle):
        return mask
    if isinstance(mask, Mapping):
        height, width = mask["size"]
        return Rle((int(height), int(width)), mask["counts"])
    if is_on_accelerator(mask) and (mask.ndim == 2 or (mask.ndim == 3 and len(mask) == 1)):
        return next(_encode_on_device(mask[None] if mask.ndim == 2 else mask))
    return encode(to_numpy(mask))


def encode(mask: NDArray[Any]) -> Rle:
    """Encode a height by width mask of booleans, of probabilities (cut at 0.5) or of logits (cut at 0)."""
    if mask.ndim == 3 and len(mask) == 1:
        mask = mask[0]
    if mask.ndim != 2 or not 0 < mask.size <= limits.MASK_PIXELS or mask.dtype.kind not in "biuf":
        raise ValueError(f"a mask of shape {mask.shape} and type {mask.dtype}")
    if mask.dtype.kind == "f":
        if np.isnan(lowest := mask.min()):
            raise ValueError("a mask with NaN")
        mask = mask > (0.5 if lowest >= 0 else 0)
    return Rle((mask.shape[0], mask.shape[1]), rle.from_pixels(mask))


def _encode_on_device(masks: Any) -> Iterator[Rle]:
    """Do what `encode` does to a stack of masks. Only the places at which they change are copied from the device."""
    count, height, width = masks.shape
    pixels = height * width
    if count and (not 0 < pixels <= limits.MASK_PIXELS or masks.is_complex()):
        raise ValueError(f"a mask of shape {(height, width)} and type {masks.dtype}")
    step = max(1, PIXELS_AT_ONCE // max(pixels, 1))
    for start in range(0, count, step):
        part = masks[start : start + step].detach()
        if part.is_floating_point():
            lowest = part.amin(dim=(1, 2), keepdim=True)
            if lowest.isnan().any():
                raise ValueError("a mask with NaN")
            inside = part > (lowest >= 0) * 0.5
        else:
            inside = part > 0
        by_column = inside.transpose(1, 2).reshape(len(part), pixels)
        changes = by_column.clone()
        changes[:, 1:] ^= by_column[:, :-1]
        edges = to_numpy(changes.flatten().nonzero()).ravel()
        firsts = np.arange(len(part)) * pixels
        for first, own in zip(firsts, np.split(edges, edges.searchsorted(firsts[1:])), strict=True):
            yield Rle((height, width), rle.from_edges(own - first, pixels))
