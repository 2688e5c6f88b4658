"""Read several runs on one ground truth, each with options of its own."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from cocobridge._api.inputs import Inputs, load
from cocobridge._formats.detections import read_predictions, resolve
from cocobridge._formats.ground_truth import read_ground_truth
from cocobridge._metrics.operating_point import ScoreThreshold
from cocobridge._model.errors import InputWarning, OptionError
from cocobridge._model.options import InputOptions

RunOptions = Mapping[str, Mapping[str, Any]] | Sequence[Mapping[str, Any]]
"""By the run's name, or one mapping for each run in order."""

_COMMON = ("iou_type", "images", "split", "sigmas", "use_ignore", "recompute_area")
"""Options that concern the ground truth, like all those that start with "gt_"."""


@dataclass(frozen=True, eq=False)
class NamedInputs:
    name: str
    inputs: Inputs
    score_threshold: ScoreThreshold


def load_runs(
    ground_truth: Any,
    predictions: Sequence[Any] | Mapping[str, Any],
    options: InputOptions,
    run_options: RunOptions | None = None,
    *,
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
) -> list[NamedInputs]:
    """Read every run against the same images. With `images="predicted"`, those are the ones that any run mentions."""
    if isinstance(predictions, str | os.PathLike):
        raise OptionError("The runs must be a list, or a dict by name, and not a single path.")
    named = (
        predictions if isinstance(predictions, Mapping) else dict(zip(run_names(predictions), predictions, strict=True))
    )
    own = _options_by_run(list(named), run_options or {})
    thresholds = [each.pop("score_threshold", score_threshold) for each in own]
    readings = [replace(options, images="all", **each) for each in own]
    gt, sources = read_ground_truth(ground_truth, options), list(named.values())
    if options.images == "predicted":
        sources = [read_predictions(*each) for each in zip(sources, readings, strict=True)]
        seen = [resolve(raw, gt, reading).seen for raw, reading in zip(sources, readings, strict=True)]
        gt = gt.on_images(np.logical_or.reduce(seen))
    return [
        NamedInputs(str(name), load(gt, source, reading, iou_threshold=iou_threshold), threshold)
        for name, source, reading, threshold in zip(named, sources, readings, thresholds, strict=True)
    ]


def run_names(predictions: Sequence[Any]) -> list[str]:
    """Name paths by the parts in which they differ, outermost first and no more than it takes; the rest by position."""
    paths = [Path(each).absolute() if isinstance(each, str | os.PathLike) else None for each in predictions]
    distinct = {path for path in paths if path}
    folders = zip(*(path.parent.parts for path in distinct), strict=False)
    common = len(list(takewhile(lambda parts: len(set(parts)) == 1, folders)))

    def shortest(path: Path) -> str:
        parts = path.parts[common:]
        others = [other.parts[common:] for other in distinct - {path}]
        depth = next((n for n in range(1, len(parts)) if all(parts[:n] != each[:n] for each in others)), len(parts))
        return "/".join(parts[:depth])

    names = [shortest(path) if path else "run" for path in paths]
    return [
        f"{name} {number}" if names.count(name) > 1 or not path else name
        for number, (name, path) in enumerate(zip(names, paths, strict=True), 1)
    ]


def gather_warnings(runs: Sequence[NamedInputs]) -> tuple[InputWarning, ...]:
    """Give the ground truth's warnings once, and each other one under its run's name."""
    common = runs[0].inputs.matcher.gt.warnings
    return common + tuple(
        InputWarning(each.code, f"{run.name}: {each.message}", each.fix)
        for run in runs
        for each in run.inputs.warnings
        if each not in common
    )


def _options_by_run(names: list[str], given: RunOptions) -> list[dict[str, Any]]:
    if isinstance(given, Mapping):
        for unknown in given.keys() - set(names):
            raise OptionError(f"Options are given for {unknown!r}, but the runs are {', '.join(map(repr, names))}.")
        given = [given.get(name, {}) for name in names]
    if len(given) != len(names):
        raise OptionError(
            f"There are {len(names)} runs but {len(given)} sets of options. Give {{}} for a run with none."
        )
    for option in (option for each in given for option in each if option in _COMMON or option.startswith("gt_")):
        raise OptionError(f"{option} cannot differ between runs, since they share one ground truth. Give it once.")
    return [dict(each) for each in given]
