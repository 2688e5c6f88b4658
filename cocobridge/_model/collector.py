"""Two settings of memory management that make large input quicker."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Keep Python's cycle collector from scanning, again and again, the millions of objects that decoding makes."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def keep_freed_memory() -> None:
    """Have glibc reuse the memory of freed arrays, since new pages from the system are slow to fill.

    It does so for blocks up to the largest that it has freed (see M_MMAP_THRESHOLD in mallopt(3)).
    """
    bytes(2**24)
