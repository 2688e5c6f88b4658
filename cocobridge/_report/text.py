"""How metrics and their changes are written."""

from collections.abc import Sequence

_HEADINGS = {"tp": "TP", "fp": "FP", "fn": "FN", "f1": "F1"}


def heading(metric: str) -> str:
    return _HEADINGS.get(metric, metric)


def signed(delta: float) -> str:
    return f"{delta:+.4f}" if abs(delta) >= 5e-5 else f"{delta:+.0e}"


def interval_text(ends: Sequence[float | None] | None, decimals: int, sign: str = "") -> str:
    if not ends or None in ends:
        return "-"
    return " to ".join(f"{end:{sign}.{decimals}f}" for end in ends)
