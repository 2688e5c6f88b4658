"""`cocobridge.drift` and `cocobridge.assert_same_predictions`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._commands.baseline import shown
from cocobridge._commands.gates import Requirement
from cocobridge._commands.inputs import task_for
from cocobridge._commands.several import RunOptions, options_by_run
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints, ratio
from cocobridge._core.drift import SIDES, Cause, Pairing
from cocobridge._core.errors import InputError, OptionError, counted
from cocobridge._core.findings import Finding, warn_and_return
from cocobridge._core.keywords import DriftKeywords, TaskName, Unpack
from cocobridge._core.metric import FRACTION, NOT_NEGATIVE, Metric, MetricSet, error_metrics
from cocobridge._core.parallel.workers import Executor, working
from cocobridge._core.tables import Table, Tabular, frame, pick, records
from cocobridge._runs.paths import sidecar_beside

if TYPE_CHECKING:
    import pandas as pd

_METRICS = MetricSet(
    declared=(
        Metric("pairs", True, NOT_NEGATIVE),
        *error_metrics("only_old", "only_new", "class_changed"),
        *(Metric(name, True, FRACTION) for name in ("min_iou", "mean_iou")),
        *error_metrics("max_score_change"),
    ),
    main=("pairs",),
)
_CHANGES = ("vanished", "appeared", "class", "moved", "score")
_NOTHING_COUNTS = f"No prediction reaches the score threshold, so nothing is compared. Lower {flag('score_threshold')}."
_ROWS_IN_JSON = 100
_ROWS_IN_A_FAILURE = 10
_OF_INFERENCE = ("imgsz", "input_size", "batch_padding", "conf", "nms_iou", "max_det", "slice", "overlap", "amp_dtype")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Drift(Tabular):
    """The differences between old and new predictions. An undefined metric is None, or NaN in a DataFrame."""

    task: str
    """The task whose predictions were compared, such as "detect"."""
    metrics: dict[str, float | None]
    """The metrics `pairs`, `only_old`, `only_new`, `class_changed`, `min_iou`, `mean_iou` and `max_score_change`."""
    findings: tuple[dict[str, str], ...]
    """The systematic changes, such as a shift of all boxes. Each has a `code` and a `message`."""
    _pairing: Pairing
    _changed: Ints
    """The rows of `_pairing` that `changes` lists, the worst first."""

    _SHOWN: ClassVar = ("_overview", "per_class")
    _metric_set: ClassVar = _METRICS

    @property
    def per_class(self) -> "pd.DataFrame":
        """The `metrics` of each class that has a counted prediction. A pair belongs to its old class."""
        return frame(self._tables["per_class"])

    @property
    def per_image(self) -> "pd.DataFrame":
        """The `metrics` of each image on which anything changed, with the worst first."""
        pairing, images = self._pairing, self._changed_images
        metrics = _metrics_by(pairing.image, len(pairing.images), pairing)
        return frame(_image_columns(pairing, images) | {name: each[images] for name, each in metrics.items()})

    @property
    def changes(self) -> "pd.DataFrame":
        """One row per `change` (vanished, appeared, class, moved or score), worst first, with both sides' values."""
        return frame(self._rows(self._changed))

    @property
    def passed(self) -> bool:
        """False if a metric fails `require`."""
        return bool(self._values.get("passed", True))

    @property
    def gates(self) -> list[dict[str, Any]]:
        """One entry for each metric that a gate checked, as in a `Result`."""
        return [dict(each) for each in self._values.get("gates", ())]

    @property
    def _changed_images(self) -> Ints:
        """The images on which anything changed, the worst first."""
        images = self._pairing.image[self._changed]
        return images[np.sort(np.unique(images, return_index=True)[1])]

    def _rows(self, rows: Ints) -> Table:
        pairing = self._pairing
        (old, new), scores, iou = pairing.labels[:, rows], pairing.scores[:, rows], pairing.iou[rows]
        has_moved = 1 - iou > np.nan_to_num(np.abs(scores[1] - scores[0]))
        return {
            "change": pick(_CHANGES, np.select([new < 0, old < 0, old != new, has_moved], range(4), 4)),
            **_image_columns(pairing, pairing.image[rows]),
            **{
                f"{side}_class": pick((*pairing.classes.names, None), each)
                for side, each in zip(SIDES, (old, new), strict=True)
            },
            **{f"{side}_score": each for side, each in zip(SIDES, scores, strict=True)},
            "iou": iou,
            **{name: column[rows] for name, column in pairing.columns.items()},
        }

    @property
    def _overall(self) -> dict[str, Any]:
        return self.metrics

    @cached_property
    def _classes(self) -> list[dict[str, Any]]:
        return records(self._tables["per_class"])

    @property
    def _in_truth(self) -> tuple[bool, ...]:
        return (True,) * len(self._classes)

    @property
    def _overview(self) -> "pd.DataFrame":
        return frame({name: np.array([np.nan if each is None else each]) for name, each in self.metrics.items()})

    def _plain(self) -> dict[str, Any]:
        return super()._plain() | {"changes": records(self._rows(self._changed[:_ROWS_IN_JSON]))}

    def _body(self) -> dict[str, Any]:
        return self._plain()

    def __repr__(self) -> str:
        return f"<Drift: {', '.join(f'{name} {shown(value)}' for name, value in self.metrics.items())}>"


