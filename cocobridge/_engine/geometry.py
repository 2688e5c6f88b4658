"""What the matcher and the analyses ask of an IoU type. Each one is a module of `_geometry`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.options import SHAPES, InputOptions, IouType, Shape
from cocobridge._engine.candidates import Candidate
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.rules import Rules

AP_NAMES = ("AP", "AP50", "AP75", "APs", "APm", "APl")
AR_NAMES = ("AR1", "AR10", "AR100", "ARs", "ARm", "ARl")


class Geometry(ABC):
    """A kind of shape, and how the overlap of two is measured."""

    name: ClassVar[IouType]
    title: ClassVar[str]
    """What is compared, for a heading."""
    overlap: ClassVar[str] = "IoU"
    summary: ClassVar[tuple[str, ...]] = AP_NAMES + AR_NAMES
    """The metrics of COCO's summary."""
    measured_by: ClassVar[tuple[str, ...]] = ()
    """The fields of `Rules` that `pairs` reads."""
    seconds_a_detection: ClassVar[float] = 1e-7
    """The rough time that `pairs` takes per detection, which decides whether to use workers."""
    wrong_area_means: ClassVar[str] = "they can fall in the wrong size range"

    def __init__(self, sigmas: Floats | None = None) -> None:
        self.sigmas: Floats | None = None
        """How much each keypoint may be off, where that matters."""

    @property
    def shape(self) -> Shape:
        return SHAPES[self.name]

    @property
    def logged_as(self) -> IouType:
        """The IoU type under which the frameworks report it."""
        return self.name

    @abstractmethod
    def pairs(self, groups: Groups, rules: Rules, crowd: Bools) -> Iterator[Pairs]:
        """Yield, block by block, at least every pair whose overlap reaches `groups.floor`. Others may be too low.

        Against an object marked in `crowd`, overlap is the share of the detection that lies inside it.
        """

    def check(self, gt: GroundTruth, detections: Detections, remedy: str = f"pass {flag('sigmas')}") -> None:  # noqa: B027
        """Refuse shapes that cannot be compared."""

    def candidates(self, gt: GroundTruth, found: Detections, options: InputOptions) -> Iterator[Candidate]:
        """Offer the repairs that are particular to this kind of shape, given a sample as it is read now."""
        yield from ()

    def adapt(self, rules: Rules) -> Rules:
        """Return a benchmark's rules as they apply to this kind of shape."""
        return rules

    def unscorable(self, gt: GroundTruth) -> Bools:
        """Mark the objects that lack what is compared, and so need not be found."""
        return np.zeros(len(gt), dtype=bool)

    def detection_area(self, detections: Detections, rules: Rules) -> Floats:
        """Return what decides each detection's size range."""
        return detections.area

    def outline(self, rows: GroundTruth | Detections, row: int) -> list[Floats]:
        """Return what is compared of a row, for drawing: lines as points by (x, y), of which one alone is a dot.

        A line that ends where it began encloses an area. With no line, the row is drawn as its box.
        """
        return []

    def hashed(self, gt: GroundTruth) -> list[bytes | NDArray[Any]]:
        """List every column that can affect a metric. Saved results hold the hash of this, so it must never change."""
        return [gt.image, gt.label, gt.area, gt.crowd, gt.difficult, gt.boxes_xywh]
