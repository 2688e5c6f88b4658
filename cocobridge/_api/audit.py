"""`cocobridge.audit`."""

from dataclasses import replace
from typing import Any

from cocobridge._api import detection_for
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import AuditKeywords, Unpack
from cocobridge._core.options import PathLike
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._core.task import is_evaluator
from cocobridge._io.files.inputs import protecting_inputs
from cocobridge._tasks.detection.audit.result import Audit, audit_run
from cocobridge._tasks.detection.loading import load


def audit(
    ground_truth: Any,
    predictions: Any = None,
    *,
    output: PathLike | None = None,
    min_suspicion: float = 0.5,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[AuditKeywords],
) -> Audit:
    """Rank the labels that may be wrong.

    It finds labels that are repeated, empty or outside their image. With predictions, it also finds labels that are
    missing, have the wrong class or are badly placed.

    The arguments that are not listed here are the same as in `evaluate`.

    Args:
        predictions: The predictions of a model that was not trained on these labels, and so has not learnt their
            errors.
        output: A new `.json` file, to which the corrected ground truth is written in COCO format.
        min_suspicion: Only labels with at least this suspicion are corrected in `output`.

    Returns:
        The suspect labels with their evidence, with the highest suspicion first.

    Examples:
        >>> found = cb.audit("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json")
        >>> found.suspects["suspicion"].is_monotonic_decreasing
        True
    """
    task = detection_for(audit, options, ground_truth, predictions)
    found = [] if predictions is None and not is_evaluator(ground_truth) else predictions
    with protecting_inputs(), working(workers, executor):
        run = load(ground_truth, found, task.reading, replace(task.scoring, as_given="ground truth"))
        return warn_and_return(audit_run(run, source=ground_truth, output=output, min_suspicion=min_suspicion))
