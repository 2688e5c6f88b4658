"""`cocobridge.evaluate`."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from cocobridge._api.evaluators import taking_evaluators
from cocobridge._api.other_tasks import for_other_tasks
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.given import Given
from cocobridge._detection.loading import load_for_result, load_given
from cocobridge._detection.outputs import with_other_outputs
from cocobridge._detection.result import Result
from cocobridge._model.findings import announce
from cocobridge._model.keywords import InputKeywords, TaskName, Unpack
from cocobridge._model.options import IouType, PathLike, ScoreThreshold
from cocobridge._parallel.workers import Executor, with_workers
from cocobridge._tasks import make_task

if TYPE_CHECKING:
    from cocobridge._tasks.result import TaskResult


@with_workers
def _other_task(*inputs: Any, task: str, **options: Any) -> "TaskResult":
    from cocobridge._tasks.scoring import evaluate

    return announce(evaluate(task, *inputs, **options))


@for_other_tasks(_other_task)
@with_workers
@taking_evaluators
def evaluate(
    ground_truth: Any,
    predictions: Any = None,
    *,
    task: TaskName = "detect",
    iou_type: IouType | None = None,
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: float | None = None,
    rules: str | None = None,
    backend: str = "native",
    by: str | Sequence[str] | None = None,
    resamples: int = 200,
    seed: int = 0,
    require: str | Sequence[str] | None = None,
    baseline: PathLike | None = None,
    max_drop: float | None = None,
    gate: Sequence[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[InputKeywords],
) -> Result:
    """Score predictions against ground truth: AP and AR, and precision, recall and F1 at a fixed threshold.

    Args:
        ground_truth: A path in any supported format, a COCO dict, or a `COCO` object.
        predictions: A path in any supported format, or a framework's live output. Or give an `Evaluator` alone.
        task: Or "classify", "points", "semantic", "panoptic", "depth" or "restore", which take `rules` and options
            of their own (docs/tasks.md), and give a `TaskResult`.
        iou_type: What is compared, such as "bbox", "segm" or "keypoints". By default the boxes, rotated if both sides
            have those, and masks and keypoints are then scored too, in `other_outputs`.
        score_threshold: The lowest score that counts at the operating point, or one per class name.
        iou_threshold: The lowest overlap that matches at the operating point. It does not affect AP.
        max_dets: The cap per image and class for AP and AR, in place of that of the rules. By default it is COCO's
            100, or none if an image has more objects of one class than that.
        rules: Whose way of computing AP to follow, such as "mmdet" or "ultralytics@8.4.36". By default COCO's, unless
            the labels are LVIS's or Open Images'.
        backend: What computes AP and AR: "native", "faster-coco-eval" or "pycocotools".
        by: Fields to slice by, such as "size" or "weather". Each slice is scored too.
        resamples: How many resamples of the images the slices' 95% intervals rest on. 0 leaves them out.
        seed: The same seed draws the same resamples.
        require: Bounds such as "AP>=0.4", "car:recall>=0.8" or "weather=night:f1>=0.6", which decide `passed`.
        baseline: A saved result. No figure in `gate` may be more than `max_drop` below it, overall or in a class.
        max_drop: Such as 0.01 for one point.
        gate: Any of "AP", "AP50", "AP75", "precision", "recall" and "f1". By default the rules' mAP, and "f1".
        workers: How many processes may read and score large input. They are spawned, and by default there is none.
        executor: Or any `concurrent.futures.Executor`, or a Dask `Client`, to do that.
        **options: How to read the input: the command line's input flags, such as `box_format="xyxy"`.

    Returns:
        The figures, overall and per class.

    Raises:
        InputError: The input cannot be scored, or the metrics would not be the model's. Its `fix` has the options for
            one rerun, and `allow=[error.code]` scores the files as they are.

    Examples:
        >>> result = cb.evaluate("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", score_threshold=0.4)
        >>> round(result.metrics["AP"], 3), result.fixed.micro.tp
        (0.436, 26)
    """
    make_task(evaluate, "detect", options)
    scoring = Scoring(iou_type, score_threshold, iou_threshold, max_dets, rules)
    reading, asked = scoring.reading(options), None
    if any(each is not None for each in (by, require, baseline, max_drop, gate)):
        from cocobridge._detection.assessment import Assessment
        from cocobridge._detection.comparison.gate import Gate

        asked = Assessment(by, resamples, seed, require, baseline, Gate.of(max_drop, gate, scoring.benchmark))
    given = Given(ground_truth, predictions, reading, scoring).unpacked()
    judged: Collection[str] = ()
    if baseline is not None:
        from cocobridge._detection.baseline import outputs_of, read_as_then

        given, judged = read_as_then(given, baseline), outputs_of(baseline)
    if backend != "native":  # It knows only COCO's rules and upright boxes.
        given = given.changed({"allow": (*given.options.allow, "other-benchmark", "rotated-boxes")})
    needs_rows = backend != "native" or (asked is not None and asked.takes_slices)
    run = (load_given if needs_rows else load_for_result)(given)
    if backend == "native":
        result = run.result
    else:
        from cocobridge._compat.backends import score_with

        result = score_with(backend, run)
    result = with_other_outputs(result, given, run, judged)
    return announce(asked.of(run, result) if asked else result)
