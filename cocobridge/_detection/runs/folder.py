"""Score a folder of runs, and say what keeps them from being compared."""

from pathlib import Path
from typing import Any

from cocobridge._detection.runs.scorer import Scorer
from cocobridge._detection.runs.table import Runs, SavedRun, ground_truths
from cocobridge._formats.io.record_stream import BYTES_A_SECOND
from cocobridge._model.errors import InputError, counted, first_few_and_count
from cocobridge._model.findings import Finding
from cocobridge._model.options import InputOptions, PathLike, is_path
from cocobridge._parallel.spread import spread
from cocobridge._parallel.workers import current
from cocobridge._runs.folder import list_folder
from cocobridge._runs.paths import SUFFIX, results_path
from cocobridge._runs.saving import read_train_annotations


def score_folder(
    folder: PathLike,
    ground_truth: Any,
    train_annotations: Any,
    point: dict[str, Any],
    max_dets: float | None,
    rules: str | None,
    options: dict[str, Any],
) -> Runs:
    """`point` holds the settings, and `options` the input options, that overrule those recorded."""
    listing = list_folder(folder)
    unlisted = tuple(path.relative_to(folder).as_posix() for path in listing.without_sidecar)
    advice = "`cocobridge convert GT PRED -o NAME.json` writes a run with its sidecar."
    if not listing.sidecars:
        others = f" Without one: {first_few_and_count(unlisted)}." if unlisted else ""
        raise InputError(f"{folder} holds no sidecar (*{SUFFIX}).{others} {advice}")

    train = None if train_annotations is None else read_train_annotations(train_annotations, InputOptions(**options))[0]
    truth = Path(ground_truth) if is_path(ground_truth) else ground_truth
    scorer = Scorer(Path(folder), truth, train, point, max_dets, rules, options)
    rows = _score_all(scorer, listing.sidecars)
    if rows[0].error and all(run.error for run in rows):
        raise rows[0].error
    found = _each_warning_once(rows)
    if len(groups := ground_truths(rows)) > 1:
        each = "; ".join(
            f"{first_few_and_count(group['runs'])} on {counted(group['images'], 'image')} of {group['path']}"
            for group in groups
        )
        message = f"The runs were scored on different ground truth, so their numbers cannot be compared: {each}."
        found.append(Finding("different-ground-truth", message))
    if unlisted:
        found.append(
            Finding("no-sidecar", f"Not scored, for lack of a sidecar: {first_few_and_count(unlisted)}. {advice}")
        )
    return Runs(without_sidecar=unlisted, _findings=tuple(found), _runs=tuple(rows))


def _score_all(scorer: Scorer, sidecars: list[Path]) -> list[SavedRun]:
    """Give each worker whole runs. One that fails on another machine, which may lack a file, is tried here."""
    stored = sum(path.stat().st_size for path in map(results_path, sidecars) if path.is_file())
    runs = spread(scorer.score, sidecars, "Scoring runs", seconds=2 * stored / BYTES_A_SECOND)
    if not current.get().executor:
        return runs
    return [scorer.score(path) if run.error else run for path, run in zip(sidecars, runs, strict=True)]


def _each_warning_once(runs: list[SavedRun]) -> list[Finding]:
    """Put before each the names of the runs that it holds for."""
    alike: dict[str, dict[str, Finding]] = {}
    for run in runs:
        for warning in run.findings:
            alike.setdefault(str(warning), {})[run.name] = warning
    return [next(iter(by_run.values())).within(first_few_and_count(list(by_run))) for by_run in alike.values()]
