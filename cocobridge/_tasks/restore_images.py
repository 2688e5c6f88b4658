"""Convert restoration images to RGB from 0 to 255, and check them for a wrong range or channel order."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.errors import InputError
from cocobridge._io.samples.maps import check_finite
from cocobridge._tasks.common.evidence import resemblance
from cocobridge._tasks.common.state import ImageFinding

WHITE = 255.0
BAND_PIXELS = 2**18
_RANGE = f"Undo any normalisation, or pass {flag('data_range', 'X')}."


class Photo(NamedTuple):
    """An image as it was saved. Only a part of it at a time becomes floats, which take 24 bytes a pixel."""

    saved: NDArray[Any]
    """Height by width, with or without channels."""
    white: float

    @staticmethod
    def of(saved: NDArray[Any], where: str, data_range: float | None) -> "Photo":
        """`data_range` is white in floats and in 16 bits."""
        check_finite(saved, where)
        if saved.ndim == 3 and saved.shape[2] not in (3, 4):
            if len(saved) not in (3, 4):
                raise InputError(f"{where} has the shape {saved.shape}. Give a grey or an RGB image.")
            saved = saved.transpose(1, 2, 0)
        return Photo(saved, _white(saved, data_range))

    def rgb(self, rows: slice = slice(None), columns: slice = slice(None)) -> Floats:
        """Return a part as height by width by RGB, from 0 to 255."""
        part = self.saved[rows, columns]
        image = (part[..., :3] if part.ndim == 3 else np.dstack([part] * 3)).astype(np.float64)
        return image if self.white == WHITE else image * (WHITE / self.white)

    def green(self, rows: Ints, columns: Ints) -> Floats:
        """Return some pixels of the channel that is the same in RGB and BGR, with white as 1."""
        pixels = self.saved[rows, columns]
        return np.asarray((pixels[..., 1] if self.saved.ndim == 3 else pixels).astype(np.float64) / self.white)

    def thinned(self, step: int) -> Floats:
        return self.rgb(slice(None, None, step), slice(None, None, step))

    def bands(self) -> list[slice]:
        """Cut the rows into bands of about equal size."""
        height, step = len(self.saved), BAND_PIXELS // max(self.saved.shape[1], 1) + 32
        return [slice(start, min(start + step, height)) for start in range(0, height, step)]


def _white(saved: NDArray[Any], data_range: float | None) -> float:
    if saved.dtype == np.uint16:
        return data_range or 65535
    # Tensors hold 16 bits in wider integers. A range below 255 is meant for the floats of the other side.
    takes_range = saved.dtype.kind == "f" or (saved.itemsize > 1 and (data_range or 0) > WHITE)
    return data_range if data_range and takes_range else WHITE


def check_truth(saved: NDArray[Any], where: str, data_range: float | None) -> None:
    """Refuse a true image that is not on the scale which it is read in. A prediction may be anything."""
    check_finite(saved, where)
    white = _white(saved, data_range)
    if _may_end_at_one(saved, data_range) and (saved % 1).any():
        message = f"{where} holds floats up to {saved.max():.3g}. If 1 is white, pass {flag(data_range=1)}."
        advice = "Images from -1 to 1 have to be rescaled to run from 0 to 1."
        raise InputError(f"{message} {advice}", fix={"data_range": 1} if saved.min() > -0.5 else {})
    if saved.max() > 2 * white or saved.min() < -white / 2:
        raise InputError(
            f"{where} runs from {saved.min():.4g} to {saved.max():.4g}, where black is 0 and white is {white:g}. "
            + ("Undo the normalisation." if saved.min() < -white / 2 and data_range else _RANGE)
        )


def _may_end_at_one(saved: NDArray[Any], data_range: float | None) -> bool:
    return saved.dtype.kind == "f" and data_range is None and bool(0 < np.abs(saved).max() <= 3)


def check_true_image(saved: NDArray[Any], where: str, data_range: float | None) -> list[ImageFinding]:
    below = -_white(saved, data_range) / 10
    if saved.min() < below and np.mean(saved < below) > 0.05:  # Resizing overshoots in a few pixels.
        text = f"{where} goes down to {saved.min():.3g}, where black is 0, which changes SSIM. Undo the normalisation."
        return [ImageFinding("below-black", text)]
    if _may_end_at_one(saved, data_range):  # With whole numbers alone, it is black and white, or a very dark frame.
        text = f"{where} holds floats up to {saved.max():.3g}. If 1 is white, pass {flag(data_range=1)}."
        return [ImageFinding("data-range-unknown", text, {"data_range": 1}, "most")]
    if saved.dtype == np.uint16 and data_range is None and saved.max() < 2**14:
        text = (
            f"{where} reaches only {saved.max():,}, but white is taken to be 65,535, which inflates both PSNR and "
            f"SSIM. Pass {flag('data_range', 'X')} with the value of white. For a depth map, pass "
            f"{flag(task='depth')}."
        )
        return [ImageFinding("data-range-unknown", text, {"data_range": ...}, "all", np.inf if saved.any() else 0)]
    if saved.ndim == 2 and np.mean(saved[:, 1:] != saved[:, :-1]) < 0.1 and 2 < len(np.unique(saved)) < 40:
        text = f"{where} has only a few flat grey levels. If those are class numbers, pass {flag(task='semantic')}."
        return [ImageFinding("other-task", text, {"task": "semantic"}, "most")]
    return []


def check_restored_image(true: Photo, predicted: Photo, where: str, is_range_open: bool) -> list[ImageFinding]:
    """An untrained model may give any values, so a fault is sure only if the repaired image resembles its truth."""
    step = max(true.saved.shape[:2]) // 128 + 1
    truth, prediction = true.thinned(step), predicted.thinned(step)
    largest, contrast = np.abs(prediction).max(), prediction.std() / (truth.std() or np.inf)
    if largest <= 4 and truth.max() > max(16 * largest, 8):
        is_mended = is_range_open and prediction.min() > -0.5
        advice = (
            f"If 1 is white, pass {flag(data_range=1)}."
            if is_mended
            else "Save it on the same scale as its ground truth."
        )
        text = (
            f"{where} has no value above {largest:.3g}, while its ground truth reaches {truth.max():.0f} of 255. "
            f"{advice}"
        )
        is_rounded = not (prediction % 1).any()
        fits = is_rounded or 0.3 < contrast * WHITE < 8
        strength = _resemblance(truth, WHITE * prediction) if fits else 0
        return [ImageFinding("unit-range", text, {"data_range": 1} if is_mended else {}, strength=strength)]
    if prediction.max() > 2 * WHITE or prediction.min() < -WHITE / 2:
        low, high = prediction.min() / WHITE, prediction.max() / WHITE
        text = f"{where} runs from {low:.3g} to {high:.3g}, if black is 0 and white is 1. Undo any normalisation."
        gain = _gain(truth, prediction)
        strength = _resemblance(truth, prediction / gain) if gain > 1.6 else 0
        return [ImageFinding("unit-range", text, strength=strength)]
    if not np.ptp(prediction, axis=2).any() and np.ptp(truth, axis=2).mean() > 2:
        text = f"{where} is grey, but its ground truth is in colour. Save it in colour, or save both in grey."
        return [ImageFinding("grey-prediction", text, kind="most")]
    if wrapped := _wrapped(truth, prediction):
        text = (
            f"In {where}, {wrapped:.2%} of the values are nearly black where the truth is nearly white, or the "
            "reverse. They seem to have wrapped around: clip the output to its range before it is cast to integers."
        )
        return [ImageFinding("wrapped-values", text)]
    # Red minus blue changes sign when the two are swapped, whatever noise or blur there is.
    tint, predicted_tint = (each[..., 0] - each[..., 2] for each in (truth, prediction))
    if np.mean(tint**2) > 4 and np.mean((tint + predicted_tint) ** 2) < 0.5 * np.mean((tint - predicted_tint) ** 2):
        text = f"{where} fits its ground truth better with red and blue swapped. Convert OpenCV's BGR to RGB."
        # A model that guesses colours may get red against blue backwards, but then green is off as well.
        green, predicted_green = (each[..., 1] - each.mean(axis=2) for each in (truth, prediction))
        fits = np.mean((truth - prediction[..., ::-1]) ** 2) < truth.var()
        fits &= green.std() < 1 or 0.4 < _gain(green, predicted_green) < 1.5
        return [ImageFinding("bgr", text, kind="most", strength=resemblance(tint, -predicted_tint) if fits else 0)]
    return []


def _wrapped(truth: Floats, prediction: Floats) -> float:
    """Return the share of gross errors, if they look like values that wrapped around and they affect the metrics."""
    error = np.abs(truth - prediction)
    gross = error[error > WHITE / 2]
    if len(gross) < 8 or np.mean(gross > 0.8 * WHITE) < 0.9 or np.sum(gross**2) < 0.2 * np.sum(error**2):
        return 0
    # In black and white, every error is that large.
    is_plain = np.mean((truth > 0.1 * WHITE) & (truth < 0.9 * WHITE)) < 0.05
    return 0 if is_plain or np.mean(error < WHITE / 8) < 0.5 else len(gross) / error.size


def _resemblance(truth: Floats, repaired: Floats) -> float:
    """Two of the three channels have to show it."""
    return float(np.median([resemblance(truth[..., channel], repaired[..., channel]) for channel in range(3)]))


def _gain(truth: Floats, prediction: Floats) -> float:
    """Return the slope of the line that fits the prediction to the truth."""
    return float(np.mean((truth - truth.mean()) * prediction) / (truth.var() or np.inf))
