"""How a public function hands over to a task other than detection."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, ParamSpec, Protocol, TypeVar, overload

P = ParamSpec("P")
OfDetection = TypeVar("OfDetection", covariant=True)
OfOthers = TypeVar("OfOthers", covariant=True)


class _Overloaded(Protocol[P, OfDetection, OfOthers]):
    """Gives a function two overloads, so that its signature is written once."""

    __name__: str

    @overload
    def __call__(
        self,
        *inputs: Any,
        task: Literal["classify", "points", "semantic", "panoptic", "depth", "restore"],
        **options: Any,
    ) -> OfOthers: ...
    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> OfDetection: ...


def for_other_tasks(
    other: Callable[..., OfOthers],
) -> Callable[[Callable[P, OfDetection]], _Overloaded[P, OfDetection, OfOthers]]:
    """Call `other` in place of the decorated function, unless `task` is "detect".

    It gets the arguments as they were given, so that it can refuse one of detection's even at its default value.
    """

    def decorate(function: Callable[..., OfDetection]) -> Any:
        @wraps(function)
        def call(*inputs: Any, **options: Any) -> OfDetection | OfOthers:
            return (function if options.get("task", "detect") == "detect" else other)(*inputs, **options)

        return call

    return decorate
