"""The operating point of an evaluation that was run batch by batch, and whose `evalImgs` were then joined.

The records are all that is left of the earlier batches, and of those that other processes ran. They end at the cap on
detections, while the operating point has no cap, so a record that reaches the cap carries the rest with it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats
from cocobridge._core.counts import ImageCounts
from cocobridge._core.errors import InputError, OptionError, counted
from cocobridge._tasks.detection.compat.arrays import NO_CAP, rules_of, shape_of
from cocobridge._tasks.detection.compat.records import CappedRecord, count_records, of_all_sizes


def count_joined(records: Sequence[Any], params: Any, thresholds: Floats, iou_threshold: float) -> ImageCounts:
    images, cap = len(params.imgIds), params.maxDets[-1]
    if len(records) != len(thresholds) * len(params.areaRng) * images:
        raise RuntimeError(
            "The joined evalImgs do not hold each image of params.imgIds exactly once. Leave out the repeated images."
        )
    if (row := rules_of(params).index_of(iou_threshold)) is None:
        listed = ", ".join(f"{each:g}" for each in params.iouThrs)
        raise OptionError(
            f"The joined evalImgs hold matches only at the IoU thresholds {listed}, not at {iou_threshold:g}. Choose "
            "one of those, or give the batches to cocobridge.Evaluator."
        )
    by_label = of_all_sizes(records, len(thresholds), images)
    cut = sum(
        _best_missing_score(record, cap) >= threshold
        for of_class, threshold in zip(by_label, thresholds, strict=True)
        for record in filter(None, of_class)
    )
    if cut:
        raise InputError(
            f"[counts-capped] The joined evalImgs keep only {cap} detections per image and class, and in "
            f"{counted(int(cut), 'record')} all of those reach the score threshold. Precision, recall and F1 would "
            "miss any further detections, so there is no result. AP and AR in `stats` are not affected. Append a "
            "limit to params.maxDets that is above the number of detections in any image, or give the batches to "
            "cocobridge.Evaluator.",
            code="counts-capped",
            fix={"maxDets": ...},
        )
    whole = [[getattr(record, "uncapped", None) or record for record in of_class] for of_class in by_label]
    return count_records(whole, images, thresholds, row)


def with_the_rest(evaluator: Any, record: Any, image: Any, category: Any, size: Any, cap: int) -> Any:
    """Return a record of pycocotools' loops as a `CappedRecord`, if it is of all sizes and reaches the cap."""
    if type(record) is not dict or len(record.get("dtScores", ())) < cap:
        return record
    # An override may be unable to do this. That must not cost the caller the AP, and `count_joined` notices it.
    with suppress(Exception):
        params, given = evaluator.params, evaluator.score_threshold
        if list(size) != list(params.areaRng[0]):
            return record
        groups = [evaluator._dts.get((image, key), ()) for key in ([category] if params.useCats else params.catIds)]
        left_out = sorted((each["score"] for group in groups for each in group), reverse=True)[cap:]
        best = float(left_out[0]) if left_out else -np.inf
        if best < (min(given.values()) if isinstance(given, Mapping) else given):
            return CappedRecord(record, best_missing_score=best)
        uncapped = _without_cap(evaluator, image, category, size)
        if np.array_equal(np.asarray(uncapped["dtMatches"])[:, :cap], record["dtMatches"]):
            return CappedRecord(record, uncapped=uncapped)
    return record


def _without_cap(evaluator: Any, image: Any, category: Any, size: Any) -> Any:
    params = evaluator.params
    caps, overlaps = params.maxDets, evaluator.ious
    compute = evaluator.computeOks if shape_of(params) == "keypoints" else evaluator.computeIoU
    try:
        params.maxDets = [NO_CAP]
        evaluator.ious = {(image, category): compute(image, category)}
        return evaluator.evaluateImg(image, category, size, NO_CAP)
    finally:
        params.maxDets, evaluator.ious = caps, overlaps


def _best_missing_score(record: Any, cap: int) -> float:
    """Return the highest score that a detection can have if the record does not account for it."""
    if isinstance(record, CappedRecord):
        return record.best_missing_score
    return min(record["dtScores"], default=np.inf) if len(record["dtScores"]) >= cap else -np.inf
