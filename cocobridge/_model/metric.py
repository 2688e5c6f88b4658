"""What a metric can be, and which way is better. Gates are checked against that."""

import math
from typing import NamedTuple

from cocobridge._model.errors import OptionError

FRACTION = (0.0, 1.0)
NOT_NEGATIVE = (0.0, math.inf)


class Metric(NamedTuple):
    name: str
    higher_is_better: bool
    bounds: tuple[float, float]

    def worsening(self, old: float, new: float) -> float:
        """Return how much worse the new value is, without the noise of the subtraction."""
        return round(old - new if self.higher_is_better else new - old, 12)

    def can_worsen_by_more_than(self, amount: float) -> bool:
        return amount < self.bounds[1] - self.bounds[0]

    def check_max_drop(self, max_drop: float) -> None:
        """Refuse a limit that no two values can exceed."""
        if not self.can_worsen_by_more_than(max_drop):
            advice = "Write 0.05 for 5 points." if self.bounds[1] == 1 else "Give a smaller number."
            raise OptionError(f"--max-drop {max_drop:g} can never fail, since {self._range()}. {advice}")

    def check_requirement(self, sign: str, bound: float) -> None:
        """Refuse a condition such as `>= 0.4` if every value meets it, or if none does."""
        low, high = self.bounds
        if bound > high == 1:
            raise OptionError(f"{self.name} is required to be {bound:g}, but it is a fraction: write 0.4 for 40%.")
        if {">=": bound <= low, ">": bound < low, "<=": bound >= high, "<": bound > high}[sign]:
            condition = f"{self.name}{sign}{bound:g}"
            raise OptionError(f"The requirement {condition!r} can never fail, since {self._range()}. Tighten it.")

    def _range(self) -> str:
        low, high = self.bounds
        return f"{self.name} " + (f"is {low:g} or more" if math.isinf(high) else f"runs from {low:g} to {high:g}")


def fractions(*names: str) -> tuple[Metric, ...]:
    """Declare metrics from 0 to 1, of which more is better."""
    return tuple(Metric(name, True, FRACTION) for name in names)


def error_metrics(*names: str) -> tuple[Metric, ...]:
    """Declare metrics from 0 up, of which less is better."""
    return tuple(Metric(name, False, NOT_NEGATIVE) for name in names)
