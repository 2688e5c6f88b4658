"""`cocobridge.report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cocobridge._api.evaluators import taking_evaluators
from cocobridge._api.other_tasks import for_other_tasks
from cocobridge._detection.comparison.bootstrap import check_resampling
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.one_or_several import load_among, runs_among
from cocobridge._detection.several import RunOptions, RunThreshold
from cocobridge._formats.io.inputs import note_inputs, protecting_inputs
from cocobridge._model.findings import announce
from cocobridge._model.keywords import InputKeywords, TaskName, Unpack
from cocobridge._model.options import IouType, PathLike
from cocobridge._parallel.workers import Executor, with_workers
from cocobridge._report.page import Report, check_outputs, waterfall_ends, write_report
from cocobridge._tasks import make_task

if TYPE_CHECKING:
    from cocobridge._report.tasks.page import TaskReport


@with_workers
def _other_task(*inputs: Any, task: str, **options: Any) -> "TaskReport":
    from cocobridge._report.tasks.page import report

    return announce(report(task, *inputs, **options))


@for_other_tasks(_other_task)
@protecting_inputs()
@with_workers
@taking_evaluators
def report(
    ground_truth: Any,
    predictions: Any = None,
    *,
    task: TaskName = "detect",
    output: PathLike,
    plots: PathLike | None = None,
    against: str | Sequence[str | None] | None = None,
    by: str | Sequence[str] = (),
    iou_type: IouType | None = None,
    score_threshold: RunThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: float | None = None,
    rules: str | None = None,
    resamples: int = 1000,
    seed: int = 0,
    run_options: RunOptions | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[InputKeywords],
) -> Report:
    """Write one HTML page, which needs no network and no other file, about one run or several.

    The arguments that are not listed are those of `compare`. With `image_dir`, the errors are drawn on their photos.

    Args:
        predictions: One run in any format; or several, as a list of paths or a dict by name.
        output: The page, whose name ends in `.html`.
        plots: A folder in which to save the figures as PNG, too.
        against: The framework that the waterfall leads to, or one for each run. None takes the run's own.
        workers: As in `evaluate`.
        executor: As in `evaluate`.
        by: The fields whose slices are tabulated, with intervals. By default: size, aspect, edge and crowding.

    Returns:
        The files, and each run's figures.

    Examples:
        >>> cb.report("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", output="report.html").output.name
        'report.html'
    """
    make_task(report, "detect", options)
    scoring = Scoring(iou_type, iou_threshold=iou_threshold, max_dets=max_dets, rules=rules)
    sources = runs_among(predictions)
    reading = scoring.reading(options)
    note_inputs([ground_truth, *sources.values(), reading.image_dir])
    asked = waterfall_ends(against, len(sources), scoring)
    check_resampling(resamples, seed)
    check_outputs(Path(output), plots)
    runs = load_among(ground_truth, predictions, reading, scoring, score_threshold, run_options)
    fields = [by] if isinstance(by, str) else by
    return announce(write_report(ground_truth, sources, runs, asked, output, plots, fields, resamples, seed))
