"""Write the page of `report`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from cocobridge._benchmarks import benchmark_of
from cocobridge._benchmarks.benchmark import Benchmark
from cocobridge._detection.comparison.result import compare_runs
from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.result import Result
from cocobridge._detection.several import (
    by_name,
    gather_warnings,
    summary_records,
    summary_table,
)
from cocobridge._formats.io.output import check_target, together, write_text
from cocobridge._model.errors import OptionError
from cocobridge._model.options import PathLike, is_path
from cocobridge._model.tables import Tabular
from cocobridge._report.figures import check_folder, save_charts
from cocobridge._report.html import render
from cocobridge._report.provenance import Provenance, recorded_settings
from cocobridge._report.views import view_runs
from cocobridge._report.worst_images import gallery

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Tabular):
    """What `report` wrote."""

    output: Path
    """The page."""
    plots: tuple[Path, ...]
    """The figures saved as PNG."""
    results: dict[str, Result]
    """What `evaluate` gives for each run, by name."""

    _SHOWN: ClassVar = ("runs",)

    @property
    def runs(self) -> "pd.DataFrame":
        """A row per run: COCO's summary beside the micro counts and rates."""
        return summary_table(self.results)

    def __repr__(self) -> str:
        return f"<Report of {', '.join(self.results)}: {self.output}>"


def write_report(
    ground_truth: Any,
    sources: Mapping[str, Any],
    loaded: list[Evaluation],
    asked: Sequence[Benchmark | None],
    output: PathLike,
    plots: PathLike | None,
    resamples: int,
    seed: int,
) -> Report:
    recorded, noticed = recorded_settings(sources)
    made_by = (benchmark_of(settings.get("framework"), loaded[0].geometry) for settings in recorded)
    runs = view_runs(loaded, [given or own for given, own in zip(asked, made_by, strict=True)])
    pictures = gallery(ground_truth, runs, loaded[0].options)
    results = {run.name: run.result for run in runs}
    found = (*gather_warnings(results), *noticed, *pictures.warnings)
    compared = None
    if len(runs) > 1:
        compared = compare_runs(loaded, resamples, seed).to_dict()
    page = render(runs, found, compared, pictures, Provenance(loaded, recorded))

    with together():
        files, unlettered = ([], ()) if plots is None else save_charts(plots, runs)
        write_text(output, page)
    found = (*found, *unlettered)
    values = {
        "input": [f"{run.name}: {run.description}" for run in loaded],
        "output": str(output),
        "plots": list(map(str, files)),
        "runs": summary_records(results),
    }
    return Report(output=Path(output), plots=tuple(files), results=results, warnings=found, _values=values, _tables={})


def runs_among(predictions: Any) -> dict[str, Any]:
    """Tell several runs from one that is itself a list of records, or a data set's dict."""
    if isinstance(predictions, Mapping):
        several = bool(predictions) and "annotations" not in predictions
    else:
        several = isinstance(predictions, list | tuple) and any(map(is_path, predictions[:2]))
    return by_name(predictions if several else [predictions])


def waterfall_ends(against: str | Sequence[str | None] | None, runs: int, scoring: Scoring) -> list[Benchmark | None]:
    given = [against] if against is None or isinstance(against, str) else list(against)
    if len(given) not in (1, runs):
        raise OptionError(f"--against is given {len(given)} times for {runs} runs. Give it once, or once for each.")
    return [replace(scoring, rules=name).benchmark if name else None for name in given] * (runs // len(given))


def check_outputs(output: Path, plots: PathLike | None) -> None:
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise OptionError(f"The output is {str(output)!r}; give the name of a file that ends in .html.")
    check_target(output)
    if plots is not None:
        check_folder(plots)
