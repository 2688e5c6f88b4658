"""`cocobridge.compare`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cocobridge._api.evaluate import score
from cocobridge._benchmarks.presets import preset
from cocobridge._detection.comparison.bootstrap import METRICS
from cocobridge._detection.comparison.differences import CONFIDENCE, Run, changed_objects, differences, object_counts
from cocobridge._detection.comparison.rank_reversals import rank_reversals
from cocobridge._detection.loading import announce
from cocobridge._detection.result import Result, three_places
from cocobridge._detection.several import (
    NamedInputs,
    RunOptions,
    RunThreshold,
    gather_warnings,
    load_runs,
    summary_records,
    summary_table,
)
from cocobridge._engine.operating_point import thresholds_by_label
from cocobridge._engine.verdicts import judge
from cocobridge._model.errors import OptionError
from cocobridge._model.options import InputOptions, IouType
from cocobridge._model.tables import Table, Tabular, frame, records, stack

if TYPE_CHECKING:
    import pandas as pd

_RESAMPLES = range(100, 20_001)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Tabular):
    """Runs set against the first. Values are fractions from 0 to 1, and NaN in a DataFrame where undefined."""

    results: dict[str, Result]
    """What `evaluate` gives for each run, by name."""
    findings: tuple[dict[str, Any], ...]
    """Each has a `code`, the `runs` that it is about, and a `message`."""
    passed: bool
    """False if a run fell by more than `max_drop`."""

    @property
    def runs(self) -> "pd.DataFrame":
        """A row per run: COCO's summary beside the micro counts and rates."""
        return summary_table(self.results)

    @property
    def differences(self) -> "pd.DataFrame":
        """A row per later run and metric: its `delta` from the baseline, the interval `low` to `high`, a `verdict`."""
        return frame(self._tables["differences"])

    @property
    def per_class(self) -> "pd.DataFrame":
        """The same for each class."""
        return frame(self._tables["per_class"])

    @property
    def objects(self) -> "pd.DataFrame":
        """A row per later run: how many objects it `gained` and `lost`, and how many `both` or `neither` find."""
        return frame(self._tables["objects"])

    @property
    def changed_objects(self) -> "pd.DataFrame":
        """A row per object gained or lost, with the score at which each of the two runs matches it, if it does."""
        return frame(self._tables["changed_objects"])

    def __repr__(self) -> str:
        runs = (
            f"{name} AP {three_places(each.metrics['AP'])}, F1 {three_places(each.fixed.micro.f1)}"
            for name, each in self.results.items()
        )
        return f"<Comparison: {'; '.join(runs)}>"


@dataclass(frozen=True)
class Gate:
    """How far a metric may fall below the baseline's."""

    max_drop: float
    metrics: Sequence[str]

    def __post_init__(self) -> None:
        if not 0 <= self.max_drop < 1:
            raise OptionError(f"max_drop is {self.max_drop}; give a fraction from 0 to below 1: 0.01 is one point.")
        if not self.metrics or not set(self.metrics) <= set(METRICS):
            raise OptionError(f"gate is {', '.join(self.metrics)!r}; choose from {', '.join(METRICS)}.")

    def regressions(self, baseline: str, overall: Table) -> Iterator[dict[str, Any]]:
        """Judge the difference itself, whatever its interval. An undefined one fails."""
        for row in records(overall):
            run, metric, delta = row["run"], row["metric"], row["delta"]
            if metric in self.metrics and (delta is None or round(-delta, 12) > self.max_drop):
                values = f"{three_places(row['value'])} against {three_places(row['baseline'])} for {baseline}"
                fault = "cannot be compared" if delta is None else f"fell by {-delta:.4g}, more than {self.max_drop:g}"
                message = f"{metric} of {run} {fault} ({values})."
                yield {"code": "regression", "runs": [run, baseline], "metric": metric, "message": message}


