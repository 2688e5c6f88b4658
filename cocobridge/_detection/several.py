"""Read several runs on one ground truth, each with options of its own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cocobridge._checks.coverage import likelier_partial
from cocobridge._checks.sidecars import Recorded
from cocobridge._detection.defaults import choose_rules
from cocobridge._detection.evaluation import Evaluation, Scoring
from cocobridge._detection.given import Given, is_evaluator
from cocobridge._detection.loading import load_given, on_scored_images, recorded_for
from cocobridge._detection.result import COUNTS, Result
from cocobridge._formats.ground_truth import TruthSource
from cocobridge._formats.io.other_tasks import suggesting_task
from cocobridge._formats.mapping.choice import map_predictions
from cocobridge._formats.raw import Predictions
from cocobridge._model.advice import as_arguments, as_overrides, either
from cocobridge._model.arrays import Bools, Ints
from cocobridge._model.columns import GroundTruth
from cocobridge._model.declaration import check_keywords
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.findings import Finding
from cocobridge._model.keywords import EvaluateKeywords, PerRunKeywords
from cocobridge._model.options import InputOptions, ScoreThreshold, is_path
from cocobridge._model.output import Output
from cocobridge._runs.names import names_by_path, run_names
from cocobridge._runs.sidecar import sidecar_of

if TYPE_CHECKING:
    import pandas as pd

RunOptions = Mapping[str, PerRunKeywords] | Sequence[PerRunKeywords]
"""By the run's name, or one mapping for each run in order."""

RunThreshold = ScoreThreshold | Literal["recorded"]


def load_runs(
    ground_truth: Any,
    predictions: Sequence[Any] | Mapping[str, Any],
    options: InputOptions,
    scoring: Scoring,
    score_threshold: RunThreshold = 0.5,
    run_options: RunOptions | None = None,
) -> list[Evaluation]:
    """Read every run against the same images."""
    return load_all(given_runs(ground_truth, predictions, options, scoring, score_threshold, run_options))


def given_runs(
    ground_truth: Any,
    predictions: Sequence[Any] | Mapping[str, Any],
    options: InputOptions,
    scoring: Scoring,
    score_threshold: RunThreshold,
    run_options: RunOptions | None,
) -> dict[str, Given]:
    """Give each run its own options, and all of them one ground truth."""
    if is_path(predictions):
        raise OptionError("The runs must be a list, or a dict by name, and not a single path.")
    named = by_name(predictions)
    own = _options_by_run(list(named), names_by_path(list(named.values())), run_options or {})
    given: dict[str, Given] = {}
    truth = (
        None
        if is_evaluator(ground_truth) and any(each is None for each in named.values())
        else TruthSource.of(ground_truth, options)
    )
    for (name, source), changes in zip(named.items(), own, strict=True):
        stated = dict(changes)
        point = replace(scoring, score_threshold=_threshold(changes.pop("score_threshold", score_threshold), source))
        given[str(name)] = Given(
            truth or ground_truth, source, replace(options, **changes), point, own=stated
        ).unpacked()
    return given


def load_all(given: Mapping[str, Given]) -> list[Evaluation]:
    """With `images="predicted"`, the runs are scored on the images that all of them cover."""
    names, first = list(given), next(iter(given.values()))
    with suggesting_task("detect", first.ground_truth.source):
        first.ground_truth.read(first.options.iou_type)  # A fault in it is no run's.
    images, notes = _common_images(given) if first.options.images == "predicted" and len(names) > 1 else (None, [])
    runs, errors = [], {}
    for name, each in given.items():
        try:
            run = load_given(each._replace(images=images))
        except InputError as error:
            errors[name] = error
        else:
            runs.append(replace(run, name=name, input_findings=(*notes, *run.input_findings)))
    if errors:
        raise _of_all_runs(given, errors)
    if len({run.geometry.name for run in runs}) > 1:  # Only some of the runs have rotated boxes.
        return load_all({name: each.changed({"iou_type": "bbox"}) for name, each in given.items()})
    return runs


