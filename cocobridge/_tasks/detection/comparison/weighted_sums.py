"""Count rows with each image's rows taken as often as its weight, for several sets of weights in one pass.

The sets lie side by side in the bits of an int64. Running totals may spill from one field into the next, but their
differences fit, and so come out exact.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cocobridge._core.arrays import Ints


class PackedWeights(NamedTuple):
    by_image: Ints
    sets: int
    bits: int

    def field(self, sums: Ints, number: int) -> Ints:
        """Read one set's share of `Spans.sums`."""
        return (sums >> self.bits * number) & ((1 << self.bits) - 1)


def packed(batch: Sequence[Ints], rows_by_image: Ints) -> Iterator[PackedWeights]:
    """Pack as many sets at a time as leave each room for the sum of all rows."""
    bits = max(int(weights @ rows_by_image) for weights in batch).bit_length() or 1
    for start in range(0, len(batch), 63 // bits):
        together = batch[start : start + 63 // bits]
        by_image = np.sum([weights << bits * number for number, weights in enumerate(together)], axis=0)
        yield PackedWeights(by_image, len(together), bits)


class Spans(NamedTuple):
    """Fixed slices of a list of rows, each given by its image."""

    image: Ints
    starts: Ints
    stops: Ints
    factors: Ints | None = None

    def sums(self, weights: PackedWeights) -> Ints:
        running = np.empty(len(self.image) + 1, dtype=np.int64)
        running[0] = 0
        weights.by_image.take(self.image, out=running[1:], mode="clip")  # The default mode would write to a copy first.
        if self.factors is not None:
            running[1:] *= self.factors
        np.cumsum(running, out=running)
        sums = running.take(self.stops, mode="clip")
        sums -= running.take(self.starts, mode="clip")
        return sums
