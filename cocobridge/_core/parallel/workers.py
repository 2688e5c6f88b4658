"""The workers that the current command may use. They are chosen when it starts, and `parallel_map` looks them up."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple, Protocol

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError, excerpt


class Executor(Protocol):
    """A `concurrent.futures.Executor`, or a Dask `Client`."""

    def submit(self, function: Any, /, *args: Any) -> Any: ...


class Workers(NamedTuple):
    number: int | None = None
    """None if the user gave no number. Threads then use the cores, and no process is started."""
    executor: Executor | None = None
    may_fork: bool = False
    """True only in the command line's own process, and only if it loads no model."""

    @property
    def are_none(self) -> bool:
        """Whether no other process may help."""
        return self.executor is None and (self.number or 1) == 1


ALONE = Workers(1)
current: ContextVar[Workers] = ContextVar("workers", default=Workers())  # noqa: B039 (a tuple)


def cores() -> int:
    """Count the cores that this process is allowed: by its affinity, and by its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        with open("/sys/fs/cgroup/cpu.max", encoding="ascii") as file:  # noqa: PTH123
            quota, period = map(int, file.read().split())
    except (OSError, ValueError):  # No such file, or "max".
        return allowed
    return max(1, min(allowed, round(quota / period)))


@contextmanager
def using(workers: Workers) -> Iterator[None]:
    token = current.set(workers)
    try:
        yield
    finally:
        current.reset(token)


@contextmanager
def working(count: int | None, executor: Executor | None = None, *, may_fork: bool = False) -> Iterator[None]:
    """Use the workers that the user gave. If the user gave none, keep those of the enclosing call."""
    if count is not None and (not isinstance(count, Integral) or count < 0):
        raise OptionError(f"{flag('workers')} is {excerpt(count)}; give a whole number, such as 4.")
    if executor is not None and not hasattr(executor, "submit"):
        raise OptionError(f"executor is {excerpt(executor)}; give a concurrent.futures.Executor or a Dask Client.")
    if count is None and executor is None:
        yield
        return
    # As in a data loader, 0 means that no other process is used.
    with using(Workers(None if count is None else max(int(count), 1), executor, may_fork)):
        yield
