"""Fit predicted depth to the truth, and notice what no fit was asked to mend."""

import numpy as np

from cocobridge._model.arrays import Floats
from cocobridge._tasks.state import ImageFinding

_TINY = 1e-6
_SAMPLE = 2000


def aligned(predicted: Floats, true: Floats, align: str, *, inverse: bool, any_slope: bool) -> Floats:
    """Return depths. Without `any_slope`, a fit that does not rise gives way to a shift of the median."""
    if align != "scale-shift":
        depth = 1 / predicted if inverse else predicted
        return depth * (np.median(true) / np.median(depth)) if align == "median" else depth
    target = 1 / true if inverse else true
    centred = predicted - predicted.mean()
    spread = np.sum(centred**2)
    slope = np.sum(centred * target) / spread if spread else 0
    fitted: Floats = slope * centred + target.mean()
    if any_slope:
        return 1 / fitted.clip(0.001) if inverse else fitted
    if spread * len(true) < _TINY or slope <= _TINY:
        fitted = predicted + np.quantile(target, 0.5, method="lower") - np.quantile(predicted, 0.5, method="lower")
    return 1 / fitted.clip(_TINY) if inverse else fitted.clip(_TINY)


def doubts(predicted: Floats, true: Floats, align: str, where: str, *, inverse: bool) -> list[ImageFinding]:
    """Judge by ranks and medians, which a few wild pixels do not move."""
    true, predicted = (each[:: len(each) // _SAMPLE + 1] for each in (true, predicted))
    agreement = np.mean(np.sign(true - np.median(true)) * np.sign(predicted - np.median(predicted)))
    if (-agreement if inverse else agreement) < -0.3:
        told = "depth. Leave out --inverse." if inverse else "inverse depth. Pass --inverse."
        text = f"{where} has near and far the wrong way round, so it seems to be {told}"
        return [ImageFinding("depth-inverted", text, {"inverse": not inverse}, "most")]
    middle = np.median(predicted)
    if align == "none" and middle > 0:
        times = (1 / middle if inverse else middle) / np.median(true)
        if not 0.5 <= times <= 2:
            text = (
                f"{where} is about {times:.3g} times its truth. Give both in one unit or, for relative depth, pass "
                "--align scale-shift."
            )
            return [ImageFinding("depth-unit", text, {"align": "scale-shift"}, "most")]
    return []
