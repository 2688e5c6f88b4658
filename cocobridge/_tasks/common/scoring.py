"""The samples of a `SampleTask`, from their files to a checked run that can be sliced and resampled."""

from collections.abc import Callable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from cocobridge._core.arrays import Ints, keep_freed_memory
from cocobridge._core.columns import Classes, GroundTruth, Images
from cocobridge._core.conditions import narrowed
from cocobridge._core.counts import ImageCounts
from cocobridge._core.coverage import leaves_out_too_many
from cocobridge._core.errors import InputError, counted
from cocobridge._core.findings import Finding, Fix, naming_every_fault, settle
from cocobridge._core.options import is_path
from cocobridge._core.parallel.mapping import parallel_map, spawns_for
from cocobridge._core.result import Result
from cocobridge._core.slices import Field, Slice, image_field
from cocobridge._core.tables import pick
from cocobridge._core.task import Coverage, Run, Samples, Scores
from cocobridge._io.files.other_tasks import suggesting_task
from cocobridge._io.samples.pairing import Dataset, Pair
from cocobridge._tasks.common.run_checks import check_whole_run
from cocobridge._tasks.common.scorer import SampleScorer
from cocobridge._tasks.common.state import SampleResult, Tally, in_order, summarise_notes, truth_hash

T = TypeVar("T")

_SHARD = 16
_FEWEST_SHARDS = 8
_SECONDS_A_PICTURE, _SECONDS_A_ROW = 3e-3, 1e-5


