"""Map a function over items, on whichever workers there are and are worth starting."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Literal, TypeVar

from cocobridge._model.progress import track
from cocobridge._parallel.workers import ALONE, cores, current, using

Item = TypeVar("Item")
R = TypeVar("R")
First = TypeVar("First")

Started = AbstractContextManager[Callable[[int], Any]]
"""Work under way. It gives the result of an item by its index, or `NOT_DONE`, and leaves no process behind."""

NOT_DONE = object()

FORK_SECONDS = 0.03
SPAWN_SECONDS = 1.0
"""The work that pays for one more process. A spawned one has to import NumPy and this package first."""
_THREADS = 8
"""Unless the user asks for more. Each holds an item's data in memory."""

_waiting: ContextVar[Callable[[], None] | None] = ContextVar("waiting", default=None)


def spread(
    function: Callable[[Item], R],
    items: Sequence[Item],
    description: str,
    *,
    seconds: float,
    suits: Literal["processes", "threads", "forks"] = "processes",
) -> list[R]:
    """Return the results in order. `seconds` is roughly what one process would take.

    An item that fails elsewhere, or whose worker dies, is done again here. So the error is always the first item's,
    word for word. Work that releases the GIL suits "threads". A function that is too large to pickle suits "forks".
    """
    if len(items) < 2 or (started := _start(function, items, seconds, suits)) is None:
        return [function(item) for item in track(items, description)]
    with started as result_of, using(ALONE):
        if chore := _waiting.get():
            chore()
        results = map(result_of, track(range(len(items)), description))
        return [function(item) if done is NOT_DONE else done for done, item in zip(results, items, strict=True)]


def both(first: Callable[[], First], second: Callable[[], R]) -> tuple[First, R]:
    """Call both, with the outcome of doing so in order. If the second spreads its work, the first runs meanwhile."""
    workers = current.get()
    if workers.executor is None and (workers.number or 1) == 1:
        return first(), second()
    results: list[First] = []

    def chore() -> None:
        _waiting.set(None)
        try:
            results.append(first())
        except Exception as error:
            raise _FirstFailed(error) from error

    token = _waiting.set(chore)
    try:
        try:
            later = second()
        except Exception:
            if not results:
                first()
            raise
        return results[0] if results else first(), later
    except _FirstFailed as failed:
        error = failed.args[0]
    finally:
        _waiting.reset(token)
    raise error


class _FirstFailed(BaseException):
    """Carries an error past the handlers of the second call, whose error it is not."""


def _start(function: Callable[[Item], R], items: Sequence[Item], seconds: float, suits: str) -> Started | None:
    workers = current.get()
    forks = workers.may_fork and hasattr(os, "memfd_create")
    count = min(workers.number or 1, len(items), 1 + int(seconds / (FORK_SECONDS if forks else SPAWN_SECONDS)))
    if workers.executor is not None and suits != "forks":
        if isinstance(workers.executor, getattr(sys.modules.get("distributed"), "Client", ())):
            from cocobridge._parallel.cluster import on_cluster

            return on_cluster(workers.executor, function, items)
        from cocobridge._parallel.pools import submitted

        return submitted(workers.executor, function, items)
    if suits == "threads":
        from cocobridge._parallel.pools import threaded

        count = workers.number or min(cores(), _THREADS)
        return threaded(count, function, items) if count > 1 else None
    if count > 1 and forks:
        from cocobridge._parallel.forks import forked

        return forked(count, function, items)
    if count > 1 and suits != "forks":
        from cocobridge._parallel.pools import spawned

        return spawned(count, function, items)
    return None
