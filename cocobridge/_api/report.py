"""`cocobridge.report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cocobridge._commands.bootstrap import check_resampling
from cocobridge._commands.inputs import task_for
from cocobridge._commands.several import RunOptions, read_one_or_several, runs_among
from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import CompareKeywords, TaskName, Unpack
from cocobridge._core.options import PathLike
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._io.files.inputs import note_inputs, protecting_inputs
from cocobridge._report.page import Report, check_outputs, waterfall_ends, write_report
from cocobridge._tasks.detection.task import Detection


def report(
    ground_truth: Any,
    predictions: Any = None,
    *,
    task: TaskName | None = None,
    output: PathLike,
    plots: PathLike | None = None,
    against: str | Sequence[str | None] | None = None,
    by: str | Sequence[str] = (),
    resamples: int = 1000,
    seed: int = 0,
    run_options: RunOptions | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[CompareKeywords],
) -> Report:
    """Write one HTML page, which needs no network and no other file, about one run or several.

    The arguments that are not listed are those of `compare`. With `image_dir`, the errors are drawn on their photos.

    Args:
        predictions: One run in any format; or several, as a list of paths or a dict by name.
        output: The page, whose name ends in `.html`.
        plots: A folder in which to save the figures as PNG, too.
        against: The framework that the waterfall leads to, or one for each run. None takes the run's own.
        by: The fields whose slices are tabulated, with intervals. For detection, the default is size, aspect, edge
            and crowding.

    Returns:
        The files, and each run's metrics.

    Examples:
        >>> cb.report("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", output="report.html").output.name
        'report.html'
    """
    chosen = task_for(report, task, options, ground_truth, predictions)
    sources, fields = runs_among(chosen, predictions), [by] if isinstance(by, str) else by
    check_resampling(resamples, seed)
    if not isinstance(chosen, Detection) and (plots is not None or against is not None):
        raise OptionError(
            f"{flag('plots')} and {flag('against')} are for detection, and have no meaning for the task {chosen.name}."
        )
    ends = waterfall_ends(against, len(sources), chosen.scoring) if isinstance(chosen, Detection) else []
    with protecting_inputs(), working(workers, executor):
        note_inputs([ground_truth, *sources.values(), chosen.options.image_dir])
        check_outputs(Path(output), plots)
        runs: Any = read_one_or_several(chosen, ground_truth, predictions, run_options)
        if isinstance(chosen, Detection):
            return warn_and_return(
                write_report(chosen, ground_truth, sources, runs, ends, output, plots, fields, resamples, seed)
            )
        from cocobridge._report.tasks.page import write_task_report

        return warn_and_return(write_task_report(chosen, runs, output, fields, resamples, seed))