@dataclass(frozen=True)
class PairedSamples(Samples):
    """One run's input, paired but not yet decoded."""

    task: SampleScorer[Any]
    given: tuple[Any, Any]
    """The truth and the predictions as the caller gave them, so that they can be read again with other options."""
    truth: Dataset
    predictions: Dataset
    pairs: list[Pair]
    findings: Sequence[Finding]
    may_spawn: bool
    """Both sides are files, which another process can read for itself."""

    @staticmethod
    def of(task: SampleScorer[Any], truth: Any, predictions: Any) -> "PairedSamples":
        given = rereadable(truth), rereadable(predictions)
        return _naming_every_fault(task, given, lambda: _paired(task, *given))

    def score(self, name: str = "", notes: Sequence[Finding] = (), *, result_only: bool = False) -> "SampleRun":
        samples = replace(self, findings=[*notes, *self.findings])
        run = _naming_every_fault(self.task, self.given, samples.score_as_read, self.may_spawn)
        return narrowed(run, self.task.options.where, self._field_of_truth)

    def _field_of_truth(self, name: str) -> Field:
        units = named_units([*dict.fromkeys(self.truth.names or map(str, range(len(self.pairs))))])
        if self.task.options.attributes is not None:
            units = with_attribute_table(units, self.task.options.attributes, self.truth.source)[0]
        return image_field(name, units, self.truth.source)

    def score_as_read(self) -> "SampleRun":
        task, count = self.task, len(self.pairs)
        size = min(_SHARD, count // _FEWEST_SHARDS + 1)
        shards = [self.pairs[start : start + size] for start in range(0, count, size)]
        seconds = count * (_SECONDS_A_PICTURE if task.threaded else _SECONDS_A_ROW)
        threads = task.threaded and not (self.may_spawn and spawns_for(seconds) > 1)  # Decoding a PNG holds the GIL.
        parts = parallel_map(partial(process_all, task), shards, "Scoring", seconds=seconds, threads=threads)
        source = f"{self.predictions.source} against {self.truth.source}"
        run = checked_run(task, [each for part in parts for each in part], self.truth.source, source, self.findings)
        run.paired = self
        return run

    def coverage(self) -> Coverage:
        """A table of points has no row for an image without any, so it may cover images that it does not mention."""

        def is_partial(anywhere: AbstractSet[str]) -> bool:
            if self.predictions.absent is None:
                return True
            objects, found = np.array([self.task.count_objects(pair) for pair in self.only(anywhere).pairs]).T
            return leaves_out_too_many(objects, found > 0, found)

        return Coverage({pair.name for pair in self.pairs}, len({*(self.truth.names or ())}), is_partial)

    def only(self, units: AbstractSet[str]) -> "PairedSamples":
        pairs = [pair for pair in self.pairs if pair.name in units]
        if lacking := units - {pair.name for pair in pairs}:
            named = zip(self.truth.names or (), self.truth.items, strict=True)
            pairs += [Pair(name, item, self.predictions.absent, repr(name)) for name, item in named if name in lacking]
        return replace(self, pairs=pairs)

    def by_name(self) -> dict[str, Pair]:
        """Name the pairs as the table per image does."""
        return {pair.name or str(row): pair for row, pair in enumerate(self.pairs)}


class SampleRun(Run):
    """What was kept of each sample, in the order of their names."""

    def __init__(self, task: SampleScorer[Any], scored: list[SampleResult], units: Images, truth_name: str) -> None:
        self.task, self.scored, self._units, self._truth_name = task, scored, units, truth_name
        self.description = ""
        self.findings: Sequence[Finding] = ()
        self.conditions: Sequence[str] = ()
        self.paired: PairedSamples | None = None
        """Where the samples can be read again, for pictures. An `Evaluator` does not keep them."""

    @property
    def units(self) -> Images:
        return self._units

    @property
    def unit(self) -> str:
        return self.task.unit

    @property
    def truth_name(self) -> str:
        return self._truth_name

    @cached_property
    def tally(self) -> Tally:
        tally = self.task.tally(self.scored)
        return replace(tally, per_image={"image": pick(self.units.ids), **tally.per_image})

    @cached_property
    def result(self) -> Result:
        task, tally, unit = self.task, self.tally, self.unit
        totals = task.totals(tally, np.ones(len(self.scored)))
        tables, in_truth = {}, []
        if totals.per_class is not None:
            classes = {"id": np.array(list(tally.classes)), "name": pick(list(tally.classes.values()))}
            tables = {"per_class": classes | totals.per_class, "confusion": tally.confusion()}
            in_truth = (tally.by_class(tally.truth, np.ones(len(tally.truth))) > 0).tolist()
        tables[f"per_{unit}"] = {unit if key == "image" else key: column for key, column in tally.per_image.items()}
        result = Result(
            task=task.name,
            rules=task.preset,
            metrics={name: _as_number(value) for name, value in totals.metrics.items()},
            _metric_set=task.metric_set(),
            _in_truth=tuple(in_truth),
            _findings=tuple(self.findings),
            _values={
                "task": task.name,
                "rules": task.preset,
                "settings": task.settings(),
                **task.merges,
                "input": self.description,
                **({"where": list(self.conditions)} if self.conditions else {}),
                f"{unit}s": len(self.scored),
                "ground_truth_hash": truth_hash(self.scored),
            },
            _tables=tables | task.further_tables(self.scored),
        )
        return result._with_counts(self.image_counts, self.units) if task.counts_objects else result

    @cached_property
    def image_counts(self) -> ImageCounts:
        tally, classes = self.tally, len(self.tally.classes)
        true, found, hit = tally.truth < classes, tally.predicted < classes, tally.truth == tally.predicted
        objects = (tally.image[true], tally.truth[true], 1, 0, 0)
        predicted = (tally.image[found], tally.predicted[found], 0, hit[found], ~hit[found])
        return ImageCounts.summed(len(tally), classes, [objects, predicted])

    def field_named(self, name: str) -> Field:
        return image_field(name, self.units, self.truth_name)

    def within(self, slices: Sequence[Slice], conditions: Sequence[str] = ()) -> "SampleRun":
        rows = np.flatnonzero(np.all([each.rows for each in slices], axis=0))
        part = SampleRun(self.task, [self.scored[row] for row in rows], self.units[rows], self.truth_name)
        kept = f". Where {' and '.join(conditions)}: {counted(len(rows), self.unit)}" if conditions else ""
        part.description, part.conditions = self.description + kept, (*self.conditions, *conditions)
        part.findings, part.paired = self.findings, self.paired
        return part

    def support(self) -> Ints:
        tally, count = self.tally, len(self.scored)
        labels = np.unique(tally.truth.astype(np.int64) * count + tally.image) // count
        return np.append(np.bincount(labels, minlength=len(tally.classes))[: len(tally.classes)], count)

    def resampler(self) -> Callable[[Sequence[Ints]], Scores]:
        task, tally, key = self.task, self.tally, self.task.per_class_metric

        def compute(batch: Sequence[Ints]) -> Scores:
            totals = [task.totals(tally, weights.astype(np.float64)) for weights in batch]
            names = [name for name in totals[0].metrics if name not in task.not_reweighted]
            overall = {name: np.array([each.metrics[name] for each in totals], np.float64) for name in names}
            if task.counts_objects:
                overall["bias"] = np.array([self.image_counts.errors(each).overall["bias"] for each in batch])
            by_class = [
                each.per_class[key] for each in totals if each.per_class and key not in ("", *task.not_reweighted)
            ]
            return Scores(overall, {key: np.array(by_class)} if by_class else {})

        return compute

    @property
    def seconds_a_resample(self) -> float:
        return 1e-4 + 2e-8 * (len(self.scored) + len(self.tally.truth))

    def beats_chance(self) -> bool:
        return self.task.beats_chance(self.tally, self.scored)


def _as_number(value: float) -> float | None:
    """A count stays a whole number."""
    return value if type(value) is int else None if np.isnan(value) else float(value)


def process_all(task: SampleScorer[Any], pairs: Sequence[Pair]) -> list[SampleResult]:
    keep_freed_memory()
    return [task.process(pair)._replace(name=pair.name) for pair in pairs]


def checked_run(
    task: SampleScorer[Any],
    scored: list[SampleResult],
    truth_name: str,
    source: str,
    noticed: Sequence[Finding],
    *,
    may_stop: bool = True,
) -> SampleRun:
    """`source` and `noticed` are what reading found. The task keeps the reading that all samples together show."""
    if not scored:
        raise InputError(f"{source or 'The input'} leaves no {task.unit} to score.")
    scored, chosen = task.choose_reading(in_order(scored))
    units = named_units([str(row) if each.name is None else each.name for row, each in enumerate(scored)])
    if task.options.attributes is not None:
        units, lacking = with_attribute_table(units, task.options.attributes, truth_name)
        noticed = [*noticed, *lacking]
    run = SampleRun(task, scored, units, truth_name)
    noted, remarks = summarise_notes(scored)
    caveat = [Finding("rules-approximate", task.caveats[task.preset])] if task.preset in task.caveats else []
    checked = check_whole_run(task, run.tally, scored, noted)
    of_the_run = [each.within(source) if source else each for each in (*chosen, *checked)]
    findings = [
        each.as_warning() if each.outcome == "stop" and (each.code in task.accepted_codes or not may_stop) else each
        for each in (*noticed, *of_the_run, *noted, *caveat)
    ]
    run.findings = settle(findings, task.options.allow, task.stated)
    run.description = "; ".join([": ".join(filter(None, [source, counted(len(scored), task.unit)])), *remarks])
    return run


def named_units(names: Sequence[str]) -> Images:
    return Images(tuple(names), tuple(names), np.zeros((len(names), 2)))


def rereadable(given: Any) -> Any:
    return list(given) if isinstance(given, Iterator) else given


def with_attribute_table(units: Images, table: Any, source: str) -> tuple[Images, Sequence[Finding]]:
    """The table is joined to a ground truth that has these images, and no objects."""
    from cocobridge._io.annotations.attribute_table import with_attributes

    columns: dict[str, Any] = dict.fromkeys(GroundTruth._COLUMNS)
    gt = with_attributes(GroundTruth(images=units, classes=Classes.unnamed(0), source=source, **columns), table)
    return gt.images, gt.findings


def _paired(task: SampleScorer[Any], truth: Any, predictions: Any) -> PairedSamples:
    task.paired = 0
    with suggesting_task(task.name, truth, predictions):
        true = task.read_truth(task.as_batch(truth, predictions))
        found = task.read_predictions(predictions, true)
        pairs, noticed = task.pair(true, found)
    return PairedSamples(
        task, (truth, predictions), true, found, pairs, noticed, is_path(truth) and is_path(predictions)
    )


def _naming_every_fault(
    task: SampleScorer[Any], given: tuple[Any, Any], first: Callable[[], T], may_spawn: bool = True
) -> T:
    """Return `first()`. If it fails, score the run with its fix, so that the error names further faults too."""
    files = (*given, *(task.given.get(name) for name in ("names", "colors", "attributes")))
    if not all(Path(each).is_file() or Path(each).is_dir() for each in files if is_path(each)):
        return first()  # A pipe cannot be read twice.

    def attempt(fix: Fix) -> Any:
        if not fix:
            return first()
        again = _paired(task.changed(fix), *given)
        return replace(again, may_spawn=again.may_spawn and may_spawn).score_as_read()

    return cast(T, naming_every_fault(attempt))
