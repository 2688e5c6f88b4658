"""Checks for a depth map that is inverted, in another unit, rotated, or saturated at a limit."""

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.findings import Finding
from cocobridge._io.samples.depth_maps import resized
from cocobridge._io.samples.maps import size_of
from cocobridge._tasks.common.evidence import resemblance
from cocobridge._tasks.common.sketches import Sketch
from cocobridge._tasks.common.state import ImageFinding

_SAMPLE = 2000
_LARGEST = (255, 32767, 65504, 65535)
"""What 8 bits, signed 16 bits, a half float and unsigned 16 bits can hold."""


def sketch_of(truth: Floats, prediction: Floats, valid: Bools, *, inverse: bool, inspected: bool) -> Sketch:
    """Take logarithms, so that a few distant pixels do not decide. Relative depth may be negative, and has none."""
    is_positive = prediction[:: len(prediction) // 16 + 1, :: prediction.shape[1] // 16 + 1].min() > 0

    def true(y: Ints, x: Ints) -> Floats:
        return np.asarray(np.log(np.where(valid[y, x], truth[y, x], np.nan)))

    def predicted(y: Ints, x: Ints) -> Floats:
        return np.asarray((np.log(prediction[y, x]) if is_positive else prediction[y, x]) * (-1 if inverse else 1))

    with np.errstate(all="ignore"):
        return Sketch.of(true, predicted, truth.shape, inspected=inspected, classes=False)


def check_spikes(
    true: Floats, predicted: Floats, places: tuple[str, str], scale: float, *, inverse: bool
) -> list[ImageFinding]:
    """Find many pixels at one largest value, which stands for the sky or for no reading, and not for a depth."""
    if (spike := _spike(true, scale)) is not None:
        with np.errstate(all="ignore"):
            there, elsewhere = (np.median(predicted[each]) ** (-1 if inverse else 1) for each in (spike, ~spike))
            follows_it = abs(there / elsewhere) > 0.75 * true.max() / np.median(true[~spike])
        if not follows_it:
            limit = float(true.max())
            text = (
                f"{places[0]} has {spike.mean():.1%} of its depths at its largest value, {_saved(limit, scale)}, while "
                f"the other depths end at {true[~spike].max():.4g}. That value marks the sky or a saturated sensor, "
                f"and is not a real depth. To leave those pixels out, pass {flag(max_depth=limit)}, or the data set's "
                "own limit."
            )
            return [ImageFinding("saturated-depth", text, {"max_depth": limit})]
    elif not inverse and _is_largest(limit := predicted.max(), scale):
        spike = _spike(predicted, scale)
        if spike is not None and np.median(true[spike]) > 1.1 * limit:
            text = (
                f"{places[1]} has {spike.mean():.1%} of its depths at {_saved(limit, scale)}, which is the largest "
                "value that its data type can hold, and the true depths there are larger. Save the predictions as "
                "floats."
            )
            return [ImageFinding("saturated-prediction", text)]
    return []


def _spike(depths: Floats, scale: float) -> Bools | None:
    """Mark the largest value, if it is common and either the limit of a type or far beyond a scene's other depths."""
    spike: Bools = depths == (largest := depths.max())
    if not max(4, len(depths) / 2000) <= np.count_nonzero(spike) <= len(depths) - 16:
        return None
    rest = depths[~spike]
    is_apart = largest > 3 * rest.max() and len(np.unique(rest[:: len(rest) // _SAMPLE + 1])) >= 16
    return spike if is_apart or _is_largest(largest, scale) else None


def _is_largest(depth: float, scale: float) -> bool:
    return any(abs(depth * scale - each) < 1e-6 for each in _LARGEST)


def _saved(depth: float, scale: float) -> str:
    return f"{depth:.6g} (saved as {depth * scale:.0f})" if scale != 1 and _is_largest(depth, scale) else f"{depth:.6g}"


def check_depths(
    prediction: Floats, truth: Floats, valid: Bools, align: str | None, where: str, *, inverse: bool
) -> list[ImageFinding]:
    """Judge by ranks and medians, which a few wild pixels do not move. `align` is None if the truth has no unit."""
    true, predicted = (each[valid][:: int(valid.sum()) // _SAMPLE + 1] for each in (truth, prediction))
    agreement = np.mean(np.sign(true - np.median(true)) * np.sign(predicted - np.median(predicted)))
    if (-agreement if inverse else agreement) < -0.3:
        told = f"depth. Pass {flag(inverse=False)}." if inverse else f"inverse depth. Pass {flag(inverse=True)}."
        text = f"{where} has near and far the wrong way round, so it seems to be {told}"
        strength = follows(prediction, truth, valid, inverse=not inverse)
        return [ImageFinding("depth-inverted", text, {"inverse": not inverse}, "most", strength)]
    with np.errstate(divide="ignore"):
        times = (1 / np.median(predicted) if inverse else np.median(predicted)) / np.median(true)
    if align != "none" or 0.5 <= times <= 2:
        return []
    found = f"{where} is about {times:.3g} times its ground truth"
    advice = f"Give both in the same unit. For relative depth, pass {flag(align='scale-shift')}."
    fix = {"align": "scale-shift"}
    # A metric model can be off by a factor of 2 in a scene of a new kind. The nearest other unit is the foot.
    strength = 0 if 1 / 3 <= times <= 3 else follows(prediction, truth, valid, inverse=inverse)
    unsure = Finding("depth-far-off", f"{found}. If the model is trained, check its unit. {advice}", fix)
    return [ImageFinding("depth-unit", f"{found}, but otherwise resembles it. {advice}", fix, "most", strength, unsure)]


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
    text = (
        f"{where} is {size_of(prediction)}, but its ground truth is {size_of(truth)}. Rotate or transpose the "
        "prediction before saving it."
    )
    return [ImageFinding("depth-turned", text, strength=best)]