def compare(
    ground_truth: Any,
    predictions: Sequence[Any] | Mapping[str, Any],
    *,
    iou_type: IouType = "bbox",
    score_threshold: RunThreshold = 0.5,
    iou_threshold: float = 0.5,
    max_dets: int | None = None,
    resamples: int = 1000,
    seed: int = 0,
    max_drop: float | None = None,
    gate: Sequence[str] | None = None,
    run_options: RunOptions | None = None,
    **options: Any,
) -> Comparison:
    """Score several runs on one ground truth, and set each against the first with a paired bootstrap over images.

    Args:
        ground_truth, iou_type, score_threshold, iou_threshold, max_dets, **options: As `evaluate` takes them.
            A `score_threshold` of "recorded" takes each run's from its sidecar.
        predictions: Two or more runs in any formats: a list, or a dict by name.
        resamples: How many resamples the 95% intervals rest on. 0 leaves the intervals out.
        seed: The same seed draws the same resamples.
        max_drop: The result has `passed` only if no metric in `gate` is further than this below the baseline's.
        gate: Any of "AP", "AP50", "AP75", "precision", "recall" and "f1". By default "AP" and "f1".
        run_options: Input options or a `score_threshold` for single runs: by name, or a list in the runs' order.
    """
    check_resampling(resamples, seed)
    if not isinstance(predictions, Sequence | Mapping) or isinstance(predictions, str) or len(predictions) < 2:
        raise OptionError("A comparison needs two runs or more, the baseline first. To score one, use evaluate.")
    if gate is not None and max_drop is None:
        raise OptionError("--gate is what --max-drop is to judge. Add --max-drop 0.01, or nothing can fail.")
    gate = ("AP", "f1") if gate is None else [gate] if isinstance(gate, str) else gate
    limit = None if max_drop is None else Gate(max_drop, gate)
    reading = InputOptions(iou_type=iou_type, **options)
    runs = load_runs(
        ground_truth, predictions, reading, run_options, score_threshold=score_threshold, iou_threshold=iou_threshold
    )
    result = compare_runs(runs, iou_threshold, max_dets=max_dets, resamples=resamples, seed=seed, gate=limit)
    announce(result.warnings)
    return result


def check_resampling(resamples: int, seed: int) -> None:
    if resamples and resamples not in _RESAMPLES:
        raise OptionError(f"resamples is {resamples}; give {_RESAMPLES[0]} to {_RESAMPLES[-1]}, or 0 for no intervals.")
    if seed < 0:
        raise OptionError(f"seed is {seed}; give 0 or more.")


def compare_runs(
    loaded: Sequence[NamedInputs],
    iou_threshold: float = 0.5,
    *,
    max_dets: int | None = None,
    resamples: int = 1000,
    seed: int = 0,
    gate: Gate | None = None,
) -> Comparison:
    """Compare two or more runs that are already read."""
    runs = [_score_run(each, iou_threshold, max_dets) for each in loaded]
    baseline = runs[0]
    results = {run.name: run.result for run in runs}
    table = differences(runs, resamples, seed)
    pooled = np.array([name is None for name in table["name"]])
    overall = {key: column[pooled] for key, column in table.items() if key not in ("id", "name")}
    regressions = list(gate.regressions(baseline.name, overall)) if gate else []
    findings = (*rank_reversals(runs), *regressions)
    return Comparison(
        results=results,
        findings=findings,
        passed=not regressions,
        warnings=gather_warnings(results),
        _values={
            "input": [f"{each.name}: {each.inputs.description}" for each in loaded],
            "iou_type": baseline.result.iou_type,
            "max_dets": baseline.result.max_dets,
            "baseline": baseline.name,
            "bootstrap": {"resamples": resamples, "seed": seed, "confidence": CONFIDENCE},
            "max_drop": gate and gate.max_drop,
            "passed": not regressions,
            "runs": summary_records(results),
            "findings": list(findings),
        },
        _tables={
            "differences": overall,
            "per_class": {key: column[~pooled] for key, column in table.items()},
            "objects": object_counts(runs),
            "changed_objects": stack([changed_objects(baseline, run) for run in runs[1:]]),
        },
    )


def _score_run(run: NamedInputs, iou_threshold: float, max_dets: int | None) -> Run:
    matcher = run.inputs.matcher
    result = score(run.inputs, run.score_threshold, iou_threshold, max_dets=max_dets)
    kept = matcher.detections.reaching(thresholds_by_label(run.score_threshold, matcher.gt.classes))
    matches = matcher.match(preset("coco", matcher.iou_type, max_dets))
    return Run(run.name, result, matcher, matches, judge(matcher, iou_threshold), kept)
