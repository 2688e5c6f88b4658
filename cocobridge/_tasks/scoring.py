"""Look a task up, pair its input, and score that in shards."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple, cast, get_args

from cocobridge._detection.gates import Requirement, check_drop
from cocobridge._detection.given import is_evaluator
from cocobridge._formats.io.other_tasks import suggesting_task
from cocobridge._model.errors import OptionError
from cocobridge._model.findings import Finding
from cocobridge._model.options import PathLike, is_path
from cocobridge._model.task_options import EVALUATOR_IS_NO_INPUT, OtherTask, TaskName, TaskOptions
from cocobridge._parallel.spread import spawns_for, spread
from cocobridge._tasks.base import ImageTask
from cocobridge._tasks.gates import Drop, drops, required
from cocobridge._tasks.reading.pairing import Pair, Side
from cocobridge._tasks.result import TaskResult

_SHARD = 16
_FEWEST_SHARDS = 8
_SECONDS_A_PICTURE, _SECONDS_A_ROW = 3e-3, 1e-5


class PairedRun(NamedTuple):
    """One run's input, paired but not yet decoded."""

    task: ImageTask[Any]
    pairs: list[Pair]
    truth: Side
    source: str
    findings: list[Finding]
    may_spawn: bool
    """Both sides are files, which another process can read for itself."""

    def by_name(self) -> dict[str, Pair]:
        """Name the pairs as the table per image does."""
        return {pair.name or str(row): pair for row, pair in enumerate(self.pairs)}

    def shards(self) -> list[list[Pair]]:
        size = min(_SHARD, len(self.pairs) // _FEWEST_SHARDS + 1)
        return [self.pairs[start : start + size] for start in range(0, len(self.pairs), size)]

    def score(self) -> TaskResult:
        task, seconds = self.task, len(self.pairs) * (_SECONDS_A_PICTURE if self.task.threaded else _SECONDS_A_ROW)
        threads = task.threaded and not (self.may_spawn and spawns_for(seconds) > 1)  # Decoding a PNG holds the GIL.
        state = task.merge(spread(task.process, self.shards(), "Scoring", seconds=seconds, threads=threads))
        return self.task.finish(state, self.source, self.findings)


def task_named(name: str, options: dict[str, Any]) -> ImageTask[Any]:
    if name not in get_args(OtherTask):
        raise OptionError(f"task is {name!r}; choose from {', '.join(get_args(TaskName))}.")
    task: type[ImageTask[Any]] = getattr(import_module(f"cocobridge._tasks.{name}"), name.title())
    return task(cast(TaskOptions, options))


def open_run(name: str, ground_truth: Any, predictions: Any, options: dict[str, Any]) -> PairedRun:
    task = task_named(name, options)
    if is_evaluator(ground_truth) or is_evaluator(predictions):
        raise OptionError(EVALUATOR_IS_NO_INPUT)
    with suggesting_task(name, ground_truth, predictions):
        truth = task.read_truth(ground_truth)
        found = task.read_predictions(predictions, truth)
        pairs, noticed = task.pair(truth, found)
    may_spawn = is_path(ground_truth) and is_path(predictions)
    return PairedRun(task, pairs, truth, f"{found.source} against {truth.source}", noticed, may_spawn)


def evaluate(
    task: str,
    ground_truth: Any,
    predictions: Any = None,
    *,
    require: str | Sequence[str] | None = None,
    baseline: PathLike | None = None,
    max_drop: float | None = None,
    gate: Sequence[str] | None = None,
    **options: Any,
) -> TaskResult:
    drop = Drop.of(max_drop, gate)
    check_drop(baseline, drop)
    requirements = Requirement.listed(require, fractions=False)
    result = open_run(task, ground_truth, predictions, options).score()
    verdicts = [each for wanted in requirements for each in required(wanted, result)]
    if drop is not None and baseline is not None:
        verdicts += drops(drop, baseline, result)
    if verdicts:
        passed = all(each["passed"] for each in verdicts)
        return replace(result, _values={**result._values, "passed": passed, "gates": verdicts})
    return result
