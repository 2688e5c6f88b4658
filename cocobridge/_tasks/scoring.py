"""Look a task up, pair its input, and score that in shards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from cocobridge._detection.gates import Requirement, check_drop
from cocobridge._detection.given import is_evaluator
from cocobridge._formats.io.other_tasks import suggesting_task
from cocobridge._model.errors import OptionError
from cocobridge._model.findings import Finding, Fix, naming_every_fault
from cocobridge._model.options import PathLike, is_path
from cocobridge._parallel.spread import spawns_for, spread
from cocobridge._tasks import make_task
from cocobridge._tasks.base import ImageTask
from cocobridge._tasks.gates import Drop, check_requirements, drops, required
from cocobridge._tasks.reading.pairing import Pair, Side
from cocobridge._tasks.result import TaskResult

T = TypeVar("T")

EVALUATOR_IS_NO_INPUT = (
    "An Evaluator can stand in for the input only in detection, since for other tasks it keeps no predictions. For "
    "its figures, call compute(). Here, give the ground truth and the predictions themselves, and the task."
)
_SHARD = 16
_FEWEST_SHARDS = 8
_SECONDS_A_PICTURE, _SECONDS_A_ROW = 3e-3, 1e-5


class RunInput(NamedTuple):
    """What a run was opened from, so that it can be read again with other options."""

    task: str
    ground_truth: Any
    predictions: Any
    options: Mapping[str, Any]

    def open(self, fix: Fix) -> "PairedRun":
        task = task_named(self.task, {**self.options, **fix})
        if is_evaluator(self.ground_truth) or is_evaluator(self.predictions):
            raise OptionError(EVALUATOR_IS_NO_INPUT)
        with suggesting_task(self.task, self.ground_truth, self.predictions):
            truth = task.read_truth(task.as_batch(self.ground_truth, self.predictions))
            found = task.read_predictions(self.predictions, truth)
            pairs, noticed = task.pair(truth, found)
        may_spawn = is_path(self.ground_truth) and is_path(self.predictions)
        return PairedRun(
            task, pairs, truth, f"{found.source} against {truth.source}", noticed, may_spawn, self, found.absent
        )

    def naming_every_fault(self, first: Callable[[], T], may_spawn: bool = True) -> T:
        """Return `first()`. If it fails, score the run with its fix, so that the error names further faults too."""
        files = (self.ground_truth, self.predictions, self.options.get("names"), self.options.get("colors"))
        if not all(Path(each).is_file() or Path(each).is_dir() for each in files if is_path(each)):
            return first()  # A pipe cannot be read twice.

        def attempt(fix: Fix) -> Any:
            if not fix:
                return first()
            run = self.open(fix)
            return run._replace(may_spawn=run.may_spawn and may_spawn).score_as_read()

        return cast(T, naming_every_fault(attempt))


class PairedRun(NamedTuple):
    """One run's input, paired but not yet decoded."""

    task: ImageTask[Any]
    pairs: list[Pair]
    truth: Side
    source: str
    findings: list[Finding]
    may_spawn: bool
    """Both sides are files, which another process can read for itself."""
    given: RunInput
    absent: Any
    """What stands for an image that the predictions do not mention, where that is no fault."""

    def by_name(self) -> dict[str, Pair]:
        """Name the pairs as the table per image does."""
        return {pair.name or str(row): pair for row, pair in enumerate(self.pairs)}

    def shards(self) -> list[list[Pair]]:
        size = min(_SHARD, len(self.pairs) // _FEWEST_SHARDS + 1)
        return [self.pairs[start : start + size] for start in range(0, len(self.pairs), size)]

    def score(self) -> TaskResult:
        return self.given.naming_every_fault(self.score_as_read, self.may_spawn)

    def score_as_read(self) -> TaskResult:
        task, seconds = self.task, len(self.pairs) * (_SECONDS_A_PICTURE if self.task.threaded else _SECONDS_A_ROW)
        threads = task.threaded and not (self.may_spawn and spawns_for(seconds) > 1)  # Decoding a PNG holds the GIL.
        state = task.merge(spread(task.process, self.shards(), "Scoring", seconds=seconds, threads=threads))
        return self.task.finish(state, self.source, self.findings)


def task_named(name: str, options: dict[str, Any]) -> ImageTask[Any]:
    return cast(ImageTask[Any], make_task(evaluate, name, options))


def open_run(name: str, ground_truth: Any, predictions: Any, options: dict[str, Any]) -> PairedRun:
    given = RunInput(name, rereadable(ground_truth), rereadable(predictions), options)
    return given.naming_every_fault(lambda: given.open({}))


def rereadable(given: Any) -> Any:
    return list(given) if isinstance(given, Iterator) else given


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
    declared = task_named(task, options)
    drop = Drop.of(declared, max_drop, gate)
    check_drop(baseline, drop)
    requirements = Requirement.listed(require, fractions=False)
    check_requirements(declared, requirements)
    result = open_run(task, ground_truth, predictions, options).score()
    verdicts = [each for wanted in requirements for each in required(wanted, result)]
    if drop is not None and baseline is not None:
        verdicts += drops(drop, baseline, result)
    if verdicts:
        passed = all(each["passed"] for each in verdicts)
        return replace(result, _values={**result._values, "passed": passed, "gates": verdicts})
    return result
