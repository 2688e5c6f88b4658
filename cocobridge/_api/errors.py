"""`cocobridge.errors`."""

from typing import Any

from cocobridge._api import detection_for
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import ErrorsKeywords, Unpack
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._tasks.detection.errors.result import Errors, find_errors


def errors(
    ground_truth: Any,
    predictions: Any = None,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[ErrorsKeywords],
) -> Errors:
    """Show where the errors are: by type, with the AP that each costs; between classes; and by image.

    The arguments are those of `evaluate`. The types and their costs are taken at `iou_threshold`.

    Returns:
        The tables of types, confusions, classes and images.

    Examples:
        >>> found = cb.errors("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", score_threshold=0.4)
        >>> int(found.types["count"][:-1].sum()) == found.fixed.micro.fp
        True
    """
    task = detection_for(errors, options, ground_truth, predictions)
    with working(workers, executor):
        return warn_and_return(find_errors(task.read(ground_truth, predictions).score()))
