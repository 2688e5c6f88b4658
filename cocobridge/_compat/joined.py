"""The operating point of an evaluation that was run batch by batch, and whose `evalImgs` were then joined.

The records are all that is left of the earlier batches, and of those that other processes ran.
"""

from collections.abc import Sequence
from typing import Any

from cocobridge._compat.arrays import rules_of
from cocobridge._compat.records import count_records, of_all_sizes
from cocobridge._engine.operating_point import Counts
from cocobridge._model.arrays import Floats
from cocobridge._model.errors import OptionError
from cocobridge._model.findings import Finding


def count_joined(
    records: Sequence[Any], params: Any, thresholds: Floats, iou_threshold: float
) -> tuple[list[Counts], list[Finding]]:
    images, cap = len(params.imgIds), params.maxDets[-1]
    if len(records) != len(thresholds) * len(params.areaRng) * images:
        raise RuntimeError("The joined evalImgs do not hold each image of params.imgIds once. Leave out the repeats.")
    if (row := rules_of(params).index_of(iou_threshold)) is None:
        listed = ", ".join(f"{each:g}" for each in params.iouThrs)
        raise OptionError(
            f"Joined evalImgs hold matches at IoU {listed} alone, not at {iou_threshold:g}. Choose one of those, or "
            "give the batches to cocobridge.Evaluator."
        )
    by_label, found = of_all_sizes(records, len(thresholds), images), []
    if any(
        len(record["dtScores"]) >= cap and min(record["dtScores"], default=threshold) >= threshold
        for of_class, threshold in zip(by_label, thresholds, strict=True)
        for record in of_class
    ):
        message = (
            f"Joined evalImgs keep {cap} detections per image and class, and in some image all of those reach the "
            "score threshold. Any further ones are missing from the counts. Raise params.maxDets to count them."
        )
        found.append(Finding("counts-capped", message))
    return count_records(by_label, thresholds, row), found
