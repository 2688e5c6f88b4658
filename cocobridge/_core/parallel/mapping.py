"""Map a function over items, using workers if there are any and the work is long enough to be worth it."""

import ctypes
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from cocobridge._core.parallel.workers import ALONE, cores, current, using
from cocobridge._core.progress import track

Item = TypeVar("Item")
R = TypeVar("R")
First = TypeVar("First")

Started = AbstractContextManager[Callable[[int], Any]]
"""Work under way. It gives the result of an item by its index, and leaves no process behind."""

FORK_SECONDS = 0.05
SPAWN_SECONDS = 1.0
"""The amount of work that justifies one more process. A spawned process has to import NumPy and this package first."""
_THREADS = 8
"""The most threads to use unless the user asks for more. Each thread holds one item's data in memory."""

_waiting: ContextVar[Callable[[], None] | None] = ContextVar("waiting", default=None)


def parallel_map(
    function: Callable[[Item], R],
    items: Sequence[Item],
    description: str,
    *,
    seconds: float,
    portable: bool = True,
    threads: bool = False,
) -> list[R]:
    """Return the results in order. `seconds` is roughly how long a single process would take.

    If an item fails in a worker, or its worker dies, it is run again in this process. So the error is always exactly
    that of the first item that fails. Work that is not `portable` is too large to pickle, so only forked processes can
    share it. If forking is not possible, work that releases the GIL may use `threads`.
    """
    if len(items) < 2 or (started := _start(function, items, seconds, portable, threads)) is None:
        return [function(item) for item in track(items, description)]
    with started as result_of, using(ALONE):
        if chore := _waiting.get():
            chore()
        return list(map(result_of, track(range(len(items)), description)))


@contextmanager
def meanwhile(chore: Callable[[], object]) -> Iterator[None]:
    """If the block starts any workers, call `chore` once they have started. This process then joins in their work."""

    def once() -> None:
        _waiting.set(None)
        chore()

    token = _waiting.set(once)
    try:
        yield
    finally:
        _waiting.reset(token)


def run_concurrently(first: Callable[[], First], second: Callable[[], R]) -> tuple[First, R]:
    """Call both functions, with the same outcome as calling them in order.

    If the second starts workers, the first runs while they do.
    """
    if current.get().are_none:
        return first(), second()
    first = cache(first)

    def chore() -> None:
        try:
            first()
        except Exception as error:
            raise _FirstFailed(error) from error

    try:
        with meanwhile(chore):
            later = second()
    except _FirstFailed as failed:
        error = failed.args[0]
    except Exception:
        first()
        raise
    else:
        return first(), later
    raise error


class _FirstFailed(BaseException):
    """Carries an error of the first function past the exception handlers of the second."""


def forks_for(seconds: float) -> int:
    """Return how many processes, including this one, should share this much work by forking."""
    workers = current.get()
    if not (workers.may_fork and sys.platform == "linux" and hasattr(ctypes.CDLL(None), "memfd_create")):
        return 1
    return min(workers.number or 1, 1 + int(seconds / FORK_SECONDS))


def spawns_for(seconds: float) -> int:
    """Return how many spawned processes this much work justifies."""
    return min(current.get().number or 1, 1 + int(seconds / SPAWN_SECONDS))


def _start(
    function: Callable[[Item], R], items: Sequence[Item], seconds: float, portable: bool, threads: bool
) -> Started | None:
    workers = current.get()
    if workers.executor is not None and portable:
        if isinstance(workers.executor, getattr(sys.modules.get("distributed"), "Client", ())):
            from cocobridge._core.parallel.cluster import on_cluster

            return on_cluster(workers.executor, function, items)
        from cocobridge._core.parallel.pools import submitted

        return submitted(workers.executor, function, items)
    if (count := min(forks_for(seconds), len(items))) > 1:
        from cocobridge._core.parallel.forks import forked

        return forked(count, function, items)
    if threads:
        from cocobridge._core.parallel.pools import threaded

        count = workers.number or min(cores(), _THREADS)
        return threaded(count, function, items) if count > 1 else None
    if portable and (count := min(spawns_for(seconds), len(items))) > 1:
        from cocobridge._core.parallel.pools import spawned

        return spawned(count, function, items)
    return None
