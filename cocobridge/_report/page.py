"""`cocobridge.report`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cocobridge._api.compare import check_resampling, compare_runs
from cocobridge._benchmarks.presets import preset
from cocobridge._detection.loading import announce
from cocobridge._detection.result import Result
from cocobridge._detection.several import (
    RunOptions,
    RunThreshold,
    by_name,
    gather_warnings,
    load_runs,
    summary_records,
    summary_table,
)
from cocobridge._formats.io.inputs import note_inputs, protecting_inputs
from cocobridge._formats.io.output import check_target, together, write_text
from cocobridge._model.errors import OptionError
from cocobridge._model.options import InputOptions, IouType, PathLike, is_path
from cocobridge._model.tables import Tabular
from cocobridge._report.figures import check_folder, save_charts
from cocobridge._report.html import render
from cocobridge._report.provenance import Provenance, recorded_settings
from cocobridge._report.views import rules_of, view_runs
from cocobridge._report.worst_images import gallery

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Report(Tabular):
    """What `report` wrote."""

    output: Path
    plots: tuple[Path, ...]
    results: dict[str, Result]
    """What `evaluate` gives for each run, by name."""

    @property
    def runs(self) -> "pd.DataFrame":
        """A row per run: COCO's summary beside the micro counts and rates."""
        return summary_table(self.results)

    def __repr__(self) -> str:
        return f"<Report of {', '.join(self.results)}: {self.output}>"


@protecting_inputs()
def report(
    ground_truth: Any,
    predictions: Any,
    *,
    output: PathLike,
    plots: PathLike | None = None,
    against: str | Sequence[str | None] | None = None,
    iou_type: IouType = "bbox",
    score_threshold: RunThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: int | None = None,
    resamples: int = 1000,
    seed: int = 0,
    run_options: RunOptions | None = None,
    **options: Any,
) -> Report:
    """Write one HTML page, which needs no network and no other file, about one run or several.

    Args:
        ground_truth, iou_type, iou_threshold, max_dets, **options: As `evaluate` takes them.
            With `image_dir`, the worst images are drawn on their photos.
        predictions: One run in any format; or several, as a list of paths or a dict by name.
        output: The page, whose name ends in `.html`.
        plots: A folder in which to save the figures as PNG, too.
        against: The framework that the waterfall leads to, or one for each run. None takes the run's own.
        score_threshold, resamples, seed, run_options: As `compare` takes them.
    """
    sources = _sources(predictions)
    reading = InputOptions(iou_type=iou_type, **options)
    note_inputs([ground_truth, *sources.values(), reading.image_dir])
    asked = _frameworks(against, len(sources), iou_type, max_dets)
    check_resampling(resamples, seed)
    _check_output(Path(output))
    if plots is not None:
        check_folder(plots)

    loaded = load_runs(
        ground_truth, sources, reading, run_options, score_threshold=score_threshold, iou_threshold=iou_threshold
    )
    recorded, noticed = recorded_settings(sources)
    made_by = (rules_of(settings.get("framework"), iou_type) for settings in recorded)
    runs = view_runs(loaded, iou_threshold, max_dets, [given or own for given, own in zip(asked, made_by, strict=True)])
    pictures = gallery(ground_truth, runs, reading)
    results = {run.name: run.result for run in runs}
    found = (*gather_warnings(results), *noticed, *pictures.warnings)
    compared = None
    if len(runs) > 1:
        compared = compare_runs(loaded, iou_threshold, max_dets=max_dets, resamples=resamples, seed=seed).to_dict()
    page = render(runs, found, compared, pictures, Provenance(loaded, recorded))

    with together():
        files, unlettered = ([], ()) if plots is None else save_charts(plots, runs)
        write_text(output, page)
    announce(found := (*found, *unlettered))
    values = {
        "input": [f"{run.name}: {run.inputs.description}" for run in runs],
        "output": str(output),
        "plots": list(map(str, files)),
        "runs": summary_records(results),
    }
    return Report(output=Path(output), plots=tuple(files), results=results, warnings=found, _values=values, _tables={})


def _sources(predictions: Any) -> dict[str, Any]:
    """Tell several runs from one that is itself a list of records, or a data set's dict."""
    if isinstance(predictions, Mapping):
        several = bool(predictions) and "annotations" not in predictions
    else:
        several = isinstance(predictions, list | tuple) and any(map(is_path, predictions[:2]))
    return by_name(predictions if several else [predictions])


def _frameworks(
    against: str | Sequence[str | None] | None, runs: int, iou_type: IouType, max_dets: int | None
) -> list[str | None]:
    given = [against] if against is None or isinstance(against, str) else list(against)
    if len(given) not in (1, runs):
        raise OptionError(f"--against is given {len(given)} times for {runs} runs. Give it once, or once for each.")
    for name in given:
        preset(name or "coco", iou_type, max_dets)
    return given * (runs // len(given))


def _check_output(output: Path) -> None:
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise OptionError(f"The output is {str(output)!r}; give the name of a file that ends in .html.")
    check_target(output)
