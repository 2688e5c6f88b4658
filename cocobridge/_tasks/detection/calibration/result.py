"""Measure how well scores are calibrated, and build the result of `calibrate`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints, ratio
from cocobridge._core.errors import InputError, OptionError, counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import PathLike
from cocobridge._core.output import as_json, three_places
from cocobridge._core.tables import Table, Tabular, frame, pick, stack
from cocobridge._engine.verdicts import judge
from cocobridge._io.files.output import write_text
from cocobridge._tasks.detection.calibration.rescored import write_rescored
from cocobridge._tasks.detection.calibration.score_map import ScoreMap
from cocobridge._tasks.detection.evaluation import Evaluation
from cocobridge._tasks.detection.tuning.checks import shared_images

if TYPE_CHECKING:
    import pandas as pd

_ENOUGH_DETECTIONS = 200

_POOLED_BINS = 10
_CLASS_BINS = 25


class Outcomes(NamedTuple):
    """The detections that calibration is measured on: within the cap, and of classes that have objects."""

    score: Floats
    label: Ints
    true: Bools
    iou: Floats
    """0 unless it is a true positive."""
    counted: Bools
    """False if it is ignored."""

    @staticmethod
    def of(run: Evaluation, min_score: float, iou_threshold: float) -> "Outcomes":
        verdicts, detections = judge(run.matcher, iou_threshold, run.rules), run.predictions
        has_objects = np.bincount(run.gt.label[verdicts.countable], minlength=len(run.gt.classes)) > 0
        rows = (
            run.matcher.ranking.within(run.rules.cap) & (detections.score >= min_score) & has_objects[detections.label]
        )
        columns = (verdicts.true, verdicts.overlap * verdicts.true, verdicts.true | verdicts.false)
        return Outcomes(detections.score, detections.label, *columns).take(rows)

    def take(self, rows: Bools) -> "Outcomes":
        return Outcomes._make(np.asarray(column)[rows] for column in self)

    def only_counted(self) -> "Outcomes":
        return self.take(self.counted)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Tabular):
    """The calibration errors of a model's scores. They are fractions from 0 to 1, and lower is better."""

    metrics: dict[str, float | None]
    """The D-ECE, LaECE, LaECE_0 and LaACE_0 of the original scores."""
    calibrated: dict[str, float | None]
    """The same errors after calibration. They are optimistic if the map was fitted on this set."""
    test: dict[str, dict[str, float | None]] | None
    """The `metrics` and `calibrated` errors of the test set that was given as `apply`."""
    _map: ScoreMap

    _SHOWN: ClassVar = ("table",)

    @property
    def table(self) -> "pd.DataFrame":
        """The errors of each set, with one row for the original scores and one for the calibrated scores."""
        return frame(self._tables["errors"])

    @property
    def reliability(self) -> "pd.DataFrame":
        """Ten score bins for each row of `table`, with their `detections`, mean `score`, `precision` and mean `iou`."""
        return frame(self._tables["reliability"])

    def apply(self, scores: ArrayLike) -> Floats:
        """Return the calibrated values of any scores from this model."""
        return self._map(np.asarray(scores, dtype=np.float64))

    def __repr__(self) -> str:
        errors = ", ".join(f"{name} {three_places(self.metrics[name])}" for name in ("D-ECE", "LaECE"))
        return f"<Calibration: {errors}>"


def calibrate_run(
    run: Evaluation, min_score: float = 0, test: Evaluation | None = None, saved: Any = None
) -> Calibration:
    """Fit a map on `run`, unless one is `saved`, and measure each set with and without it."""
    if not 0 <= min_score <= 1:
        raise OptionError(f"{flag('min_score')} is {min_score}; give a fraction from 0 to 1, such as 0.3.")
    sets = {"validation": run} | ({"test": test} if test else {})
    outcomes = {name: _outcomes(each, min_score) for name, each in sets.items()}
    known = outcomes["validation"][0].only_counted()
    if not len(known.score):
        raise InputError(
            f"{run.predictions.source} has no detection with a score of {min_score:g} or more that can be used for "
            "calibration."
        )
    origin = f"{counted(len(known.score), 'detection')} of {run.predictions.source} on {run.gt.source}"
    score_map = ScoreMap.fit(known.score, known.true, origin) if saved is None else ScoreMap.read(saved)

    errors, bins = {}, []
    for name, given in outcomes.items():
        mapped = [each._replace(score=score_map(each.score)) for each in given]
        for kind, (at_threshold, at_zero) in {"given": given, "calibrated": mapped}.items():
            errors[name, kind] = calibration_errors(at_threshold, at_zero)
            table = reliability(at_threshold)
            bins.append({"set": pick([name] * len(table["low"])), "scores": pick([kind] * len(table["low"])), **table})
    by_set = {name: {"metrics": errors[name, "given"], "calibrated": errors[name, "calibrated"]} for name in sets}
    metrics: dict[str, Any] = {**by_set["validation"], "test": by_set.get("test")}
    return Calibration(
        **metrics,
        _findings=(*run.input_findings, *_warnings(run, test, len(known.score) if saved is None else None)),
        _map=score_map,
        _values={
            "input": [each.description for each in sets.values()],
            "iou_type": run.geometry.name,
            "rules": run.benchmark.label,
            "iou_threshold": run.scoring.iou_threshold,
            "min_score": min_score,
            **metrics,
            "map": msgspec.to_builtins(score_map),
        },
        _tables={
            "errors": {
                "set": pick([name for name, _ in errors]),
                "scores": pick([kind for _, kind in errors]),
                **{key: np.array([each[key] for each in errors.values()], dtype=float) for key in metrics["metrics"]},
            },
            "reliability": stack(bins),
        },
    )


