"""An increasing map from a model's scores to the share of its detections that are right. It is a stored format."""

from typing import Any

import msgspec
import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, first_of_run
from cocobridge._core.errors import InputError
from cocobridge._io.files.source import Source

VERSION = 1

_SLOPE = 1e-3
"""This much of each score is kept, so that no two become equal and AP stays as it is."""
_BINS = 2000
_FEWEST_IN_A_BIN = 20


class ScoreMap(msgspec.Struct, frozen=True, kw_only=True):
    """A piecewise linear function through the points (`scores`, `calibrated`). Both lists are increasing."""

    calibration_version: int = VERSION
    scores: list[float]
    calibrated: list[float]
    origin: str = ""
    """In words: what it was fitted on."""

    @staticmethod
    def fit(scores: Floats, true: Bools, origin: str) -> "ScoreMap":
        """Fit an isotonic regression on bins of equal count, and join the centres of its steps."""
        from scipy.optimize import isotonic_regression

        order = np.argsort(scores)
        scores, size = scores[order], max(_FEWEST_IN_A_BIN, len(scores) // _BINS)
        bins = np.minimum(np.searchsorted(scores, scores) // size, max(len(scores) // size - 1, 0))
        bins = np.cumsum(first_of_run(bins)) - 1
        counts = np.bincount(bins)
        steps = isotonic_regression(np.bincount(bins, true[order]) / counts, weights=counts)
        starts = steps.blocks[:-1]
        centres = np.add.reduceat(np.bincount(bins, scores), starts) / steps.weights
        knots = np.unique([0, *centres, 1])
        levels = np.interp(knots, centres, steps.x[starts]) * (1 - _SLOPE) + knots * _SLOPE
        rises = first_of_run(levels)  # Knots that are very close can round to the same level.
        return ScoreMap(scores=knots[rises].tolist(), calibrated=levels[rises].tolist(), origin=origin)

    @staticmethod
    def read(given: Any) -> "ScoreMap":
        """Read a saved map, or the JSON of `calibrate`, which holds one."""
        source = Source(given)
        saved = source.json if source.is_file else given
        try:
            found = msgspec.convert(saved.get("map", saved), ScoreMap)
        except (msgspec.ValidationError, AttributeError) as error:
            raise InputError(
                f"{source.name} is not a calibration map ({error}). Save one with {flag('save_map')}."
            ) from error
        if found.calibration_version > VERSION:
            raise InputError(f"{source.name} was saved by a newer cocobridge. Upgrade to read it.")
        columns = (found.scores, found.calibrated)
        if len(columns[0]) != len(columns[1]) or not all(len(c) > 1 and (np.diff(c) > 0).all() for c in columns):
            raise InputError(
                f"{source.name}: 'scores' and 'calibrated' must be increasing, and must have the same length."
            )
        return found

    def __call__(self, scores: Floats) -> Floats:
        return np.asarray(np.interp(scores, self.scores, self.calibrated))
