"""Build the charts of detection runs, and save charts as PNG files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cocobridge._core.advice import flag
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.options import PathLike
from cocobridge._core.progress import track
from cocobridge._io.files.output import staged, together
from cocobridge._report import count_charts, curve_charts
from cocobridge._report.charts import Charts
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.plotted import Waterfalls, waterfalls


def shared_charts(runs: Sequence[Evaluation]) -> Charts:
    """Make the charts that have every run in them."""
    bars = count_charts.ap_by_class(runs), *count_charts.errors_by_type(runs)
    counts = count_charts.predicted_counts({run.name: run.result for run in runs})
    curves = curve_charts.pr_curves(runs), *curve_charts.sweep_charts(runs)
    return {chart.name: chart for chart in (*bars, *counts, *curves)}


def own_charts(run: Evaluation, waterfall: Waterfalls | None) -> Charts:
    """Make the charts of one run alone."""
    charts = [
        curve_charts.class_pr_curves(run),
        count_charts.counts_by_score(run),
        count_charts.counts_by_class(run),
        count_charts.confusion_matrix(run),
    ]
    if waterfall:
        charts += [count_charts.waterfall(name, entry, waterfall.against) for name, entry in waterfall.metrics.items()]
    return {chart.name: chart for chart in charts}


def save_figures(folder: PathLike, run: Evaluation) -> tuple[Finding, ...]:
    """Save every plot of one run. Returns a warning if letters cannot be drawn."""
    return save_charts(folder, shared_charts([run]), {run.name: own_charts(run, waterfalls(run))})[1]


def check_folder(folder: PathLike) -> None:
    if Path(folder).exists() and not Path(folder).is_dir():
        raise OptionError(f"{flag('plots')} is {folder}, which is not a folder. Choose another name.")


def save_charts(folder: PathLike, shared: Charts, by_run: dict[str, Charts]) -> tuple[list[Path], tuple[Finding, ...]]:
    """Return the files, and any warning. Other files in the folder stay."""
    from cocobridge._report.png import to_png

    check_folder(folder)
    charts = {Path(folder, f"{name}.png"): chart for name, chart in shared.items()}
    for number, (run, own) in enumerate(by_run.items(), 1):
        ending = f"_{number}_" + re.sub(r"\W+", "_", run)[:40] if len(by_run) > 1 else ""
        for name, chart in own.items():
            charts[Path(folder, f"{name}{ending}.png")] = replace(chart, title=f"{chart.title}: {run}")
    missing: set[str] = set()
    with together():
        for path, chart in track(charts.items(), "Saving plots"):
            with staged(path) as draft:
                missing |= to_png(chart, draft)
    message = (
        f"The fonts of the PNG files lack the characters {' '.join(sorted(missing)[:8])}, so the plots show boxes in "
        "their place. For Chinese, Japanese and Korean, install Noto Sans CJK (fonts-noto-cjk on Debian) and delete "
        "matplotlib's font cache. The HTML page is not affected, because it uses the browser's fonts."
    )
    return list(charts), (Finding("font-missing", message),) if missing else ()