def save(
    calibration: Calibration, run: Evaluation, inputs: Sequence[Any], output: PathLike | None, save_map: PathLike | None
) -> None:
    """Write the map, and the predictions with calibrated scores. `inputs` are the two that `run` was loaded from."""
    for path in (Path(each) for each in (output, save_map) if each is not None):
        if path.suffix.lower() != ".json":
            raise OptionError(f"{path} is not a .json file. Choose another name.")
    if save_map is not None:
        write_text(save_map, as_json(msgspec.to_builtins(calibration._map)))
    if output is not None:
        write_rescored(output, inputs[0], inputs[1], run, calibration.apply)


def _outcomes(run: Evaluation, min_score: float) -> list[Outcomes]:
    scores = run.predictions.score
    if scores.min(initial=0) < 0 or scores.max(initial=1) > 1:
        raise InputError(
            f"The scores in {run.predictions.source} run from {scores.min():g} to {scores.max():g}, so they are not "
            "probabilities. Scale them to the range from 0 to 1. If they are percentages, pass "
            f"{flag(percent_scores=True)}."
        )
    return [Outcomes.of(run, min_score, iou_threshold) for iou_threshold in (run.scoring.iou_threshold, 0)]


def _warnings(run: Evaluation, test: Evaluation | None, fitted_on: int | None) -> Iterator[Finding]:
    if fitted_on is not None and fitted_on < _ENOUGH_DETECTIONS:
        message = (
            f"Only {counted(fitted_on, 'detection')} could be used, so chance alone makes the errors large and the map "
            "coarse."
        )
        yield Finding("few-detections", message)
    if test is not None:
        yield from (each.within("Test set") for each in test.input_findings)
        if fitted_on is not None:
            yield from shared_images(run.gt, test.gt, "The map was fitted")


def calibration_errors(at_threshold: Outcomes, at_zero: Outcomes) -> dict[str, float | None]:
    """`at_zero` is matched at an IoU of 0, where a detection takes any free object of its class in its image."""
    counted = at_threshold.only_counted()
    gaps = np.bincount(_bin_of(counted.score, _POOLED_BINS), counted.true - counted.score)
    return {
        "D-ECE": float(np.abs(gaps).sum() / len(counted.score)) if len(counted.score) else None,
        "LaECE": _binned_by_class(counted),
        "LaECE_0": _binned_by_class(at_zero.only_counted()),
        "LaACE_0": _mean_of_classes(np.bincount(at_zero.label, np.abs(at_zero.iou - at_zero.score)), at_zero.label),
    }


def reliability(outcomes: Outcomes) -> Table:
    """Tabulate ten bins of scores, lowest first. A bin includes its high edge."""
    counted, edges = outcomes.only_counted(), np.arange(_POOLED_BINS + 1) / _POOLED_BINS
    bins = _bin_of(counted.score, _POOLED_BINS)
    count = np.bincount(bins, minlength=_POOLED_BINS)
    means = {"score": counted.score, "precision": counted.true, "iou": counted.iou}
    return {
        "low": edges[:-1],
        "high": edges[1:],
        "detections": count,
        **{name: ratio(np.bincount(bins, values, minlength=_POOLED_BINS), count) for name, values in means.items()},
    }


def _bin_of(scores: Floats, bins: int) -> Ints:
    return np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], scores, side="left")


def _binned_by_class(outcomes: Outcomes) -> float | None:
    cells = outcomes.label * _CLASS_BINS + _bin_of(outcomes.score, _CLASS_BINS)
    gaps = np.abs(np.bincount(cells, outcomes.iou - outcomes.score))
    return _mean_of_classes(np.bincount(np.arange(len(gaps)) // _CLASS_BINS, gaps), outcomes.label)


def _mean_of_classes(sums: Floats | Ints, label: Ints) -> float | None:
    """As in the published code, a class whose error is exactly 0 is left out."""
    errors = sums / np.maximum(np.bincount(label), 1)
    if not len(label):
        return None
    return float(errors[errors > 0].mean()) if errors.any() else 0.0
