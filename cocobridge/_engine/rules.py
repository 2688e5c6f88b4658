"""`Rules`, which describes a way of scoring as a value, and `Scope`, which says what takes part in the scoring."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cocobridge._core.arrays import Bools
from cocobridge._core.columns import Detections, GroundTruth


class Scope(NamedTuple):
    absent: Bools
    """Objects that are treated as if they did not exist."""
    ignored: Bools
    """Objects that need not be found. A detection that takes one is ignored."""
    dropped: Bools
    """Detections that take no object and are ignored. They keep their place under a cap per image and class."""
    ignored_if_unmatched: Bools
    """Detections that count only if they find an object."""

    def as_selection(self) -> "Selection":
        """Return a selection that gives this very scope, for the same rows in another grouping."""
        return Selection("given", "", lambda *_: self)


class Selection(NamedTuple):
    """One rule by which a benchmark narrows its scope. `diff` shows it as a cause, under its id and message."""

    id: str
    message: str
    apply: Callable[[Scope, GroundTruth, Detections], Scope]


class Preparation(NamedTuple):
    """A change that a benchmark makes to shapes or classes before matching.

    It keeps the rows. `diff` shows it as a cause.
    """

    id: str
    message: str
    apply: Callable[[GroundTruth, Detections], tuple[GroundTruth, Detections]]


class OwnMatcher(NamedTuple):
    """A benchmark's own matching, which builds on the shared matcher and its overlaps. `diff` shows it as a cause."""

    id: str
    message: str
    match: "Callable[[Any, Rules], Any]"
    """From a `Matcher` to its `Matches`."""


class SizeRange(NamedTuple):
    """Areas in square pixels, both ends included."""

    name: str
    low: float
    high: float


ANY_SIZE = SizeRange("all", -np.inf, np.inf)
COCO_SIZES = (
    SizeRange("all", 0, 1e5**2),
    SizeRange("small", 0, 32**2),
    SizeRange("medium", 32**2, 96**2),
    SizeRange("large", 96**2, 1e5**2),
)


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Every choice that evaluators make differently. The defaults are pycocotools'."""

    iou_thresholds: tuple[float, ...] = tuple(np.linspace(0.5, 0.95, 10).tolist())
    size_ranges: tuple[SizeRange, ...] = COCO_SIZES

    preparations: tuple[Preparation, ...] = ()
    """What is done to the shapes first, in order."""
    plus_one_pixel: bool = False
    """Corners are inclusive pixels, so that every box is one wider and one higher."""
    probiou: bool = False
    """Rotated boxes are compared as Gaussians, not by the area that they share."""
    float32_iou: bool = False
    """IoU is rounded to float32 before it is compared."""
    strict_iou: bool = False
    """IoU has to be above the threshold, and not only reach it."""
    crowds: Literal["absorb", "difficult", "count", "drop", "group"] = "absorb"
    """How a crowd is treated. With "absorb", the detections inside it are ignored.

    It can instead be treated as a "difficult" object, "count" as an ordinary object, or be dropped. As a "group" it is
    one object, which the best detection inside it finds. That works only with a single IoU threshold.
    """
    difficult: Literal["ignore", "count", "drop"] = "ignore"
    """Whether a difficult object is ignored along with its matches, counts as an ordinary object, or is dropped."""
    selections: tuple[Selection, ...] = ()
    """What else narrows the objects and detections that take part, in order."""
    unlabelled: Literal["ignore", "count"] = "ignore"
    """Whether an object without labelled keypoints is ignored along with its match, or counts as missed."""
    keypoint_box_share: float | None = None
    """OKS takes an object's area to be this share of its box, not what its record says."""
    second_choice: bool = True
    """A detection whose best object is taken may try its next best."""
    equal_iou: Literal["last", "first"] = "last"
    """Which of two objects with the same IoU a detection prefers, in file order."""
    own_matcher: OwnMatcher | None = None
    """What matches in place of the shared matcher."""
    detection_area: Literal["record", "mask", "keypoints"] = "record"
    """Which area decides a detection's size: its box's if it has one, or that of the mask or keypoints being scored."""

    max_dets: int | None = 100
    """The cap per image and class."""
    max_dets_per_image: int | None = None
    """A cap per image over all classes. The detections beyond it are left out of every metric."""
    max_dets_per_class: int | None = None
    """A cap per class over all images."""
    headline_max_dets: int | None = None
    """A separate cap that applies only to the main AP, which is averaged over all thresholds and sizes."""
    recall_caps: tuple[int, ...] = (1, 10, 100)
    """Caps at which average recall is reported, beside `max_dets`."""

    recall_grid: tuple[float, ...] = tuple(np.linspace(0, 1, 101).tolist())
    integration: Literal["samples", "area", "trapezoids", "trapezoids-with-ramp", "raw", "distinct-scores"] = "samples"
    """How a curve becomes AP: see `Curves.find_precision`."""
    empty_classes: Literal["skip", "zero"] = "skip"
    """A class without an object to find is left out of the mean, or scores 0: see `always_averaged`."""

    @property
    def cap(self) -> float:
        """The first rank that `max_dets` leaves out."""
        return self.max_dets or np.inf

    @property
    def is_exact(self) -> bool:
        """Whether AP is an area under the whole curve, with no grid."""
        return self.integration in ("area", "raw", "distinct-scores")

    def index_of(self, iou_threshold: float) -> int | None:
        """Find an IoU threshold, however it is rounded."""
        return next((i for i, each in enumerate(self.iou_thresholds) if abs(each - iou_threshold) < 1e-6), None)

    def for_matching(self) -> "Rules":
        """Reset the fields that do not affect matching, so that rules that match in the same way compare equal."""
        usual = Rules()
        later = ("max_dets", "headline_max_dets", "recall_caps", "recall_grid", "integration", "empty_classes")
        return replace(self, **{name: getattr(usual, name) for name in later})

    def at(self, iou_threshold: float) -> "Rules":
        """Narrow the rules to one IoU threshold and all sizes together."""
        return replace(self, iou_thresholds=(iou_threshold,), size_ranges=self.size_ranges[:1])


def float32_grid(start: float, stop: float, count: int) -> tuple[float, ...]:
    """Return `torch.linspace`, which counts in float32 steps from whichever end is nearer."""
    first, last = np.float32(start), np.float32(stop)
    step, index = float((last - first) / np.float32(count - 1)), np.arange(count)
    grid = np.where(index < count // 2, float(first) + step * index, float(last) - step * index[::-1])
    return tuple(grid.astype(np.float32).tolist())


def always_averaged(gt: GroundTruth, detections: Detections, rules: Rules) -> Bools:
    """Mark the classes that score 0 if they have no object to find. A class that is in neither input never does."""
    marked = np.full(len(gt.classes), rules.empty_classes == "zero" and not gt.classes.assumed)
    if rules.empty_classes == "zero":
        marked[gt.label] = marked[detections.label] = True
    return marked
