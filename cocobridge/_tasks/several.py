"""Several runs of one task on one ground truth, each under its name."""

from collections.abc import Mapping
from typing import Any

from cocobridge._detection.several import gather_findings
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.findings import Finding
from cocobridge._tasks.result import TaskResult
from cocobridge._tasks.scoring import PairedRun, open_run

OF_A_RUN = ("names", "labels", "relative", "inverse", "align", "data_range")
"""The options that describe predictions, and so may differ between runs."""


def open_runs(
    task: str, ground_truth: Any, named: Mapping[str, Any], run_options: Any, options: dict[str, Any]
) -> dict[str, PairedRun]:
    """With `images="predicted"`, all runs are scored on the images that every one of them has."""
    own = run_options or {}
    if not isinstance(own, Mapping) and len(own) == len(named):
        own = dict(zip(named, own, strict=True))
    if not isinstance(own, Mapping) or not own.keys() <= named.keys():
        raise OptionError(f"Give run_options by name ({', '.join(named)}), or one set for each run in order.")
    if common := [key for each in own.values() for key in each if key not in OF_A_RUN]:
        raise OptionError(f"{common[0]} cannot differ between runs. Those that can: {', '.join(OF_A_RUN)}.")
    runs = {}
    for name, given in named.items():
        try:
            runs[name] = open_run(task, ground_truth, given, options | dict(own.get(name, {})))
        except InputError as error:
            raise error._within(name) if len(named) > 1 else error from None
    shared = set.intersection(*({pair.name for pair in run.pairs} for run in runs.values()))
    if not shared:
        raise InputError("The runs have no image in common. Predict the same images, and name them alike.")
    return {name: run._replace(pairs=[p for p in run.pairs if p.name in shared]) for name, run in runs.items()}


def score_runs(runs: Mapping[str, PairedRun]) -> dict[str, TaskResult]:
    results = {}
    for name, run in runs.items():
        try:
            results[name] = run.score()
        except InputError as error:
            raise error._within(name) if len(runs) > 1 else error from None
    return results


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
