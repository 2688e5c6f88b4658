"""The result of `tune`."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints
from cocobridge._core.columns import Classes, GroundTruth
from cocobridge._core.counts import Counts, OperatingPoint, describe_point
from cocobridge._core.errors import InputError, counted
from cocobridge._core.tables import Table, Tabular, frame, pick, stack
from cocobridge._engine.sweep import Sweep, rate_columns
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.tuning.checks import (
    at_lowest_score,
    check_reachable,
    classes_not_tuned,
    classes_short_of,
    shared_images,
)
from cocobridge._tasks.detection.tuning.goal import Goal, bin_edges, score_bins
from cocobridge._tasks.detection.tuning.lrp import optimal_lrp

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tuning(Tabular):
    """A chosen score threshold and the metrics behind it. Rates are fractions from 0 to 1, or NaN where undefined."""

    score_threshold: float | dict[str, float]
    """The threshold, in the form that every function accepts: one number, or one per class name with "*" for the rest.
    """
    score_threshold_origin: str
    """A description of how the threshold was chosen, and on which data."""
    validation: OperatingPoint
    """The metrics of the validation set at the threshold."""
    test: OperatingPoint | None
    """The metrics of the test set that was given as `apply`, at the same threshold."""
    metrics: dict[str, float | None] | None = None
    """With `lrp`, the optimal LRP error, its three components, and its value for each object size."""
    _classes: Classes
    _sweep: Sweep
    _class_sweeps: list[Sweep]

    _SHOWN: ClassVar = ("per_class",)

    @property
    def counting(self) -> dict[str, dict[str, float | None]]:
        """The `MAE`, `RMSE` and `bias` of the counts at the threshold, for "validation" and any "test" set."""
        return {name: dict(self._values[name]["counting"]) for name in ("validation", "test") if self._values[name]}

    @property
    def sweep(self) -> "pd.DataFrame":
        """One row per distinct score, highest first, with the micro counts and rates at that score as the threshold."""
        return frame(self._sweep.table())

    @property
    def class_sweep(self) -> "pd.DataFrame":
        """The `sweep` of each class, over the scores of that class."""
        return frame(_by_class(self._classes, [each.table() for each in self._class_sweeps]))

    @property
    def per_class(self) -> "pd.DataFrame":
        """One row per class, with its threshold, counts and rates. Those of the test set are called `test_*`."""
        return frame(self._tables["per_class"])

    @property
    def score_bins(self) -> "pd.DataFrame":
        """The TP and FP in ten score bins, highest first, with the cumulative recall and precision down to each bin."""
        return frame(self._tables["score_bins"])

    @property
    def class_score_bins(self) -> "pd.DataFrame":
        """The `score_bins` of each class."""
        return frame(self._tables["class_score_bins"])

    def __repr__(self) -> str:
        test = f"; test {describe_point(self.test)}" if self.test else ""
        return f"<Tuning: validation {describe_point(self.validation)}{test}>"


def choose_threshold(validation: Evaluation, goal: Goal, *, per_class: bool, test: Evaluation | None) -> Tuning:
    gt, source, iou_threshold = validation.gt, validation.predictions.source, validation.scoring.iou_threshold
    per_class = per_class or goal.lrp
    metrics, lrp = optimal_lrp(validation) if goal.lrp else (None, {})
    pooled, *sweeps = (
        _with_mae(validation) if goal.objective == "count" else (validation.sweep, *validation.class_sweeps)
    )
    check_reachable(validation, goal, sweeps if per_class else [pooled])
    common = goal.threshold(pooled)
    threshold = _class_thresholds(gt, sweeps, goal, lrp.get("oLRP_threshold")) | {"*": common} if per_class else common
    tuned = _at(validation, threshold)
    thresholds, counts, point = tuned.thresholds, tuned.counts, tuned.fixed
    findings = [
        *validation.input_findings,
        *(classes_short_of(goal, gt.classes, sweeps) if per_class else ()),
        *at_lowest_score(source, pooled, float(thresholds.min())),
    ]
    origin = (
        f"{goal}{' per class' if per_class else ''} at IoU >= {iou_threshold:g}, using {source} on {gt.source} "
        f"({counted(len(gt.images), 'image')})"
    )
    table = {"id": pick(gt.classes.ids), "name": pick(gt.classes.names), "score_threshold": thresholds}
    table |= _count_columns(counts) | tuned.image_counts.errors().per_class | lrp

    test_point = None
    if test is not None:
        test = _at(test, threshold)
        test_point, by_name = test.fixed, dict(zip(test.gt.classes.names, test.counts, strict=True))
        none = Counts.from_counts(0, 0, 0)
        of_parent = [none] if gt.classes.has_parent else []  # It has no objects, but may share a class's name.
        columns = _count_columns([*of_parent, *(by_name.get(name, none) for name in gt.classes.own_names)])
        table |= {f"test_{name}": column for name, column in columns.items()}
        findings += [each.within("Test set") for each in test.input_findings]
        findings += shared_images(gt, test.gt, "The threshold was chosen")
        if per_class:
            findings += classes_not_tuned(gt, test.gt)

    edges = bin_edges(pooled.score)
    return Tuning(
        score_threshold=threshold,
        score_threshold_origin=origin,
        validation=point,
        test=test_point,
        metrics=metrics,
        _findings=tuple(findings),
        _classes=gt.classes,
        _sweep=pooled,
        _class_sweeps=sweeps,
        _values={
            "input": [each.description for each in (validation, test) if each],
            "iou_type": validation.geometry.name,
            "rules": validation.benchmark.label,
            "iou_threshold": point.iou_threshold,
            **validation.scoring.choices.values,
            **asdict(goal),
            **({"metrics": metrics} if metrics else {}),
            "score_threshold": point.score_threshold,
            "score_threshold_origin": origin,
            "validation": _summary(tuned),
            "test": test and _summary(test),
        },
        _tables={
            "per_class": table,
            "score_bins": score_bins(pooled, edges),
            "class_score_bins": _by_class(gt.classes, [score_bins(each, edges) for each in sweeps]),
        },
    )


def _with_mae(run: Evaluation) -> list[Sweep]:
    """Return the sweep of all classes together, and then each class's."""
    gt, found, verdicts, ranking = run.gt, run.predictions, run.verdicts, run.matcher.ranking
    counted_rows = verdicts.true | verdicts.false

    def with_mae(sweep: Sweep, rows: Ints, objects: Bools) -> Sweep:
        rows, objects = rows[counted_rows[rows]], objects & verdicts.countable
        return sweep.with_mae(
            found.score[rows], found.image[rows], np.bincount(gt.image[objects], None, len(gt.images))
        )

    by_class = enumerate(zip(run.class_sweeps, np.split(ranking.rows, ranking.class_starts[1:-1]), strict=True))
    pooled = with_mae(run.sweep, ranking.rows, verdicts.countable)
    return [pooled, *(with_mae(sweep, rows, gt.label == label) for label, (sweep, rows) in by_class)]


