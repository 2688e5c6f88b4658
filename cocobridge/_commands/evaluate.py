"""`cocobridge.evaluate`."""

from collections.abc import Sequence
from typing import Any

from cocobridge._commands.inputs import task_for
from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import EvaluateKeywords, TaskName, Unpack
from cocobridge._core.options import PathLike
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._core.result import Result


def evaluate(
    ground_truth: Any,
    predictions: Any = None,
    *,
    task: TaskName | None = None,
    by: str | Sequence[str] | None = None,
    resamples: int = 200,
    seed: int = 0,
    require: str | Sequence[str] | None = None,
    baseline: PathLike | None = None,
    max_drop: float | None = None,
    gate: Sequence[str] | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[EvaluateKeywords],
) -> Result:
    """Score predictions against ground truth.

    For detection, this computes AP and AR, and precision, recall and F1 at a score threshold.

    Args:
        ground_truth: A path in any supported format, a COCO dict, or a `COCO` object.
        predictions: A path in any supported format, or a framework's output in memory. To score an `Evaluator`, pass it
            as the only argument.
        task: "detect", "classify", "points", "semantic", "panoptic", "depth", "restore" or "track" (see docs/tasks.md).
            The default is "detect", or the task of the `Evaluator` if you pass one.
        by: The fields to slice by, such as "size" or "weather". Each slice is then scored as well.
        resamples: The number of bootstrap resamples for the 95% confidence intervals of the slices. 0 turns them off.
        seed: The random seed of the resamples.
        require: Requirements such as "AP>=0.4", "car:recall>=0.8" or "weather=night:f1>=0.6", which decide `passed`.
        baseline: The path of a saved result. `passed` is False if a metric in `gate` is more than `max_drop` worse than
            in that result, either overall or in any class.
        max_drop: The largest drop allowed, in the unit of the metric. For example, 0.01 is one point of AP.
        gate: The metrics that `max_drop` checks. The default is the task's main metric, or mAP and "f1" for detection.
        workers: The most processes to spawn for reading and scoring large input. By default none is started.
        executor: A `concurrent.futures.Executor` or a Dask `Client` to use instead of spawning processes.
        **options: The task's options, each named like its flag, such as `rules="voc07"`, `iou_type="segm"`,
            `score_threshold=0.4` or `box_format="xyxy"`. `cocobridge evaluate --task NAME --help` lists them.

    Returns:
        The metrics, overall and per class.

    Raises:
        InputError: The input cannot be scored, or a check found that the metrics would be wrong. The error's `fix` has
            the options to pass when you try again. To score the files as they are, pass `allow=[error.code]`.

    Examples:
        >>> result = cb.evaluate("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", score_threshold=0.4)
        >>> round(result.metrics["AP"], 3), result.fixed.micro.tp
        (0.436, 26)
    """
    chosen = task_for(evaluate, task, options, ground_truth, predictions)
    with working(workers, executor):
        if all(each is None for each in (by, require, baseline, max_drop, gate)):
            samples = chosen.read(ground_truth, predictions)
            return warn_and_return(samples.full_result(samples.score(result_only=True)))
        # A plain evaluation does not pay for importing these.
        from cocobridge._commands.baseline import Baseline
        from cocobridge._commands.bootstrap import check_resampling
        from cocobridge._commands.gates import MaxDrop, Requirement
        from cocobridge._commands.slices import score_slices

        check_resampling(resamples, seed)
        requirements, limit = Requirement.listed(require, chosen.metric_set()), MaxDrop.of(chosen, max_drop, gate)
        if (baseline is None) != (limit is None):
            raise OptionError(
                f"{flag('baseline')} and {flag('max_drop')} must be given together. To allow no drop at all, pass "
                f"{flag(max_drop=0)}."
            )
        saved = None if baseline is None else Baseline(baseline)
        chosen, outputs = saved.reading_for(chosen) if saved else (chosen, ())
        samples = chosen.read(ground_truth, predictions)
        run = samples.score(result_only=not (by or any(each.may_be_of_slice for each in requirements)))
        result = samples.full_result(run, outputs)
        verdicts = [verdict for each in requirements for verdict in each.judge(result, run.truth_name, run)]
        if saved and limit:
            verdicts += [each.as_verdict() for each in limit.judge(saved.comparable_with(result), result, outputs)]
            result = result._with({}, *saved.outputs_not_judged(result))
        if by:
            result = result._with({"slices": score_slices(run, by, resamples, seed)})
        if requirements or limit:
            passed = bool(verdicts) and all(each["passed"] for each in verdicts)
            result = result._with({"passed": passed, "gates": verdicts})
        return warn_and_return(result)
