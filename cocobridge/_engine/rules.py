"""A way of scoring, as a value."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np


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

    plus_one_pixel: bool = False
    """Corners are inclusive pixels, so that every box is one wider and one higher."""
    float32_iou: bool = False
    """IoU is rounded to float32 before it is compared."""
    crowds: Literal["absorb", "difficult", "count", "drop"] = "absorb"
    """A crowd excuses the detections inside it, is a difficult object, is an ordinary one, or is not there."""
    difficult: Literal["ignore", "count", "drop"] = "ignore"
    """A difficult object need not be found and excuses whatever matches it, is an ordinary one, or is not there."""
    drop_repeated_objects: bool = False
    """An object with the image, class, box and keypoints of an earlier one is not there."""
    drop_empty_objects: bool = False
    """An object whose box has no width or no height is not there."""
    skip_invalid_images: bool = False
    """An image is left out whole if a box's centre or size, as a fraction of the image, is outside 0 to 1."""
    unlabelled: Literal["ignore", "drop"] = "ignore"
    """When keypoints are scored, an object without any need not be found and excuses a detection, or is not there."""
    keypoint_box_share: float | None = None
    """OKS takes an object's area to be this share of its box, not what its record says."""
    second_choice: bool = True
    """A detection whose best object is taken may try its next best."""
    equal_iou: Literal["last", "first"] = "last"
    """Which of two objects with the same IoU a detection prefers, in file order."""
    detection_area: Literal["record", "mask"] = "record"
    """When masks are scored, a detection's size is its box's if it has one, or always its mask's."""

    max_dets: int | None = 100
    """The cap per image and class."""
    headline_max_dets: int | None = None
    """A cap for the AP over all thresholds and sizes alone, where that has its own."""
    recall_caps: tuple[int, ...] = (1, 10, 100)
    """Caps at which average recall is reported, beside `max_dets`."""

    recall_grid: tuple[float, ...] = tuple(np.linspace(0, 1, 101).tolist())
    integration: Literal["samples", "area", "trapezoids", "trapezoids-with-ramp"] = "samples"
    """How a curve becomes AP: see `Curves.precision`."""

    @property
    def cap(self) -> float:
        """The first rank that `max_dets` leaves out."""
        return self.max_dets or np.inf
