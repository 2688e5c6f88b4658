"""Which objects and detections take part in scoring."""

from collections.abc import Callable
from typing import NamedTuple

from cocobridge._core.arrays import Bools
from cocobridge._core.columns import Detections, GroundTruth


class Scope(NamedTuple):
    absent: Bools
    """Objects that are not there."""
    ignored: Bools
    """Objects that need not be found. A detection that takes one counts neither way."""
    dropped: Bools
    """Detections that take no object and count neither way. They keep their place under a cap per image and class."""
    excused: Bools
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
    """One way in which a benchmark moves shapes before it compares them. It keeps the rows, and is a cause as well."""

    id: str
    message: str
    apply: Callable[[GroundTruth, Detections], tuple[GroundTruth, Detections]]
