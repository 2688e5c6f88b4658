"""`cocobridge.errors`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._benchmarks.presets import preset
from cocobridge._checks.coverage import check_cap
from cocobridge._checks.values import check_threshold
from cocobridge._detection.errors.confusion import Confusion, confusion
from cocobridge._detection.errors.error_types import TYPES, error_types
from cocobridge._detection.errors.per_image import per_image
from cocobridge._detection.loading import Inputs, announce, load
from cocobridge._detection.result import defined, describe_point
from cocobridge._engine.operating_point import (
    OperatingPoint,
    ScoreThreshold,
    count_by_class,
    operating_point,
    thresholds_by_label,
)
from cocobridge._engine.verdicts import judge
from cocobridge._model.options import InputOptions, IouType
from cocobridge._model.tables import Tabular, frame, pick

if TYPE_CHECKING:
    import pandas as pd

BACKGROUND = "(background)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Errors(Tabular):
    """Where one run's errors are. Values are fractions from 0 to 1, and NaN in a DataFrame where undefined."""

    fixed: OperatingPoint
    """The operating point, which the counts of every table add up to."""
    _confusion: Confusion

    @property
    def types(self) -> "pd.DataFrame":
        """A row per type of error: its `count` at the operating point, `count_at_any_score`, and `AP_cost`."""
        return frame(self._tables["types"])

    @property
    def per_class(self) -> "pd.DataFrame":
        """A row per class, with the count of each type of error at the operating point."""
        return frame(self._tables["per_class"])

    @property
    def per_image(self) -> "pd.DataFrame":
        """A row per image: its counts and rates at the operating point, and its own AP and AP50."""
        return frame(self._tables["per_image"])

    @property
    def confusion(self) -> "pd.DataFrame":
        """Actual classes down and predicted classes across, with the background last."""
        import pandas as pd

        names = [*self._confusion.classes.names, BACKGROUND]
        return pd.DataFrame(self._confusion.matrix, pd.Index(names, name="actual"), pd.Index(names, name="predicted"))

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {count}" for name, count in zip(TYPES, self._tables["types"]["count"], strict=True))
        return f"<Errors: {counts}; {describe_point(self.fixed)}>"


def errors(
    ground_truth: Any,
    predictions: Any,
    *,
    iou_type: IouType = "bbox",
    score_threshold: ScoreThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: int | None = None,
    **options: Any,
) -> Errors:
    """Show where the errors are: by type, with the AP that each costs; between classes; and by image.

    The arguments are those of `evaluate`. The types and their costs are taken at `iou_threshold`.
    """
    inputs = load(ground_truth, predictions, InputOptions(iou_type=iou_type, **options), iou_threshold=iou_threshold)
    result = find_errors(inputs, score_threshold, iou_threshold, max_dets=max_dets)
    announce(result.warnings)
    return result


def find_errors(
    inputs: Inputs, score_threshold: ScoreThreshold = 0.5, iou_threshold: float = 0.5, *, max_dets: int | None = None
) -> Errors:
    """Analyse input that is already read."""
    matcher = inputs.matcher
    gt, detections, rules = matcher.gt, matcher.detections, preset("coco", matcher.iou_type, max_dets)
    thresholds = thresholds_by_label(score_threshold, gt.classes)
    kept = detections.reaching(thresholds)
    verdicts = judge(matcher, iou_threshold)
    by_class = count_by_class(gt, detections, verdicts, thresholds)
    fixed = operating_point(by_class, score_threshold, iou_threshold)
    cells = confusion(matcher, verdicts, kept, iou_threshold)
    typed = error_types(matcher, verdicts, iou_threshold)
    counts, (ap, costs) = typed.count(kept), typed.costs(rules)
    return Errors(
        fixed=fixed,
        warnings=(*inputs.warnings, *check_cap(matcher, rules.max_dets), *check_threshold(detections, thresholds)),
        _confusion=cells,
        _values={
            "input": inputs.description,
            "iou_type": matcher.iou_type,
            "max_dets": rules.max_dets,
            "fixed": fixed.to_dict(),
            "AP_at_iou_threshold": defined(ap),
        },
        _tables={
            "types": {
                "type": pick(TYPES),
                "count": counts.sum(axis=1),
                "count_at_any_score": typed.count(typed.within_cap(rules.max_dets)).sum(axis=1),
                "AP_cost": costs,
            },
            "per_class": {
                "id": pick(gt.classes.ids),
                "name": pick(gt.classes.names),
                **{key: np.array([getattr(each, key) for each in by_class]) for key in ("objects", "tp", "fp", "fn")},
                **dict(zip(TYPES, counts, strict=True)),
            },
            "confusion": cells.table(),
            "per_image": per_image(matcher, verdicts, kept, rules),
        },
    )
