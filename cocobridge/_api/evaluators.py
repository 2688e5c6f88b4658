"""How a public function takes its settings from an `Evaluator` among its inputs."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from cocobridge._detection.given import is_evaluator

P = ParamSpec("P")
R = TypeVar("R")


def taking_evaluators(function: Callable[P, R]) -> Callable[P, R]:
    """Fill the scoring arguments that the caller leaves out from the first evaluator that stands for predictions."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if holder := _first_evaluator(*args[:2], **kwargs):
            takes = set(inspect.signature(function).parameters)
            if any(kwargs.get(name) is not None for name in ("against", "reported")) and "reported" in takes:
                takes -= {"score_threshold", "iou_threshold"}  # They do not bear on a framework's figures.
            for name, value in vars(holder._scoring()).items():
                if name in takes:
                    kwargs.setdefault(name, value)
        return function(*args, **kwargs)

    return call


def _first_evaluator(ground_truth: Any = None, predictions: Any = None, **_: Any) -> Any:
    """Look no further than the second item, since a list may be a million detections."""
    runs = ground_truth if predictions is None else predictions
    if isinstance(runs, Mapping):
        runs = list(runs.values())
    return next(filter(is_evaluator, runs[:2] if isinstance(runs, list | tuple) else [runs]), None)
