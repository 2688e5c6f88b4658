"""Predictions kept as their source has them, so that a part can be read again with other options."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cocobridge._formats.detections import resolve
from cocobridge._formats.mapping.choice import Mapped, map_predictions
from cocobridge._formats.raw import Predictions
from cocobridge._model.arrays import Floats, Ints
from cocobridge._model.columns import Detections, GroundTruth, Key
from cocobridge._model.errors import InputError
from cocobridge._model.options import InputOptions


@dataclass(frozen=True, eq=False)
class Rereader:
    """What the checks know as a `Reader`."""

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

    @property
    def classes(self) -> tuple[list[Key], Ints]:
        return list(self.predictions.classes.values), self.predictions.classes.index

    def labels(self, fix: Mapping[str, Any]) -> Ints | None:
        try:
            return (
                map_predictions(self.predictions, self.gt, replace(self.options, **fix)).labels
                if fix
                else self.mapped.labels
            )
        except InputError:
            return None

    def read(self, records: Ints, fix: Mapping[str, Any], labels: Ints | None = None) -> Detections | None:
        mapped = self.mapped if labels is None else self.mapped._replace(labels=labels)
        try:
            with np.errstate(all="ignore"):
                return resolve(self.predictions.take(records), self.gt, replace(self.options, **fix), mapped)
        except InputError:
            return None
