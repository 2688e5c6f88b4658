"""Read several runs on one ground truth, each with options of its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from cocobridge._core.advice import as_arguments, as_overrides, either
from cocobridge._core.declaration import check_keywords
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import Finding, Fix
from cocobridge._core.keywords import PerRunKeywords
from cocobridge._core.result import Result
from cocobridge._core.task import Run, Samples, Task
from cocobridge._runs.names import names_by_path, run_names
from cocobridge._tasks import task_class

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
RunOptions = Mapping[str, PerRunKeywords] | Sequence[PerRunKeywords]
"""By the run's name, or one mapping for each run in order."""


class Several(NamedTuple):
    samples: dict[str, Samples]
    runs: dict[str, Run]


def by_name(predictions: Sequence[Any] | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(predictions, Mapping):
        return {str(name): each for name, each in predictions.items()}
    return dict(zip(run_names(predictions), predictions, strict=True))


def read_runs(task: Task, ground_truth: Any, sources: Mapping[str, Any], run_options: RunOptions | None) -> Several:
    """Read and score the runs. With `images="predicted"`, only the images that all of them cover are scored."""
    own = options_by_run(task, sources, run_options or {})
    truth = ground_truth if any(each is None for each in sources.values()) else task.shared_truth(ground_truth)
    samples = _for_each(task, own, lambda name: task.changed(own[name]).read(truth, sources[name]))
    notes: list[Finding] = []
    if task.options.images == "predicted" and len(samples) > 1:
        samples, notes = _on_common_units(task, own, samples)
    runs = _for_each(task, own, lambda name: samples[name].score(name, notes))
    if aligned := task.align(samples, runs):
        samples, runs = aligned, _for_each(task, own, lambda name: aligned[name].score(name, notes))
    return Several(samples, runs)


def read_one_or_several(
    task: Task, ground_truth: Any, predictions: Any, run_options: RunOptions | None
) -> dict[str, Run]:
    """If a list that was taken for one run cannot be read, say how to give several."""
    sources = runs_among(task, predictions)
    try:
        return read_runs(task, ground_truth, sources, run_options).runs
    except InputError as error:
        listed = isinstance(predictions, list | tuple) and len(predictions) > len(sources)
        if not listed or isinstance(error, OptionError) or isinstance(predictions[0], Mapping):
            raise
        advice = (
            'A list without paths is read as one run. Give several runs as a dict by name: {"old": old, "new": new}.'
        )
        raise type(error)(f"{error._text} {advice}", code=error.code, fix=error.fix) from error


def runs_among(task: Task, predictions: Any) -> dict[str, Any]:
    return by_name(predictions if task.holds_several(predictions) else [predictions])


def gather_findings(results: Mapping[str, Result]) -> tuple[Finding, ...]:
    """List the findings that all runs share once, and prefix each of the others with the name of its run."""
    first = next(iter(results.values()))
    common = set.intersection(*({str(each) for each in result._findings} for result in results.values()))
    return tuple(each for each in first._findings if str(each) in common) + tuple(
        each.within(name, _for_one_run(_target(name, list(results)), _per_run(task_class(first.task), each.fix)))
        for name, result in results.items()
        for each in result._findings
        if str(each) not in common
    )


def summary_table(results: Mapping[str, Result]) -> "pd.DataFrame":
    import pandas as pd

    rows = []
    for result in results.values():
        groups = [group.read(result._summary) for group in result._metric_set.groups if not group.prefix]
        rows.append({name: value for group in groups for name, value in group.items()})
    table = pd.DataFrame(rows, dtype=float).astype({name: int for name, each in rows[0].items() if type(each) is int})
    table.insert(0, "name", list(results))
    return table


def summary_values(results: Mapping[str, Result]) -> dict[str, Any]:
    """Return the keys of the JSON that say what was read and how it was scored, and each run's overall metrics."""
    first = next(iter(results.values()))._values
    return {
        "input": [f"{name}: {each._values['input']}" for name, each in results.items()],
        **{
            key: first[key]
            for key in ("task", "iou_type", "rules", "max_dets", "grid", "merge", "class_agnostic")
            if key in first
        },
        "runs": [{"name": name, **each._summary} for name, each in results.items()],
    }


def _on_common_units(
    task: Task, own: Mapping[str, Fix], samples: Mapping[str, Samples]
) -> tuple[dict[str, Samples], list[Finding]]:
    """Keep the units that all runs cover. A run also covers those that only others mention, unless it seems to skip
    them.
    """
    coverages = _for_each(task, own, lambda name: samples[name].coverage()).values()
    anywhere, unit = set().union(*(each.mentioned for each in coverages)), task.metric_set().unit
    common = anywhere.intersection(*(each.mentioned for each in coverages if each.is_partial(anywhere)))
    if not common:
        raise InputError(f"The runs have no {unit} in common. Predict the same {unit}s with each, and name them alike.")
    kept, total = {name: each.only(common) for name, each in samples.items()}, max(each.total for each in coverages)
    if len(common) >= total:
        return kept, []
    message = f"The runs are scored on the {len(common):,} of the {total:,} {unit}s that all of them cover."
    if empty := len(common) - len(common.intersection(*(each.mentioned for each in coverages))):
        message += f" On {empty:,} of those, one of the runs has no detections, and is assumed to have found nothing."
    return kept, [Finding("common-images", message)]


def _for_each(task: Task, own: Mapping[str, Fix], work: Callable[[str], T]) -> dict[str, T]:
    """Call `work` for every run. If any fail, raise one error that describes them all, with one combined fix."""
    done, errors = {}, {}
    for name in own:
        try:
            done[name] = work(name)
        except InputError as error:
            errors[name] = error
    if not errors:
        return done
    first = next(iter(errors.values()))
    if not done and len({error.args for error in errors.values()}) == 1:
        raise first
    is_alike = not done and not any(own.values()) and all(error.fix == first.fix for error in errors.values())
    alone = {name: {} if is_alike else _per_run(type(task), error.fix) for name, error in errors.items()}
    common = {
        key: value for name, error in errors.items() for key, value in error.fix.items() if key not in alone[name]
    }
    sentences = [f"{name}: {error._text}" for name, error in errors.items()]
    if not any(alone.values()):
        raise type(first)(" ".join(sentences), code=first.code, fix=common) from first
    fix = common | {"run_options": {name: options for name in own if (options := {**own[name], **alone.get(name, {})})}}
    flags = [as_overrides(_target(name, list(own)), alone[name]) for name in own if alone.get(name)]
    how = either(flags=" ".join([*([as_arguments(common)] if common else []), *flags]), keywords=as_arguments(fix))
    sentences.append(f"To give each run its own options, pass {how}.")
    raise type(first)(" ".join(sentences), code=first.code, fix=fix) from first


def _per_run(kind: type[Task], options: Fix) -> dict[str, Any]:
    """Keep the options that may differ between runs."""
    declared = kind.Options.declared()
    return {name: value for name, value in options.items() if name in declared and declared[name].per_run}


def _target(name: str, names: Sequence[str]) -> str:
    """Return what `--set` calls a run: its position, unless that is also the name of a run, as with folds 0 and 1."""
    position = str(names.index(name) + 1)
    return name if position in names else position


def _for_one_run(target: str, fix: Fix) -> str:
    """An option that a message proposes would reach every run, so say how to give it to one."""
    if not fix:
        return ""
    is_open = None in fix.values() or ... in fix.values()
    flags = f"--set {target}:OPTION=VALUE" if is_open else as_overrides(target, fix)
    return f"(To change only this run, use {either(flags=flags, keywords='run_options')}.)"


def options_by_run(task: Task, sources: Mapping[str, Any], given: RunOptions) -> dict[str, Fix]:
    """Return the options of each run. A run can also be referred to by the part of its path that differs."""
    names = list(sources)
    if isinstance(given, Mapping):
        meant = dict(zip([*names_by_path(list(sources.values())), *names], names * 2, strict=True))
        given = {meant.get(str(name), name): each for name, each in given.items()}
        if unknown := [name for name in given if name not in names]:
            raise OptionError(f"Options are given for {unknown[0]!r}, but the runs are {', '.join(map(repr, names))}.")
        given = [given.get(name, {}) for name in names]
    if len(given) != len(names):
        raise OptionError(
            f"There are {len(names)} runs but {len(given)} sets of options. Give {{}} for a run that needs no options."
        )
    declared = task.options_for("compare")
    for each in given:
        if not isinstance(each, Mapping):
            raise OptionError(f"run_options holds {each!r}. Give a dict of options for each run, or {{}} for none.")
        if common := [name for name in each if name in declared and not declared[name].per_run]:
            raise OptionError(
                f"{common[0]} cannot differ between runs, because all runs must be scored in the same way. Give it "
                "once."
            )
        check_keywords("run_options", each, _per_run(type(task), declared))
    return dict(zip(names, given, strict=True))
