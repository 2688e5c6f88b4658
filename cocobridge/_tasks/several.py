"""Several runs of one task on one ground truth, each under its name."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from cocobridge._detection.several import gather_findings
from cocobridge._model.advice import as_arguments, either
from cocobridge._model.coverage import leaves_out_too_many
from cocobridge._model.errors import InputError, OptionError, counted
from cocobridge._model.findings import Finding
from cocobridge._model.keywords import PerRunKeywords
from cocobridge._tasks.reading.pairing import Pair
from cocobridge._tasks.result import TaskResult
from cocobridge._tasks.scoring import PairedRun, open_run, rereadable

T = TypeVar("T")

OF_A_RUN = tuple(PerRunKeywords.__annotations__)


def open_runs(
    task: str, ground_truth: Any, named: Mapping[str, Any], run_options: Any, options: dict[str, Any]
) -> dict[str, PairedRun]:
    """With `images="predicted"`, all runs are scored on the images that every one of them covers."""
    own = run_options or {}
    if not isinstance(own, Mapping) and len(own) == len(named):
        own = dict(zip(named, own, strict=True))
    if not isinstance(own, Mapping) or not own.keys() <= named.keys():
        raise OptionError(f"Give run_options by name ({', '.join(named)}), or one set for each run in order.")
    if common := [key for each in own.values() for key in each if key not in OF_A_RUN]:
        raise OptionError(f"{common[0]} cannot differ between runs. Those that can: {', '.join(OF_A_RUN)}.")
    truth, of_runs = rereadable(ground_truth), {name: options | dict(own.get(name, {})) for name in named}
    runs = _for_each(of_runs, lambda name: open_run(task, truth, named[name], of_runs[name]))
    mentioned = {pair.name: pair for run in runs.values() for pair in run.pairs}
    covered = {name: _covered(run, mentioned.values()) for name, run in runs.items()}
    shared = set.intersection(*({pair.name for pair in pairs} for pairs in covered.values()))
    if not shared:
        raise InputError("The runs have no image in common. Predict the same images, and name them alike.")
    notes = []
    if len(shared) < len(mentioned):
        images = counted(len(mentioned), "image")
        message = f"The runs are scored on the {len(shared):,} of their {images} that all of them cover."
        notes.append(Finding("common-images", message))
    return {
        name: run._replace(pairs=[p for p in covered[name] if p.name in shared], findings=[*notes, *run.findings])
        for name, run in runs.items()
    }


def _covered(run: PairedRun, mentioned: Iterable[Pair]) -> list[Pair]:
    """A table of points covers the images that only other runs mention, unless it lacks too many to have seen them."""
    own = {pair.name for pair in run.pairs}
    if run.absent is None or not (others := [pair for pair in mentioned if pair.name not in own]):
        return run.pairs
    pairs = run.pairs + [pair._replace(prediction=run.absent) for pair in others]
    objects, points = np.array([(len(pair.truth.xy), len(pair.prediction.xy)) for pair in pairs]).T
    return run.pairs if leaves_out_too_many(objects, points > 0, points) else pairs


def score_runs(runs: Mapping[str, PairedRun]) -> dict[str, TaskResult]:
    return _for_each({name: run.given.options for name, run in runs.items()}, lambda name: runs[name].score())


def _for_each(options: Mapping[str, Mapping[str, Any]], work: Callable[[str], T]) -> dict[str, T]:
    """Work on every run, given with its options, and make one error of all that fail."""
    done, errors = {}, {}
    for name in options:
        try:
            done[name] = work(name)
        except InputError as error:
            if len(options) == 1:
                raise
            errors[name] = error
    if not errors:
        return done
    first = next(iter(errors.values()))
    sentences: dict[str, str] = {}
    fix: dict[str, Any] = {}
    own = {name: {key: value for key, value in each.items() if key in OF_A_RUN} for name, each in options.items()}
    is_of_all = not done and all(error.fix == first.fix for error in errors.values())
    for name, failure in errors.items():
        alone = {} if is_of_all else {key: value for key, value in failure.fix.items() if key in OF_A_RUN}
        fix |= {key: value for key, value in failure.fix.items() if key not in alone}
        advice = ""
        if alone:
            own[name] |= alone
            fix["run_options"] = own
            how = either(flags=f"--set {list(options).index(name) + 1}:OPTION=VALUE", keywords="run_options")
            advice = f" (For this run alone, give {as_arguments(alone)} by {how}.)"
        sentences.setdefault(failure.args[0], f"{name}: {failure.args[0]}{advice}")
    raise type(first)(" ".join(sentences.values()), code=first.code, fix=fix) from first


def findings_of(results: Mapping[str, TaskResult]) -> tuple[Finding, ...]:
    return gather_findings(results, is_own=lambda option: option in OF_A_RUN)


def summary(results: Mapping[str, TaskResult]) -> dict[str, Any]:
    first = next(iter(results.values()))
    return {
        "task": first.task,
        "rules": first.rules,
        "input": [f"{name}: {each._values['input']}" for name, each in results.items()],
        "runs": [{"name": name, "metrics": each.metrics} for name, each in results.items()],
    }
