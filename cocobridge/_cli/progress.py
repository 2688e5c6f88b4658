"""A progress bar on stderr, once work has gone on for long enough to want one."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cocobridge._core.progress import listener

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 1.0


class _Bars:
    """One bar per loop under way; each is wiped when its loop ends."""

    def __init__(self) -> None:
        self._show_from = time.monotonic() + _PATIENCE_SECONDS
        self._display: Progress | None = None

    def __call__(self, description: str, done: int, total: int) -> None:
        if self._display is None:
            if done >= total or time.monotonic() < self._show_from:
                return
            from rich.console import Console
            from rich.progress import Progress

            self._display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._display.start()
        task = next((task.id for task in self._display.tasks if task.description == description), None)
        if task is None:
            task = self._display.add_task(description, total=total, completed=done)
        self._display.update(task, completed=done)
        if done >= total:
            self._display.remove_task(task)
            if not self._display.tasks:
                self.close()

    def close(self) -> None:
        if self._display is not None:
            self._display.stop()
            self._display = None


@contextmanager
def progress_bars(*, enabled: bool) -> Iterator[None]:
    bars = _Bars()
    token = listener.set(bars if enabled else None)
    try:
        yield
    finally:
        listener.reset(token)
        bars.close()
