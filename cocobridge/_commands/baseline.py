"""`cocobridge.assert_matches_baseline`, and the comparison of a result with a saved one."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.metric import COUNT_ERRORS, COUNTING, OVERALL, MetricSet, check_tolerance
from cocobridge._core.options import SHAPES, PathLike
from cocobridge._core.output import SCHEMA_VERSION
from cocobridge._core.result import Result
from cocobridge._core.task import Task
from cocobridge._io.files.source import Source
from cocobridge._tasks import DEFAULT, task_class

Row = Mapping[str, Any]


def assert_matches_baseline(result: Result, baseline: PathLike, *, tolerance: float = 1e-9) -> None:
    """Assert that a result equals a saved one. If it does not, list the differences class by class.

    Args:
        result: The result of `evaluate`, `Evaluator.compute` or `COCOeval.result`.
        baseline: A file that holds the output of `result.to_json()` or of `cocobridge evaluate --json`.
        tolerance: How far a metric may rise or fall. A count may change by this times the number of objects in its
            class. A counting error may change by this times the number of objects per image.

    Returns:
        None, if the results are equal.

    Raises:
        AssertionError: A metric differs.
        InputError: The baseline was scored on other ground truth or with other settings, so it cannot be compared.

    Examples:
        >>> from pathlib import Path
        >>> result = cb.evaluate("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json")
        >>> _ = Path("baseline.json").write_text(result.to_json())
        >>> cb.assert_matches_baseline(result, "baseline.json")
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    check_tolerance(tolerance)
    saved = Baseline(baseline).comparable_with(result)
    density = float(result._counts[0].objects.sum() / result._counts[0].images) if result._counts else 1
    if lines := list(_changes(saved, result.to_dict(), result._metric_set, tolerance, density)):
        raise AssertionError("\n  ".join([f"The result differs from {baseline} by more than {tolerance:g}:", *lines]))


class Baseline:
    """The JSON of a saved result."""

    def __init__(self, given: PathLike) -> None:
        source = Source(given)
        self.name: str = source.name
        self.saved: dict[str, Any] = source.json
        with self._reading():
            if self.saved["schema_version"] > SCHEMA_VERSION:
                raise InputError(f"{self.name} was saved by a newer cocobridge. Upgrade to read it.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Report a missing key or a wrong type as an input error, because the file could hold any JSON."""
        try:
            yield
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"{self.name} is not a saved result. Make one with result.to_json().") from error

    def reading_for(self, task: Task) -> tuple[Task, Collection[str]]:
        """Return a task that reads files as they were read for the baseline, and the other outputs to check."""
        with self._reading():
            is_of_task = self.saved.get("task", DEFAULT) == task.name
            return task.as_for_baseline(self.saved) if is_of_task else (task, ())

    def outputs_not_judged(self, result: Result) -> Iterator[Finding]:
        for output in (each for each in result.other_outputs if each not in self.saved.get("other_outputs", ())):
            message = (
                f"{self.name} has no metrics for {SHAPES[output]}, so this run's {SHAPES[output]} are not checked. "
                f"Save a baseline that has them, or pass {flag(iou_type='bbox')}."
            )
            yield Finding("output-not-judged", message, {"iou_type": "bbox"})

    def comparable_with(self, result: Result) -> dict[str, Any]:
        """Return the baseline's JSON, or raise an error if it cannot be compared with this result."""
        kind, now = task_class(result.task), result.to_dict()
        with self._reading():
            if (task := self.saved.get("task", DEFAULT)) != now.get("task", DEFAULT):
                raise InputError(f"{self.name} is a result of another task, {task}. Save a new baseline.")
            saved = kind.checked_baseline(self.name, self.saved, now)
            for output in saved.get("other_outputs", {}).keys() & result.other_outputs.keys():
                kind.checked_baseline(self.name, saved["other_outputs"][output], now["other_outputs"][output])
            list(_changes(saved, now, result._metric_set, 0))  # This reads every value.
        return saved


def paired_classes(old: Row, new: Row, metrics: MetricSet) -> Iterator[tuple[Row, Row]]:
    """Yield the rows of each class in two results.

    If one result lacks the class, its counts and counting errors there are 0, and its other metrics are undefined.
    """
    key = metrics.class_columns[0]
    before, after = ({row[key]: row for row in each.get("per_class", ())} for each in (old, new))
    for identity, row in (after | before).items():
        if identity in before and identity in after:
            yield before[identity], after[identity]
        else:
            absent = {**row, **{name: 0 if type(each) is int else None for name, each in metrics.of_class(row).items()}}
            absent |= {each.name: 0.0 for each in COUNT_ERRORS if each.name in row and COUNTING in metrics.groups}
            yield before.get(identity, absent), after.get(identity, absent)


def shown(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _changes(saved: Row, now: Row, metrics: MetricSet, tolerance: float, density: float = 1) -> Iterator[str]:
    """List, group by group and class by class, the metrics that have moved by more than the tolerance.

    `density` is the mean number of objects in an image.
    """
    declared = {each.name for each in metrics.declared}
    rows = [(each.title, each.read(saved), each.read(now)) for each in metrics.groups]
    # If a result has rates beside its `metrics`, list a class's counts but not its rates, which follow from them.
    rates = {name for _, old, _ in rows[1:] for name, value in old.items() if type(value) is not int}
    for was, row in paired_classes(saved, now, metrics):
        rows.append((f"class {was['name']!r}", {name: was[name] for name in was if name not in rates}, dict(row)))
    for title, old, new in rows:
        moved = []
        for name in (name for name in old if name in declared or title == OVERALL.title):
            before, after = old[name], new.get(name)
            allowed = tolerance * (old.get("objects", 1) if type(before) is int else 1)
            allowed *= max(density, 1) if title == COUNTING.title else 1
            if before != after and (before is None or after is None or abs(after - before) > allowed):
                moved.append(f"{name} {shown(before)} -> {shown(after)}")
        if moved:
            yield f"{title}: {', '.join(moved)}"
    for output, old in saved.get("other_outputs", {}).items():
        if new := now.get("other_outputs", {}).get(output):
            yield from (f"{SHAPES[output]}, {line}" for line in _changes(old, new, metrics, tolerance, density))
        else:
            yield f"{SHAPES[output]}: the baseline has them, and this result does not"
