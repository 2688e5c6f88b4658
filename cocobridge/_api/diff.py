"""`cocobridge.diff`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cocobridge._api.evaluators import taking_evaluators
from cocobridge._api.other_tasks import for_other_tasks
from cocobridge._detection.diff.result import Diff, diff_framework, diff_operating_point
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.loading import load
from cocobridge._formats.io.source import Source
from cocobridge._model.errors import OptionError
from cocobridge._model.findings import announce
from cocobridge._model.keywords import InputKeywords, TaskName, Unpack
from cocobridge._model.options import IouType, PathLike, ScoreThreshold
from cocobridge._parallel.workers import Executor, with_workers
from cocobridge._tasks import make_task

if TYPE_CHECKING:
    from cocobridge._tasks.waterfall import TaskDiff


@with_workers
def _other_task(*inputs: Any, task: str, **options: Any) -> "TaskDiff":
    from cocobridge._tasks.waterfall import diff

    return announce(diff(task, *inputs, **options))


@for_other_tasks(_other_task)
@with_workers
@taking_evaluators
def diff(
    ground_truth: Any,
    predictions: Any = None,
    *,
    task: TaskName = "detect",
    against: str | None = None,
    reported: PathLike | Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    iou_type: IouType | None = None,
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: float | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[InputKeywords],
) -> Diff:
    """Explain why a framework's AP differs from COCO's or, with no framework given, where AP and F1 disagree.

    Args:
        ground_truth: A path in any supported format, a COCO dict, or a `COCO` object.
        predictions: A path in any supported format, or a framework's live output.
        task: As in `evaluate`. For any but "detect", `against` names the rules to step to.
        against: The framework, such as "mmdet" or "ultralytics@8.4.36". `reported` alone also tells it.
        reported: What the framework reported: its metrics file, log or printed table, or a dict.
        tolerance: How much of a reported figure may stay unexplained, from 0 to 1. By default, what rounding allows.
        iou_type: What is compared, such as "bbox", "segm" or "keypoints".
        score_threshold: For findings: the lowest score that counts at the operating point, or one per class name.
        iou_threshold: For findings: the lowest overlap that matches at the operating point.
        max_dets: The cap per image and class that the framework was run with; for findings, that of mAP.
        workers: As in `evaluate`.
        executor: As in `evaluate`.
        **options: How to read the input: the command line's input flags, such as `box_format="xyxy"`.

    Returns:
        The causes of each difference and their sizes, or the findings.

    Raises:
        InputError: The input cannot be scored, or `reported` cannot be read. One that does not fit sets `passed`.

    Examples:
        >>> steps = cb.diff("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", against="voc07").waterfall
        >>> "eleven-points" in set(steps["cause"])
        True
    """
    make_task(diff, "detect", options)
    scoring = Scoring(iou_type, score_threshold, iou_threshold, max_dets)
    if against is not None or reported is not None:
        scoring = replace(scoring, rules="coco" if against is None else against, as_given="both")
    if tolerance is not None and reported is None:
        raise OptionError("--tolerance is for a reported figure: add --reported FILE.")
    if tolerance is not None and not 0 <= tolerance <= 1:
        raise OptionError(f"The tolerance is {tolerance}; give a fraction from 0 to 1, such as 0.001.")
    if (against or reported) is not None and (score_threshold, iou_threshold) != (0.5, 0.5):
        raise OptionError(
            "--score-threshold and --iou-threshold do not bear on a framework's figures. Leave them out, or leave out "
            "--against and --reported."
        )
    source = None if reported is None else Source(reported)
    run = load(ground_truth, predictions, scoring.reading(options), scoring)
    if against is None and source is None:
        return announce(diff_operating_point(run))
    return announce(diff_framework(run, None if against is None else run.benchmark, source, tolerance))
