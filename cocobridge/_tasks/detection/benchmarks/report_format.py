"""What `diff --reported` has to know of the logs and files in which a benchmark's own code reports its metrics."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cocobridge._core.arrays import Floats
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher


class Unsaved(NamedTuple):
    """A difference between what a framework scored and what its files hold. `diff` gives a range for its effect."""

    id: str
    message: str
    extremes: Sequence[Matcher]
    """The input at each end of what it may have been."""


class ReportFormat(NamedTuple):
    """The defaults suit a benchmark whose reports hold `Benchmark.keys` and `Benchmark.class_key` as they are.

    `paths` are all the keys that a report has, nested ones joined by slashes.
    """

    log_pattern: str | None = None
    """A regular expression that only its logs match."""
    key_pattern: str | None = None
    """A regular expression for a key that only its reports have."""
    precedence: int = 2
    """Of the benchmarks that know equally many of a report's keys, the lowest is taken."""
    keys: Callable[[dict[str, str], Geometry, Sequence[str]], dict[str, str]] = lambda own, geometry, paths: own
    """Given `Benchmark.keys`, returns the metric that each key of a report holds."""
    has_class_keys: Callable[[Geometry, Sequence[str]], bool] = lambda geometry, paths: True
    """Says whether the keys of a report's classes hold the metrics of this geometry."""
    misleading_key: tuple[str, str] | None = None
    """A part of a key that does not mean what it says, and the note on it."""
    wrong_class_names: str | None = None
    """The note to give if it lists the classes' metrics in id order, but their names in the file's order."""
    rounds_predictions: Callable[[Detections], bool] = lambda detections: False
    """Says whether it scored these detections before it rounded and clipped them into the file."""
    unsaved: Callable[[Matcher], Unsaved | None] = lambda matcher: None
    """Says what it scored that these files do not show."""
    default_sigmas: Callable[[int], Floats | None] = lambda keypoints: None
    """Gives the sigmas that it takes for a skeleton other than COCO's."""
    suits: Callable[[GroundTruth], bool] = lambda gt: True
    """Says whether an unknown evaluator may have followed its rules on this ground truth."""
