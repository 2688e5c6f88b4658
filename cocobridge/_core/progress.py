"""Lets long loops report their progress to a listener, if there is one."""

from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)
"""Called with a description, the steps done and the steps in all."""


def track(steps: Collection[T], description: str) -> Iterator[T]:
    """Iterate over `steps`, reporting each to the listener."""
    report = listener.get()
    for done, step in enumerate(steps):
        if report:
            report(description, done, len(steps))
        yield step
    if report:
        report(description, len(steps), len(steps))
