"""`cocobridge.errors`."""

from typing import Any

from cocobridge._api.evaluators import taking_evaluators
from cocobridge._detection.errors.result import Errors, find_errors
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.loading import load
from cocobridge._model.findings import announce
from cocobridge._model.keywords import InputKeywords, Unpack
from cocobridge._model.options import IouType, ScoreThreshold
from cocobridge._parallel.workers import Executor, with_workers
from cocobridge._tasks import make_task


@with_workers
@taking_evaluators
def errors(
    ground_truth: Any,
    predictions: Any = None,
    *,
    iou_type: IouType | None = None,
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: float | None = None,
    rules: str | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[InputKeywords],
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
    make_task(errors, "detect", options)
    scoring = Scoring(iou_type, score_threshold, iou_threshold, max_dets, rules)
    return announce(find_errors(load(ground_truth, predictions, scoring.reading(options), scoring)))
