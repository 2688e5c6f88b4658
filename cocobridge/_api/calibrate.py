"""`cocobridge.calibrate`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cocobridge._api import detection_for
from cocobridge._core.declaration import check_keywords
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import InputKeywords, TuneKeywords, Unpack
from cocobridge._core.options import InputOptions, PathLike
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._core.task import is_evaluator
from cocobridge._io.files.inputs import protecting_inputs
from cocobridge._io.files.output import together
from cocobridge._tasks.detection.calibration.rescored import readable_twice
from cocobridge._tasks.detection.calibration.result import Calibration, calibrate_run, save
from cocobridge._tasks.detection.loading import load_with_test


def calibrate(
    ground_truth: Any,
    predictions: Any = None,
    *,
    min_score: float = 0,
    apply: Any = None,
    apply_options: InputKeywords | None = None,
    map: PathLike | Mapping[str, Any] | None = None,
    save_map: PathLike | None = None,
    output: PathLike | None = None,
    plot: PathLike | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[TuneKeywords],
) -> Calibration:
    """Measure how well the scores are calibrated, and fit a map that calibrates them without changing AP.

    The arguments that are not listed here are the same as in `tune`.

    Args:
        min_score: Only detections with at least this score are used to measure and to fit.
        map: A saved calibration map to use instead of fitting one.
        save_map: A `.json` file in which to save the map.
        output: A `.json` file for COCO results with calibrated scores. With `apply`, the test set's are written.
        plot: A `.png` file for the reliability diagram.

    Returns:
        The calibration errors with and without the map, and the score bins of the reliability diagram.

    Examples:
        >>> calibration = cb.calibrate("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", save_map="map.json")
        >>> calibration.calibrated["D-ECE"] < calibration.metrics["D-ECE"]
        True
    """
    task = detection_for(calibrate, options, ground_truth, predictions)
    with protecting_inputs(), working(workers, executor):
        if output is not None and apply is None:
            ground_truth, predictions = readable_twice(ground_truth, predictions, task.reading)
        elif output is not None:
            apply = _test_set(apply, task.reading, apply_options or {})
        run, test = load_with_test(ground_truth, predictions, task.reading, task.scoring, apply, apply_options)
        calibration = calibrate_run(run, min_score, test, map)
        with together():
            save(calibration, test or run, apply or (ground_truth, predictions), output, save_map)
            if plot is not None:
                from cocobridge._report.reliability import save_reliability

                save_reliability(plot, calibration)
    return warn_and_return(calibration)


def _test_set(apply: Any, reading: InputOptions, changes: InputKeywords) -> Any:
    """Make the test set readable twice. If it is not a pair, return it for `load_with_test` to refuse."""
    check_keywords("apply_options", changes, InputOptions.declared())
    pair = (apply, None) if is_evaluator(apply) else apply
    if not (isinstance(pair, tuple | list) and len(pair) == 2):
        return apply
    return readable_twice(pair[0], pair[1], replace(reading, **changes))
