"""`cocobridge.audit`."""

from typing import Any

from cocobridge._api.evaluators import taking_evaluators
from cocobridge._detection.audit.result import Audit, audit_run
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.given import is_evaluator
from cocobridge._detection.loading import load
from cocobridge._formats.io.inputs import protecting_inputs
from cocobridge._model.findings import announce
from cocobridge._model.keywords import InputKeywords, Unpack
from cocobridge._model.options import IouType, PathLike
from cocobridge._parallel.workers import Executor, with_workers
from cocobridge._tasks import make_task


@protecting_inputs()
@with_workers
@taking_evaluators
def audit(
    ground_truth: Any,
    predictions: Any = None,
    *,
    output: PathLike | None = None,
    min_suspicion: float = 0.5,
    iou_type: IouType | None = None,
    rules: str | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[InputKeywords],
) -> Audit:
    """Rank the labels that may be wrong: repeated, empty or off the image; with predictions, also missing, of the
    wrong class or badly placed.

    The arguments that are not listed are those of `evaluate`.

    Args:
        predictions: Those of a model that was not trained on these labels, since it would have learnt their faults.
        output: A new `.json` file for the ground truth as COCO, with the proposed corrections made.
        min_suspicion: Only the doubts from this suspicion up are corrected there.

    Returns:
        The doubts, the strongest first, each with its evidence.

    Examples:
        >>> found = cb.audit("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json")
        >>> found.suspects["suspicion"].is_monotonic_decreasing
        True
    """
    make_task(audit, "detect", options)
    scoring = Scoring(iou_type, rules=rules, as_given="ground truth")
    reading = scoring.reading(options)
    found = [] if predictions is None and not is_evaluator(ground_truth) else predictions
    run = load(ground_truth, found, reading, scoring)
    return announce(audit_run(run, source=ground_truth, output=output, min_suspicion=min_suspicion))