def _of_all_runs(given: Mapping[str, Given], errors: Mapping[str, InputError]) -> InputError:
    """Make one error of those of the runs, with the options for one rerun."""
    first = next(iter(errors.values()))
    if len(given) == 1 or (len(errors) == len(given) and len({error.args for error in errors.values()}) == 1):
        return first
    common = {option: value for error in errors.values() for option, value in error.fix.items() if not _is_own(option)}
    own = {name: {key: value for key, value in error.fix.items() if _is_own(key)} for name, error in errors.items()}
    sentences = [f"{name}: {error.args[0]}" for name, error in errors.items()]
    if not any(own.values()):
        return type(first)(" ".join(sentences), code=first.code, fix=common)
    run_options = {name: options for name, run in given.items() if (options := {**run.own, **own.get(name, {})})}
    fix = common | {"run_options": run_options}
    flags = [as_overrides(str(number), own[name]) for number, name in enumerate(given, 1) if own.get(name)]
    how = either(flags=" ".join([*([as_arguments(common)] if common else []), *flags]), keywords=as_arguments(fix))
    sentences.append(f"To give each run its own options, pass {how}.")
    return type(first)(" ".join(sentences), code=first.code, fix=fix)


def _common_images(given: Mapping[str, Given]) -> tuple[Bools, list[Finding]]:
    """A run covers an image that only others mention, unless it seems not to have been run on it."""
    mentions = []
    for name, each in given.items():
        with _blaming(list(given), name):
            gt, raw = each.read()
            mentions.append(_mentions(each, gt, raw))
    anywhere = np.any([seen for seen, _, _ in mentions], axis=0)
    within, common = gt.on_images(anywhere), anywhere.copy()
    for seen, counts, is_complete in mentions:
        if is_complete or likelier_partial(within, seen[anywhere], counts[anywhere]):
            common &= seen
    if not common.any():
        raise InputError("The runs have no image in common. Predict the same images with each.")
    if common.all():
        return common, []
    message = f"The runs are scored on the {common.sum():,} of the {len(common):,} images that all of them cover."
    if empty := int(np.sum(common & ~np.all([seen for seen, _, _ in mentions], axis=0))):
        message += f" On {empty:,} of those, a run has no detection, and is taken to have found nothing."
    return common, [Finding("common-images", message)]


def _mentions(given: Given, gt: GroundTruth, raw: Predictions) -> tuple[Bools, Ints, bool]:
    """Return the images that a run mentions, its detections on each, and whether it lists all that it was run on."""
    raw = on_scored_images(raw, gt, given.options, choose_rules(gt, given.options, given.scoring)[0])
    images = map_predictions(raw, gt, given.options).images
    seen = np.bincount(images, minlength=len(gt.images)) > 0
    counts = np.bincount(images[raw.images.index], minlength=len(gt.images))
    if isinstance(recorded := recorded_for(given.predictions, gt), Recorded) and recorded.image_ids is not None:
        return recorded.covered(gt, seen), counts, True
    return seen, counts, raw.lists_every_image or bool((counts[seen] == 0).any())


def by_name(predictions: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(predictions, Mapping):
        return dict(predictions)
    return dict(zip(run_names(predictions), predictions, strict=True))


def _is_own(option: str) -> bool:
    return option in PerRunKeywords.__annotations__ or option not in EvaluateKeywords.__annotations__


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
def _blaming(names: list[str], name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if len(names) == 1:
            raise
        raise error._within(name, _alone(names.index(name) + 1, error.fix, _is_own)) from error


def _alone(number: int, fix: Mapping[str, Any], is_own: Callable[[str], bool]) -> str:
    """An option that a message proposes would reach every run, so say how to give it to one."""
    if not (own := {option: value for option, value in fix.items() if is_own(option)}):
        return ""
    if None in own.values() or ... in own.values():
        return f"(For this run alone: {either(flags=f'--set {number}:OPTION=VALUE', keywords='run_options')}.)"
    return f"(For this run alone: {either(flags=as_overrides(str(number), own), keywords='run_options')}.)"


def _threshold(given: RunThreshold, source: Any) -> ScoreThreshold:
    if not isinstance(given, str) or given != "recorded":
        return given
    sidecar = sidecar_of(source)
    recorded: ScoreThreshold | None = sidecar.settings["score_threshold"] if sidecar else None
    if recorded is None:
        own = either(flags="--set RUN:score-threshold=S", keywords="run_options")
        raise OptionError(
            f"No score threshold is recorded for {source if is_path(source) else 'a run that is not a file'}. Convert "
            f"it with --score-threshold, or give it one with {own}."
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
        check_keywords("run_options", each, PerRunKeywords.__annotations__)
    return [dict(each) for each in given]
