"""One evaluation as a framework reported it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cocobridge._tasks.detection.benchmarks import BENCHMARKS
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark


class RoundedValue(NamedTuple):
    """A fraction from 0 to 1, and the most that rounding may have moved it."""

    value: float
    rounding: float


MetricKey = tuple[str, str | None]
"""A metric under our name for it, and a class name or None for the overall metric."""


@dataclass
class Reported:
    framework: str
    """The name of its rules; "coco" if nothing tells, and "voc" for either year."""
    metrics: dict[MetricKey, RoundedValue] = field(default_factory=dict)
    label: str = ""
    """Which of a file's evaluations this is, such as "epoch 3"."""
    max_dets: int | None = None
    headline_max_dets: int | None = None
    images: int | None = None
    objects: int | None = None
    boxes_of_poses: bool = False
    """The metrics are for the boxes of a pose model."""
    notes: tuple[str, ...] = ()
    """Notes on the keys whose names do not say what they hold."""
    unread: tuple[str, ...] = ()
    """The keys that look like an AP or an AR, but are none that we know."""

    @property
    def benchmarks(self) -> list[Benchmark]:
        """The benchmarks that the report may come from."""
        return [each for each in (kind() for kind in BENCHMARKS) if each.family == self.framework]


def fraction(value: object) -> float | None:
    """Read a metric. NaN, -1 and whatever is not a number are undefined."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return None
    return number if 0 <= number <= 100 and not isinstance(value, bool) else None
