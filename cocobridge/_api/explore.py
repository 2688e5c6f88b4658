"""`cocobridge.explore`."""

import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from cocobridge._api.evaluators import taking_evaluators
from cocobridge._api.other_tasks import for_other_tasks
from cocobridge._detection.evaluation import Scoring
from cocobridge._detection.one_or_several import load_among
from cocobridge._detection.several import RunOptions, RunThreshold
from cocobridge._model.findings import announce
from cocobridge._model.keywords import InputKeywords, TaskName, Unpack
from cocobridge._model.options import IouType
from cocobridge._parallel.workers import Executor, with_workers
from cocobridge._report.server import Explorer, listen
from cocobridge._tasks import make_task


@with_workers
def _other_task(*inputs: Any, task: str, port: int = 0, browser: bool = True, **options: Any) -> Explorer:
    from cocobridge._report.tasks.explorer import serve_task

    return _opened(port, browser, lambda listener: serve_task(listener, task, *inputs, **options))


@for_other_tasks(_other_task)
@with_workers
@taking_evaluators
def explore(
    ground_truth: Any,
    predictions: Any,
    *,
    task: TaskName = "detect",
    port: int = 0,
    browser: bool = True,
    by: str | Sequence[str] = (),
    iou_type: IouType | None = None,
    score_threshold: RunThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: float | None = None,
    rules: str | None = None,
    run_options: RunOptions | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[InputKeywords],
) -> Explorer:
    """Serve a page to this machine, on which every error of one run or several can be found and seen on its photo.

    The arguments that are not listed are those of `compare`.

    Args:
        predictions: One run in any format; or several, as a list of paths or a dict by name.
        port: Where to listen on 127.0.0.1. 0 is any free port.
        browser: Whether to open the page.
        by: Fields to slice by, beside those that have few values.
        workers: As in `evaluate`.
        executor: As in `evaluate`.

    Returns:
        The page's `url`, at once. It is served until `close()`, and `wait()` blocks until then.

    Examples:
        >>> with cb.explore("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", browser=False) as page:
        ...     page.url.startswith("http://127.0.0.1:")
        True
    """
    from cocobridge._report.explorer import serve_detections

    make_task(explore, "detect", options)
    scoring = Scoring(iou_type, iou_threshold=iou_threshold, max_dets=max_dets, rules=rules)
    reading = scoring.reading(options)

    def serve(listener: socket.socket) -> Explorer:
        runs = load_among(ground_truth, predictions, reading, scoring, score_threshold, run_options)
        return serve_detections(listener, ground_truth, runs, [by] if isinstance(by, str) else by)

    return _opened(port, browser, serve)


def _opened(port: int, browser: bool, serve: Callable[[socket.socket], Explorer]) -> Explorer:
    with ExitStack() as on_failure:
        explorer = serve(on_failure.enter_context(listen(port)))
        announce(on_failure.enter_context(explorer))
        on_failure.pop_all()
    if browser:
        explorer._open_in_browser()
    return explorer
