"""`cocobridge.compare`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from cocobridge._api.evaluators import taking_evaluators
from cocobridge._api.other_tasks import for_other_tasks
from cocobridge._detection.comparison.bootstrap import check_resampling
from cocobridge._detection.comparison.gate import Gate
from cocobridge._detection.comparison.result import Comparison, compare_runs, regressions_of_other_outputs
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.several import RunOptions, RunThreshold, given_runs, load_all
from cocobridge._model.errors import OptionError
from cocobridge._model.findings import announce
from cocobridge._model.keywords import InputKeywords, TaskName, Unpack
from cocobridge._model.options import IouType
from cocobridge._parallel.workers import Executor, with_workers
from cocobridge._tasks import make_task

if TYPE_CHECKING:
    from cocobridge._tasks.comparison import TaskComparison


@with_workers
def _other_task(*inputs: Any, task: str, **options: Any) -> "TaskComparison":
    from cocobridge._tasks.comparison import compare

    return announce(compare(task, *inputs, **options))


@for_other_tasks(_other_task)
@with_workers
@taking_evaluators
def compare(
    ground_truth: Any,
    predictions: Sequence[Any] | Mapping[str, Any],
    *,
    task: TaskName = "detect",
    iou_type: IouType | None = None,
    score_threshold: RunThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: float | None = None,
    rules: str | None = None,
    resamples: int = 1000,
    seed: int = 0,
    max_drop: float | None = None,
    gate: Sequence[str] | None = None,
    per_class: bool | None = None,
    by: str | Sequence[str] | None = None,
    run_options: RunOptions | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[InputKeywords],
) -> Comparison:
    """Score several runs on one ground truth, and set each against the first with a paired bootstrap over images.

    The arguments that are not listed are those of `evaluate`.

    Args:
        predictions: Two or more runs in any formats: a list, or a dict by name.
        score_threshold: "recorded" takes each run's from its sidecar.
        resamples: How many resamples the 95% intervals rest on. 0 leaves the intervals out.
        seed: The same seed draws the same resamples.
        max_drop: The result has `passed` only if no metric in `gate` is further than this below the baseline's.
            Unless `iou_type` is given, that includes the masks and keypoints that the runs have beside their boxes.
        gate: Any of "AP", "AP50", "AP75", "precision", "recall" and "f1". By default the rules' mAP, and "f1".
        per_class: False has `max_drop` judge only the overall metrics, and not each class as well.
        by: Fields to slice by, as in `evaluate`. The runs are compared within each slice too.
        run_options: Input options or a `score_threshold` for single runs: by name, or a list in the runs' order.
        workers: As in `evaluate`.
        executor: As in `evaluate`.

    Returns:
        Each run's figures, and each later run's differences from the first.

    Examples:
        >>> both = {"plain": "fixtures/shapes/bbox.json", "mmdet": "fixtures/shapes/mmdet/results.pkl"}
        >>> comparison = cb.compare("fixtures/shapes/gt.json", both, rules="voc07", max_drop=0.01)
        >>> comparison.passed, list(comparison.runs["name"])
        (True, ['plain', 'mmdet'])
    """
    make_task(compare, "detect", options)
    check_resampling(resamples, seed)
    if not isinstance(predictions, Sequence | Mapping) or isinstance(predictions, str) or len(predictions) < 2:
        raise OptionError("A comparison needs two runs or more, the baseline first. To score one, use evaluate.")
    scoring = Scoring(iou_type, iou_threshold=iou_threshold, max_dets=max_dets, rules=rules)
    limit = Gate.of(max_drop, gate, scoring.benchmark, per_class)
    reading = scoring.reading(options)
    given = given_runs(ground_truth, predictions, reading, scoring, score_threshold, run_options)
    runs = load_all(given)
    limit = limit and limit.under(runs[0].benchmark)
    further = list(regressions_of_other_outputs(given, runs, limit)) if limit else []
    return announce(compare_runs(runs, resamples, seed, limit, by, further))
