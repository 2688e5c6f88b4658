"""What a task hands to `drift`, and the systematic changes that can be named in any task."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from cocobridge._core.advice import as_overrides, either
from cocobridge._core.arrays import Bools, Floats, Ints, middle
from cocobridge._core.columns import Classes, Detections, GroundTruth, Images
from cocobridge._core.errors import InputError, OptionError, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.tables import Table

SIDES = ("old", "new")


class Cause(NamedTuple):
    """A systematic change, which affects the whole run."""

    code: str
    message: str


class Pairing(NamedTuple):
    """One row for each counted pair of an old and a new prediction, and for each counted unpaired prediction."""

    images: Images
    classes: Classes
    image: Ints
    labels: Ints
    """By side and row. A side that lacks the prediction has -1."""
    scores: Floats
    """By side and row. It is NaN where a side lacks the prediction or has no scores."""
    iou: Floats
    """The lowest overlap among a pair's outputs, or NaN if there is none to measure."""
    columns: Table
    """Further columns that the task adds."""
    values: Mapping[str, Any]
    """The keys of the JSON that say what was read and how it was compared."""
    compared: Bools
    """By image: whether either side mentions it."""
    causes: Sequence[Cause] = ()
    findings: Sequence[Finding] = ()
    lost: tuple[str, ...] = ()
    """The outputs, such as "masks", that only the old side has."""
    detections: tuple[GroundTruth, Detections, Detections, Ints, Ints] | None = None
    """For drawing: the images and classes, the detections of both sides, and each row's index in those (or -1)."""


@contextmanager
def named_errors(side: int) -> Iterator[None]:
    """Say which side an error is about, and how to give its fix to that side alone."""
    try:
        yield
    except OptionError:
        raise
    except InputError as error:
        fix = {name: value for name, value in error.fix.items() if name not in ("image_dir", "iou_type", "task")}
        flags = f"--set {SIDES[side]}:OPTION=VALUE" if ... in fix.values() else as_overrides(SIDES[side], fix)
        advice = f"(To change only this side, use {either(flags=flags, keywords='run_options')}.)" if flags else ""
        raise error._within(SIDES[side], advice) from error


def renumbered_classes(old: Ints, new: Ints, classes: Classes) -> Iterator[Cause]:
    """Given the labels of pairs, find the classes of which nearly every prediction is now of one other class."""
    cells, votes = np.unique(old * len(classes) + new, return_counts=True)
    was, now = np.divmod(cells, len(classes))
    moved = (was != now) & (votes >= 0.8 * np.bincount(old)[was])
    # One rare class that changed may be chance, but many classes that changed together are not.
    if votes[moved].sum() < max(3, np.sum(old != new) / 2) or (
        votes[moved].max() < 3 and 2 * votes[moved].sum() < len(old)
    ):
        return
    order = np.flatnonzero(moved)[np.argsort(-votes[moved], kind="stable")]
    listed = first_few([f"{classes.names[was[row]]!r} is now {classes.names[now[row]]!r}" for row in order])
    yield Cause("classes-renumbered", f"The classes are renumbered or renamed: {listed}.")


def changed_scores(old: Floats, new: Floats) -> Iterator[Cause]:
    """Given the scores of pairs, say if nearly all of them moved the same way."""
    change = new - old
    if len(change) >= 10 and abs(usual := middle(change)) >= 0.005 and np.mean(change * usual > 0) >= 0.9:
        way = "higher" if usual > 0 else "lower"
        yield Cause("score-shift", f"Nearly all new scores are {way}. The median change is {abs(usual):.3g}.")
