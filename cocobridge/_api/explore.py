"""`cocobridge.explore`."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from cocobridge._commands.inputs import names_in, task_for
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
    by: str | Sequence[str] | None = None,
    run_options: RunOptions | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[CompareKeywords],
) -> Explorer:
    """Serve a local web page on which you can browse the errors of one or more runs, drawn on their photos.

    The arguments that are not listed here are the same as for `compare`.

    Args:
        predictions: One run in any format, or several runs as a list of paths or a dict from names to runs.
        port: The port to listen on, at 127.0.0.1. The default of 0 chooses any free port.
        browser: Whether to open the page in a browser.
        by: Further fields to slice by. Fields with few values are always offered.

    Returns:
        The running explorer, with the page's `url`. The call does not block. The page is served until you call
        `close()`, and `wait()` blocks until then.

    Examples:
        >>> with cb.explore("fixtures/shapes/gt.json", "fixtures/shapes/bbox.json", browser=False) as page:
        ...     page.url.startswith("http://127.0.0.1:")
        True
    """
    from cocobridge._report.explorer import serve  # Slow to import.
    from cocobridge._report.presentations import presentation_of

    chosen = task_for(explore, task, options, ground_truth, predictions)
    with working(workers, executor), ExitStack() as on_failure:
        listener = on_failure.enter_context(listen(port))
        runs = read_one_or_several(chosen, ground_truth, predictions, run_options)
        explorer = serve(listener, presentation_of(chosen)(ground_truth, runs, names_in(by)))
        warn_and_return(on_failure.enter_context(explorer))
        on_failure.pop_all()
    if browser:
        explorer._open_in_browser()
    return explorer
