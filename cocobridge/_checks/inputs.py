"""What the checks look at."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cocobridge._engine.matching import Matcher
from cocobridge._formats.mapping.choice import Mapped
from cocobridge._formats.mapping.classes import class_readings
from cocobridge._formats.raw import Predictions
from cocobridge._formats.shapes.repairs import place
from cocobridge._model.arrays import Floats, Ints
from cocobridge._model.columns import Detections, GroundTruth
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions, LabelRule

Fix = Mapping[str, Any]
"""Input options to change."""


@dataclass(frozen=True, eq=False)
class Rereader:
    """Predictions kept as their source has them, so that a part can be read again with other options."""

    predictions: Predictions
    gt: GroundTruth
    options: InputOptions
    mapped: Mapped

    @cached_property
    def image(self) -> Ints:
        return self.mapped.images[self.predictions.images.index]

    @property
    def score(self) -> Floats:
        return self.predictions.scores

    def labels(self, rule: LabelRule) -> Ints | None:
        """Return the label of each distinct class under another rule, or None if they cannot be read so."""
        reading = class_readings(self.predictions, self.gt.classes, replace(self.options, labels=rule))[0]
        return None if reading.unknown_names else reading.labels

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
