"""Write the page of `report`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from cocobridge._commands.compare import compare_runs
from cocobridge._commands.several import gather_findings, summary_table, summary_values
from cocobridge._commands.slices import score_slices
from cocobridge._core.advice import flag
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.options import PathLike
from cocobridge._core.result import Result
from cocobridge._core.tables import Tabular, records
from cocobridge._core.task import Task
from cocobridge._io.annotations.pictures import find_photos
from cocobridge._io.files.output import check_target, together, write_text
from cocobridge._report.charts import colours
from cocobridge._report.figures import check_folder, own_charts, save_charts, shared_charts
from cocobridge._report.html import render
from cocobridge._report.provenance import Provenance, recorded_settings
from cocobridge._report.reliability import reliability_chart
from cocobridge._report.sample import MOST_BYTES, SUSPECTS, Sample, sample
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark
from cocobridge._tasks.detection.calibration.result import Calibration, calibrate_run
from cocobridge._tasks.detection.diff.result import diff_operating_point
from cocobridge._tasks.detection.errors.weak_slices import weakest_slices
from cocobridge._tasks.detection.evaluation import Evaluation, Scoring
from cocobridge._tasks.detection.plotted import best_f1, counts_between, threshold_stops, waterfalls
from cocobridge._tasks.detection.scenes import suspects_of
from cocobridge._tasks.detection.slices import usual_fields

if TYPE_CHECKING:
    import pandas as pd

_OPPOSITE = {"better": "worse", "worse": "better"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Tabular):
    """What `report` wrote."""

    task: str
    """What was scored, such as "detect" or "depth"."""
    output: Path
    """The page."""
    plots: tuple[Path, ...]
    """The figures saved as PNG."""
    results: dict[str, Result]
    """What `evaluate` gives for each run, by name."""

    _SHOWN: ClassVar = ("runs",)

    @property
    def runs(self) -> "pd.DataFrame":
        """A row per run: its metrics and, for detection, the micro counts and rates."""
        return summary_table(self.results)

    def __repr__(self) -> str:
        return f"<Report of {', '.join(self.results)}: {self.output}>"


def write_report(
    task: Task,
    ground_truth: Any,
    sources: Mapping[str, Any],
    by_name: Mapping[str, Evaluation],
    asked: Sequence[Benchmark | None],
    output: PathLike,
    plots: PathLike | None,
    by: Sequence[str],
    resamples: int,
    seed: int,
) -> Report:
    runs = list(by_name.values())
    slices = [score_slices(run, by or _usual_slices(run), resamples if by else 0, seed) for run in runs]
    recorded, noticed = recorded_settings(sources)
    falls = [waterfalls(run, end, each.get("framework")) for run, end, each in zip(runs, asked, recorded, strict=True)]
    shared, own = shared_charts(runs), {run.name: own_charts(run, each) for run, each in zip(runs, falls, strict=True)}
    calibrations = list(map(_calibration, runs))
    for run, calibration in zip(runs, calibrations, strict=True):
        if calibration:
            chart = reliability_chart(calibration)  # Without the calibrated scores, which were fitted to this very set.
            own[run.name][chart.name] = replace(chart, title="Precision against score", lines=chart.lines[:2])
    results, suspects = {run.name: run.result for run in runs}, list(map(suspects_of, runs))
    first, found = runs[0].result, (*gather_findings(results), *noticed)
    page = partial(
        render,
        "page.html",
        runs=runs,
        colours=colours(len(runs)),
        averages=[name for name in first._compared if name in first.metrics and runs[0].benchmark.computes(name)],
        headline=first._metric_set.headline,
        figures=[name for name in first.metrics if runs[0].benchmark.computes(name)],
        shared=shared,
        own=own,
        waterfalls=falls,
        best=list(map(best_f1, runs)),
        findings=[diff_operating_point(run).values["findings"] for run in runs],
        comparison=_every_difference(task, by_name, resamples, seed),
        resampling=(resamples, seed),
        slider=_slider(runs),
        slices=slices,
        intervals=bool(by and resamples),
        weakest=[records(weakest_slices(run)) for run in runs],
        calibrations=calibrations,
        suspects=suspects,
        listed_suspects=SUSPECTS,
        provenance=Provenance(runs, recorded),
    )
    # Photos go into a page only when asked for, since pages are passed on.
    photos = None
    if runs[0].options.image_dir is not None:
        photos, outside = find_photos(ground_truth, runs[0].gt, runs[0].options)
        found = (*found, *outside)
    room = MOST_BYTES - len(page(noticed=found, sample=Sample("", [], [])).encode())
    examples = sample(runs, by, suspects, photos, room)
    found = (*found, *examples.findings)
    with together():
        files, unlettered = ([], ()) if plots is None else save_charts(plots, shared, own)
        write_text(output, page(noticed=found, sample=examples))
    found = (*found, *unlettered)
    return as_report(results, output, files, found)


def as_report(results: dict[str, Result], output: PathLike, plots: Sequence[Path], found: Sequence[Finding]) -> Report:
    values = summary_values(results) | {"output": str(output), "plots": list(map(str, plots))}
    task = next(iter(results.values())).task
    return Report(
        task=task, output=Path(output), plots=tuple(plots), results=results, _findings=tuple(found), _values=values
    )


def waterfall_ends(against: str | Sequence[str | None] | None, runs: int, scoring: Scoring) -> list[Benchmark | None]:
    given = [against] if against is None or isinstance(against, str) else list(against)
    if len(given) not in (1, runs):
        raise OptionError(
            f"{flag('against')} is given {len(given)} times for {runs} runs. Give it once, or once for each."
        )
    return [replace(scoring, rules=name).benchmark if name else None for name in given] * (runs // len(given))


def check_outputs(output: Path, plots: PathLike | None) -> None:
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise OptionError(f"The output is {str(output)!r}; give the name of a file that ends in .html.")
    check_target(output, "a page")
    if plots is not None:
        check_folder(plots)


def _usual_slices(run: Evaluation) -> Sequence[str]:
    return usual_fields(run.gt) if len(run.gt) else ()


def _calibration(run: Evaluation) -> Calibration | None:
    """None for a run without detections, or whose scores are no probabilities."""
    try:
        return calibrate_run(run)
    except InputError:
        return None


def _slider(runs: Sequence[Evaluation]) -> dict[str, Any]:
    stops = threshold_stops(runs)
    return {
        "stops": stops,
        "objects": [counts.objects for counts in runs[0].counts],
        "runs": [
            counts_between(run, stops)
            | {"name": run.name, "colour": colour, "thresholds": run.thresholds}
            | {"own": [(counts.tp, counts.fp) for counts in run.counts]}
            for run, colour in zip(runs, colours(len(runs)), strict=True)
        ],
    }


def _every_difference(
    task: Task, runs: Mapping[str, Evaluation], resamples: int, seed: int
) -> tuple[dict[tuple[str, str, str], dict[str, Any]], list[dict[str, Any]]]:
    """Return `compare`'s differences by baseline, run and metric for every baseline, and its findings."""
    later = (dict(list(runs.items())[first:]) for first in range(len(runs) - 1))
    compared = [compare_runs(task, each, resamples, seed).to_dict() for each in later]
    return dict(_both_ways(compared)), compared[0]["findings"] if compared else []


def _both_ways(compared: Sequence[dict[str, Any]]) -> Iterator[tuple[tuple[str, str, str], dict[str, Any]]]:
    """The resamples are paired, so the way back only changes the signs."""
    for each in compared:
        for row in each["differences"]:
            yield (each["baseline"], row["run"], row["metric"]), row
            ends = {"delta": row["delta"], "low": row["high"], "high": row["low"]}
            back = {key: None if value is None else 0 - value for key, value in ends.items()}
            verdict = _OPPOSITE.get(row["verdict"], row["verdict"])
            yield (row["run"], each["baseline"], row["metric"]), back | {"verdict": verdict}
