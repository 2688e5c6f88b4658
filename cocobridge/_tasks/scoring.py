"""Look a task up, pair its input, and score that in shards."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib import import_module
from typing import Any, NamedTuple, cast, get_args

from cocobridge._formats.other_tasks import suggesting_task
from cocobridge._model.errors import InputWarning, OptionError
from cocobridge._model.task import process_all
from cocobridge._model.task_options import OtherTask, TaskName, TaskOptions
from cocobridge._tasks.base import ImageTask
from cocobridge._tasks.reading.pairing import Pair, Side
from cocobridge._tasks.result import TaskResult

_SHARD = 16
_THREADS = 8
"""Each holds one pair of images in memory."""


class Run(NamedTuple):
    """One run's input, paired but not yet decoded."""

    task: ImageTask[Any]
    pairs: list[Pair]
    truth: Side
    source: str
    warnings: list[InputWarning]

    def shards(self) -> list[list[Pair]]:
        size = min(_SHARD, len(self.pairs) // _THREADS + 1)
        return [self.pairs[start : start + size] for start in range(0, len(self.pairs), size)]

    def score(self) -> TaskResult:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        threads = min(cores, _THREADS) if self.task.threaded else 1
        with ThreadPoolExecutor(threads) if threads > 1 else nullcontext() as executor:
            state = process_all(self.task, self.shards(), executor)
        return self.task.finish(state, self.source, self.warnings)


def task_named(name: str, options: dict[str, Any]) -> ImageTask[Any]:
    if name not in get_args(OtherTask):
        raise OptionError(f"task is {name!r}; choose from {', '.join(get_args(TaskName))}.")
    task: type[ImageTask[Any]] = getattr(import_module(f"cocobridge._tasks.{name}"), name.title())
    return task(cast(TaskOptions, options))


def open_run(name: str, ground_truth: Any, predictions: Any, options: dict[str, Any]) -> Run:
    task = task_named(name, options)
    with suggesting_task(name, ground_truth, predictions):
        truth = task.read_truth(ground_truth)
        found = task.read_predictions(predictions, truth)
        pairs, noticed = task.pair(truth, found)
    return Run(task, pairs, truth, f"{found.source} against {truth.source}: ", noticed)


def evaluate(task: str, ground_truth: Any, predictions: Any, **options: Any) -> TaskResult:
    return open_run(task, ground_truth, predictions, options).score()
