"""Write the page of `report`, for any task."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from cocobridge._commands.compare import compare_runs
from cocobridge._commands.several import gather_findings, summary_table, summary_values
from cocobridge._commands.slices import score_slices
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.options import PathLike
from cocobridge._core.result import Result
from cocobridge._core.tables import Tabular, frame
from cocobridge._core.task import Run, Task
from cocobridge._io.files.output import check_target, together, write_text
from cocobridge._report.figures import check_folder, save_charts
from cocobridge._report.html import render
from cocobridge._report.presentations.base import Gallery, Presentation
from cocobridge._report.provenance import provenance_rows, recorded_settings, software
from cocobridge._report.sample import MOST_BYTES, Sample, sample

if TYPE_CHECKING:
    import pandas as pd

    from cocobridge._commands.drift import Drift

_OPPOSITE = {"better": "worse", "worse": "better"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Tabular):
    """The result of `report`: the files that it wrote, and the metrics of each run."""

    task: str
    """What was scored, such as "detect" or "depth"."""
    output: Path
    """The path of the HTML file."""
    plots: tuple[Path, ...]
    """The paths of the plots that were saved as PNG files."""
    results: dict[str, Result]
    """The result of `evaluate` for each run, by name. It is empty in the report of a `Drift`."""

    _SHOWN: ClassVar = ("runs",)

    @property
    def runs(self) -> "pd.DataFrame":
        """A row per run: its metrics and, for detection, the micro counts and rates."""
        return summary_table(self.results) if self.results else frame({})

    def __repr__(self) -> str:
        return f"<Report of {', '.join(self.results) or 'drift'}: {self.output}>"


def write_report(
    task: Task,
    shown: Presentation[Any],
    sources: Mapping[str, Any],
    against: Sequence[str | None],
    output: PathLike,
    plots: PathLike | None,
    resamples: int,
    seed: int,
) -> Report:
    results, by = shown.results, shown.by
    recorded, noticed = recorded_settings(sources)
    contents = shown.contents(against, recorded)
    page = partial(
        render,
        shown.page,
        **contents.values,
        shown=shown,
        shared=contents.shared,
        own=contents.own,
        comparison=_every_difference(task, shown.runs, resamples, seed),
        resampling=(resamples, seed),
        slices=[score_slices(run, by or shown.usual_fields(), resamples if by else 0, seed) for run in shown],
        intervals=bool(by and resamples),
        provenance=provenance_rows(list(map(shown.settings, shown)), recorded),
        software=software(),
    )
    text, found = _with_examples(page, shown, (*gather_findings(results), *noticed))
    with together():
        files, font_warnings = ([], ()) if plots is None else save_charts(plots, contents.shared, contents.own)
        write_text(output, text)
    return Report(
        task=task.name,
        output=Path(output),
        plots=tuple(files),
        results=results,
        _findings=(*found, *font_warnings),
        _values=summary_values(results) | {"output": str(output), "plots": list(map(str, files))},
    )


def write_drift_report(drift: "Drift", image_dir: PathLike | None, output: PathLike) -> Report:
    from cocobridge._report.presentations.drift import DriftGallery

    shown = DriftGallery(drift, image_dir)
    text, found = _with_examples(
        partial(render, "drift.html", shown=shown, software=software()), shown, drift._findings
    )
    write_text(output, text)
    values = {"input": drift._values["input"], "runs": [], "output": str(output), "plots": []}
    new = found[len(drift._findings) :]  # `drift` has reported the others already.
    return Report(task=drift.task, output=Path(output), plots=(), results={}, _findings=new, _values=values)


def _with_examples(
    page: Callable[..., str], shown: Gallery, found: tuple[Finding, ...]
) -> tuple[str, tuple[Finding, ...]]:
    """Add as many examples as fit. Return the page, and the findings including those about the photos."""
    room = MOST_BYTES - len(page(noticed=found, sample=Sample("", [], [], [])).encode())
    examples = sample(shown, shown.photos(for_a_file=True), room)
    found = (*found, *examples.findings)
    return page(noticed=found, sample=examples), found


def check_outputs(output: Path, plots: PathLike | None) -> None:
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise OptionError(f"The output is {str(output)!r}. Give the name of a file that ends in .html.")
    check_target(output, "a page")
    if plots is not None:
        check_folder(plots)


def _every_difference(
    task: Task, runs: Mapping[str, Run], resamples: int, seed: int
) -> tuple[dict[tuple[str, str, str], dict[str, Any]], list[dict[str, Any]]]:
    """Return `compare`'s differences by baseline, run and metric for every baseline, and its findings."""
    later = (dict(list(runs.items())[first:]) for first in range(len(runs) - 1))
    compared = [compare_runs(task, each, resamples, seed).to_dict() for each in later]
    return dict(_both_ways(compared)), compared[0]["findings"] if compared else []


def _both_ways(compared: Sequence[dict[str, Any]]) -> Iterator[tuple[tuple[str, str, str], dict[str, Any]]]:
    """Yield each difference in both directions. The resamples are paired, so reversing one only changes the signs."""
    for each in compared:
        for row in each["differences"]:
            yield (each["baseline"], row["run"], row["metric"]), row
            ends = {"delta": row["delta"], "low": row["high"], "high": row["low"]}
            back = {key: None if value is None else 0 - value for key, value in ends.items()}
            verdict = _OPPOSITE.get(row["verdict"], row["verdict"])
            yield (row["run"], each["baseline"], row["metric"]), back | {"verdict": verdict}
