from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from cocobridge._core.arrays import Ints

def measure(counts: Sequence[str], pixels: Ints, areas: Ints, /) -> None:
    """Fill in each mask's area, or -1 where its text is malformed or does not cover exactly its pixels."""

def boxes(pieces: Sequence[NDArray[Any]], places: Ints, heights: Ints, boxes_xywh: Ints, /) -> None:
    """Fill in the smallest box around each mask, or zeros where it is empty or malformed.

    A mask's text is given by a row of `places`: the number of a piece, and where it starts and stops in that.
    """

def count_shared(
    pieces: Sequence[NDArray[Any]], places: Ints, others: Sequence[str], spare: Ints, shared: Ints, /
) -> None:
    """Fill in how many pixels each pair shares, or -1 where the second has an empty run after its first.

    The first's text is given as for `boxes`. The second is read once for all the pairs in a row that have it.
    A row of `spare` says how many pixels of each may lie outside the other. If more do, the count may be 0.
    """

def encode(pixels: NDArray[Any], height: int, width: int, /) -> str:
    """Return the text of a mask of one byte a pixel, stored row by row. Any byte but 0 is the object."""

def compress(edges: Ints, pixels: int, /) -> str:
    """Return the text of a mask, given the places at which it changes."""

def outline(polygons: list[list[float]], /) -> float:
    """Return the length of the outlines in steps of a pixel, or infinity if a point is NaN or too far out."""

def draw(polygons: list[list[float]], height: int, width: int, /) -> str:
    """Return the text of the polygons' union, with the very pixels that pycocotools gives it."""
