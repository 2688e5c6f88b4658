"""The tasks other than detection, and their options. Every command's parser needs these, and nothing else of them."""

import argparse
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from cocobridge._model.options import LabelRule, PathLike

OtherTask = Literal["classify", "points", "semantic", "panoptic", "depth", "restore"]
TaskName = Literal["detect", OtherTask]

FOR_EVERY_TASK = ("evaluate", "compare", "diff", "runs", "report", "explore")
EVALUATOR_IS_NO_INPUT = (
    "An Evaluator can stand in for the input only in detection, since for other tasks it keeps no predictions. For "
    "its figures, call compute(). Here, give the ground truth and the predictions themselves, and the task."
)


class OwnOptions(TypedDict, total=False):
    """Those of single tasks, which `val` takes too."""

    distances: str | Sequence[float] | None
    ignore_index: int | None
    reduce_zero_label: bool | None
    binary: bool | None
    colors: PathLike | Mapping[str, Sequence[int]] | Sequence[Sequence[int]] | None
    depth_scale: float | None
    inverse: bool | None
    align: Literal["none", "median", "scale-shift"] | None
    min_depth: float | None
    max_depth: float | None
    crop: Literal["nyu", "garg"] | None
    luma: bool | None
    crop_border: int | None
    data_range: float | None


class TaskOptions(OwnOptions, total=False):
    """Each task takes some of these. docs/tasks.md says which."""

    rules: str | None
    allow: Sequence[str]
    split: str | None
    images: Literal["all", "predicted"]
    image_dir: PathLike | None
    names: PathLike | Sequence[str] | Mapping[int, str] | None
    labels: LabelRule | None
    relative: bool | None
    recompute_area: bool | None
    things: Collection[int] | None


class TaskKeywords(TaskOptions, total=False):
    """With those that the public functions add."""

    ground_truth: Any
    against: str
    output: PathLike
    port: int
    browser: bool
    resamples: int
    seed: int
    require: str | Sequence[str] | None
    baseline: PathLike | None
    max_drop: float | None
    gate: Sequence[str] | None
    per_class: bool | None
    workers: int | None
    executor: Any
    run_options: Mapping[str, TaskOptions] | Sequence[TaskOptions] | None


class Flag(NamedTuple):
    task: OtherTask
    summary: str
    takes: dict[str, Any]
    """As `add_argument` has them."""


def _flag(task: OtherTask, summary: str, **takes: Any) -> Flag:
    return Flag(task, summary, takes or {"action": argparse.BooleanOptionalAction})


FLAGS = {
    "distances": _flag("points", "the distances that match, in image sizes (default: 0.01 to 0.10)", metavar="LIST"),
    "ignore_index": _flag("semantic", "the true value that is not scored (default: 255)", type=int, metavar="N"),
    "reduce_zero_label": _flag("semantic", "the truth's 0 is not scored, and its classes start at 1, as in ADE20K"),
    "binary": _flag("semantic", "255 is class 1 on both sides (default: in masks that hold only 0 and 255)"),
    "colors": _flag("semantic", "each class's colour in RGB masks, as JSON or as 'R G B name' lines", metavar="FILE"),
    "depth_scale": _flag("depth", "divides integer maps: 1000 for NYU, 256 for KITTI", type=float, metavar="X"),
    "inverse": _flag("depth", "the predictions are inverse depth"),
    "align": _flag(
        "depth", "fit each prediction to its truth (default: none)", choices=("none", "median", "scale-shift")
    ),
    "min_depth": _flag("depth", "score only truth above this (default: 0.001)", type=float, metavar="X"),
    "max_depth": _flag("depth", "score only truth below this", type=float, metavar="X"),
    "crop": _flag("depth", "score only NYU's or KITTI's usual region", choices=("nyu", "garg")),
    "luma": _flag("restore", "score the Y channel alone"),
    "crop_border": _flag("restore", "leave out this many pixels at each edge", type=int, metavar="N"),
    "data_range": _flag("restore", "white in images of floats (default: 255) or 16 bits", type=float, metavar="X"),
}
"""The options that detection does not have."""