def drift(
    old: Any,
    new: Any,
    *,
    task: TaskName | None = None,
    ground_truth: Any = None,
    require: str | Sequence[str] | None = None,
    run_options: RunOptions | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    **options: Unpack[DriftKeywords],
) -> Drift:
    """Compare two sets of predictions, and report what appeared, vanished, moved, or changed its class or score.

    In each image, detections are paired if their boxes overlap by `iou_threshold`, whatever their scores. Detections of
    the same class are paired first. A pair or an unpaired detection is counted if one of its scores reaches
    `score_threshold`.

    Args:
        old: Predictions in any format, a framework's output in memory, or an `Evaluator`. Labels without scores work
            too.
        new: The predictions after the change, on the same images.
        task: As in `evaluate`.
        ground_truth: Provides the image names, image sizes and classes, if a format needs them. Its objects are not
            used.
        require: Requirements such as "only_old<=0", "min_iou>=0.95" or "car:class_changed<=0", which decide `passed`.
        run_options: Input options for one side, such as `{"new": {"box_format": "xyxy"}}`.
        workers: As in `evaluate`.
        executor: As in `evaluate`.
        **options: The input options for both sides, and the two thresholds. With `iou_type`, only the boxes and that
            kind of output are compared.

    Returns:
        The overall and per-class metrics, a table of all changes, and the systematic changes.

    Raises:
        InputError: One side cannot be read, or the two sides have no image in common.

    Examples:
        >>> found = cb.drift("fixtures/shapes/bbox.json", "fixtures/shapes/bbox.json", require="only_old<=0")
        >>> found.metrics["min_iou"], found.passed
        (1.0, True)
    """
    with working(workers, executor):
        return warn_and_return(_drift(drift, old, new, task, ground_truth, require, run_options, options))


