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
    """Choose the score threshold with the best F1 on a validation set. Of equally good ones, the highest wins.

    The arguments that are not listed are those of `evaluate`, which gives the same counts at the chosen threshold.

    Args:
        objective: "count" chooses the least MAE of the number of objects in an image, in place of the best F1.
        min_precision: Choose only among the thresholds that reach this precision.
        min_recall: Likewise for recall.
        per_class: Choose a threshold for each class by its own F1 or MAE, and not one for all.
        lrp: Choose each class's threshold by its least localisation-recall-precision error, and give that error.
        apply: The ground truth and predictions of a test set, to be scored at the chosen threshold.
        apply_options: Input options that differ for the test set, such as `{"split": "test"}`.
        workers: As in `evaluate`.
        executor: As in `evaluate`.

    Returns:
        The threshold, and the metrics at it.

    Raises:
        InputError: The input cannot be scored, nothing in it matches, or no threshold reaches the minimums.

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
