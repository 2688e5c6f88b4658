"""Images for restoration, brought to RGB from 0 to 255, and the signs that they are not what they are taken for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cocobridge._model.arrays import Floats
from cocobridge._model.errors import InputError
from cocobridge._tasks.reading.maps import check_finite
from cocobridge._tasks.state import ImageFinding

WHITE = 255.0
_RANGE = "Undo any normalisation, or pass --data-range X."


def as_rgb(saved: NDArray[Any], where: str, data_range: float | None) -> Floats:
    """`data_range` is white in floats and in 16 bits."""
    check_finite(saved, where)
    if saved.ndim == 3 and saved.shape[2] not in (3, 4):
        if len(saved) not in (3, 4):
            raise InputError(f"{where} has the shape {saved.shape}. Give a grey or an RGB image.")
        saved = saved.transpose(1, 2, 0)
    white = (data_range or 65535) if saved.dtype == np.uint16 else WHITE
    if saved.dtype.kind == "f":
        white = data_range or WHITE
        if data_range is None and 0 < np.abs(saved).max() <= 2:
            message = f"{where} holds floats up to {saved.max():.3g}. If 1 is white, pass --data-range 1."
            raise InputError(f"{message} Images from -1 to 1 have to be brought to that.", fix={"data_range": 1})
    if saved.max() > 2 * white or saved.min() < -white / 2:
        raise InputError(
            f"{where} runs from {saved.min():.4g} to {saved.max():.4g}, where black is 0 and white is {white:g}. "
            + ("Undo the normalisation." if saved.min() < -white / 2 and data_range else _RANGE)
        )
    image = (saved[..., :3] if saved.ndim == 3 else np.dstack([saved] * 3)).astype(np.float64)
    return image if white == WHITE else image * (WHITE / white)


def doubts_of_truth(saved: NDArray[Any], where: str, data_range: float | None) -> list[ImageFinding]:
    if saved.min() < -(data_range or WHITE) / 10:
        text = f"{where} goes down to {saved.min():.3g}, where black is 0, which changes SSIM. Undo the normalisation."
        return [ImageFinding("below-black", text)]
    if saved.dtype == np.uint16 and data_range is None and saved.max() < 2**14:
        text = (
            f"{where} reaches only {saved.max():,}, where white is 65,535, which flatters both figures. Pass "
            "--data-range X with its white or, for a depth map, --task depth."
        )
        return [ImageFinding("other-task", text, kind="most")]
    if saved.ndim == 2 and np.mean(saved[:, 1:] != saved[:, :-1]) < 0.1 and 2 < len(np.unique(saved)) < 40:
        text = f"{where} is a few flat greys. If those are class numbers, pass --task semantic."
        return [ImageFinding("other-task", text, {"task": "semantic"}, "most")]
    return []


def doubts_of_prediction(truth: Floats, prediction: Floats, where: str) -> list[ImageFinding]:
    step = max(truth.shape) // 64 + 1
    truth, prediction = truth[::step, ::step], prediction[::step, ::step]
    if prediction.max() <= 1 and truth.max() > 32:
        text = f"{where} is nowhere above 1, so it was saved from 0 to 1. Multiply it by 255 before saving."
        return [ImageFinding("unit-range", text)]
    if not np.ptp(prediction, axis=2).any() and np.ptp(truth, axis=2).mean() > 2:
        text = f"{where} is grey, and its truth is in colour. Save it in colour, or both in grey."
        return [ImageFinding("grey-prediction", text, kind="most")]
    # Red less blue has the opposite sign when they are exchanged, whatever noise or blur there is besides.
    true, predicted = (each[..., 0] - each[..., 2] for each in (truth, prediction))
    if np.mean(true**2) > 4 and np.mean((true + predicted) ** 2) < 0.5 * np.mean((true - predicted) ** 2):
        text = f"{where} fits its truth better with red and blue exchanged. Convert OpenCV's BGR to RGB."
        return [ImageFinding("bgr", text, kind="most")]
    return []
