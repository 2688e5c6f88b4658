"""`cocobridge.evaluate`."""

from typing import TYPE_CHECKING, Any

from cocobridge._api.other_tasks import OtherTasksReturn, for_other_task
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.loading import load
from cocobridge._detection.result import Result
from cocobridge._engine.operating_point import ScoreThreshold
from cocobridge._model.errors import announce
from cocobridge._model.keywords import InputKeywords, Unpack, check_keywords
from cocobridge._model.options import InputOptions, IouType
from cocobridge._model.task_options import TaskName

if TYPE_CHECKING:
    from cocobridge._tasks.result import TaskResult  # noqa: F401


@OtherTasksReturn["TaskResult"]()
def evaluate(
    ground_truth: Any,
    predictions: Any,
    *,
    task: TaskName = "detect",
    iou_type: IouType = "bbox",
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: float | None = None,
    rules: str = "coco",
    backend: str = "native",
    **options: Unpack[InputKeywords],
) -> Result:
    """Score predictions against ground truth: AP and AR, and precision, recall and F1 at a fixed threshold.

    Args:
        ground_truth: A path in any supported format, a COCO dict, or a `COCO` object.
        predictions: A path in any supported format, or a framework's live output.
        task: Or "classify", "points", "semantic", "panoptic", "depth" or "restore", which take `rules` and options
            of their own (docs/tasks.md), and give a `TaskResult`.
        iou_type: What is compared, such as "bbox", "segm" or "keypoints".
        score_threshold: The lowest score that counts at the operating point, or one per class name.
        iou_threshold: The lowest overlap that matches at the operating point. It does not affect AP.
        max_dets: The cap per image and class for AP and AR, in place of that of the rules (COCO's is 100).
        rules: Whose way of computing AP to follow, such as "mmdet" or "ultralytics@8.4.36".
        backend: What computes AP and AR: "native", "faster-coco-eval" or "pycocotools".
        **options: How to read the input: the command line's input flags, such as `box_format="xyxy"`.

    Returns:
        The figures, overall and per class.

    Raises:
        InputError: The input cannot be scored. Input that only looks wrong gives an `InputWarning`.

    Examples:
        >>> result = cb.evaluate("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", score_threshold=0.4)
        >>> round(result.metrics["AP"], 3), result.fixed.micro.tp
        (0.436, 26)
    """
    if task != "detect":
        return for_other_task(evaluate, locals())
    check_keywords(evaluate, options)
    scoring = Scoring(iou_type, score_threshold, iou_threshold, max_dets, rules)
    evaluation = load(ground_truth, predictions, InputOptions(iou_type=iou_type, **options), scoring)
    if backend == "native":
        return announce(evaluation.result)
    from cocobridge._compat.backends import score_with

    return announce(score_with(backend, evaluation))
