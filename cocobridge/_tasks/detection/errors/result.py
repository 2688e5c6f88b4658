"""The result of `errors`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from cocobridge._core.arrays import Floats, ratio
from cocobridge._core.columns import Classes
from cocobridge._core.counts import OperatingPoint, describe_point
from cocobridge._core.output import defined
from cocobridge._core.tables import Table, Tabular, frame, pick
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.ranking import group_of
from cocobridge._engine.regrouping import average_precision
from cocobridge._engine.rules import Rules
from cocobridge._engine.sweep import rate_columns
from cocobridge._engine.verdicts import judge
from cocobridge._tasks.detection.errors.confusion import Confusion, confusion
from cocobridge._tasks.detection.errors.error_types import TYPES, error_types
from cocobridge._tasks.detection.errors.weak_slices import counts_by_image, weakest_slices
from cocobridge._tasks.detection.evaluation import Evaluation

if TYPE_CHECKING:
    import pandas as pd

BACKGROUND = "(background)"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Errors(Tabular):
    """A breakdown of one run's errors. Rates are fractions from 0 to 1, and undefined values are NaN in a DataFrame."""

    fixed: OperatingPoint
    """The metrics at the operating point. The counts in every table add up to these."""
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
        """A row per slice that is clearly worse than the rest.

        `figure` is its F1 or recall, and `rest` is the rest's.
        """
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
        """The confusion matrix. Rows are actual classes, columns are predicted classes, and the background is last."""
        import pandas as pd

        names = [*self._confusion.classes.names, BACKGROUND]
        return pd.DataFrame(self._confusion.matrix, pd.Index(names, name="actual"), pd.Index(names, name="predicted"))

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {count}" for name, count in zip(TYPES, self._tables["types"]["count"], strict=True))
        return f"<Errors: {counts}; {describe_point(self.fixed)}>"


def find_errors(run: Evaluation) -> Errors:
    """Count the types with the operating point's matching, and compute their costs with AP's matching."""
    gt, rules, iou_threshold = run.gt, run.rules, run.scoring.iou_threshold
    cells, typed = confusion(run), run.error_types
    alike = judge(run.matcher, iou_threshold, rules) is run.verdicts
    shares = run.benchmark.class_shares(run.curves.matches)
    ap, costs = (typed if alike else error_types(run.matcher, iou_threshold, rules)).costs(rules, shares)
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
            **run.scoring.choices.values,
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


def per_image(run: Evaluation) -> Table:
    """Tabulate the images in order. Counts are at the operating point, and AP takes every score."""
    gt, (objects, tp, fp) = run.gt, counts_by_image(run)
    by_threshold, at_half = _ap_by_image(run.matcher, run.rules), run.rules.index_of(0.5)
    undefined = np.full(len(gt.images), np.nan)
    return {
        "image_id": pick(gt.images.ids),
        "file_name": pick(gt.images.file_names),
        "objects": objects,
        **rate_columns(tp, fp, objects),
        "AP": by_threshold.mean(axis=0) if run.benchmark.computes("AP") else undefined,
        "AP50": undefined if at_half is None else by_threshold[at_half],
    }


def _ap_by_image(matcher: Matcher, rules: Rules) -> Floats:
    """Return AP by IoU threshold and image: the mean over the classes that have objects in that image.

    Each class of each image is made a class of its own in a single image, so one pass draws all their curves.
    """
    gt, detections = matcher.gt, matcher.detections
    groups, label = np.unique(group_of(gt, gt), return_inverse=True)
    if not len(groups):
        return np.full((len(rules.iou_thresholds), len(gt.images)), np.nan)
    near, scope = np.isin(group_of(detections, gt), groups), matcher.scope(rules)
    detections, scope = (
        detections.take(near),
        scope._replace(dropped=scope.dropped[near], ignored_if_unmatched=scope.ignored_if_unmatched[near]),
    )
    apart = matcher.on(
        replace(
            gt, label=label, image=gt.image * 0, classes=Classes.unnamed(len(groups)), images=gt.images[label[:1] * 0]
        ),
        replace(detections, label=np.searchsorted(groups, group_of(detections, gt)), image=detections.image * 0),
    )
    curves = Curves(apart.match(replace(rules, size_ranges=rules.size_ranges[:1], selections=(scope.as_selection(),))))
    objects = np.tile(curves.objects[0], len(rules.iou_thresholds))
    ap = average_precision(curves.points(0, rules.max_dets), objects, rules).reshape(-1, len(groups))
    image = groups % len(gt.images)
    classes = np.bincount(image[curves.objects[0] > 0], minlength=len(gt.images))
    return ratio(np.array([np.bincount(image, row, minlength=len(gt.images)) for row in ap]), classes)
