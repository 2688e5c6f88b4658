"""`cocobridge.assert_matches_baseline`."""

from typing import TYPE_CHECKING

from cocobridge._detection.baseline import differences_from
from cocobridge._detection.result import Result
from cocobridge._model.options import PathLike

if TYPE_CHECKING:
    from cocobridge._tasks.result import TaskResult


def assert_matches_baseline(result: "Result | TaskResult", baseline: PathLike, *, tolerance: float = 1e-9) -> None:
    """Fail, with the differences class by class, unless a result equals a saved one.

    Args:
        result: From `evaluate`, `Evaluator.compute` or `COCOeval.result`.
        baseline: A file of `result.to_json()`, or of what `cocobridge evaluate --json` printed.
        tolerance: How far a fraction may move either way. A count may move by that share of its class's objects.

    Returns:
        Nothing, if they are equal.

    Raises:
        AssertionError: A figure differs.
        InputError: The baseline was made from other ground truth or settings, so that no comparison is fair.

    Examples:
        >>> from pathlib import Path
        >>> result = cb.evaluate("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json")
        >>> _ = Path("baseline.json").write_text(result.to_json())
        >>> cb.assert_matches_baseline(result, "baseline.json")
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    if isinstance(result, Result):
        message = differences_from(baseline, result, tolerance)
    else:
        from cocobridge._tasks.baseline import differences

        message = differences_from(baseline, result, tolerance, differences)
    if message:
        raise AssertionError(message)
