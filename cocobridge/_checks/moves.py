"""The ways in which a prediction can be misaligned with the truth: rotated, mirrored, scaled or shifted."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Floats, middle

SMALL_SHIFT = 3.5
"""An offset of up to this many pixels may be the model's own, and gives a warning. A larger one gives a stop."""


class Turn(NamedTuple):
    state: str
    """How a message describes the predictions if undoing this improves the fit."""
    undo: Callable[[Floats, Floats], tuple[Floats, Floats]]
    """Maps the predicted x and y to the correct ones, all in fractions of the image."""


TURNS = (
    Turn("mirrored left to right", lambda x, y: (1 - x, y)),
    Turn("upside down", lambda x, y: (x, 1 - y)),
    Turn("rotated by 180 degrees", lambda x, y: (1 - x, 1 - y)),
    Turn("rotated by 90 degrees anticlockwise", lambda x, y: (1 - y, x)),
    Turn("rotated by 90 degrees clockwise", lambda x, y: (y, 1 - x)),
    Turn("transposed", lambda x, y: (y, x)),
)


class Placement(NamedTuple):
    """Along x and y, a prediction lies at `scale` times its true place, plus `shift`."""

    scale: Floats
    shift: Floats

    def undo(self, xy: Floats) -> Floats:
        return np.asarray((xy - self.shift) / self.scale)

    def in_words(self, *, in_pixels: bool) -> str:
        scale, shift = self.scale, np.round(self.shift, 1 if in_pixels else 3) + 0.0
        parts = [f"scaled by about {scale[0]:.2f} in x and {scale[1]:.2f} in y"] if (scale != 1).any() else []
        if shift.any():
            x, y = (f"{each:g}" if in_pixels else f"{each:.1%}" for each in shift)
            parts.append(f"shifted by about ({x}, {y}) {'pixels' if in_pixels else 'of the image'} in x and y")
        return " and ".join(parts)


def likely_placements(true: Floats, found: Floats, reach: Floats, *, lost: bool) -> Iterator[Placement]:
    """Yield placements to try, given pairs of a true and a predicted position. Most pairs may be unrelated.

    A pair within its `reach` may be a match. `lost` says that few are, and then all pairs vote for a starting
    placement.
    """
    one, zero = np.ones(2), np.zeros(2)
    starts = [Placement(one, zero)]
    if lost and len(true):
        starts.append(Placement(one, densest(found - true, middle(reach) / 2)))
        if (usable := ((true > 0) & (found > 0)).all(axis=1)).any():
            starts.append(Placement(np.exp(densest(np.log(found[usable] / true[usable]), 0.04)), zero))
    for start in starts:
        placement: Placement | None = start
        for _ in range(4):
            placement = placement and _refitted(placement, true, found, reach)
        if placement and (placement.shift.any() or (placement.scale != 1).any()):
            yield placement


def densest(votes: Floats, radius: float) -> Floats:
    """Return the median of the densest cluster of pairs of numbers."""
    probes = votes[:: max(1, len(votes) // 200)]
    near = (np.abs(probes[:, :1] - votes[:, 0]) <= radius) & (np.abs(probes[:, 1:] - votes[:, 1]) <= radius)
    return np.asarray(middle(votes[near[near.sum(axis=1).argmax()]]))


def _refitted(placement: Placement, true: Floats, found: Floats, reach: Floats) -> Placement | None:
    """Fit a line along each axis to the pairs that match. A scale or a shift that noise explains is left out."""
    near = np.square(placement.undo(found) - true).sum(axis=1) < reach**2
    if near.sum() < 8:
        return None
    true, error, weight = true[near], (found - true)[near], reach[near, None] ** -2.0
    centre, shift = ((each * weight).sum(axis=0) / weight.sum() for each in (true, error))
    spread = ((true - centre) ** 2 * weight).sum(axis=0) + 1e-12
    slope = ((true - centre) * (error - shift) * weight).sum(axis=0) / spread
    noise = np.sqrt(((error - shift - slope * (true - centre)) ** 2 * weight).sum(axis=0) / (len(true) - 2))
    slope = np.where((np.abs(slope) > np.maximum(3 * noise / np.sqrt(spread), 0.002)) & (slope > -0.95), slope, 0)
    shift -= slope * centre
    standard_error = noise * np.sqrt(1 / weight.sum() + (slope != 0) * centre**2 / spread)
    return Placement(1 + slope, np.where(np.abs(shift) > 3 * standard_error + 1e-9, shift, 0))
