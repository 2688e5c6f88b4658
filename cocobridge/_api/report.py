"""`cocobridge.report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cocobridge._commands.bootstrap import check_resampling
from cocobridge._commands.drift import Drift
from cocobridge._commands.inputs import names_in, task_for
from cocobridge._commands.several import RunOptions, read_one_or_several, runs_among
from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import CompareKeywords, TaskName, Unpack
from cocobridge._core.options import PathLike
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._io.files.inputs import note_inputs, protecting_inputs
from cocobridge._report.page import Report, check_outputs, write_drift_report, write_report
from cocobridge._report.presentations import presentation_of


def report(
    ground_truth: Any,
    predictions: Any = None,
    *,
    task: TaskName | None = None,
    output: PathLike,
    plots: PathLike | None = None,
    against: str | Sequence[str | None] | None = None,
    by: str | Sequence[str] | None = None,
    resamples: int = 1000,
    seed: int = 0,
    run_options: RunOptions | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[CompareKeywords],
) -> Report:
    """Write a self-contained HTML report with the metrics, plots and example errors of one or more runs.

    The arguments that are not listed here are the same as for `compare`. With `image_dir`, the errors are drawn on
    their photos.

    Args:
        ground_truth: As in `evaluate`. You can also pass the result of `drift`, to get a page of its changes.
        predictions: One run in any format, or several runs as a list of paths or a dict from names to runs.
        output: The file to write. Its name must end in `.html`.
        plots: A folder in which the plots are also saved as PNG files.
        against: The framework that detection's waterfall chart compares COCO's rules with, or one for each run.
            By default, it is the framework that made the run.
        by: The fields to slice by. These slices get confidence intervals. For detection, the default is size, aspect,
            edge and crowding, without intervals.

    Returns:
        The paths of the files that were written, and each run's metrics.

    Examples:
        >>> cb.report("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", output="report.html").output.name
        'report.html'
    """
    if isinstance(ground_truth, Drift):
        others = {"predictions": predictions, "plots": plots, "against": against, "by": by or None, **options}
        if refused := [name for name, value in others.items() if name != "image_dir" and value is not None]:
            raise OptionError(f"The report of a Drift takes only {flag('image_dir')}, and not {flag(refused[0])}.")
        check_outputs(Path(output), None)
        return warn_and_return(write_drift_report(ground_truth, options.get("image_dir"), output))
    chosen = task_for(report, task, options, ground_truth, predictions)
    sources = runs_among(chosen, predictions)
    check_resampling(resamples, seed)
    kind = presentation_of(chosen)
    ends = kind.waterfall_ends(chosen, against, len(sources))
    with protecting_inputs(), working(workers, executor):
        note_inputs([ground_truth, *sources.values(), chosen.options.image_dir])
        check_outputs(Path(output), plots)
        shown = kind(ground_truth, read_one_or_several(chosen, ground_truth, predictions, run_options), names_in(by))
        return warn_and_return(write_report(chosen, shown, sources, ends, output, plots, resamples, seed))
