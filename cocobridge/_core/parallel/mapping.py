"""Map a function over items, on whichever workers there are and are worth starting."""

import os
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
"""The work that pays for one more process. A spawned one has to import NumPy and this package first."""
_THREADS = 8
"""Unless the user asks for more. Each holds an item's data in memory."""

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
    """Return the results in order. `seconds` is roughly what one process would take.

    An item that fails elsewhere, or whose worker dies, is done again here. So the error is always the first item's,
    word for word. Work that is not `portable` holds too much to be pickled, and only forks can share it. Where
    there are none, work that releases the GIL may use `threads`.
    """
    if len(items) < 2 or (started := _start(function, items, seconds, portable, threads)) is None:
        return [function(item) for item in track(items, description)]
    with started as result_of, using(ALONE):
        if chore := _waiting.get():
            chore()
        return list(map(result_of, track(range(len(items)), description)))


@contextmanager
def meanwhile(chore: Callable[[], object]) -> Iterator[None]:
    """If the block spreads any work, call `chore` once the workers have started. This process joins them afterwards."""

    def once() -> None:
        _waiting.set(None)
        chore()

    token = _waiting.set(once)
    try:
        yield
    finally:
        _waiting.reset(token)


def run_concurrently(first: Callable[[], First], second: Callable[[], R]) -> tuple[First, R]:
    """Call both, with the outcome of doing so in order. If the second spreads its work, the first runs meanwhile."""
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
    """Carries an error past the handlers of the second call, whose error it is not."""


def forks_for(seconds: float) -> int:
    """Count the processes, this one among them, that would share so much work by forking."""
    workers = current.get()
    if not (workers.may_fork and hasattr(os, "memfd_create")):
        return 1
    return min(workers.number or 1, 1 + int(seconds / FORK_SECONDS))


def spawns_for(seconds: float) -> int:
    """Count the spawned processes that so much work would pay for."""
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
