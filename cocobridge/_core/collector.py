"""Pause Python's garbage collector, which would repeatedly scan the millions of objects that decoding creates."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from cocobridge._core.advice import on_command_line


@contextmanager
def collector_paused() -> Iterator[None]:
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            if on_command_line.get() and not gc.get_freeze_count():
                gc.freeze()  # Together these count every object as old, which spares it the next few scans.
                gc.unfreeze()
            gc.enable()
