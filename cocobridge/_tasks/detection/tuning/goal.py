"""Choose a score threshold from a sweep, and show how true and false positives spread over the scores."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from cocobridge._core.advice import either, flag
from cocobridge._core.arrays import Floats, ratio
from cocobridge._core.errors import OptionError
from cocobridge._core.tables import Table
from cocobridge._engine.sweep import Sweep

BINS = 10
Objective = Literal["f1", "count"]


@dataclass(frozen=True)
class Goal:
    """The best F1 or the lowest counting error, among the thresholds that reach both minimums."""

    min_precision: float | None = None
    min_recall: float | None = None
    lrp: bool = False
    """Whether each class gets the threshold with its lowest LRP error instead."""
    objective: Objective = "f1"

    def __post_init__(self) -> None:
        if self.objective not in get_args(Objective):
            raise OptionError(f"objective is {self.objective!r}. Choose from {', '.join(get_args(Objective))}.")
        if self.lrp and self.objective == "count":
            counting = either(flags="--for count", keywords="objective='count'")
            raise OptionError(f"{flag(lrp=True)} and {counting} are two different goals. Choose one.")
        if self.lrp and self.minimums:
            raise OptionError(
                f"{flag(lrp=True)} cannot be combined with a minimum precision or recall. Leave out one or the other."
            )
        for name, value in self.minimums.items():
            if not 0 <= value <= 1:
                raise OptionError(f"The minimum {name} is {value}; give a fraction from 0 to 1, such as 0.9.")

    @property
    def minimums(self) -> dict[str, float]:
        given = {"precision": self.min_precision, "recall": self.min_recall}
        return {name: value for name, value in given.items() if value is not None}

    def best(self, sweep: Sweep) -> int | None:
        return sweep.best(min_precision=self.min_precision or 0, min_recall=self.min_recall or 0)

    def threshold(self, sweep: Sweep) -> float:
        """Return the best threshold, or the one that comes closest to the minimums. There must be a true positive."""
        shortfall = sum(np.maximum(value - getattr(sweep, name), 0) for name, value in self.minimums.items())
        shortfall = np.where(sweep.tp > 0, shortfall, np.inf)
        merit = sweep.f1 if sweep.mae is None else -sweep.mae
        return float(sweep.score[np.where(shortfall == shortfall.min(), merit, -np.inf).argmax()])

    def describe_minimums(self) -> str:
        return " and ".join(f"{name} >= {value:g}" for name, value in self.minimums.items())

    def __str__(self) -> str:
        if self.lrp:
            return "lowest LRP error"
        best = "lowest counting error (MAE)" if self.objective == "count" else "best F1"
        return f"{best} with {self.describe_minimums()}" if self.minimums else best


def bin_edges(scores: Floats) -> Floats:
    """Cut 0 to 1 into tenths, or a wider range if the scores need it."""
    low, high = scores.min(initial=0), scores.max(initial=1)
    inner = (float(f"{edge:.3g}") for edge in np.linspace(low, high, BINS + 1)[1:-1])  # Short enough to print.
    return np.array([low, *inner, high])


def score_bins(sweep: Sweep, edges: Floats) -> Table:
    """Count each bin, highest first. A bin includes its low edge, and the first its high edge too."""
    low = edges[-2::-1]
    rows = np.searchsorted(-sweep.score, -low, side="right")
    tp, fp = np.append(0, sweep.tp)[rows], np.append(0, sweep.fp)[rows]
    return {
        "low": low,
        "high": edges[:0:-1],
        "tp": np.diff(tp, prepend=0),
        "fp": np.diff(fp, prepend=0),
        "cumulative_recall": ratio(tp, np.full(BINS, sweep.objects)),
        "cumulative_precision": ratio(tp, tp + fp),
    }
