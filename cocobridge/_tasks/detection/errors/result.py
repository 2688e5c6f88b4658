"""The result of `errors`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cocobridge._core.counts import OperatingPoint, describe_point
from cocobridge._core.output import defined
from cocobridge._core.tables import Tabular, frame, pick
from cocobridge._engine.verdicts import judge
from cocobridge._tasks.detection.errors.confusion import Confusion, confusion
from cocobridge._tasks.detection.errors.error_types import TYPES, error_types
from cocobridge._tasks.detection.errors.per_image import per_image
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.slices.weakest import weakest_slices

if TYPE_CHECKING:
    import pandas as pd

BACKGROUND = "(background)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Errors(Tabular):
    """Where one run's errors are. Values are fractions from 0 to 1, and NaN in a DataFrame where undefined."""

    fixed: OperatingPoint
    """The operating point, which the counts of every table add up to."""
    _confusion: Confusion
    _evaluation: Evaluation

    _SHOWN: ClassVar = ("types",)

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
    def weakest_slices(self) -> "pd.DataFrame":
        """A row per slice that does clearly worse than the rest: its F1 or recall as `figure`, beside the `rest`."""
        return frame(self._tables["weakest_slices"])

    @property
    def detections(self) -> "pd.DataFrame":
        """A row per detection: `outcome` (tp, fp, ignored or below_threshold), `type`, `object` and `overlap`."""
        return frame(self._evaluation.detections)

    @property
    def objects(self) -> "pd.DataFrame":
        """A row per object: `outcome` (tp, fn or ignored), `type`, `detection`, its `score` and `overlap`."""
        return frame(self._evaluation.objects)

    @property
    def confusion(self) -> "pd.DataFrame":
        """Actual classes down and predicted classes across, with the background last."""
        import pandas as pd

        names = [*self._confusion.classes.names, BACKGROUND]
        return pd.DataFrame(self._confusion.matrix, pd.Index(names, name="actual"), pd.Index(names, name="predicted"))

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {count}" for name, count in zip(TYPES, self._tables["types"]["count"], strict=True))
        return f"<Errors: {counts}; {describe_point(self.fixed)}>"


def find_errors(run: Evaluation) -> Errors:
    """Types are counted as the operating point matches, and their costs taken as AP does."""
    gt, rules, iou_threshold = run.gt, run.rules, run.scoring.iou_threshold
    cells, typed = confusion(run), run.error_types
    alike = judge(run.matcher, iou_threshold, rules) is run.verdicts
    ap, costs = (typed if alike else error_types(run.matcher, iou_threshold, rules)).costs(rules)
    counts = typed.count(run.kept)
    return Errors(
        fixed=run.fixed,
        _findings=run.findings,
        _confusion=cells,
        _evaluation=run,
        _values={
            "input": run.description,
            "iou_type": run.geometry.name,
            "rules": run.benchmark.label,
            "max_dets": rules.max_dets,
            "fixed": run.fixed.to_dict(),
            "AP_at_iou_threshold": defined(ap),
        },
        _tables={
            "types": {
                "type": pick(TYPES),
                "count": counts.sum(axis=1),
                "count_at_any_score": typed.count(run.matcher.ranking.within(rules.cap)).sum(axis=1),
                "AP_cost": costs,
            },
            "per_class": {
                "id": pick(gt.classes.ids),
                "name": pick(gt.classes.names),
                **{key: np.array([getattr(each, key) for each in run.counts]) for key in ("objects", "tp", "fp", "fn")},
                **dict(zip(TYPES, counts, strict=True)),
            },
            "confusion": cells.table(),
            "per_image": per_image(run),
            "weakest_slices": weakest_slices(run),
        },
    )
