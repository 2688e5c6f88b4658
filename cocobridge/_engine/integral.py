"""AP as a weighted sum of a curve's envelope, for the analyses that draw too many curves to sample each."""

import numpy as np

from cocobridge._core.arrays import Floats, Ints, expand_ranges, offsets
from cocobridge._engine.curves import needed_for
from cocobridge._engine.rules import Rules


class Integral:
    """The weights that give what `Curves.precision` gives under these rules."""

    def __init__(self, rules: Rules) -> None:
        self.grid, self._kind = np.array(rules.recall_grid), rules.integration
        self.is_exact = rules.is_exact
        self.just_after = self._kind.startswith("trapezoids")
        """Each value of the grid reads the envelope just after it, and so is reached only by a higher recall."""
        self.has_ramp = self._kind == "trapezoids-with-ramp"
        widths = np.diff(self.grid)
        even = np.full(len(self.grid), 1 / len(self.grid))
        self.weights = (np.append(widths, 0) + np.append(0, widths)) / 2 if self.just_after else even

    def up_to(self, recall: Floats) -> Floats:
        """Return the share of AP that lies at or below each recall."""
        if self.is_exact:
            return recall
        reached = np.searchsorted(self.grid, recall, side="left" if self.just_after else "right")
        return np.append(0, np.cumsum(self.weights))[reached]

    def by_count(self, objects: Ints) -> tuple[Ints, Floats]:
        """List `up_to` for 0, 1... of each class's objects found. Return where each class starts, and the list."""
        most = np.maximum(objects, 1)
        firsts = offsets(most + 1)
        if self.is_exact:
            return firsts, expand_ranges(most * 0, most + 1) / np.repeat(most, most + 1)
        needed = needed_for(self.grid, most[:, None], just_after=self.just_after).clip(0, most[:, None] + 1)
        counts = np.diff(needed, prepend=0, append=most[:, None] + 1)
        return firsts, np.repeat(np.tile(np.append(0, np.cumsum(self.weights)), len(most)), counts.ravel())

    def past_the_end(self, found: Ints, detections: Ints, objects: Ints) -> Floats:
        """Return what each curve earns after its last detection, given its totals."""
        if not self.has_ramp:
            return np.zeros(np.shape(found))
        recall = found / np.maximum(objects, 1)
        remaining = np.append(np.cumsum((self.weights * (1 - self.grid))[::-1])[::-1], 0)
        slope = found / np.maximum(detections, 1) / np.maximum(1 - recall, np.spacing(1))
        return np.asarray(slope * remaining[np.searchsorted(self.grid, recall, side="left")])
