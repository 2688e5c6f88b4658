"""The base of the tasks that score each sample, such as an image, by itself."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from cocobridge._core.advice import as_arguments, flag
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import Finding, Fix, allowed_codes
from cocobridge._core.metric import Summary
from cocobridge._core.options import is_path
from cocobridge._core.result import Result
from cocobridge._core.task import Samples, SavedScore, TrainingSet, is_evaluator
from cocobridge._core.waterfall import Explanation, Waterfall, steps_from
from cocobridge._io.files.source import Source
from cocobridge._io.samples.pairing import Dataset
from cocobridge._tasks.common.batches import SampleBatches, ScoredSamples
from cocobridge._tasks.common.reported import Report, all_fit, read_reports
from cocobridge._tasks.common.scorer import RulesT, SampleScorer
from cocobridge._tasks.common.scoring import PairedSamples, SampleRun, named_units, rereadable

KEEPS_NO_PREDICTIONS = (
    "An Evaluator of this task keeps no predictions, and this command needs them. Give the ground truth and the "
    "predictions themselves. To get the evaluator's metrics, call compute()."
)


class _Fit(NamedTuple):
    samples: PairedSamples
    result: Result
    report: Report


class SampleTask(SampleScorer[RulesT]):
    """Implements the `Task` contract using the methods of `SampleScorer` that a subclass writes."""

    reported_as: ClassVar[Mapping[str, str]] = {}
    """For `diff --reported`: our name for each metric in the frameworks' logs, by its key without the prefix."""

    @classmethod
    def rule_names(cls) -> Sequence[str]:
        return list(cls.presets)

    def read(self, truth: Any, predictions: Any) -> PairedSamples | ScoredSamples:
        if is_evaluator(evaluator := truth if predictions is None else predictions):
            scored: ScoredSamples = evaluator._given(self.name)
            return scored.as_input(self, None if truth is evaluator else truth)
        if predictions is None:
            raise OptionError("Give the predictions after the ground truth, or an Evaluator that holds both.")
        if is_evaluator(truth) and (truth := truth._given(self.name).truth) is None:
            raise OptionError(
                "This Evaluator keeps no targets, so other predictions cannot be scored against it. Give the "
                "ground truth itself."
            )
        return PairedSamples.of(self, truth, predictions)

    def batches(self, truth: Any) -> SampleBatches:
        return SampleBatches(self.changed({}), truth)

    def choose_rules(self, truth: Dataset) -> list[Finding]:
        """Follow the rules that a ground truth calls for, unless some were stated, and return the note that says so.

        A task whose default depends on the ground truth writes this, and calls it from `read_truth`.
        """
        return []

    def explain(
        self, truth: Any, predictions: Any, against: str | None, reported: Any, tolerance: float | None
    ) -> Explanation:
        """The files are read again for each convention."""
        if not (against if reported is None else self.reported_as):
            against_one = f"{flag('against', 'NAME')}, with one of {', '.join(list(self.presets)[1:])}"
            or_else = f"or {flag('reported', 'FILE')}" if self.reported_as else "and does not take a reported result"
            raise OptionError(f"For {self.name}, diff needs {against_one}, {or_else}.")
        if is_evaluator(truth if predictions is None else predictions):
            raise OptionError(KEEPS_NO_PREDICTIONS)
        source = None if reported is None else Source(reported)
        reports = read_reports(source, self.reported_as, self.metric_set()) if source else []
        samples = self._under(against, truth, predictions)
        ours, result = self.changed({}), samples.score().result
        ours.choose_rules(samples.truth)
        values: dict[str, Any] = {}
        gaps: dict[str, Any] = {}
        if source:
            fits = self._that_fit(samples, result, reports, tolerance)
            if fits and against is None:
                samples, result = fits[0].samples, fits[0].result
            report = next((each.report for each in fits if each.result is result), reports[-1])
            gaps = report.gaps(result.metrics, self.metric_set(), tolerance)
            values = _on_the_report(source.name, report, [each.result.rules for each in fits], all_fit(gaps))
        fall, start = ours._waterfall(samples, result)
        about = {"task": self.name, "input": result._values["input"], "rules": ours.preset, "against": result.rules}
        metrics = {name: fall.entry(name) | gaps.get(name, {}) for name in {**start.metrics, **gaps}}
        ends = {"standard": start, "framework": result}
        return Explanation(fall, about | {"metrics": metrics} | values, result._findings, ends)

    def _under(self, rules: str | None, truth: Any, predictions: Any) -> PairedSamples:
        samples = self.changed({"rules": rules}).read(truth, predictions)
        assert isinstance(samples, PairedSamples)
        return samples

    def _waterfall(self, samples: PairedSamples, last: Result) -> tuple[Waterfall, Result]:
        """Step from this task's rules to those of the samples, whose result is the `last`. Also return the first."""
        theirs, rules, causes, results = samples.task, self.rules, [], []
        for field in (field for field in self.causes if getattr(self.rules, field) != getattr(theirs.rules, field)):
            step = copy(theirs)
            step.rules, step.preset = rules, self.preset
            results.append(replace(samples, task=step).score().result)
            before, after = (_in_words(getattr(each, field)) for each in (rules, theirs.rules))
            message = f"{self.causes[field]}: {after} in {theirs.preset}, and {before} by default."
            causes.append((field.replace("_", "-"), message))
            rules = replace(rules, **{field: getattr(theirs.rules, field)})
        results.append(last)
        start, *later = summaries = [Summary(each.metrics, {}) for each in results]
        steps = steps_from(start, ((*cause, after) for cause, after in zip(causes, later, strict=True)))
        return Waterfall(start, steps, summaries[-1], self.headline), results[0]

    def _that_fit(
        self, samples: PairedSamples, result: Result, reports: Sequence[Report], tolerance: float | None
    ) -> list[_Fit]:
        """Set the reports, the latest first, beside this result, and if none fits, beside those of all other rules."""

        def fitting(samples: PairedSamples, result: Result) -> list[_Fit]:
            fit = [each for each in reports if all_fit(each.gaps(result.metrics, self.metric_set(), tolerance))]
            return [_Fit(samples, result, each) for each in fit[-1:]]

        fits = fitting(samples, result)
        for name in () if fits else (name for name in self.presets if name != result.rules):
            with suppress(InputError):  # These rules do not apply to the files.
                other = self._under(name, *samples.given)
                fits += fitting(other, other.score().result)
        return fits

    def holds_several(self, predictions: Any) -> bool:
        """Runs are folders, tables or evaluators. Arrays and image files are the samples of one run."""
        listed = predictions.values() if isinstance(predictions, Mapping) else predictions
        first = next(iter(listed), None) if isinstance(predictions, Mapping | list | tuple) else None
        if is_path(first):
            return Path(first).is_dir() or Path(first).suffix.lower() in (".json", ".csv", ".tsv")
        return is_evaluator(first)

    def shared_truth(self, truth: Any) -> Any:
        return rereadable(truth)

    def align(self, samples: Mapping[str, Samples], runs: Mapping[str, SampleRun]) -> None:
        """An evaluator has scored its batches by itself, so it may have had other targets or settings."""
        of_one_run = [name for name, each in self.Options.declared().items() if each.per_run]

        def shared(run: SampleRun) -> dict[str, Any]:
            if not any(isinstance(each, ScoredSamples) for each in samples.values()):
                return {f"{self.unit}s": run.units.ids}
            settings = {name: value for name, value in run.task.settings().items() if name not in of_one_run}
            return {f"{self.unit}s": run.units.ids, "targets": [each.truth for each in run.scored], **settings}

        (baseline, first), *later = ((name, shared(run)) for name, run in runs.items())
        for name, own in later:
            if differing := [key for key in {**first, **own} if first.get(key) != own.get(key)]:
                raise InputError(
                    f"{baseline} and {name} differ in their {differing[0]}, so they cannot be compared. Score both on "
                    f"the same {self.unit}s, under the same names and with the same options."
                )

    def score_saved(self, truth: Any, predictions: Path, recorded: Fix, sidecar: Mapping[str, Any]) -> SavedScore:
        """A sidecar may hold a switch of another task, which was off."""
        declared, allow = self.Options.declared(), [*allowed_codes(recorded.get("allow")), *self.options.allow]
        own = {name: value for name, value in recorded.items() if name in declared or value is not False}
        run = type(self)({**own, **self.given, "allow": allow}).read(truth, predictions).score()
        values = run.result._values
        settings = {**sidecar["settings"], "rules": values["rules"], **values["settings"]}
        return SavedScore(run, settings, values["ground_truth_hash"], run.findings)

    def training_set(self, annotations: Any, recorded: Fix | None = None) -> TrainingSet:
        from cocobridge._runs.saving import train_split

        split = train_split(annotations) if recorded is None else recorded.get("split")
        side = self.changed({"split": split}).read_truth(annotations)
        if side.names is None:
            raise InputError(
                f"{side.source} does not name its {self.unit}s, so it cannot be checked for overlap with the test set."
            )
        return TrainingSet(named_units(side.names), side.source)

    @classmethod
    def settings_in(cls, saved: Mapping[str, Any]) -> dict[str, Any]:
        """A setting that asks for a reading may be saved only where it is on."""
        readings = dict.fromkeys(filter(None, (*cls.readings.values(), "merge", "class_agnostic")))
        return {"rules": saved["rules"], "where": saved.get("where"), **readings, **saved["settings"]}

    @classmethod
    def checked_baseline(cls, name: str, saved: dict[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
        if fix := cls.reading_of(saved, now):
            raise InputError(
                f"{name} was scored with a different reading of the files than the default one, so the metrics cannot "
                f"be compared. Save a new baseline, or pass {as_arguments(fix)} to read the files as the baseline did.",
                fix=fix,
            )
        return super().checked_baseline(name, saved, now)

    @classmethod
    def reading_of(cls, saved: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that read the files as the baseline did, if the default now reads them differently."""
        noted = cls.readings.keys() & {each["code"] for each in now["notes"]}
        if "notes" in saved:
            allow = noted & {each["code"] for each in saved["warnings"]}
        else:  # The releases that saved no notes never chose a reading automatically.
            allow = {code for code in noted if not saved["settings"].get(cls.readings[code])}
        return {"allow": sorted(allow)} if allow else {}


def _on_the_report(source: str, report: Report, fits: list[str], passed: bool) -> dict[str, Any]:
    """Return the keys that the JSON of `diff` has with a report. `fits` names the rules that give its metrics."""
    notes = [f"The reported metrics fit the rules {' and '.join(fits)} instead."] if fits else []
    notes = notes or [
        "None of the known rules give the reported metrics. Check that they come from the same predictions and ground "
        "truth."
    ]
    about = {"source": source, "framework": None, "evaluation": report.label, "fits": fits}
    return {"passed": passed, "reported": about | {"notes": [] if passed else notes}}


def _in_words(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "no limit" if value is None else str(value)
