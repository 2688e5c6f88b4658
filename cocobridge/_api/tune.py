"""`cocobridge.tune`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._detection.loading import Inputs, announce, load
from cocobridge._detection.result import describe_point
from cocobridge._detection.tuning.checks import (
    at_lowest_score,
    check_reachable,
    classes_not_tuned,
    classes_short_of,
    shared_images,
)
from cocobridge._detection.tuning.goal import Goal, bin_edges, score_bins
from cocobridge._engine.operating_point import Counts, OperatingPoint, operating_point, thresholds_by_label
from cocobridge._engine.sweep import Sweep, rate_columns, sweep, sweep_by_class
from cocobridge._engine.verdicts import judge
from cocobridge._model.advice import either
from cocobridge._model.columns import Classes, GroundTruth
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.options import InputOptions, IouType
from cocobridge._model.tables import Table, Tabular, frame, pick, stack

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tuning(Tabular):
    """A score threshold and its evidence. Values are fractions from 0 to 1, and NaN in a DataFrame where undefined."""

    score_threshold: float | dict[str, float]
    """As every function takes it: one number, or one per class name with "*" for the rest."""
    score_threshold_origin: str
    """In words: by what rule and on what data it was chosen."""
    validation: OperatingPoint
    test: OperatingPoint | None
    """The set given as `apply`, at the same threshold."""
    _classes: Classes
    _sweep: Sweep
    _class_sweeps: list[Sweep]

    @property
    def sweep(self) -> "pd.DataFrame":
        """A row per distinct score, highest first: the micro counts and rates with that score as the threshold."""
        return frame(self._sweep.table())

    @property
    def class_sweep(self) -> "pd.DataFrame":
        """The same for each class, over its own scores."""
        return frame(_by_class(self._classes, [each.table() for each in self._class_sweeps]))

    @property
    def per_class(self) -> "pd.DataFrame":
        """A row per class: its threshold, its counts and rates there, and the same on the test set as `test_*`."""
        return frame(self._tables["per_class"])

    @property
    def score_bins(self) -> "pd.DataFrame":
        """TP and FP in ten score bins, highest first, with the recall and precision down to each."""
        return frame(self._tables["score_bins"])

    @property
    def class_score_bins(self) -> "pd.DataFrame":
        """The same for each class."""
        return frame(self._tables["class_score_bins"])

    def __repr__(self) -> str:
        test = f"; test {describe_point(self.test)}" if self.test else ""
        return f"<Tuning: validation {describe_point(self.validation)}{test}>"


def tune(
    ground_truth: Any,
    predictions: Any,
    *,
    iou_type: IouType = "bbox",
    iou_threshold: float = 0.5,
    min_precision: float | None = None,
    min_recall: float | None = None,
    per_class: bool = False,
    apply: tuple[Any, Any] | None = None,
    apply_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Tuning:
    """Choose the score threshold with the best F1 on a validation set. Of equally good ones, the highest wins.

    Args:
        ground_truth, predictions, iou_type, iou_threshold, **options: The validation set, as `evaluate` takes it.
        min_precision, min_recall: Choose only among the thresholds that reach these.
        per_class: Choose a threshold for each class by its own F1, and not one for all by micro F1.
        apply: The ground truth and predictions of a test set, to be scored at the chosen threshold.
        apply_options: Input options that differ for the test set, such as `{"split": "test"}`.

    Raises:
        InputError: The input cannot be scored, nothing in it matches, or no threshold reaches the minimums.
    """
    goal = Goal(min_precision, min_recall)
    if apply is not None and not (isinstance(apply, tuple | list) and len(apply) == 2):
        raise OptionError("apply must be a pair: the test set's ground truth and its predictions.")
    if apply_options and apply is None:
        raise OptionError("Options are given for a test set, but no test set. Give one with --apply.")
    reading = InputOptions(iou_type=iou_type, **options)
    validation = load(ground_truth, predictions, reading, iou_threshold=iou_threshold)
    try:
        test = apply and load(apply[0], apply[1], replace(reading, **apply_options or {}), iou_threshold=iou_threshold)
    except InputError as error:
        how = either(flags="--set test:OPTION=VALUE", keywords="apply_options")
        shared = f"(It gets the validation set's options; to change one: {how}.)"
        raise error._within("Test set", shared if error.fix else "") from error
    result = choose_threshold(validation, iou_threshold, goal, per_class=per_class, test=test)
    announce(result.warnings)
    return result


def choose_threshold(
    validation: Inputs, iou_threshold: float, goal: Goal, *, per_class: bool = False, test: Inputs | None = None
) -> Tuning:
    """Tune on input that is already read."""
    matcher = validation.matcher
    gt, verdicts = matcher.gt, judge(matcher, iou_threshold)
    pooled, sweeps = sweep(matcher, verdicts), sweep_by_class(matcher, verdicts)
    check_reachable(validation, iou_threshold, goal, sweeps if per_class else [pooled])
    common = goal.threshold(pooled)
    threshold = _class_thresholds(gt, sweeps, goal) | {"*": common} if per_class else common
    thresholds = thresholds_by_label(threshold, gt.classes)
    counts = [each.at(value) for each, value in zip(sweeps, thresholds, strict=True)]
    point = operating_point(counts, threshold, iou_threshold)
    warnings = [
        *validation.warnings,
        *(classes_short_of(goal, gt.classes, sweeps) if per_class else ()),
        *at_lowest_score(matcher.detections.source, pooled, float(thresholds.min())),
    ]
    origin = (
        f"{goal}{' per class' * per_class} at IoU >= {iou_threshold:g} of {matcher.detections.source} "
        f"on {gt.source} ({len(gt.images):,} images)"
    )
    table = {"id": pick(gt.classes.ids), "name": pick(gt.classes.names), "score_threshold": thresholds}
    table |= _count_columns(counts)

    test_point = None
    if test is not None:
        test_point, by_name = _apply(threshold, test, iou_threshold)
        none = Counts.from_counts(0, 0, 0)
        columns = _count_columns([by_name.get(name, none) for name in gt.classes.names])
        table |= {f"test_{name}": column for name, column in columns.items()}
        warnings += [each._within("Test set") for each in test.warnings]
        warnings += shared_images(gt, test.matcher.gt)
        warnings += classes_not_tuned(gt, test.matcher.gt) if per_class else ()

    edges = bin_edges(pooled.score)
    return Tuning(
        score_threshold=threshold,
        score_threshold_origin=origin,
        validation=point,
        test=test_point,
        warnings=tuple(warnings),
        _classes=gt.classes,
        _sweep=pooled,
        _class_sweeps=sweeps,
        _values={
            "input": [each.description for each in (validation, test) if each],
            "iou_type": matcher.iou_type,
            "iou_threshold": point.iou_threshold,
            **asdict(goal),
            "score_threshold": point.score_threshold,
            "score_threshold_origin": origin,
            "validation": _summary(point, validation),
            "test": test and test_point and _summary(test_point, test),
        },
        _tables={
            "per_class": table,
            "score_bins": score_bins(pooled, edges),
            "class_score_bins": _by_class(gt.classes, [score_bins(each, edges) for each in sweeps]),
        },
    )


def _class_thresholds(gt: GroundTruth, sweeps: list[Sweep], goal: Goal) -> dict[str, float]:
    """A class without a true positive offers nothing to choose by, and is left to "*"."""
    name, count = Counter((*gt.classes.names, "*")).most_common(1)[0]
    if count > 1:
        raise InputError(f"{gt.source}: the class name {name!r} is ambiguous in thresholds per class. Rename it.")
    return {name: goal.threshold(each) for name, each in zip(gt.classes.names, sweeps, strict=True) if each.tp.any()}


def _apply(
    threshold: float | dict[str, float], test: Inputs, iou_threshold: float
) -> tuple[OperatingPoint, dict[str, Counts]]:
    """Classes go by name, since each split may number them its own way or lack some."""
    classes = test.matcher.gt.classes
    if isinstance(threshold, dict):
        threshold = {name: value for name, value in threshold.items() if name in (*classes.names, "*")}
    sweeps = sweep_by_class(test.matcher, judge(test.matcher, iou_threshold))
    counts = [each.at(value) for each, value in zip(sweeps, thresholds_by_label(threshold, classes), strict=True)]
    return operating_point(counts, threshold, iou_threshold), dict(zip(classes.names, counts, strict=True))


def _summary(point: OperatingPoint, inputs: Inputs) -> dict[str, Any]:
    gt, detections = inputs.matcher.gt, inputs.matcher.detections
    sources = {"ground_truth": gt.source, "predictions": detections.source, "images": len(gt.images)}
    return sources | asdict(point.micro) | {"macro": asdict(point.macro)}


def _count_columns(counts: list[Counts]) -> Table:
    tp, fp, objects = np.array([(each.tp, each.fp, each.objects) for each in counts]).T
    return {"objects": objects, **rate_columns(tp, fp, objects)}


def _by_class(classes: Classes, tables: list[Table]) -> Table:
    label = np.repeat(np.arange(len(classes)), [len(table["tp"]) for table in tables])
    return {"id": pick(classes.ids, label), "name": pick(classes.names, label), **stack(tables)}
