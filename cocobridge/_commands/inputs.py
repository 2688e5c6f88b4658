"""Read the arguments that commands share: the task, which an `Evaluator` may decide, and lists of names."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from cocobridge._core.task import Task, is_evaluator
from cocobridge._tasks import DEFAULT, make_task


def task_for(
    command: Callable[..., Any],
    name: str | None,
    options: Mapping[str, Any],
    ground_truth: Any,
    predictions: Any,
) -> Task:
    """Build the task. If an evaluator is scored, it supplies the task and scoring options that the caller left out."""
    if (evaluator := _first_evaluator(ground_truth if predictions is None else predictions)) is None:
        return make_task(command, name or (ground_truth._task.name if is_evaluator(ground_truth) else DEFAULT), options)
    own: Task = evaluator._task
    evaluator._check_task(name or own.name)
    taken = own.options_for(command.__name__)
    scoring = {key: value for key, value in own.given.items() if key in taken and taken[key].side == "scoring"}
    stated = {key: value for key, value in options.items() if value is not None or key not in scoring}
    return make_task(command, own.name, scoring | stated)


def names_in(given: str | Iterable[str] | None) -> list[str]:
    """Return the names in an argument such as `by`, which takes one, several or None. Each is listed once."""
    return [given] if isinstance(given, str) else list(dict.fromkeys(() if given is None else given))


def _first_evaluator(runs: Any) -> Any:
    """Look no further than the second item, since a list may be a million detections."""
    if isinstance(runs, Mapping):
        runs = list(runs.values())
    return next(filter(is_evaluator, runs[:2] if isinstance(runs, list | tuple) else [runs]), None)
