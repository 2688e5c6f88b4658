"""Restoration: PSNR and SSIM of each image, then their means."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats
from cocobridge._core.declaration import ABOVE_ZERO, ZERO_OR_MORE, option
from cocobridge._core.errors import InputError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.metric import NOT_NEGATIVE, Metric
from cocobridge._core.options import CommonOptions
from cocobridge._io.samples.data_yaml import DataYaml
from cocobridge._io.samples.maps import check_same_size, is_one_map, list_maps, read_map, size_of
from cocobridge._io.samples.pairing import Dataset, Pair
from cocobridge._tasks.common.base import SampleTask
from cocobridge._tasks.common.scorer import Totals
from cocobridge._tasks.common.sketches import Sketch
from cocobridge._tasks.common.state import ImageFinding, SampleResult, Tally, digest
from cocobridge._tasks.restore_images import WHITE, Photo, check_restored_image, check_true_image, check_truth

_LUMA = np.array([65.481, 128.553, 24.966]) / WHITE
_C1, _C2 = (0.01 * WHITE) ** 2, (0.03 * WHITE) ** 2
_RADIUS = {"gaussian 11": 5, "uniform 7": 3}


@dataclass(frozen=True, kw_only=True)
class RestoreOptions(CommonOptions):
    luma: bool | None = option("score only the Y (luma) channel", "scoring")
    crop_border: int | None = option(
        "leave out this many pixels at each edge", "scoring", within=ZERO_OR_MORE, type=int, metavar="N"
    )
    data_range: float | None = option(
        "the value of white in float images (default: 255) or 16-bit images",
        "both",
        within=ABOVE_ZERO,
        type=float,
        metavar="X",
    )


@dataclass(frozen=True)
class RestoreRules:
    luma: bool = False
    crop_border: int = 0
    window: Literal["gaussian 11", "uniform 7"] = "gaussian 11"
    edges: Literal["left out", "zeros", "mirrored"] = "left out"
    clip: bool = False
    ssim_floor: float | None = None
    psnr_cap: float | None = None
    psnr_of: Literal["each image", "all pixels"] = "each image"
    exact_images: Literal["infinite", "left out"] = "infinite"


class Restore(SampleTask[RestoreRules]):
    name = "restore"
    title = "restoration"
    Options = RestoreOptions
    options: RestoreOptions
    presets: ClassVar = {
        "basicsr": RestoreRules(),
        "scikit-image": RestoreRules(window="uniform 7"),
        "torchmetrics": RestoreRules(edges="mirrored", psnr_of="all pixels"),
        "libreyolo": RestoreRules(edges="zeros", clip=True, ssim_floor=0, psnr_cap=100),
    }
    unless_rules_are_stated: ClassVar = {"exact_images": "left out"}
    causes: ClassVar = {
        "clip": "Whether values beyond black and white are clipped",
        "window": "SSIM's window",
        "edges": "How SSIM treats windows that reach past the edge",
        "ssim_floor": "The lowest SSIM that an image can get",
        "psnr_cap": "The highest PSNR that an image can get",
        "psnr_of": "What PSNR is computed over",
        "exact_images": "How the mean PSNR treats an image that equals its ground truth",
    }
    accepted: ClassVar = {"below-black": ("scikit-image", "torchmetrics")}
    metrics = (Metric("PSNR", True, NOT_NEGATIVE), Metric("SSIM", True, (-1, 1)))
    maps_hold = "measurements"
    headline = per_unit_metric = "PSNR"

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self._had_grey_batch = False

    def settings(self) -> dict[str, Any]:
        """Leave out `exact_images`. Most runs have no exact image, so they can be compared whatever its value is."""
        return {key: value for key, value in super().settings().items() if key != "exact_images"}

    def as_batch(self, truth: Any, predictions: Any, images: int | None = None) -> Any:
        """An array of 3 by height by width is one RGB image, or three grey ones. The rest of the input has to tell."""
        if not _is_stack(truth):
            return truth
        self._had_grey_batch |= len(truth) not in (1, 3) or images == 3
        if len(truth) != 3:
            return truth
        if images is None and not _is_stack(predictions):
            images = len(list_maps(predictions, "predictions", single=_is_one_image(predictions)).items)
        if images is None and len(predictions) == 3 and not self._had_grey_batch:
            raise InputError(
                f"Both sides have the shape {tuple(truth.shape)}, which could be one RGB image or three grey ones. "
                "Give the truth as `[image]` for one image, or as `list(batch)` for three."
            )
        return [truth] if images == 1 else truth

    def read_truth(self, given: Any) -> Dataset:
        if (data := DataYaml.of(given, self.given)) is None:
            return list_maps(given, "truth", single=_is_one_image(given))
        inputs, targets = data.texts("input_dir", "inputs")[0], data.texts("target_dir", "targets")
        return data.beside(inputs, targets, data.texts("target_stem_suffix", ""))

    def maps(self, pair: Pair) -> tuple[Floats, Floats, list[ImageFinding]]:
        """Return both as height by width by RGB, from 0 to 255."""
        truth, prediction, notes = self._photos(pair)
        return _clipped(truth.rgb(), self.rules), _clipped(prediction.rgb(), self.rules), notes

    def _photos(self, pair: Pair) -> tuple[Photo, Photo, list[ImageFinding]]:
        of_truth, where = pair.where(pair.truth, "truth"), pair.where(pair.prediction, "prediction")
        saved, white = read_map(pair.truth, of_truth, exact=False), self.options.data_range
        check_truth(saved, of_truth, white)
        output = read_map(pair.prediction, where, exact=False)
        truth, prediction = Photo.of(saved, of_truth, white), Photo.of(output, where, white)
        check_same_size(
            pair,
            truth.saved,
            prediction.saved,
            where,
            "Remove any padding, and crop the ground truth to a multiple of the scale factor.",
        )
        # --data-range would rescale true floats or 16 bits as well, so it mends only a prediction against 8 bits.
        is_range_open = white is None and output.dtype.kind == "f" and saved.dtype.kind != "f" and saved.itemsize != 2
        notes = check_true_image(saved, of_truth, white) + check_restored_image(truth, prediction, where, is_range_open)
        return truth, prediction, notes

    def process(self, pair: Pair) -> SampleResult:
        truth, prediction, notes = self._photos(pair)
        rounded = (truth.rgb(rows).round().clip(0, WHITE).astype(np.uint8) for rows in truth.bands())
        hashed = digest(np.array([*truth.saved.shape[:2], 3], "<i8"), *rounded)
        inspected = self.is_inspected(pair)
        sketch = Sketch.of(truth.green, prediction.green, truth.saved.shape, inspected=inspected, classes=False)
        inner, size = slice(self.rules.crop_border, -self.rules.crop_border or None), size_of(truth.saved)
        truth, prediction = (each._replace(saved=each.saved[inner, inner]) for each in (truth, prediction))
        if _is_too_small(truth, self.rules):
            problem = f"{pair.where(pair.truth, 'truth')} is {size}, which leaves an area smaller than SSIM's window."
            if self.rules.edges != "zeros" or not truth.saved.size:
                raise InputError(f"{problem} Leave the image out, or lower {flag('crop_border')}.")
            notes.append(
                ImageFinding("too-small", f"{problem} {self.preset} gives 1 for equal images, and 0 otherwise.")
            )
        metrics = restoration_metrics(truth, prediction, self.rules)
        error, cap = metrics["MSE"], self.rules.psnr_cap
        if cap is not None and _psnr(error) > cap:
            notes.append(ImageFinding("psnr-capped", f"{self.preset} caps the PSNR of {pair.place} at {cap:g}."))
        sample = _as_scored(truth.thinned(4), self.rules)
        beats_flat = error < 0.5 * sample.var(axis=(0, 1)).mean()
        return SampleResult(hashed, metrics, None, notes, evidence=beats_flat, sketch=sketch)

    def beats_chance(self, tally: Tally, images: Sequence[SampleResult]) -> bool:
        """The evidence of an image is whether its prediction clearly beats the best flat colour."""
        return 2 * sum(bool(image.evidence) for image in images) > len(images)

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        inexact = weights * np.isfinite(tally.per_image["PSNR"])
        psnr = tally.mean("PSNR", inexact if self.rules.exact_images == "left out" and inexact.any() else weights)
        if self.rules.psnr_of == "all pixels":
            psnr = _psnr(tally.mean("MSE", weights * tally.per_image["pixels"]))
        return Totals({"PSNR": psnr, "SSIM": tally.mean("SSIM", weights)})

    def further_drops(
        self, metric: str, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Iterator[tuple[str, float, float]]:
        """Yield two runs' mean PSNR on the same images, where each of their own means leaves out other ones.

        Otherwise a run could make up for a loss with an easy image that only the baseline restored exactly.
        """
        if metric != "PSNR" or self.rules.exact_images != "left out":
            return
        rows = (old.get("per_image", new["per_image"]), new["per_image"])
        before, after = (np.array([row[metric] for row in each], np.float64) for each in rows)
        both = np.isfinite(before) & np.isfinite(after)
        if both.any() and not np.array_equal(np.isfinite(before), np.isfinite(after)):
            yield "the images that neither run restores exactly", float(before[both].mean()), float(after[both].mean())

    @classmethod
    def reading_of(cls, saved: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
        """A baseline may have an infinite mean PSNR, where its exact images are now left out."""
        was_infinite = (
            "infinite-psnr" in {each["code"] for each in saved["warnings"]} and saved["metrics"]["PSNR"] is None
        )
        if not was_infinite or now["metrics"]["PSNR"] is None:
            return {}
        was_mixed = any(row["PSNR"] is not None for row in saved["per_image"])
        return {"rules": saved["rules"]} if was_mixed and any(row["PSNR"] is None for row in now["per_image"]) else {}

    def check_run(self, tally: Tally, images: Sequence[SampleResult]) -> Iterator[Finding]:
        if not (exact := tally.per_image["image"][np.isinf(tally.per_image["PSNR"])].tolist()):
            return
        if len(exact) == len(tally):
            effect = (
                "The mean PSNR is infinite too, so it cannot pass a gate. Check that the ground truth was not given "
                "twice."
            )
        elif self.rules.psnr_of == "all pixels":
            effect = "The PSNR over all pixels together is still finite."
        elif self.rules.exact_images == "left out":
            effect = f"The mean PSNR is that of the other {counted(len(tally) - len(exact), 'image')}."
        else:
            effect = (
                "The mean PSNR is infinite too, so it cannot pass a gate. To get the mean of the other images, leave "
                f"out {flag('rules')}."
            )
        found = f"The prediction equals the truth for {counted(len(exact), 'image')} ({first_few(exact)})"
        yield Finding(
            "infinite-psnr", f"{found}. The PSNR of such an image is infinite, and is null in the JSON. {effect}"
        )


def restoration_metrics(truth: Photo, prediction: Photo, rules: RestoreRules) -> dict[str, float]:
    """Score one image, a band of rows at a time.

    Args:
        truth: The true image, without its border.
        prediction: The restored one, of the same size.
        rules: They give the channels, SSIM's window and edges, and the limits of both metrics.

    Returns:
        PSNR, which is infinite if the two are equal; SSIM, averaged over the channels; the MSE; and the pixels.
    """
    (height, width), radius = truth.saved.shape[:2], _RADIUS[rules.window]
    edge = radius if rules.edges == "left out" else 0
    squares, similarity = 0.0, 0.0
    for rows in truth.bands():
        start = max(rows.start - radius, 0)  # SSIM's window reaches into the neighbouring bands.
        one, other = (_as_scored(each.rgb(slice(start, rows.stop + radius)), rules) for each in (truth, prediction))
        squares += np.square(one - other)[rows.start - start : rows.stop - start].sum() / one.shape[2]
        scored = slice(max(rows.start, edge) - start, min(rows.stop, height - edge) - start), slice(edge, width - edge)
        if not _is_too_small(truth, rules):
            similarity += np.mean(
                [_ssim(one[..., each], other[..., each], rules)[scored].sum() for each in range(one.shape[2])]
            )
    error = float(squares / (height * width))
    windows = (height - 2 * edge) * (width - 2 * edge)
    ssim = float(not error) if _is_too_small(truth, rules) else float(similarity / windows)
    return {
        "PSNR": min(_psnr(error), rules.psnr_cap or np.inf),
        "SSIM": max(ssim, -1.0 if rules.ssim_floor is None else float(rules.ssim_floor)),
        "MSE": error,
        "pixels": height * width,
    }


def _clipped(image: Floats, rules: RestoreRules) -> Floats:
    return image.clip(0, WHITE) if rules.clip else image


def _as_scored(image: Floats, rules: RestoreRules) -> Floats:
    image = _clipped(image, rules)
    return 16 + (image * _LUMA).sum(axis=2, keepdims=True) if rules.luma else image


def _is_too_small(image: Photo, rules: RestoreRules) -> bool:
    return bool(min(image.saved.shape[:2]) <= 2 * _RADIUS[rules.window])


def _ssim(one: Floats, other: Floats, rules: RestoreRules) -> Floats:
    """Return the similarity of the windows around each pixel."""
    from scipy import ndimage

    radius = _RADIUS[rules.window]
    mode = "constant" if rules.edges == "zeros" else "mirror"

    def local(values: Floats) -> Floats:
        if rules.window == "uniform 7":
            return np.asarray(ndimage.uniform_filter(values, 2 * radius + 1, mode=mode))
        return np.asarray(ndimage.gaussian_filter(values, 1.5, mode=mode, radius=radius))

    one, other = np.ascontiguousarray(one), np.ascontiguousarray(other)
    mean_one, mean_other = local(one), local(other)
    product, squares = mean_one * mean_other, mean_one**2 + mean_other**2
    unbiased = 49 / 48 if rules.window == "uniform 7" else 1
    covariance, variances = local(one * other) - product, local(one**2 + other**2) - squares
    above = (2 * product + _C1) * (2 * unbiased * covariance + _C2)
    return above / ((squares + _C1) * (unbiased * variances + _C2))


def _is_one_image(given: Any) -> bool:
    return is_one_map(given) or (getattr(given, "ndim", 0) == 3 and given.shape[2] == 3)


def _is_stack(given: Any) -> bool:
    """Say whether an array is grey images or channels, one behind the other."""
    return getattr(given, "ndim", 0) == 3 and not _is_one_image(given)


def _psnr(error: float) -> float:
    return float(10 * np.log10(WHITE**2 / error)) if error else np.inf
