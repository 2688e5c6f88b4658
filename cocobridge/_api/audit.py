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
    """Rank the labels that may be wrong: repeated, empty or off the image; with predictions, also missing, of the
    wrong class or badly placed.

    The arguments that are not listed are those of `evaluate`.

    Args:
        predictions: Those of a model that was not trained on these labels, since it would have learnt their faults.
        output: A new `.json` file for the ground truth as COCO, with the proposed corrections made.
        min_suspicion: Only the suspect labels from this suspicion up are corrected there.

    Returns:
        The suspect labels, the strongest first, each with its evidence.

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
