"""Restoration: PSNR and SSIM of each image, then their means."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from cocobridge._model.arrays import Floats
from cocobridge._model.errors import InputError, counted, first_few
from cocobridge._model.findings import Finding
from cocobridge._tasks.base import ImageTask, Totals
from cocobridge._tasks.reading.data_yaml import DataYaml
from cocobridge._tasks.reading.maps import check_same_size, list_maps, read_map, size_of
from cocobridge._tasks.reading.pairing import Pair, Side
from cocobridge._tasks.reading.photos import WHITE, as_rgb, doubts_of_prediction, doubts_of_truth
from cocobridge._tasks.state import ImageFinding, Scored, Tally, digest

_LUMA = np.array([65.481, 128.553, 24.966]) / WHITE
_C1, _C2 = (0.01 * WHITE) ** 2, (0.03 * WHITE) ** 2
_RADIUS = {"gaussian 11": 5, "uniform 7": 3}


@dataclass(frozen=True)
class Rules:
    luma: bool = False
    crop_border: int = 0
    window: Literal["gaussian 11", "uniform 7"] = "gaussian 11"
    edges: Literal["left out", "zeros", "mirrored"] = "left out"
    clip: bool = False
    ssim_floor: float | None = None
    psnr_cap: float | None = None
    psnr_of: Literal["each image", "all pixels"] = "each image"


class Restore(ImageTask[Rules]):
    name = "restore"
    takes = ("luma", "crop_border", "data_range")
    presets: ClassVar = {
        "basicsr": Rules(),
        "scikit-image": Rules(window="uniform 7"),
        "torchmetrics": Rules(edges="mirrored", psnr_of="all pixels"),
        "libreyolo": Rules(edges="zeros", clip=True, ssim_floor=0, psnr_cap=100),
    }
    causes: ClassVar = {
        "clip": "Whether values beyond black and white are clipped",
        "window": "SSIM's window",
        "edges": "SSIM's windows that reach past the edge",
        "ssim_floor": "The least SSIM of an image",
        "psnr_cap": "The greatest PSNR of an image",
        "psnr_of": "What PSNR is taken of",
    }
    headline = of_an_image = "PSNR"

    def read_truth(self, given: Any) -> Side:
        if (data := DataYaml.of(given, self.options)) is None:
            shape = tuple(getattr(given, "shape", ()))
            return list_maps(given, "truth", single=len(shape) == 2 or (len(shape) == 3 and 3 in shape[::2]))
        inputs, targets = data.texts("input_dir", "inputs")[0], data.texts("target_dir", "targets")
        return data.beside(inputs, targets, data.texts("target_stem_suffix", ""))

    def maps(self, pair: Pair) -> tuple[Floats, Floats, list[ImageFinding]]:
        """Return both as height by width by RGB, from 0 to 255."""
        of_truth, where = pair.where(pair.truth, "truth"), pair.where(pair.prediction, "prediction")
        saved, white = read_map(pair.truth, of_truth, exact=False), self.options.get("data_range")
        truth = as_rgb(saved, of_truth, white)
        prediction = as_rgb(read_map(pair.prediction, where, exact=False), where, white)
        check_same_size(pair, truth, prediction, where, "Take off any padding, and crop the truth to the scale.")
        notes = [*doubts_of_truth(saved, of_truth, white), *doubts_of_prediction(truth, prediction, where)]
        if self.rules.clip:
            return truth.clip(0, WHITE), prediction.clip(0, WHITE), notes
        return truth, prediction, notes

    def score(self, pair: Pair) -> Scored:
        truth, prediction, notes = self.maps(pair)
        hashed = digest(np.array(truth.shape, "<i8"), truth.round().clip(0, WHITE).astype(np.uint8))
        border, size = self.rules.crop_border, size_of(truth)
        truth, prediction = (each[border : -border or None, border : -border or None] for each in (truth, prediction))
        if self.rules.luma:
            truth, prediction = (16 + (each * _LUMA).sum(axis=2, keepdims=True) for each in (truth, prediction))
        small = min(truth.shape[:2]) <= 2 * _RADIUS[self.rules.window]
        if small:
            problem = f"{pair.where(pair.truth, 'truth')} is {size}, which leaves less than SSIM's window."
            if self.rules.edges != "zeros" or not truth.size:
                raise InputError(f"{problem} Leave the image out, or lower --crop-border.")
            notes.append(ImageFinding("too-small", f"{problem} {self.preset} gives 1 for equal images, and else 0."))
        error = float(np.mean(np.square(truth - prediction)))
        channels = range(truth.shape[2])
        ssim = float(not error) if small else np.mean([self._ssim(truth[..., c], prediction[..., c]) for c in channels])
        psnr, cap, floor = _psnr(error), self.rules.psnr_cap, self.rules.ssim_floor
        if cap is not None and psnr > cap:
            notes.append(ImageFinding("psnr-capped", f"{self.preset} caps the PSNR of {pair.place} at {cap:g}."))
        figures = {"PSNR": min(psnr, cap or np.inf), "SSIM": max(float(ssim), -1.0 if floor is None else float(floor))}
        return Scored(hashed, figures | {"MSE": error, "pixels": truth.shape[0] * truth.shape[1]}, None, notes)

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        psnr = tally.mean("PSNR", weights)
        if self.rules.psnr_of == "all pixels":
            psnr = _psnr(tally.mean("MSE", weights * tally.per_image["pixels"]))
        return Totals({"PSNR": psnr, "SSIM": tally.mean("SSIM", weights)})

    def doubts(self, tally: Tally) -> Iterator[Finding]:
        if exact := tally.per_image["image"][np.isinf(tally.per_image["PSNR"])].tolist():
            message = (
                f"The prediction equals the truth for {counted(len(exact), 'image')} ({first_few(exact)}), so PSNR is "
                "infinite, which JSON has as null. "
                "Check that the truth was not given twice, or pass --rules libreyolo to cap each image at 100."
            )
            yield Finding("infinite-psnr", message, {"rules": "libreyolo"})

    def _ssim(self, one: Floats, other: Floats) -> float:
        from scipy import ndimage

        radius = _RADIUS[self.rules.window]
        mode = "constant" if self.rules.edges == "zeros" else "mirror"
        inner = slice(radius, -radius) if self.rules.edges == "left out" else slice(None)

        def local(values: Floats) -> Floats:
            if self.rules.window == "uniform 7":
                return np.asarray(ndimage.uniform_filter(values, 2 * radius + 1, mode=mode)[inner, inner])
            return np.asarray(ndimage.gaussian_filter(values, 1.5, mode=mode, radius=radius)[inner, inner])

        one, other = np.ascontiguousarray(one), np.ascontiguousarray(other)
        mean_one, mean_other = local(one), local(other)
        product, squares = mean_one * mean_other, mean_one**2 + mean_other**2
        unbiased = 49 / 48 if self.rules.window == "uniform 7" else 1
        covariance, variances = local(one * other) - product, local(one**2 + other**2) - squares
        above = (2 * product + _C1) * (2 * unbiased * covariance + _C2)
        return float(np.mean(above / ((squares + _C1) * (unbiased * variances + _C2))))


def _psnr(error: float) -> float:
    return float(10 * np.log10(WHITE**2 / error)) if error else np.inf
