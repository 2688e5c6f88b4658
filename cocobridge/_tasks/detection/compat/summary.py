"""pycocotools' summary where `params.maxDets` lacks the cap that it looks up."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from cocobridge._tasks.detection.compat.arrays import headline_cap, shape_of


def substitute_cap(params: Any) -> int | None:
    """Return the cap to use if the usual one is missing: that of the other APs, or for keypoints the largest."""
    caps = list(params.maxDets)
    if not caps or shape_of(params) is None or headline_cap(params) in caps:
        return None
    return int(max(caps) if shape_of(params) == "keypoints" else caps[:3][-1])


@contextmanager
def usual_cap_substituted(params: Any) -> Iterator[None]:
    """Let pycocotools find the substitute under the number that it looks up, and print the real number."""
    caps, cap = params.maxDets, substitute_cap(params)
    if cap is None:
        yield
        return
    usual, printed = headline_cap(params), io.StringIO()
    params.maxDets = [usual if each == cap else each for each in caps]
    try:
        with redirect_stdout(printed):
            yield
    finally:
        params.maxDets = caps
        print(printed.getvalue().replace(f"maxDets={usual:>3d} ", f"maxDets={cap:>3d} "), end="")
