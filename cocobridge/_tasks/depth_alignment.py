"""Fit predicted depth to the truth, and notice what no fit was asked to mend."""

import numpy as np

from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.findings import Finding
from cocobridge._io.samples.depth_maps import resized
from cocobridge._io.samples.maps import size_of
from cocobridge._tasks.evidence import resemblance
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


def doubts(
    prediction: Floats, truth: Floats, valid: Bools, align: str | None, where: str, *, inverse: bool
) -> list[ImageFinding]:
    """Judge by ranks and medians, which a few wild pixels do not move. `align` is None if the truth has no unit."""
    true, predicted = (each[valid][:: int(valid.sum()) // _SAMPLE + 1] for each in (truth, prediction))
    agreement = np.mean(np.sign(true - np.median(true)) * np.sign(predicted - np.median(predicted)))
    if (-agreement if inverse else agreement) < -0.3:
        told = "depth. Pass --no-inverse." if inverse else "inverse depth. Pass --inverse."
        text = f"{where} has near and far the wrong way round, so it seems to be {told}"
        strength = follows(prediction, truth, valid, inverse=not inverse)
        return [ImageFinding("depth-inverted", text, {"inverse": not inverse}, "most", strength)]
    with np.errstate(divide="ignore"):
        times = (1 / np.median(predicted) if inverse else np.median(predicted)) / np.median(true)
    if align != "none" or 0.5 <= times <= 2:
        return []
    found = f"{where} is about {times:.3g} times its truth"
    advice = "Give both in one unit or, for relative depth, pass --align scale-shift."
    fix = {"align": "scale-shift"}
    # A metric model can be off by a factor of 2 in a scene of a new kind. The nearest other unit is the foot.
    strength = 0 if 1 / 3 <= times <= 3 else follows(prediction, truth, valid, inverse=inverse)
    unsure = Finding("depth-far-off", f"{found}. If the model is trained, check its unit. {advice}", fix)
    return [ImageFinding("depth-unit", f"{found}, and has the same shape. {advice}", fix, "most", strength, unsure)]


def follows(prediction: Floats, truth: Floats, valid: Bools, *, inverse: bool) -> float:
    """Measure how surely the prediction has the truth's shape, in any unit."""
    valid = valid & np.isfinite(prediction)
    with np.errstate(divide="ignore", invalid="ignore"):
        depth = np.log(prediction) if (prediction[valid] > 0).all() else prediction
        return resemblance(np.log(truth), -depth if inverse else depth, valid)


def turned(prediction: Floats, truth: Floats, valid: Bools, where: str) -> list[ImageFinding]:
    """Find a map whose sides have the truth's ratio reversed, unless a model with a fixed output stretched it so."""
    (height, width), (true_height, true_width) = prediction.shape, truth.shape
    if height == width or height * true_height != width * true_width:
        return []

    def fit(each: Floats) -> float:
        return max(follows(resized(each, truth.shape), truth, valid, inverse=inverse) for inverse in (False, True))

    as_given, best = fit(prediction), max(map(fit, (prediction.T, np.rot90(prediction), np.rot90(prediction, -1))))
    if best <= as_given and (as_given > 0 or not np.ptp(prediction) > 0):
        return []
    text = f"{where} is {size_of(prediction)}, and its truth {size_of(truth)}. Turn or transpose it before saving."
    return [ImageFinding("depth-turned", text, strength=best)]
