"""Read several runs on one ground truth, each with options of its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.given import Given
from cocobridge._detection.loading import check_sidecar, load
from cocobridge._detection.result import COUNTS, Result
from cocobridge._engine.operating_point import ScoreThreshold
from cocobridge._formats.detections import read_predictions, resolve
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._formats.io.other_tasks import suggesting_task
from cocobridge._model.advice import either
from cocobridge._model.errors import InputError, OptionError, counted
from cocobridge._model.findings import Finding
from cocobridge._model.keywords import RunKeywords, SliceKeywords, check_keywords
from cocobridge._model.options import InputOptions, is_path
from cocobridge._model.output import Output
from cocobridge._runs.names import names_by_path, run_names
from cocobridge._runs.paths import sidecar_path
from cocobridge._runs.sidecar import read_sidecar

if TYPE_CHECKING:
    import pandas as pd

RunOptions = Mapping[str, RunKeywords] | Sequence[RunKeywords]
"""By the run's name, or one mapping for each run in order."""

RunThreshold = ScoreThreshold | Literal["recorded"]

_COMMON = (
    "iou_type",
    "rules",
    "max_dets",
    "images",
    "split",
    "class_field",
    "sigmas",
    "use_ignore",
    "recompute_area",
    "image_labels",
    "hierarchy",
)
"""Options that concern the ground truth, like all those that start with "gt_"."""


def load_runs(
    ground_truth: Any,
    predictions: Sequence[Any] | Mapping[str, Any],
    options: InputOptions,
    scoring: Scoring,
    score_threshold: RunThreshold = 0.5,
    run_options: RunOptions | None = None,
) -> list[Evaluation]:
    """Read every run against the same images. With `images="predicted"`, those are the ones that any run mentions."""
    if is_path(predictions):
        raise OptionError("The runs must be a list, or a dict by name, and not a single path.")
    named = by_name(predictions)
    own = _options_by_run(list(named), names_by_path(list(named.values())), run_options or {})
    given = []
    for source, changes in zip(named.values(), own, strict=True):
        point = replace(scoring, score_threshold=_threshold(changes.pop("score_threshold", score_threshold), source))
        given.append(Given(ground_truth, source, replace(options, **changes), point).unpacked())
    names, sources = list(map(str, named)), [each.predictions for each in given]
    readings = [replace(each.options, images="all", iou_type=scoring.iou_type) for each in given]
    with suggesting_task("detect", given[0].ground_truth):
        gt = read_ground_truth(given[0].ground_truth, replace(options, iou_type=scoring.iou_type))
    whole = gt
    if options.images == "predicted":
        seen = np.zeros(len(gt.images), dtype=bool)
        for index, reading in enumerate(readings):
            with _blaming(names, index):
                sources[index] = read_predictions(sources[index], reading)
                seen |= resolve(sources[index], gt, reading).seen
        gt = gt.on_images(seen)
    runs = []
    for index, reading in enumerate(readings):
        with _blaming(names, index):
            run = load(gt, sources[index], reading, given[index].scoring)
        if options.images == "predicted":
            of_sidecar = check_sidecar(given[index].predictions, whole, options)
            run = replace(run, input_findings=(*of_sidecar, *(_among_others(each, run) for each in run.input_findings)))
        runs.append(replace(run, name=names[index], options=replace(reading, images=options.images)))
    return runs


def by_name(predictions: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(predictions, Mapping):
        return dict(predictions)
    return dict(zip(run_names(predictions), predictions, strict=True))


def _is_own(option: str) -> bool:
    return option not in (*_COMMON, *SliceKeywords.__annotations__) and not option.startswith("gt_")


def gather_findings(results: Mapping[str, Output], is_own: Callable[[str], bool] = _is_own) -> tuple[Finding, ...]:
    """Give what holds for every run once, such as a fault of the ground truth, and the rest under its run's name.

    `is_own` says whether an option may differ between the runs.
    """
    common = set.intersection(*({str(each) for each in result._findings} for result in results.values()))
    return tuple(each for each in next(iter(results.values()))._findings if str(each) in common) + tuple(
        each.within(name, _alone(number, each.fix, is_own))
        for number, (name, result) in enumerate(results.items(), 1)
        for each in result._findings
        if str(each) not in common
    )


def summary_table(results: Mapping[str, Result]) -> "pd.DataFrame":
    import pandas as pd

    rows = [each.metrics | vars(each.fixed.micro) for each in results.values()]
    table = pd.DataFrame(rows, dtype=float).astype(dict.fromkeys(COUNTS, int))
    table.insert(0, "name", list(results))
    return table


def summary_records(results: Mapping[str, Result]) -> list[dict[str, Any]]:
    return [{"name": name, "metrics": each.metrics, "fixed": each.fixed.to_dict()} for name, each in results.items()]


@contextmanager
def _blaming(names: list[str], index: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if len(names) == 1:
            raise
        raise error._within(names[index], _alone(index + 1, error.fix, _is_own)) from error


def _alone(number: int, fix: Mapping[str, Any], is_own: Callable[[str], bool]) -> str:
    """An option that a message proposes would reach every run, so say how to give it to one."""
    how = either(flags=f"--set {number}:OPTION=VALUE", keywords="run_options")
    return f"(For this run alone: {how}.)" if any(map(is_own, fix)) else ""


def _among_others(warning: Finding, run: Evaluation) -> Finding:
    """Withdraw the advice to pass what was passed."""
    if warning.fix != {"images": "predicted"}:
        return warning
    unseen = counted(int(np.count_nonzero(~run.predictions.seen)), "image")
    finding = f"{run.predictions.source} has no detection on {unseen}, and all objects on them count as missed."
    return Finding(warning.code, f"{finding} They are scored because another run covers them.")


def _threshold(given: RunThreshold, source: Any) -> ScoreThreshold:
    if not isinstance(given, str) or given != "recorded":
        return given
    path = sidecar_path(Path(source)) if is_path(source) and Path(source).name else None
    recorded: ScoreThreshold | None = (
        read_sidecar(path)[0].settings["score_threshold"] if path and path.exists() else None
    )
    if recorded is None:
        own = either(flags="--set RUN:score-threshold=S", keywords="run_options")
        raise OptionError(
            f"No score threshold is recorded for {source if path else 'a run that is not a file'}. Convert it with "
            f"--score-threshold, or give it one with {own}."
        )
    return recorded


def _options_by_run(names: list[str], aliases: list[str], given: RunOptions) -> list[dict[str, Any]]:
    """A run also answers to the part of its path in which it differs."""
    if isinstance(given, Mapping):
        meant = dict(zip([*aliases, *names], names * 2, strict=True))
        given = {meant.get(name, name): each for name, each in given.items()}
        if unknown := [name for name in given if name not in names]:
            raise OptionError(f"Options are given for {unknown[0]!r}, but the runs are {', '.join(map(repr, names))}.")
        given = [given.get(name, {}) for name in names]
    if len(given) != len(names):
        raise OptionError(
            f"There are {len(names)} runs but {len(given)} sets of options. Give {{}} for a run with none."
        )
    if common := [option for each in given for option in each if not _is_own(option)]:
        raise OptionError(f"{common[0]} cannot differ between runs, since they share one ground truth. Give it once.")
    for each in given:
        check_keywords("run_options", each, RunKeywords)
    return [dict(each) for each in given]
