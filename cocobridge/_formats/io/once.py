"""Do a piece of work once for a source or a ground truth, however many readers ask."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

K = TypeVar("K")
V = TypeVar("V")


def once_each(function: Callable[[K], V]) -> Callable[[K], V]:
    """Like `functools.cache`, but a result is freed with its argument."""
    results: WeakKeyDictionary[K, V] = WeakKeyDictionary()

    @wraps(function)
    def cached(argument: K) -> V:
        if argument not in results:
            results[argument] = function(argument)
        return results[argument]

    return cached
