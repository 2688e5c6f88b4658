"""Resizes that were not undone, and that move the predictions of each image by an amount that depends on its size."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Floats


class Resize(NamedTuple):
    """In each image, a prediction lies at `scale` times its true x and y."""

    state: str
    """What the predictions are, if it helps."""
    scale: Floats


def likely_resizes(sizes_wh: Floats, furthest_xy: Floats) -> Iterator[Resize]:
    """Yield the usual resizes of a model's input, given the largest predicted x and y of each image in pixels.

    Over many images, the predictions come near to the edge of that input, which gives away its size.
    """
    rows = np.arange(len(sizes_wh))
    furthest_xy = furthest_xy.clip(min=1)
    width, height = furthest_xy.max(axis=0)
    state = f"like pixels of an input that was resized to about {width:.0f}x{height:.0f}"
    yield Resize(state, (width, height) / sizes_wh)
    for side, axis in (("longer", sizes_wh.argmax(axis=1)), ("shorter", sizes_wh.argmin(axis=1))):
        length = furthest_xy[rows, axis].max()
        scale = (length / sizes_wh[rows, axis])[:, None].repeat(2, axis=1)
        state = f"like pixels of an input whose {side} side was"
        yield Resize(f"{state} resized to about {length:.0f}", scale)
        yield Resize(f"{state} limited to about {length:.0f}", scale.clip(max=1))
