"""Find the runs in a folder, score each as its sidecar says, and notice what has changed since it was saved."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec

from cocobridge._commands.bootstrap import FEWEST_UNITS, intervals_of
from cocobridge._core.advice import flag
from cocobridge._core.columns import Images
from cocobridge._core.errors import InputError, InputNotFoundError, OptionError, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.options import is_path
from cocobridge._core.parallel.mapping import parallel_map
from cocobridge._core.parallel.workers import current
from cocobridge._core.result import Result
from cocobridge._core.task import Task, TrainingSet
from cocobridge._io.files.folders import entries, is_folder
from cocobridge._io.files.output import SIDECAR_SUFFIX
from cocobridge._io.files.record_stream import BYTES_A_SECOND
from cocobridge._runs import hashes, references
from cocobridge._runs.folder import list_folder
from cocobridge._runs.leakage import trained_on
from cocobridge._runs.paths import results_path
from cocobridge._runs.settings import NAMES, known
from cocobridge._runs.sidecar import Sidecar, read_sidecar
from cocobridge._tasks import DEFAULT

HOW_TO_SAVE = "`cocobridge convert GT PRED -o NAME.json` writes a run with its sidecar."
_FILES = (".json", ".csv", ".npy")


@dataclass(eq=False)
class SavedRun:
    name: str
    """Its path within the folder, without the suffix."""
    predictions: Path
    path: Path | None
    """The path of its sidecar."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The recorded settings. After scoring, they include the settings that were used."""
    sidecar: dict[str, Any] = field(default_factory=dict)
    """The sidecar's whole JSON."""
    result: Result | None = None
    """None if there was an `error`."""
    error: InputError | None = None
    findings: list[Finding] = field(default_factory=list)
    intervals: dict[str, Any] = field(default_factory=dict)
    ground_truth: str | None = None
    content: str | None = None
    shapes: tuple[str, str] | None = None
    """This and `content` are as in `SavedScore`."""
    units: int | None = None
    changed: list[str] = field(default_factory=list)
    """Which of "predictions" and "ground_truth" no longer have the recorded hash."""
    trained_on: list[str] | None = None
    """Its test images that are in the training annotations. None if there are no such annotations."""


def list_runs(task: Task, folder: Path, ground_truth: Any) -> tuple[list[SavedRun], tuple[str, ...]]:
    """Return a task's runs, and the result files that would need a sidecar to be one."""
    listing, runs = list_folder(folder), []
    for path in (each for each in listing.sidecars if _task_of(each) in (task.name, None)):
        stem = path.with_name(path.name.removesuffix(SIDECAR_SUFFIX))
        files = (stem.with_name(stem.name + suffix) for suffix in _FILES)
        predictions = results_path(path) if task.converts_runs else next(filter(Path.is_file, files), stem)
        settings = dict.fromkeys(NAMES) if task.converts_runs else {}
        runs.append(SavedRun(stem.relative_to(folder).as_posix(), predictions, path, settings))
    if not task.converts_runs:
        return runs or _without_sidecars(task, folder, ground_truth), ()
    unlisted = tuple(path.relative_to(folder).as_posix() for path in listing.without_sidecar)
    if not runs:
        others = f" These files have no sidecar: {first_few(unlisted)}." if unlisted else ""
        raise InputError(f"{folder} holds no sidecar (*{SIDECAR_SUFFIX}) of {task.title}.{others} {HOW_TO_SAVE}")
    return runs, unlisted


def _task_of(sidecar: Path) -> str | None:
    """Return the task of a sidecar, or None if it cannot be read. Such a run keeps its row, with a warning."""
    with suppress(InputError):
        return str(read_sidecar(sidecar)[1].get("task", DEFAULT))
    return None


def _without_sidecars(task: Task, folder: Path, ground_truth: Any) -> list[SavedRun]:
    """Treat every file and folder directly inside the folder as a run."""
    if ground_truth is None:
        raise OptionError(
            f"{folder} holds no sidecar of a {task.name} run. Pass {flag('ground_truth', 'GT')} to score everything "
            "in that folder."
        )
    truth = Path(ground_truth).resolve() if is_path(ground_truth) else None
    of_truth = (truth, truth.parent / truth.stem) if truth else ()
    runs: dict[str, Path] = {}
    for path in entries(folder):
        is_run = is_folder(path) or (path.suffix.lower() in _FILES and not path.name.endswith(SIDECAR_SUFFIX))
        if is_run and path.resolve() not in of_truth:
            name = path.name if is_folder(path) else path.stem
            # A folder beside a JSON file of its name holds that run's maps. Otherwise, the two are separate runs.
            is_taken = name in runs and not (is_folder(runs[name]) and path.suffix.lower() == ".json")
            runs[path.name if is_taken else name] = path
    if not runs:
        raise InputError(
            f"{folder} holds no runs. Give a folder that has one subfolder, JSON file or CSV file for each run."
        )
    return [SavedRun(name, path, None) for name, path in runs.items()]


