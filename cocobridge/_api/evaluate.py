"""`cocobridge.evaluate`."""

from dataclasses import replace
from typing import Any

from cocobridge._benchmarks.frameworks import as_framework, caveats
from cocobridge._benchmarks.presets import parse_name, preset
from cocobridge._checks.coverage import check_cap
from cocobridge._checks.values import check_threshold
from cocobridge._detection.loading import Inputs, announce, load
from cocobridge._detection.result import Backend, Result, build_result, comparable_by
from cocobridge._engine.curves import Curves
from cocobridge._engine.operating_point import ScoreThreshold, count_by_class, operating_point, thresholds_by_label
from cocobridge._engine.summary import CurveSource
from cocobridge._engine.verdicts import judge
from cocobridge._model.errors import OptionError
from cocobridge._model.options import InputOptions, IouType
from cocobridge._model.version import __version__

BACKENDS = ("native", "faster-coco-eval", "pycocotools")


def evaluate(
    ground_truth: Any,
    predictions: Any,
    *,
    iou_type: IouType = "bbox",
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: int | None = None,
    rules: str = "coco",
    backend: str = "native",
    **options: Any,
) -> Result:
    """Score predictions against ground truth: AP and AR, and precision, recall and F1 at a fixed threshold.

    Args:
        ground_truth: A path in any supported format, a COCO dict, or a `COCO` object.
        predictions: A path in any supported format, or a framework's live output.
        iou_type: What is compared: "bbox", "segm" or "keypoints".
        score_threshold: The lowest score that counts at the operating point, or one per class name.
        iou_threshold: The lowest overlap that matches at the operating point. It does not affect AP.
        max_dets: The cap per image and class for AP and AR, in place of that of the rules (COCO's is 100).
        rules: Whose way of computing AP to follow, such as "mmdet" or "ultralytics@8.4.36".
        backend: What computes AP and AR: "native", "faster-coco-eval" or "pycocotools".
        **options: How to read the input: the command line's input flags, such as `box_format="xyxy"`.

    Raises:
        InputError: The input cannot be scored. Input that only looks wrong gives an `InputWarning`.
    """
    how = InputOptions(iou_type=iou_type, **options)
    preset(rules, iou_type, max_dets)  # A misspelt name is refused before any file is read.
    inputs = load(ground_truth, predictions, how, iou_threshold=iou_threshold)
    result = score(inputs, score_threshold, iou_threshold, max_dets=max_dets, rules=rules, backend=backend)
    announce(result.warnings)
    return result


def score(
    inputs: Inputs,
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
    *,
    max_dets: int | None = None,
    rules: str = "coco",
    backend: str = "native",
) -> Result:
    """Score input that is already read."""
    matcher = inputs.matcher
    gt = matcher.gt
    standard = parse_name(rules)[0] == "coco"
    if backend not in BACKENDS:
        raise OptionError(f"backend is {backend!r}; choose from {', '.join(BACKENDS)}.")
    if backend != "native" and not standard:
        raise OptionError(f"{backend} knows COCO's rules alone. Use --backend native with --rules {rules}.")
    chosen = preset(rules, matcher.iou_type, max_dets)
    thresholds = thresholds_by_label(score_threshold, gt.classes)
    by_class = count_by_class(gt, matcher.detections, judge(matcher, iou_threshold), thresholds)
    curves: CurveSource
    if backend == "native":
        curves, used = Curves(matcher.match(chosen)), Backend("native", __version__)
    else:
        from cocobridge._compat.backends import score_with

        curves, used = score_with(backend, matcher, chosen)
    fixed = operating_point(by_class, score_threshold, iou_threshold)
    result = build_result(curves, chosen, matcher.iou_type, gt.classes, by_class, fixed, used)
    doubts = (*check_cap(matcher, chosen.max_dets), *check_threshold(matcher.detections, thresholds))
    found = (*inputs.warnings, *doubts, *caveats(rules, matcher.iou_type))
    headline = {"headline_max_dets": chosen.headline_max_dets} if chosen.headline_max_dets else {}
    extras = {"input": inputs.description, **headline, **comparable_by(chosen, matcher.iou_type, matcher.sigmas, gt)}
    result = replace(result, rules=rules, warnings=found, _extras=extras)
    return as_framework(result, curves) if isinstance(curves, Curves) and not standard else result
