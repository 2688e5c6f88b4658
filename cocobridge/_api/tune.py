"""`cocobridge.tune`."""

from typing import Any

from cocobridge._api import detection_for
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import InputKeywords, TuneKeywords, Unpack
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._tasks.detection.loading import load_with_test
from cocobridge._tasks.detection.tuning.goal import Goal, Objective
from cocobridge._tasks.detection.tuning.result import Tuning, choose_threshold


def tune(
    ground_truth: Any,
    predictions: Any = None,
    *,
    objective: Objective = "f1",
    min_precision: float | None = None,
    min_recall: float | None = None,
    per_class: bool = False,
    lrp: bool = False,
    apply: tuple[Any, Any] | None = None,
    apply_options: InputKeywords | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[TuneKeywords],
) -> Tuning:
    """Choose the score threshold with the best F1 on a validation set. If several are equal, the highest is chosen.

    The arguments that are not listed here are the same as in `evaluate`, which gives the same counts at the chosen
    threshold.

    Args:
        objective: With "count", minimise the mean absolute error (MAE) in the number of objects per image instead.
        min_precision: Consider only the thresholds that reach this precision.
        min_recall: Consider only the thresholds that reach this recall.
        per_class: Choose a separate threshold for each class, by the F1 or MAE of that class.
        lrp: Choose the threshold of each class by its localisation-recall-precision (LRP) error, and report that error.
        apply: The ground truth and predictions of a test set, to be scored at the chosen threshold.
        apply_options: Input options that differ for the test set, such as `{"split": "test"}`.
        workers: As in `evaluate`.
        executor: As in `evaluate`.

    Returns:
        The threshold, and the metrics at that threshold.

    Raises:
        InputError: The input cannot be scored, no detection matches an object, or no threshold reaches the minimums.

    Examples:
        >>> tuning = cb.tune("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", min_precision=0.8)
        >>> tuning.validation.micro.precision >= 0.8
        True
    """
    task = detection_for(tune, options, ground_truth, predictions)
    goal = Goal(min_precision, min_recall, lrp, objective)
    with working(workers, executor):
        validation, test = load_with_test(ground_truth, predictions, task.reading, task.scoring, apply, apply_options)
        return warn_and_return(choose_threshold(validation, goal, per_class=per_class, test=test))
