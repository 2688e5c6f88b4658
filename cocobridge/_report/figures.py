"""Which figures there are, and saving them as PNG files."""

import re
from collections.abc import Sequence
from pathlib import Path

from cocobridge._detection.evaluation import Evaluation
from cocobridge._formats.io.output import staged, together
from cocobridge._model.errors import InputWarning, OptionError
from cocobridge._model.options import PathLike
from cocobridge._model.progress import track
from cocobridge._report import count_charts, curve_charts
from cocobridge._report.drawing import Chart, fonts_for, to_png
from cocobridge._report.views import RunView, score_range, view_runs


def shared_charts(runs: Sequence[RunView]) -> list[Chart]:
    """List the charts that have every run in them."""
    return [
        count_charts.ap_by_class(runs),
        curve_charts.pr_curves(runs),
        *(curve_charts.rates_by_threshold(runs, rate, score_range(runs)) for rate in ("precision", "recall", "f1")),
        curve_charts.recall_by_false_alarms(runs),
        curve_charts.recall_by_false_alarm_rate(runs),
        count_charts.error_counts(runs),
        count_charts.error_costs(runs),
    ]


def own_charts(run: RunView) -> list[Chart]:
    """List the charts of one run alone."""
    return [
        curve_charts.class_pr_curves(run),
        count_charts.counts_by_score(run),
        count_charts.counts_by_class(run),
        count_charts.confusion_matrix(run),
        *(curve_charts.waterfall(run, name, entry) for name, entry in run.waterfalls.items()),
    ]


def save_figures(folder: PathLike, run: Evaluation) -> tuple[InputWarning, ...]:
    """Save every figure of one run. Returns a warning if letters cannot be drawn."""
    return save_charts(folder, view_runs([run]))[1]


def check_folder(folder: PathLike) -> None:
    if Path(folder).exists() and not Path(folder).is_dir():
        raise OptionError(f"--plots is {folder}, which is not a folder. Choose another name.")


def save_charts(folder: PathLike, runs: Sequence[RunView]) -> tuple[list[Path], tuple[InputWarning, ...]]:
    """Return the files, and any warning. Other files in the folder stay."""
    check_folder(folder)
    charts = {Path(folder, f"{chart.name}.png"): chart for chart in shared_charts(runs)}
    for number, run in enumerate(runs, 1):
        ending = f"_{number}_" + re.sub(r"\W+", "_", run.name)[:40] if len(runs) > 1 else ""
        charts |= {Path(folder, f"{chart.name}{ending}.png"): chart for chart in own_charts(run)}
    fonts, missing = fonts_for([*(run.name for run in runs), *runs[0].matcher.gt.classes.names])
    with together():
        for path, chart in track(charts.items(), "Saving figures"):
            with staged(path) as draft:
                to_png(chart, draft, fonts)
    message = (
        f"No font on this machine has {' '.join(sorted(missing)[:8])}, so the PNG figures show boxes in their place. "
        "Install one that does (for Chinese, Japanese and Korean: Noto Sans CJK, in Debian's fonts-noto-cjk). "
        "The HTML page uses the browser's fonts."
    )
    return list(charts), (InputWarning("font-missing", message),) if missing else ()
