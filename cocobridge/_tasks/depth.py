"""Depth: errors over each image's valid pixels, then their mean over the images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.declaration import ABOVE_ZERO, ZERO_OR_MORE, option
from cocobridge._core.errors import OptionError, counted
from cocobridge._core.metric import error_metrics, fractions
from cocobridge._core.options import CommonOptions
from cocobridge._io.samples.data_yaml import DataYaml
from cocobridge._io.samples.depth_maps import DepthFile, depth_files, read_depth, region, resized
from cocobridge._io.samples.maps import check_finite, is_one_map, list_maps, size_of
from cocobridge._io.samples.pairing import Dataset, Pair
from cocobridge._tasks.common.base import SampleTask
from cocobridge._tasks.common.scorer import Totals
from cocobridge._tasks.common.sketches import Sketch
from cocobridge._tasks.common.state import ImageFinding, SampleResult, Tally, digest
from cocobridge._tasks.depth_checks import check_depths, check_spikes, sketch_of, turned

METRICS = ("abs_rel", "rmse", "delta1", "delta2", "delta3", "sq_rel", "rmse_log", "log10", "silog")

_TINY = 1e-6


@dataclass(frozen=True, kw_only=True)
class DepthOptions(CommonOptions):
    depth_scale: float | None = option(
        "divide integer depth maps by this: 1000 for NYU, 256 for KITTI",
        "truth",
        within=ABOVE_ZERO,
        type=float,
        metavar="X",
    )
    inverse: bool | None = option("the predictions are inverse depth", "model")
    align: Literal["none", "median", "scale-shift"] | None = option(
        "align each prediction to its ground truth before scoring (default: none)",
        "model",
        choices=Literal["none", "median", "scale-shift"],
    )
    min_depth: float | None = option(
        "score only pixels whose true depth is above this (default: 0.001)",
        "scoring",
        within=ZERO_OR_MORE,
        type=float,
        metavar="X",
    )
    max_depth: float | None = option(
        "score only pixels whose true depth is below this", "scoring", within=ABOVE_ZERO, type=float, metavar="X"
    )
    crop: Literal["nyu", "garg"] | None = option(
        "score only the standard evaluation crop of NYU or of KITTI (garg)", "scoring", choices=Literal["nyu", "garg"]
    )


@dataclass(frozen=True)
class DepthRules:
    min_depth: float = 0.001
    max_depth: float | None = None
    crop: Literal["nyu", "garg"] | None = None
    align: Literal["none", "median", "scale-shift"] = "none"
    fit: Literal["any slope", "positive slope"] = "any slope"
    clip: Literal["to the range", "to 0.001..80", "none"] = "to the range"
    not_finite: Literal["refused", "dropped"] = "refused"
    silog_variance: float = 1.0


class Maps(NamedTuple):
    truth: Floats
    valid: Bools
    depth: Floats | None
    """The prediction at the valid pixels. None if they are too few."""
    notes: list[ImageFinding]


class Depth(SampleTask[DepthRules]):
    name = "depth"
    title = "depth"
    Options = DepthOptions
    options: DepthOptions
    presets: ClassVar = {
        "marigold": DepthRules(),
        "mmseg": DepthRules(min_depth=0, clip="none", silog_variance=0.5),
        "monodepth2": DepthRules(min_depth=0, align="median", clip="to 0.001..80"),
        "libreyolo": DepthRules(
            min_depth=0, align="scale-shift", fit="positive slope", clip="none", not_finite="dropped"
        ),
    }
    causes: ClassVar = {
        "min_depth": "The smallest true depth that is scored",
        "align": "How each prediction is aligned to its ground truth",
        "fit": "Whether the alignment may swap near and far",
        "clip": "How predictions are clipped",
        "not_finite": "What happens to a prediction that is NaN or infinite",
        "silog_variance": "The weight of the mean log error that silog subtracts",
    }
    caveats: ClassVar = {
        "libreyolo": "LibreYOLO aligns every prediction to its ground truth, so these results do not measure "
        "metric depth accuracy. `libreyolo val` also resizes the ground truth to the model's input size, so what it "
        "prints may differ slightly."
    }
    maps_hold = "measurements"
    headline = per_unit_metric = "abs_rel"
    accepted: ClassVar = {"depth-scale-assumed": ("libreyolo",)}
    metrics = (*error_metrics(*METRICS[:2]), *fractions(*METRICS[2:5]), *error_metrics(*METRICS[5:], family="further"))

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.scale: float | None = self.options.depth_scale
        self.assumed_scale = 256.0 if self.preset == "libreyolo" else None
        self.inverse = bool(self.options.inverse)
        if self.rules.min_depth >= (self.rules.max_depth or np.inf):
            raise OptionError(
                f"No depth can be above {self.rules.min_depth} and below {self.rules.max_depth}. Change "
                f"{flag('min_depth')} or {flag('max_depth')}."
            )

    def read_truth(self, given: Any) -> Dataset:
        if (data := DataYaml.of(given, self.given)) is None:
            return depth_files(list_maps(given, "truth", single=is_one_map(given)), "_mask")
        self.scale = self.scale or data.number("depth_scale")
        side = data.beside(
            "images", data.texts("depths_dir", "depths", "depth"), data.texts("depth_stem_suffix", "", "_depth")
        )
        if "depths_dir" in data.keys or any("depths" in path.parts for path in side.items[:1]):
            self.assumed_scale = 256.0  # LibreYOLO's layout, and its default.
        return depth_files(side, data.texts("depth_mask_suffix", "_mask")[0])

    def maps(self, pair: Pair) -> Maps:
        """Read both, and bring the prediction to the truth's size, unit and range."""
        return self._read(pair)[0]

    def _read(self, pair: Pair) -> tuple[Maps, Sketch]:
        file: DepthFile = pair.truth
        of_truth, where = pair.where(file.depth, "truth"), pair.where(pair.prediction, "prediction")
        truth, whole = read_depth(file.depth, of_truth, self.scale or self.assumed_scale, file.mask)
        prediction, also_whole = read_depth(pair.prediction, where, self.scale or self.assumed_scale)
        notes = []
        if is_assumed := (whole or also_whole) and not self.scale:
            text = (
                f"{of_truth if whole else where} holds integers, and the number of units per metre is not stated. "
                f"LibreYOLO divides by 256. Pass {flag(depth_scale=256)} to do the same, or {flag(depth_scale=1000)} "
                "for millimetres."
            )
            notes.append(ImageFinding("depth-scale-assumed", text, {"depth_scale": ...}))
        if self.options.depth_scale is not None and not (whole or also_whole):
            text = (
                f"{of_truth} and its prediction are floats, and {flag('depth_scale')} divides only integers. If they "
                "are not in metres, divide them before saving."
            )
            notes.append(ImageFinding("depth-scale-unused", text, {"depth_scale": None}))
        rules = self.rules
        valid = (truth > rules.min_depth) & (truth < (rules.max_depth or np.inf)) & region(rules.crop, truth, of_truth)
        turn = turned(prediction, truth, valid, where)
        if prediction.shape != truth.shape:
            text = f"predictions resized bilinearly, as from {size_of(prediction)} to {size_of(truth)}"
            notes.append(ImageFinding("resized", text, kind="remark"))
            prediction = resized(prediction, truth.shape)
        fewest = 2 if rules.align == "scale-shift" else 1
        if rules.not_finite == "dropped" and (dropped := int(np.sum(valid & ~np.isfinite(prediction)))):
            text = f"{where} is NaN or infinite in {counted(dropped, 'valid pixel')}, which {self.preset} leaves out."
            notes.append(ImageFinding("not-finite", text))
            if valid.sum() - dropped >= fewest:  # Otherwise the model would gain by leaving out the whole image.
                valid &= np.isfinite(prediction)
        check_finite(prediction[valid], where)
        sketch = sketch_of(truth, prediction, valid, inverse=self.inverse, inspected=self.is_inspected(pair))
        if valid.sum() < fewest:
            return Maps(truth, valid, None, notes), sketch
        true, predicted = truth[valid], prediction[valid]
        scale = self.scale or self.assumed_scale or 1
        notes += check_spikes(true, predicted, (of_truth, where), scale, inverse=self.inverse)
        notes += turn or check_depths(
            prediction, truth, valid, None if is_assumed else rules.align, where, inverse=self.inverse
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            depth = aligned(predicted, true, rules.align, inverse=self.inverse, any_slope=rules.fit == "any slope")
        limits = {"to the range": (rules.min_depth, rules.max_depth), "to 0.001..80": (0.001, 80)}.get(rules.clip)
        clipped = depth.clip(*limits) if limits else depth
        if not np.array_equal(depth, clipped, equal_nan=True):
            notes.append(ImageFinding("clipped", f"predictions clipped {rules.clip}", kind="remark"))
        return Maps(truth, valid, clipped, notes), sketch

    def process(self, pair: Pair) -> SampleResult:
        (truth, valid, depth, notes), sketch = self._read(pair)
        hashed = digest(np.array(truth.shape, "<i8"), truth.astype("<f4"))
        if depth is None:
            text = (
                f"{pair.where(pair.truth.depth, 'truth')} has too few valid depths in the range, and is left out of "
                f"the means. Check {flag('depth_scale')}, {flag('min_depth')} and {flag('max_depth')}."
            )
            undefined = dict.fromkeys(METRICS, np.nan) | {"pixels": 0}
            return SampleResult(hashed, undefined, None, [ImageFinding("no-valid-depth", text)], sketch=sketch)
        true = truth[valid]
        values = depth_metrics(true, depth, self.rules.silog_variance)
        if not np.isfinite(list(values.values())).all():
            text = (
                f"{pair.where(pair.prediction, 'prediction')} has depths that are 0, negative or infinite, so some "
                f"metrics are undefined. The default rules clip such depths to {flag('min_depth')} and "
                f"{flag('max_depth')}."
            )
            if np.isnan(depth).any():
                text = (
                    f"{pair.where(pair.prediction, 'prediction')} is mostly 0, so it cannot be scaled by its median, "
                    f"and its metrics are undefined. For relative depth, pass {flag(align='scale-shift')}."
                )
            notes.append(ImageFinding("depth-unbounded", text))
        metrics = values | {"pixels": len(true)}
        beats_constant = metrics["rmse_log"] < 0.8 * np.log(true[::7]).std()
        return SampleResult(hashed, metrics, None, notes, evidence=beats_constant, sketch=sketch)

    def beats_chance(self, tally: Tally, images: Sequence[SampleResult]) -> bool:
        """The evidence of an image is whether its prediction beats the best constant depth."""
        return 2 * sum(bool(image.evidence) for image in images) > len(images)

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        weights = weights * (tally.per_image["pixels"] > 0)
        return Totals({key: tally.mean(key, weights) if weights.any() else np.nan for key in METRICS})


def depth_metrics(true: Floats, depth: Floats, silog_variance: float) -> dict[str, float]:
    """Score one image.

    Args:
        true: The true depths of its valid pixels, all above 0.
        depth: The predicted depths of the same pixels, in the same unit, aligned and clipped.
        silog_variance: The share of the mean log error that `silog` subtracts.

    Returns:
        Each of `METRICS`. Those that take a logarithm are not finite if a depth is 0 or less.
    """
    with np.errstate(all="ignore"):
        error, log_error, apart = depth - true, np.log(depth / true), np.maximum(depth / true, true / depth)
        values = {
            "abs_rel": np.mean(np.abs(error) / true),
            "rmse": np.sqrt(np.mean(error**2)),
            **{f"delta{power}": np.mean((apart < 1.25**power) & (depth > 0)) for power in (1, 2, 3)},
            "sq_rel": np.mean(error**2 / true),
            "rmse_log": np.sqrt(np.mean(log_error**2)),
            "log10": np.mean(np.abs(log_error)) / np.log(10),
            "silog": np.sqrt(log_error.var() + (1 - silog_variance) * log_error.mean() ** 2),
        }
    return {name: float(value) for name, value in values.items()}


def aligned(predicted: Floats, true: Floats, align: str, *, inverse: bool, any_slope: bool) -> Floats:
    """Return the aligned depths. Without `any_slope`, a fit whose slope is not positive becomes a median shift."""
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
