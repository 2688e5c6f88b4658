"""Work on a `concurrent.futures.Executor`: the user's, or one of threads or of spawned processes."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from cocobridge._core.errors import InputError
from cocobridge._core.parallel.workers import ALONE, Executor, using
from cocobridge._core.progress import listener

ResultOf = Callable[[int], Any]
"""Returns the result of an item by its index. An item that failed, or whose worker died, is run again here."""


@contextmanager
def submitted(executor: Executor, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[ResultOf]:
    futures: dict[int, Future[Any]] = {}
    try:
        yield _submit(executor, function, items, futures)
    finally:
        for future in futures.values():
            future.cancel()


@contextmanager
def threaded(count: int, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[ResultOf]:
    with ThreadPoolExecutor(count) as executor, submitted(executor, function, items) as result_of:
        yield result_of


@contextmanager
def spawned(count: int, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[ResultOf]:
    """Spawn a pool. Each worker holds one end of a pipe, and exits as soon as the other end closes for any reason."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    if multiprocessing.current_process().daemon:  # Such as a data loader's worker, which may have no children.
        yield lambda index: function(items[index])
        return
    context = multiprocessing.get_context("spawn")
    count = min(count, 61) if sys.platform == "win32" else count  # A pool there refuses more.
    theirs, ours = context.Pipe(duplex=False)
    with theirs, ProcessPoolExecutor(count, context, initializer=_follow, initargs=(theirs,)) as executor, ours:
        yield _submit(executor, function, items, {})


def _submit(
    executor: Executor, function: Callable[[Any], Any], items: Sequence[Any], futures: dict[int, Future[Any]]
) -> ResultOf:
    def result_of(index: int) -> Any:
        with suppress(InputError, BrokenExecutor):
            if index in futures:
                return futures.pop(index).result()
        return function(items[index])

    with suppress(BrokenExecutor):
        for index, item in enumerate(items):
            futures[index] = executor.submit(alone, function, item)
    return result_of


def _follow(parent: Any) -> None:
    def leave_with_parent() -> None:
        with suppress(EOFError, OSError):
            parent.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


def alone(function: Callable[[Any], Any], item: Any) -> Any:
    """Call the function without workers or a progress bar, which a pool that the user forks would otherwise inherit."""
    token = listener.set(None)
    try:
        with using(ALONE):
            return function(item)
    finally:
        listener.reset(token)
