"""The result of `compare`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from cocobridge._benchmarks import benchmark_named
from cocobridge._detection.comparison.bootstrap import CONFIDENCE
from cocobridge._detection.comparison.differences import changed_objects, differences, object_counts
from cocobridge._detection.comparison.gate import Gate
from cocobridge._detection.comparison.images import changed_images
from cocobridge._detection.comparison.rank_reversals import rank_reversals
from cocobridge._detection.evaluation import Evaluation
from cocobridge._detection.given import Given
from cocobridge._detection.outputs import not_judged, other_outputs
from cocobridge._detection.result import Result
from cocobridge._detection.several import gather_findings, load_all, summary_records, summary_table
from cocobridge._detection.slices.partition import Slice
from cocobridge._detection.slices.scoring import slices_by
from cocobridge._model.errors import InputError
from cocobridge._model.options import SHAPES
from cocobridge._model.output import three_places
from cocobridge._model.tables import Table, Tabular, frame, pick, stack

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Tabular):
    """Runs set against the first. Values are fractions from 0 to 1, and NaN in a DataFrame where undefined."""

    results: dict[str, Result]
    """What `evaluate` gives for each run, by name."""
    findings: tuple[dict[str, Any], ...]
    """Each has a `code`, the `runs` that it is about, and a `message`."""
    passed: bool
    """False if a run fell by more than `max_drop`."""

    _SHOWN: ClassVar = ("runs", "differences")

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

    @property
    def per_image(self) -> "pd.DataFrame":
        """A row per later run and image that changed, the most harmed first: `gained`, `lost`, `new_fp`, `fixed_fp`."""
        return frame(self._tables["per_image"])

    @property
    def slices(self) -> "pd.DataFrame":
        """With `by`: the `differences` within each slice. `value` is the slice's, and `figure` the run's."""
        return frame(self._tables.get("slices", {}))

    def __repr__(self) -> str:
        headline = benchmark_named(self._values["rules"]).headline
        runs = (
            f"{name} {headline} {three_places(each.metrics[headline])}, F1 {three_places(each.fixed.micro.f1)}"
            for name, each in self.results.items()
        )
        return f"<Comparison: {'; '.join(runs)}>"


def compare_runs(
    runs: list[Evaluation],
    resamples: int = 1000,
    seed: int = 0,
    gate: Gate | None = None,
    by: str | Sequence[str] | None = None,
    further: Sequence[dict[str, Any]] = (),
) -> Comparison:
    """Set each of two or more runs against the first. `further` are the regressions of their other outputs."""
    baseline = runs[0]
    results = {run.name: run.result for run in runs}
    overall, per_class = _split(differences(runs, resamples, seed))
    regressions = [*gate.regressions(baseline.name, overall, per_class), *further] if gate else []
    slices = [_of_slice(each, _split(differences(parts, resamples, seed))[0]) for each, parts in slices_by(by, *runs)]
    findings = (*rank_reversals(runs), *regressions)
    return Comparison(
        results=results,
        findings=findings,
        passed=not regressions,
        _findings=gather_findings(results),
        _values={
            "input": [f"{each.name}: {each.description}" for each in runs],
            "iou_type": baseline.result.iou_type,
            "rules": baseline.result.rules,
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
            "per_class": per_class,
            "objects": object_counts(runs),
            "changed_objects": stack([changed_objects(baseline, run) for run in runs[1:]]),
            "per_image": stack([changed_images(baseline, run) for run in runs[1:]]),
            **({"slices": stack(slices)} if slices else {}),
        },
    )


def regressions_of_other_outputs(
    given: Mapping[str, Given], runs: Sequence[Evaluation], gate: Gate
) -> Iterator[dict[str, Any]]:
    """Judge the masks and keypoints that the first run has. A later run that has lost them fails."""
    baseline, *later = runs
    for output in other_outputs(given[baseline.name], baseline):
        for run in (each for each in later if output not in each.other_outputs):
            message = f"{baseline.name} has {SHAPES[output]}, and {run.name} has none."
            names = [run.name, baseline.name]
            yield {
                "code": "regression",
                "runs": names,
                "metric": gate.metrics[0],
                "iou_type": output,
                "message": message,
            }
        having = {
            run.name: given[run.name].changed({"iou_type": output}) for run in runs if output in run.other_outputs
        }
        if len(having) > 1:
            try:
                scored = load_all(having)
            except InputError as error:
                raise not_judged(error, output) from error
            yield from gate.regressions(baseline.name, *_split(differences(scored, 0, 0)), output)


def _split(table: Table) -> tuple[Table, Table]:
    """Part the rows over all classes from those of single classes."""
    pooled = np.array([name is None for name in table["name"]])
    overall = {key: column[pooled] for key, column in table.items() if key not in ("id", "name")}
    return overall, {key: column[~pooled] for key, column in table.items()}


def _of_slice(each: Slice, overall: Table) -> Table:
    names = {"by": pick([each.field.name] * len(overall["run"])), "value": pick([each.value] * len(overall["run"]))}
    return names | {"figure" if key == "value" else key: column for key, column in overall.items()}
