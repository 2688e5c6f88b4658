"""The tasks, one module each. Adding one takes a module and an entry in `TASKS`."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cocobridge._core.advice import either, flag, flag_of
from cocobridge._core.declaration import check_keywords
from cocobridge._core.errors import OptionError, UnknownOptionError
from cocobridge._core.options import CommonOptions

if TYPE_CHECKING:
    from cocobridge._core.task import Task

TASKS = {
    "detect": "cocobridge._tasks.detection.task:Detection",
    "classify": "cocobridge._tasks.classify:Classify",
    "points": "cocobridge._tasks.points:Points",
    "semantic": "cocobridge._tasks.semantic_cityscapes:AnySemantic",
    "panoptic": "cocobridge._tasks.panoptic:Panoptic",
    "depth": "cocobridge._tasks.depth:Depth",
    "restore": "cocobridge._tasks.restore:Restore",
    "track": "cocobridge._tasks.track.task:Track",
}
"""Where each task's class is. A task is imported only when it is used."""
DEFAULT = "detect"
FOR_EVERY_TASK = ("evaluate", "compare", "diff", "runs", "report", "explore")
FOR_SOME_TASKS = {
    "drift": (DEFAULT, "classify"),
    "val": (DEFAULT, "classify", "points", "semantic", "panoptic", "depth", "restore"),
}
"""The commands that are in neither of these two are about detections and their scores."""


def tasks_of(command: str) -> list[str]:
    """List the tasks that a command works for."""
    return list(TASKS if command in FOR_EVERY_TASK else FOR_SOME_TASKS.get(command, [DEFAULT]))


def task_class(name: str) -> "type[Task]":
    if name not in TASKS:
        raise OptionError(f"task is {name!r}. Choose from {', '.join(TASKS)}.")
    module, _, attribute = TASKS[name].partition(":")
    kind: type[Task] = getattr(import_module(module), attribute)
    return kind


def make_task(command: Callable[..., Any], name: str, options: Mapping[str, Any]) -> "Task":
    """Set a task up with the options that a public function was given, and refuse those that it does not take."""
    kind, given = task_class(name), dict(options)
    if (asked := given.pop("task", DEFAULT)) != DEFAULT:  # The command has no such argument.
        others = [*FOR_EVERY_TASK, *(each for each, tasks in FOR_SOME_TASKS.items() if asked in tasks)]
        raise UnknownOptionError(
            f"{command.__name__} is about detections and their scores, and has no meaning for {flag(task=asked)}. The "
            f"commands for that are {', '.join(others)}."
        )
    known = kind.options_for(command.__name__)
    for option in [each for each in given if each not in known]:
        owners = [each for each in TASKS if option in task_class(each).options_for(command.__name__)]
        # A switch of another task asks for nothing while it is off. One of detection's is refused even then.
        if owners and (given[option] is None or (given[option] is False and owners != [DEFAULT])):
            del given[option]
        elif owners and option not in kind.Options.declared():
            raise _of_another_task(option, kind, owners[0])
    check_keywords(command, given, known)
    return kind(given)


def _of_another_task(option: str, kind: "type[Task]", owner: str) -> OptionError:
    problem = f"{flag(option)} has no meaning for the task {kind.name}"
    if kind.name == DEFAULT:
        return UnknownOptionError(f"{problem}. Pass {flag(task=owner)}.", fix={"task": owner})
    own = [name for name in kind.Options.declared() if name not in CommonOptions.declared()]
    listed = either(flags=", ".join(map(flag_of, own)), keywords=", ".join(own))
    return UnknownOptionError(f"{problem}, whose own options are {listed}." if own else f"{problem}.")