def assert_same_predictions(
    old: Any,
    new: Any,
    *,
    min_iou: float = 0.99,
    max_score_change: float = 0.01,
    task: TaskName | None = None,
    ground_truth: Any = None,
    run_options: RunOptions | None = None,
    **options: Unpack[DriftKeywords],
) -> None:
    """Assert that no prediction appeared, vanished, moved, or changed its class or score. If any did, list the worst.

    The arguments that are not listed here are the same as in `drift`. To set other limits, call `drift` with `require`.

    Args:
        min_iou: The lowest overlap that any pair may have in its boxes, masks or keypoints.
        max_score_change: How far a score may rise or fall.

    Returns:
        None, if the predictions are the same.

    Raises:
        AssertionError: The predictions differ, or the new side has lost its masks or keypoints.
        InputError: One side cannot be read, the sides have no image in common, or no prediction reaches the score
            threshold.

    Examples:
        >>> cb.assert_same_predictions("fixtures/shapes/bbox.json", "fixtures/shapes/bbox.json", min_iou=0.999)
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    if not (0 <= min_iou <= 1 and max_score_change >= 0):
        raise OptionError(
            f"min_iou is {min_iou} and max_score_change is {max_score_change}; give a fraction from 0 to 1 for the "
            "first, and 0 or more for the second."
        )
    found = _drift(assert_same_predictions, old, new, task, ground_truth, None, run_options, options)
    pairing, rows = found._pairing, found._changed
    if not len(pairing.image):
        raise InputError(_NOTHING_COUNTS, code="nothing-compared")
    (was, now), scores = pairing.labels[:, rows], pairing.scores[:, rows]
    rows = rows[
        (was != now) | (pairing.iou[rows] < min_iou) | (np.abs(scores[1] - scores[0]).round(12) > max_score_change)
    ]
    if not (len(rows) or pairing.lost):
        warn_and_return(found)
        return
    lines = [
        f"The predictions differ in {counted(len(rows), 'row')}, with min_iou={min_iou:g} and "
        f"max_score_change={max_score_change:g}:",
        repr(found).removeprefix("<Drift: ").removesuffix(">"),
        *(f"The old side has {name}, and the new side has none." for name in pairing.lost),
        *(each["message"] for each in found.findings),
        *map(_in_words, records(found._rows(rows[:_ROWS_IN_A_FAILURE]))),
    ]
    raise AssertionError("\n  ".join(lines))


def _drift(command: Any, old: Any, new: Any, task: Any, truth: Any, require: Any, own: Any, options: Any) -> Drift:
    chosen = task_for(command, task, options, truth, [old, new])
    requirements = Requirement.listed(require, _METRICS)
    by_side = options_by_run(chosen, dict.fromkeys(SIDES), own or {})
    if refused := [name for each in by_side.values() for name in each if name in ("score_threshold", "allow")]:
        raise OptionError(f"{refused[0]} cannot differ between the two sides. Give it once.")
    pairing = chosen.pair_runs(truth, (old, new), [chosen.changed(each) for each in by_side.values()])
    label = np.where(pairing.labels[0] < 0, pairing.labels[1], pairing.labels[0])
    used, classes = np.unique(label), pairing.classes
    by_class = {name: each[used] for name, each in _metrics_by(label, len(classes), pairing).items()}
    (metrics,), findings = records(_metrics_by(label * 0, 1, pairing)), tuple(each._asdict() for each in pairing.causes)
    changed = _worst_first(pairing)
    findings += tuple(each._asdict() for each in _other_settings(old, new) if len(changed))
    found = Drift(
        task=chosen.name,
        metrics=metrics,
        findings=findings,
        _pairing=pairing,
        _changed=changed,
        _findings=(*pairing.findings, *([] if len(label) else [Finding("nothing-compared", _NOTHING_COUNTS)])),
        _values={
            "task": chosen.name,
            **pairing.values,
            "images": int(pairing.compared.sum()),
            "metrics": metrics,
            "changed": len(changed),
            "findings": list(findings),
        },
        _tables={"per_class": {"id": pick(classes.ids, used), "name": pick(classes.names, used), **by_class}},
    )
    if not requirements:
        return found
    verdicts = [verdict for each in requirements for verdict in _judge(each, found)]
    passed = bool(verdicts) and bool(len(label)) and all(each["passed"] for each in verdicts)
    return replace(found, _values={**found._values, "passed": passed, "gates": verdicts})


def _judge(requirement: Requirement, found: Drift) -> Iterator[dict[str, Any]]:
    """Check a requirement. A known class without a counted prediction has no row in the result, and has counts of 0."""
    pairing = found._pairing
    if requirement.subject in pairing.classes.names and requirement.subject not in found._tables["per_class"]["name"]:
        blank = {name: each[1:] for name, each in _metrics_by(pairing.image * 0, 2, pairing).items()}
        found = replace(found, _tables={"per_class": {"name": pick([requirement.subject]), **blank}})
    return requirement.judge(found, "This comparison")


def _metrics_by(group: Ints, groups: int, pairing: Pairing) -> Table:
    (old, new), scores, iou = pairing.labels, pairing.scores, pairing.iou
    is_pair, has_iou = (old >= 0) & (new >= 0), ~np.isnan(iou)
    marked = {"pairs": is_pair, "only_old": new < 0, "only_new": old < 0, "class_changed": is_pair & (old != new)}
    least, most = np.full((2, groups), np.nan)
    np.fmin.at(least, group, iou)
    np.fmax.at(most, group, np.abs(scores[1] - scores[0]))
    mean = ratio(np.bincount(group[has_iou], iou[has_iou], groups), np.bincount(group[has_iou], minlength=groups))
    counts: Table = {name: np.bincount(group[rows], minlength=groups) for name, rows in marked.items()}
    return counts | {"min_iou": least, "mean_iou": mean, "max_score_change": most}


def _worst_first(pairing: Pairing) -> Ints:
    """List the changed rows. Unpaired rows and changes of class come first, by score, and then the largest changes."""
    (old, new), scores = pairing.labels, pairing.scores
    size = np.nan_to_num(np.fmax(1 - pairing.iou, np.abs(scores[1] - scores[0])))
    size = np.where(old != new, np.nan_to_num(np.fmax(*scores), nan=1), size)
    rows = np.flatnonzero((old != new) | (size > 0))
    return rows[np.lexsort((pairing.image[rows], -size[rows], (old == new)[rows]))]


def _image_columns(pairing: Pairing, images: Ints) -> Table:
    return {"image_id": pick(pairing.images.ids, images), "file_name": pick(pairing.images.file_names, images)}


def _in_words(row: dict[str, Any]) -> str:
    def prediction(side: str) -> str:
        if row[f"{side}_class"] is None:
            return "nothing"
        score = "" if row[f"{side}_score"] is None else f" {row[f'{side}_score']:.4g}"
        place = [
            f"{row[key]:.5g}" for key in (f"{side}_{each}" for each in ("x", "y", "width", "height")) if key in row
        ]
        return f"{row[f'{side}_class']!r}{score}" + (f" at [{', '.join(place)}]" if place else "")

    overlap = "" if row["iou"] is None else f", IoU {row['iou']:.4g}"
    image = row["file_name"] or row["image_id"]
    return f"{row['change']} in image {image!r}: {prediction('old')} -> {prediction('new')}{overlap}"


def _other_settings(old: Any, new: Any) -> Iterator[Cause]:
    """Name the settings that change a model's predictions, where the two sidecars record different ones."""
    paths = [path for each in (old, new) if (path := sidecar_beside(each))]
    if len(paths) < 2:
        return
    from cocobridge._runs.sidecar import read_sidecar

    try:
        before, after = (read_sidecar(path)[0].settings for path in paths)
    except InputError:  # The comparison does not depend on the sidecars.
        return
    known = [name for name in _OF_INFERENCE if None not in (before.get(name), after.get(name))]
    if differing := [f"{name} {before[name]} and {after[name]}" for name in known if before[name] != after[name]]:
        message = (
            f"The two models were run with different settings, which can change predictions: {', '.join(differing)}."
        )
        if before.get("batch_padding") != after.get("batch_padding"):
            message += " To give both the same input, run val with one size for both sides, as in `--imgsz 640x640`."
        yield Cause("other-settings", message)
