"""What the checks look at."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import Classes, Detections, GroundTruth
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Fix
from cocobridge._core.options import InputOptions, LabelRule
from cocobridge._engine.matching import Matcher
from cocobridge._io.mapping.choice import Mapped, merged_labels
from cocobridge._io.mapping.classes import class_readings
from cocobridge._io.raw import Predictions
from cocobridge._io.shapes.repairs import place


@dataclass(frozen=True, eq=False)
class Rereader:
    """Predictions kept as their source has them, so that a part can be read again with other options."""

    predictions: Predictions
    classes: Classes
    """As the ground truth lists them, before any were merged."""
    options: InputOptions
    mapped: Mapped
    merged: Ints | None = None
    """The label that each of `classes` is scored under, if any were merged."""

    @cached_property
    def image(self) -> Ints:
        return self.mapped.images[self.predictions.images.index]

    @property
    def score(self) -> Floats:
        return self.predictions.scores

    def labels(self, rule: LabelRule) -> Ints | None:
        """Return the label of each distinct class under another rule, or None if they cannot be read so."""
        reading = class_readings(self.predictions, self.classes, replace(self.options, labels=rule))[0]
        return None if reading.unknown_names else merged_labels(reading.labels, self.merged)

    def read(self, records: Ints, gt: GroundTruth, fix: Fix, labels: Ints) -> Detections | None:
        """Read these records with changed options and labels, or return None if they cannot be read so."""
        part = self.predictions.take(records)
        try:
            with np.errstate(all="ignore"):
                return place(part, self.image[records], labels[part.classes.index], gt, replace(self.options, **fix))
        except InputError:
            return None


@dataclass(frozen=True, eq=False)
class Inputs:
    """`gt` and `detections` cover every image, and `matcher` those that are scored."""

    gt: GroundTruth
    detections: Detections
    matcher: Matcher
    options: InputOptions
    reader: Rereader
    images: Bools | None = None
    """Marks the images that are scored, if those are not all."""
    whole_truth: Callable[[], GroundTruth] | None = None
    """Reads the ground truth again with the shapes that are not scored."""
