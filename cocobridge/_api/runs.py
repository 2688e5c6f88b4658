"""`cocobridge.runs`."""

from typing import TYPE_CHECKING, Any

from cocobridge._api.other_tasks import for_other_tasks
from cocobridge._benchmarks import benchmark_named
from cocobridge._detection.runs.folder import score_folder
from cocobridge._detection.runs.table import Runs
from cocobridge._engine.verdicts import check_iou_threshold
from cocobridge._formats.io.other_tasks import suggesting_task
from cocobridge._model.findings import announce
from cocobridge._model.keywords import TaskName, TruthKeywords, Unpack
from cocobridge._model.options import IouType, PathLike, ScoreThreshold
from cocobridge._parallel.workers import Executor, with_workers
from cocobridge._runs.settings import check_settings, known
from cocobridge._tasks import make_task

if TYPE_CHECKING:
    from cocobridge._tasks.folder import TaskRuns


@with_workers
def _other_task(*inputs: Any, task: str, **options: Any) -> "TaskRuns":
    from cocobridge._tasks.folder import runs

    return announce(runs(task, *inputs, **options))


@for_other_tasks(_other_task)
@with_workers
def runs(
    folder: PathLike,
    *,
    task: TaskName = "detect",
    ground_truth: Any = None,
    train_annotations: Any = None,
    iou_type: IouType | None = None,
    score_threshold: ScoreThreshold | None = None,
    iou_threshold: float | None = None,
    max_dets: float | None = None,
    rules: str | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[TruthKeywords],
) -> Runs:
    """Score every run in a folder, and show what makes them comparable or not.

    A run is a result file with the sidecar that `convert` or `val` wrote. One that cannot be scored keeps its row,
    with a warning that says why.

    Args:
        folder: Searched at every depth.
        task: As in `evaluate`. For any but "detect", runs need no sidecar if `ground_truth` is given.
        ground_truth: Used for every run, in place of the one that its sidecar points to.
        train_annotations: Likewise. Test images that are also in them are reported.
        iou_type: For every run. None takes each run's recorded value, or else "bbox".
        score_threshold: For every run. None takes each run's recorded value, or else 0.5.
        iou_threshold: Likewise.
        max_dets: The cap per image and class for AP and AR (COCO's is 100).
        rules: Whose way of computing AP to follow, such as "voc07" or "ultralytics@8.4.36".
        workers: As in `evaluate`.
        executor: As in `evaluate`.
        **options: How to read the ground truth, in place of what was recorded, such as `split="test"`.

    Returns:
        A row per run, and the settings in which they differ.

    Raises:
        InputError: There is no run, or none can be scored.

    Examples:
        >>> _ = cb.convert("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", output="runs/first.json")
        >>> list(cb.runs("runs", rules="voc07").table["name"])
        ['first']
    """
    make_task(runs, "detect", options)
    point = known({"iou_type": iou_type, "score_threshold": score_threshold, "iou_threshold": iou_threshold})
    check_iou_threshold(0.5 if iou_threshold is None else iou_threshold)
    if rules is not None:
        benchmark_named(rules)
    point = check_settings(point | ({} if score_threshold is None else {"score_threshold_origin": "given"}))
    given = known(options)
    with suggesting_task(task, folder):
        return announce(score_folder(folder, ground_truth, train_annotations, point, max_dets, rules, given))
