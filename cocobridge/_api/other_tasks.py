"""How a public function hands over to a task other than detection, whose code is imported only then."""

import inspect
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, cast, overload

from cocobridge._model.errors import announce
from cocobridge._model.keywords import Unpack
from cocobridge._model.task_options import OtherTask, TaskKeywords

P = ParamSpec("P")
OfDetection = TypeVar("OfDetection", covariant=True)
OfOthers = TypeVar("OfOthers", covariant=True)

_HOMES = {
    "evaluate": "_tasks.scoring",
    "report": "_report.tasks.page",
    "runs": "_tasks.folder",
    "diff": "_tasks.waterfall",
    "compare": "_tasks.comparison",
}

if TYPE_CHECKING:

    class _Overloaded(Protocol[P, OfDetection, OfOthers]):
        __name__: str

        @overload
        def __call__(self, *inputs: Any, task: OtherTask, **options: Unpack[TaskKeywords]) -> OfOthers: ...
        @overload
        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> OfDetection: ...


class OtherTasksReturn(Generic[OfOthers]):
    """Gives a function two overloads, so that its signature is written once. At run time it changes nothing."""

    def __call__(self, function: Callable[P, OfDetection]) -> "_Overloaded[P, OfDetection, OfOthers]":
        return cast(Any, function)  # type: ignore[no-any-return]


def for_other_task(function: "_Overloaded[P, OfDetection, Any]", arguments: Mapping[str, Any]) -> OfDetection:
    """Call the task's function of the same name with the arguments that were given.

    The return type is that of the caller's body. Its own callers see the overload's.
    """
    command = getattr(import_module(f"cocobridge.{_HOMES[function.__name__]}"), function.__name__)
    return cast(OfDetection, announce(command(**given_to(function, arguments))))


def given_to(function: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Pick, of a function's `locals()`, the inputs and the keywords that are not at their defaults."""
    given = dict(arguments["options"])
    for name, parameter in inspect.signature(function).parameters.items():
        value, default = arguments[name], parameter.default
        at_default = parameter.kind is parameter.KEYWORD_ONLY and type(value) is type(default) and value == default
        if name != "options" and not at_default:
            given[name] = value
    return given
