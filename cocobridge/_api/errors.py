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
    """Break down the model's errors by type, by pair of confused classes and by image.

    The arguments are the same as in `evaluate`. The error types, and the AP that each of them costs, are computed at
    `iou_threshold`.

    Returns:
        The tables of error types, confusions, classes and images.

    Examples:
        >>> found = cb.errors("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", score_threshold=0.4)
        >>> int(found.types["count"][:-1].sum()) == found.fixed.micro.fp
        True
    """
    task = detection_for(errors, options, ground_truth, predictions)
    with working(workers, executor):
        return warn_and_return(find_errors(task.read(ground_truth, predictions).score()))
