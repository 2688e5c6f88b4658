"""Put tables and outlines in the forms that the page's script reads."""

import gzip
import json
from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.arrays import Floats


def pack(tables: Mapping[str, Any]) -> list[bytes]:
    """Return, in pieces, the length of some JSON, that JSON, and the arrays that it points to.

    Each starts at a multiple of 8 bytes, so that the browser can use it where it lies.
    """
    pieces: list[bytes] = []

    def pointer(array: NDArray[Any]) -> dict[str, Any]:
        if array.dtype.kind != "f":
            reach = max(int(array.max(initial=0)), -int(array.min(initial=0)))
            array = array.astype(np.int8 if reach < 2**7 else np.int16 if reach < 2**15 else np.int32, copy=False)
        start = sum(map(len, pieces))
        pieces.extend((array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes(), bytes(-array.nbytes % 8)))
        return {"array": array.dtype.name, "start": start, "length": array.size}

    text = json.dumps(tables, default=pointer, allow_nan=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *pieces]


def compressed(tables: Mapping[str, Any]) -> str:
    """Pack tables into text that a page can hold."""
    return b64encode(gzip.compress(b"".join(pack(tables)), 6, mtime=0)).decode()


def svg_paths(lines: Iterable[Floats]) -> tuple[str, str]:
    """Write an outline's lines, and its dots. Steps are relative, and those in one direction are joined."""
    strokes, dots = [], []
    for line in lines:
        points = np.round(line * 100).astype(np.int64)
        start, steps = "M{:g} {:g}".format(*points[0] / 100), np.diff(points, axis=0)
        if not len(steps):
            dots.append(f"{start}h0")
            continue
        turns = np.append(True, (steps[1:] != steps[:-1]).any(axis=1))
        joined = np.add.reduceat(steps, np.flatnonzero(turns)) / 100
        strokes.append(f"{start}l" + " ".join(f"{step:g}" for step in joined.ravel().tolist()))
    return "".join(strokes), "".join(dots)