@dataclass(frozen=True)
class Scorer:
    """Scores saved runs. Its fields override what the sidecars record."""

    task: Task
    ground_truth: Any
    train: TrainingSet | None
    resamples: int
    seed: int
    _training_sets: dict[str, TrainingSet] = field(default_factory=dict)

    def score_all(self, listed: list[SavedRun]) -> list[SavedRun]:
        """Score each run on one worker. A run that fails on another machine, which may lack a file, is retried here."""
        stored = sum(run.predictions.stat().st_size for run in listed if run.predictions.is_file())
        runs = parallel_map(self.score, listed, "Scoring runs", seconds=2 * stored / BYTES_A_SECOND)
        if current.get().executor:
            runs = [self.score(each) if run.error else run for each, run in zip(listed, runs, strict=True)]
        if (error := runs[0].error) and all(run.error for run in runs):
            raise error
        return runs

    def score(self, listed: SavedRun) -> SavedRun:
        """Return the scored run. If it cannot be scored, its `error` is set."""
        run = replace(listed, findings=[], changed=[])
        try:
            self._score(run)
        except InputError as error:
            run.error = error
            run.findings.append(Finding("not-scored", error._text, error.fix))
        return run

    def _score(self, run: SavedRun) -> None:
        sidecar, folder = Sidecar(), run.predictions.parent
        if run.path:
            sidecar, run.sidecar = read_sidecar(run.path)
        run.settings = sidecar.settings if self.task.converts_runs else known(sidecar.settings)
        truth, recorded = self._truth_of(run, sidecar)
        if run.predictions.is_file() and sidecar.predictions.sha256 not in (None, hashes.file_hash(run.predictions)):
            run.changed.append("predictions")
            message = (
                f"{run.predictions} has changed since its sidecar was written, so the recorded settings may belong to "
                "another run."
            )
            run.findings.append(Finding("predictions-changed", message))
        about = msgspec.to_builtins(sidecar) | {"path": run.path, "settings": run.settings}
        scored = self.task.score_saved(truth, run.predictions, recorded, about)
        change = scored.change
        # A ground truth that the caller chose may be another file, as long as it holds the same.
        if (
            not change
            and self.ground_truth is None
            and sidecar.ground_truth.sha256 not in (None, hashes.file_hash(truth))
        ):
            what = "images, classes and boxes" if sidecar.ground_truth.content else None
            change = "has changed since the run was saved" + (f", but its {what} have not." if what else ".")
        if change:
            run.changed.append("ground_truth")
            run.findings.append(Finding("ground-truth-changed", f"{scored.run.truth_name} {change}"))
        run.result, run.settings = scored.run.result, scored.settings
        run.content, run.shapes = scored.content, scored.shapes
        run.ground_truth, run.units = scored.run.truth_name, len(scored.run.units)
        run.findings += scored.findings
        if self.resamples and scored.run.support()[-1] >= FEWEST_UNITS:
            found = intervals_of(scored.run, self.resamples, self.seed)
            run.intervals = {name: ends or [None, None] for name, ends in found.items()}
        if train := self.train or self._recorded_training(run, sidecar.train_annotations, folder):
            run.trained_on = self._leaks(run, scored.run.units, train)

    def _truth_of(self, run: SavedRun, sidecar: Sidecar) -> tuple[Any, dict[str, Any]]:
        """Return the ground truth, and the recorded options that hold for it."""
        reference, folder = sidecar.ground_truth, run.predictions.parent
        if not isinstance(own := run.sidecar.get("task_options", {}), dict):
            raise InputError(f"{run.path}: task_options is not a mapping of options to values. Correct it.")
        recorded = references.reading_options(reference, folder)
        if self.ground_truth is None:
            if (found := references.locate(reference, folder)) is None:
                where = (
                    f", {reference.path}, is not found" if reference.path else " was not a file when the run was saved"
                )
                raise InputNotFoundError(f"{run.path}: its ground truth{where}. Pass {flag('ground_truth')}.")
            return found, recorded | own
        if self.task.converts_runs and not references.is_same_file(self.ground_truth, reference):
            recorded = {name: value for name, value in recorded.items() if name == "sigmas"}
        return self.ground_truth, recorded | own

    def _recorded_training(
        self, run: SavedRun, recorded: references.Reference | None, folder: Path
    ) -> TrainingSet | None:
        if recorded is None:
            return None
        try:
            if (found := references.locate(recorded, folder)) is None:
                raise InputNotFoundError(f"{recorded.path or 'The training set'} is not found.")
            options = references.reading_options(recorded, folder)
            if (key := repr((found.resolve(), options))) not in self._training_sets:
                self._training_sets[key] = self.task.training_set(found, options)
        except InputError as error:
            message = (
                f"{error} Pass {flag('train_annotations')} to check whether any test images were used for training."
            )
            run.findings.append(Finding("leak-not-checked", message))
            return None
        train = self._training_sets[key]
        if recorded.content not in (None, train.content):
            message = f"{train.source} has other images, classes or objects than when the run was saved."
            run.findings.append(Finding("train-annotations-changed", message))
        return train

    def _leaks(self, run: SavedRun, test: Images, train: TrainingSet) -> list[str]:
        if shared := trained_on(test, train.images):
            unit, same = self.task.metric_set().unit, "name and size" if test.sizes_wh.any() else "name"
            message = (
                f"{len(shared):,} of the {len(test):,} test {unit}s have the {same} of a training {unit} in "
                f"{train.source}: {first_few(shared)}. If they really are the same {unit}s, the metrics are "
                "too optimistic."
            )
            run.findings.append(Finding("trained-on-test-images", message))
        return shared