def _class_thresholds(gt: GroundTruth, sweeps: list[Sweep], goal: Goal, by_lrp: Floats | None) -> dict[str, float]:
    """Choose the threshold of each class. A class without a true positive is left out, and so falls under "*"."""
    name, count = Counter((*gt.classes.own_names, "*")).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{gt.source}: the class name {name!r} is ambiguous, so it cannot have its own threshold. Rename that "
            "class."
        )
    if by_lrp is not None:
        return {name: at for name, at in zip(gt.classes.names, by_lrp.tolist(), strict=True) if not np.isnan(at)}
    return {name: goal.threshold(each) for name, each in zip(gt.classes.names, sweeps, strict=True) if each.tp.any()}


def _at(run: Evaluation, threshold: float | dict[str, float]) -> Evaluation:
    """Classes go by name, since each split may number them its own way or lack some."""
    if isinstance(threshold, dict):
        threshold = {name: value for name, value in threshold.items() if name in (*run.gt.classes.names, "*")}
    return replace(run, scoring=replace(run.scoring, score_threshold=threshold))


def _summary(run: Evaluation) -> dict[str, Any]:
    sources = {"ground_truth": run.gt.source, "predictions": run.predictions.source, "images": len(run.gt.images)}
    groups = {"macro": asdict(run.fixed.macro), "counting": run.image_counts.errors().overall}
    return sources | asdict(run.fixed.micro) | groups


def _count_columns(counts: list[Counts]) -> Table:
    tp, fp, objects = np.array([(each.tp, each.fp, each.objects) for each in counts]).T
    return {"objects": objects, **rate_columns(tp, fp, objects)}


def _by_class(classes: Classes, tables: list[Table]) -> Table:
    label = np.repeat(np.arange(len(classes)), [len(table["tp"]) for table in tables])
    return {"id": pick(classes.ids, label), "name": pick(classes.names, label), **stack(tables)}
