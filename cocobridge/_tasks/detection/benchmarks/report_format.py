"""Describes the logs and files in which a benchmark's own code reports its metrics, for `diff --reported`."""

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
    """The two extremes of what the scored input may have been."""


class ReportFormat(NamedTuple):
    """The defaults suit a benchmark whose reports hold `Benchmark.keys` and `Benchmark.class_key` as they are.

    `paths` are all the keys that a report has, nested ones joined by slashes.
    """

    log_pattern: str | None = None
    """A regular expression that only its logs match."""
    key_pattern: str | None = None
    """A regular expression for a key that only its reports have."""
    precedence: int = 2
    """If several benchmarks recognise equally many of a report's keys, the one with the lowest value is chosen."""
    keys: Callable[[dict[str, str], Geometry, Sequence[str]], dict[str, str]] = lambda own, geometry, paths: own
    """Given `Benchmark.keys`, returns the metric that each key of a report holds."""
    has_class_keys: Callable[[Geometry, Sequence[str]], bool] = lambda geometry, paths: True
    """Says whether the keys of a report's classes hold the metrics of this geometry."""
    misleading_key: tuple[str, str] | None = None
    """A part of a key whose name is misleading, and the note that explains it."""
    wrong_class_names: str | None = None
    """The note to give if the framework lists per-class metrics in id order, but class names in the file's order."""
    rounds_predictions: Callable[[Detections], bool] = lambda detections: False
    """Says whether the framework scored these detections before it rounded and clipped them to save them."""
    unsaved: Callable[[Matcher], Unsaved | None] = lambda matcher: None
    """Describes anything that the framework scored and did not save in these files."""
    default_sigmas: Callable[[int], Floats | None] = lambda keypoints: None
    """Returns the sigmas that the framework uses for a skeleton other than COCO's."""
    suits: Callable[[GroundTruth], bool] = lambda gt: True
    """Says whether an unknown evaluator may have followed its rules on this ground truth."""
