"""The checks of `tune`: whether any threshold reaches the goal, and whether the chosen one can be trusted."""

from collections.abc import Iterator, Sequence

import numpy as np

from cocobridge._core.columns import Classes, GroundTruth
from cocobridge._core.errors import InputError, first_few
from cocobridge._core.findings import Finding, warnings_among
from cocobridge._engine.sweep import Sweep
from cocobridge._runs.leakage import trained_on
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.tuning.goal import Goal


def check_reachable(run: Evaluation, goal: Goal, sweeps: list[Sweep]) -> None:
    source, usable = run.predictions.source, [each for each in sweeps if each.tp.any()]
    if not usable:
        hint = (
            " ".join(each.message for each in warnings_among(run.input_findings))
            or "Check that it belongs to this ground truth."
        )
        raise InputError(
            f"No detection in {source} matches an object at IoU >= {run.scoring.iou_threshold:g}, so no threshold is "
            f"better than another. {hint}"
        )
    if any(goal.best(each) is not None for each in usable):
        return
    fix = "Lower the minimum" + (", or predict again with a lower score threshold" if goal.min_recall else "")
    if len(sweeps) > 1:
        raise InputError(f"No threshold gives {source} {goal.describe_minimums()} in any class. {fix}.")
    score = goal.threshold(usable[0])
    counts = usable[0].at(score)
    raise InputError(
        f"No threshold gives {source} {goal.describe_minimums()}. The nearest is score >= {score!r}, with precision "
        f"{counts.precision:.4f} and recall {counts.recall:.4f}. {fix}."
    )


def classes_short_of(goal: Goal, classes: Classes, sweeps: list[Sweep]) -> Iterator[Finding]:
    short = [name for name, each in zip(classes.names, sweeps, strict=True) if each.objects and goal.best(each) is None]
    if short and goal.minimums:
        yield Finding(
            "minimum-not-reached",
            f"No threshold gives {goal.describe_minimums()} in {len(short)} of the classes ({_some(short)}). Each of "
            "them gets the threshold that comes closest, or the common threshold if it has no true positive.",
        )


def at_lowest_score(source: str, pooled: Sweep, threshold: float) -> Iterator[Finding]:
    if pooled.at(threshold) == pooled.at(-np.inf):
        yield Finding(
            "optimum-at-lowest-score",
            f"The threshold {threshold!r} keeps every detection in {source}, so a lower threshold might be better. "
            "Predict again with a lower score threshold, such as 0.001.",
        )


def shared_images(validation: GroundTruth, test: GroundTruth, what_was_done: str) -> Iterator[Finding]:
    """Warn about images that are in both sets. Only file names are compared, because ids may restart in each split."""
    named = set(test.images.file_names)
    if shared := [name for name in trained_on(test.images, validation.images) if name in named]:
        yield Finding(
            "shared-images",
            f"{len(shared):,} of the {len(test.images):,} images of {test.source} are also in {validation.source} "
            f"({_some(shared)}). {what_was_done} on them, so the test metrics are optimistic. "
            "Use splits that share no image.",
        )


def classes_not_tuned(validation: GroundTruth, test: GroundTruth) -> Iterator[Finding]:
    present = (test.classes.names[label] for label in sorted(set(test.label.tolist())))
    if unknown := [name for name in present if name not in validation.classes.names]:
        yield Finding(
            "classes-not-tuned",
            f"{test.source} has classes that {validation.source} does not have ({_some(unknown)}), so they get the "
            "common threshold, '*'. If they are the same classes, give them the same names.",
        )


def _some(names: Sequence[str]) -> str:
    return first_few([repr(name) for name in names])
