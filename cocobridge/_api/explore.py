"""`cocobridge.explore`."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from cocobridge._commands.inputs import task_for
from cocobridge._commands.several import RunOptions, read_one_or_several
from cocobridge._core.findings import warn_and_return
from cocobridge._core.keywords import CompareKeywords, TaskName, Unpack
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._report.server import Explorer, listen


def explore(
    ground_truth: Any,
    predictions: Any,
    *,
    task: TaskName | None = None,
    port: int = 0,
    browser: bool = True,
    by: str | Sequence[str] = (),
    run_options: RunOptions | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[CompareKeywords],
) -> Explorer:
    """Serve a page to this machine, on which every error of one run or several can be found and seen on its photo.

    The arguments that are not listed are those of `compare`.

    Args:
        predictions: One run in any format; or several, as a list of paths or a dict by name.
        port: Where to listen on 127.0.0.1. 0 is any free port.
        browser: Whether to open the page.
        by: Fields to slice by, beside those that have few values.

    Returns:
        The page's `url`, at once. It is served until `close()`, and `wait()` blocks until then.

    Examples:
        >>> with cb.explore("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", browser=False) as page:
        ...     page.url.startswith("http://127.0.0.1:")
        True
    """
    from cocobridge._report.explorer import serve  # Slow to import.
    from cocobridge._report.presentations import presentation_of

    chosen, fields = task_for(explore, task, options, ground_truth, predictions), [by] if isinstance(by, str) else by
    with working(workers, executor), ExitStack() as on_failure:
        listener = on_failure.enter_context(listen(port))
        runs = read_one_or_several(chosen, ground_truth, predictions, run_options)
        explorer = serve(listener, presentation_of(chosen)(ground_truth, runs, fields))
        warn_and_return(on_failure.enter_context(explorer))
        on_failure.pop_all()
    if browser:
        explorer._open_in_browser()
    return explorer
