"""The base of the tasks that score each sample, such as an image, by itself."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from cocobridge._core.advice import as_arguments, flag
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import Fix, allowed_codes
from cocobridge._core.metric import Summary
from cocobridge._core.options import is_path
from cocobridge._core.task import Samples, SavedScore, TrainingSet, is_evaluator
from cocobridge._core.waterfall import Explanation, Waterfall, steps_from
from cocobridge._tasks.common.batches import SampleBatches, ScoredSamples
from cocobridge._tasks.common.scorer import RulesT, SampleScorer
from cocobridge._tasks.common.scoring import PairedSamples, SampleRun, named_units, rereadable

KEEPS_NO_PREDICTIONS = (
    "An Evaluator of this task keeps no predictions, and this command needs them. Give the ground truth and the "
    "predictions themselves. For the evaluator's metrics, call compute()."
)


class SampleTask(SampleScorer[RulesT]):
    """Gives the commands all that they ask of a task, from the methods of `SampleScorer` that a subclass writes."""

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
            raise OptionError("This Evaluator keeps no targets to score other predictions on. Give the ground truth.")
        return PairedSamples.of(self, truth, predictions)

    def batches(self, truth: Any) -> SampleBatches:
        return SampleBatches(self.changed({}), truth)

    def explain(
        self, truth: Any, predictions: Any, against: str | None, reported: Any, tolerance: float | None
    ) -> Explanation:
        """The files are read again for each convention."""
        if against is None or reported is not None:
            others = ", ".join(list(self.presets)[1:])
            raise OptionError(
                f"For {self.name}, diff needs {flag('against', 'NAME')}, with one of {others}, and takes no report."
            )
        if is_evaluator(truth if predictions is None else predictions):
            raise OptionError(KEEPS_NO_PREDICTIONS)
        theirs = self.changed({"rules": against})
        samples = theirs.read(truth, predictions)
        rules, causes, results = self.rules, [], []
        for field in (field for field in self.causes if getattr(self.rules, field) != getattr(theirs.rules, field)):
            step = copy(theirs)
            step.rules, step.preset = rules, self.preset
            results.append(replace(samples, task=step).score().result)
            before, after = (_in_words(getattr(each, field)) for each in (rules, theirs.rules))
            message = f"{self.causes[field]}: {after} in {theirs.preset}, and {before} by default."
            causes.append((field.replace("_", "-"), message))
            rules = replace(rules, **{field: getattr(theirs.rules, field)})
        results.append(samples.score().result)
        start, *later = summaries = [Summary(each.metrics, {}) for each in results]
        steps = steps_from(start, ((*cause, after) for cause, after in zip(causes, later, strict=True)))
        fall, ends = (
            Waterfall(start, steps, summaries[-1], self.headline),
            {"standard": results[0], "framework": results[-1]},
        )
        values: dict[str, Any] = {"task": self.name, "input": results[-1]._values["input"], "rules": self.preset}
        values |= {"against": theirs.preset, "metrics": {name: fall.entry(name) for name in start.overall}}
        return Explanation(fall, values, results[-1]._findings, ends)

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
            raise InputError(f"{side.source} does not name its {self.unit}s, so none can be known for a test one.")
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
                f"{name} was scored in another reading of the files than the default one, so the metrics cannot be "
                f"compared. Save a new baseline, or pass {as_arguments(fix)} for the reading that it has.",
                fix=fix,
            )
        return super().checked_baseline(name, saved, now)

    @classmethod
    def reading_of(cls, saved: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
        """Return the options that read files as for a baseline, where the default now reads them otherwise."""
        noted = cls.readings.keys() & {each["code"] for each in now["notes"]}
        if "notes" in saved:
            allow = noted & {each["code"] for each in saved["warnings"]}
        else:  # The releases that saved no notes chose no reading unasked.
            allow = {code for code in noted if not saved["settings"].get(cls.readings[code])}
        return {"allow": sorted(allow)} if allow else {}


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "no limit" if value is None else str(value)
