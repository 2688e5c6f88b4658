"""`cocobridge.diff`."""

from collections.abc import Mapping
from typing import Any

from cocobridge._benchmarks.frameworks import caveats
from cocobridge._benchmarks.presets import parse_name, preset
from cocobridge._detection.diff.findings import Views
from cocobridge._detection.diff.reconcile import reconcile
from cocobridge._detection.diff.result import Diff, tabulate
from cocobridge._detection.diff.waterfall import Waterfall, waterfall
from cocobridge._detection.loading import Inputs, announce, load
from cocobridge._engine.operating_point import ScoreThreshold, operating_point
from cocobridge._engine.summary import Summary
from cocobridge._formats.io.source import Source
from cocobridge._model.errors import OptionError
from cocobridge._model.options import InputOptions, IouType, PathLike


def diff(
    ground_truth: Any,
    predictions: Any,
    *,
    against: str | None = None,
    reported: PathLike | Mapping[str, Any] | None = None,
    tolerance: float | None = None,
    iou_type: IouType = "bbox",
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: int | None = None,
    **options: Any,
) -> Diff:
    """Explain why a framework's AP differs from COCO's or, with no framework given, where AP and F1 disagree.

    Args:
        ground_truth: A path in any supported format, a COCO dict, or a `COCO` object.
        predictions: A path in any supported format, or a framework's live output.
        against: The framework, such as "mmdet" or "ultralytics@8.4.36". `reported` alone also tells it.
        reported: What the framework reported: its metrics file, log or printed table, or a dict.
        tolerance: How much of a reported figure may stay unexplained, from 0 to 1. By default, what rounding allows.
        iou_type: What is compared: "bbox", "segm" or "keypoints".
        score_threshold: For findings: the lowest score that counts at the operating point, or one per class name.
        iou_threshold: For findings: the lowest overlap that matches at the operating point.
        max_dets: The cap per image and class that the framework was run with; for findings, that of mAP.
        **options: How to read the input: the command line's input flags, such as `box_format="xyxy"`.

    Raises:
        InputError: The input cannot be scored, or `reported` cannot be read. One that does not fit sets `passed`.
    """
    how = InputOptions(iou_type=iou_type, **options)
    preset("coco" if against is None else against, iou_type, max_dets)  # Refuse bad options before reading any file.
    if tolerance is not None and reported is None:
        raise OptionError("--tolerance is for a reported figure: add --reported FILE.")
    if tolerance is not None and not 0 <= tolerance <= 1:
        raise OptionError(f"The tolerance is {tolerance}; give a fraction from 0 to 1, such as 0.001.")
    if (against or reported) is not None and (score_threshold, iou_threshold) != (0.5, 0.5):
        raise OptionError(
            "--score-threshold and --iou-threshold do not bear on a framework's figures. Leave them out, or leave out "
            "--against and --reported."
        )
    source = None if reported is None else Source(reported)
    inputs = load(ground_truth, predictions, how, iou_threshold=iou_threshold)
    if against is None and source is None:
        result = diff_operating_point(inputs, score_threshold, iou_threshold, max_dets=max_dets)
    else:
        result = diff_framework(inputs, against, source, tolerance=tolerance, max_dets=max_dets)
    announce(result.warnings)
    return result


def diff_framework(
    inputs: Inputs,
    against: str | None,
    reported: Source | None = None,
    *,
    tolerance: float | None = None,
    max_dets: int | None = None,
) -> Diff:
    """Give the waterfall for input that is already read."""
    matcher, found = inputs.matcher, None
    if reported is None:
        name = against or "coco"
        rules = preset(name, matcher.iou_type, max_dets)
    else:
        found = reconcile(matcher, reported, against, max_dets, tolerance)
        name, rules = found.chosen.name, found.chosen.rules
    return Diff(
        iou_type=matcher.iou_type,
        against=name,
        warnings=(*inputs.warnings, *caveats(name, matcher.iou_type), *(found.warnings if found else ())),
        _input=inputs.description,
        **tabulate(waterfall(matcher, parse_name(name)[0], rules), matcher.gt.classes, found),
    )


def diff_operating_point(
    inputs: Inputs, score_threshold: ScoreThreshold = 0.5, iou_threshold: float = 0.5, *, max_dets: int | None = None
) -> Diff:
    """Give the findings for input that is already read."""
    views = Views(inputs.matcher, score_threshold, iou_threshold, max_dets)
    return Diff(
        iou_type=inputs.matcher.iou_type,
        fixed=operating_point(views.counts, score_threshold, iou_threshold),
        findings=[finding.to_dict() for finding in views.findings()],
        warnings=inputs.warnings,
        _input=inputs.description,
        **tabulate(Waterfall(views.standard.figures, [], Summary({}, {})), inputs.matcher.gt.classes),
    )
