"""The tasks that score each sample, such as an image, by itself."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from cocobridge._formats.io.lists import read_names
from cocobridge._model.advice import as_arguments
from cocobridge._model.arrays import Floats
from cocobridge._model.errors import InputError, OptionError
from cocobridge._model.findings import Finding, Fix, allowed_codes
from cocobridge._model.metric import Metric, MetricSet, Summary
from cocobridge._model.options import is_path
from cocobridge._model.tables import Table
from cocobridge._model.task import Samples, SavedScore, Task, TrainingSet, is_evaluator
from cocobridge._model.waterfall import Explanation, Waterfall, steps_from
from cocobridge._tasks.batches import SampleBatches, ScoredSamples
from cocobridge._tasks.numbering import ClassPairs, fits_clearly, shift
from cocobridge._tasks.reading.maps import list_maps
from cocobridge._tasks.reading.pairing import Pair, Side, class_name, pair_up
from cocobridge._tasks.scoring import PairedSamples, SampleRun, named_units, rereadable
from cocobridge._tasks.state import Scored, Tally

Rules = TypeVar("Rules", bound=Any)

KEEPS_NO_PREDICTIONS = (
    "An Evaluator of this task keeps no predictions, and this command needs them. Give the ground truth and the "
    "predictions themselves. For the evaluator's metrics, call compute()."
)
_SHORT_NAMES = {"sklearn": "scikit-learn", "skimage": "scikit-image", "mmsegmentation": "mmseg"}


class Totals(NamedTuple):
    metrics: dict[str, float]
    per_class: Table | None = None


class SampleTask(Task, Generic[Rules]):
    """A subclass says how to read its two sides, how to process one pair, and how to add the pairs up."""

    presets: ClassVar[Mapping[str, Any]]
    """Rules by whose they are, the default first. Each is a frozen dataclass, in which an option takes the place of the
    field of its name."""
    unless_rules_are_stated: ClassVar[Mapping[str, Any]] = {}
    """The fields in which the default departs from its preset, because that gives a wrong number on some files."""
    causes: ClassVar[Mapping[str, str]]
    """What each field of the rules decides, in the order in which `diff` switches them."""
    caveats: ClassVar[Mapping[str, str]] = {}
    """By preset: what saved files cannot reproduce."""
    accepted: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """By the code of a stop: the presets whose own code scores such files. If one of them is stated, it only warns."""
    metrics: ClassVar[tuple[Metric, ...]]
    """Those of the run, of a class and of a sample. Whatever else a table holds is a count."""
    headline: ClassVar[str]
    per_class_metric: ClassVar[str] = ""
    per_unit_metric: ClassVar[str]
    """The metrics by which runs, classes and samples are ranked."""
    unit: ClassVar[str] = "image"
    """What a sample is. It names the table `per_image` and its first column, and the count `images`."""
    not_reweighted: ClassVar[tuple[str, ...]] = ()
    """The metrics for which `totals` ignores the weights. They are compared and gated without an interval."""
    readings: ClassVar[Mapping[str, str | None]] = {"class-spellings": None}
    """The notes that change the metrics, each with the setting that asks for the same, if there is one."""
    truth_is_a_class: ClassVar[bool] = False
    """Then many samples have equal targets, which does not show that one came twice."""
    threaded: ClassVar[bool] = True
    """Whether a pair is mostly decoding and array work, during much of which other threads can run."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.stated = set(self.given)
        asked = str(self.given.get("rules", next(iter(self.presets)))).lower()
        for short, full in _SHORT_NAMES.items():
            asked = asked.replace(short, full)
        if asked not in self.presets:
            raise OptionError(f"{self.name} has no rules called {asked!r}; choose from {', '.join(self.presets)}.")
        self.preset, is_stated = asked, "rules" in self.stated
        chosen = {name: getattr(self.options, name) for name in self.stated & vars(self.presets[asked]).keys()}
        self.rules: Rules = replace(
            self.presets[asked], **{**({} if is_stated else self.unless_rules_are_stated), **chosen}
        )
        self.accepted_codes = [code for code, presets in self.accepted.items() if is_stated and asked in presets]
        names = read_names(self.given["names"]) if "names" in self.given else {}
        self.classes = {number: class_name(name) for number, name in names.items()}
        self.offset = int(self.given.get("labels") == "index+1")
        """How much higher the predicted class numbers are than the true ones."""

    # What a subclass has to write, or may.

    def as_batch(self, truth: Any, predictions: Any, images: int | None = None) -> Any:
        """Return the truth in a form that leaves no doubt how many images it holds. `images` is that, if known."""
        return truth

    @abstractmethod
    def read_truth(self, given: Any) -> Side:
        """List the images without decoding any, and take from the data set what the options leave open."""

    def read_predictions(self, given: Any, truth: Side) -> Side:
        return list_maps(given, "predictions", single=len(truth.items) == 1 and hasattr(given, "ndim"))

    @abstractmethod
    def process(self, pair: Pair) -> Scored:
        """Decode, check, hash and score one sample. This runs on the workers, so the task and the result pickle."""

    @abstractmethod
    def totals(self, tally: Tally, weights: Floats) -> Totals:
        """Compute the metrics with each sample counted `weights` times: once, or as often as a resample drew it."""

    def settings(self) -> dict[str, Any]:
        """Return all that two results must share to be comparable. Saved results hold it."""
        return {field.name: getattr(self.rules, field.name) for field in fields(self.rules)}

    def pair(self, truth: Side, predictions: Side) -> tuple[list[Pair], list[Finding]]:
        return pair_up(truth, predictions, only_predicted=self.options.images == "predicted")

    def count_objects(self, pair: Pair) -> tuple[int, int]:
        """Count a pair's true and predicted objects. Only a task whose predictions may be `absent` needs this."""
        raise NotImplementedError

    def further_tables(self, scored: Sequence[Scored]) -> dict[str, Table]:
        """Return the tables that a result has beside those per class and per sample."""
        return {}

    def tally(self, images: Sequence[Scored]) -> Tally:
        return Tally.of(images, self.classes)

    def choose_reading(self, images: list[Scored]) -> tuple[list[Scored], list[Finding]]:
        """Settle what no single image can, and return the images as scored in that reading."""
        return images, []

    def class_pairs(self, tally: Tally) -> ClassPairs:
        return tally.class_pairs()

    def doubts(self, tally: Tally, images: Sequence[Scored]) -> Iterator[Finding]:
        """Yield what only all images together show."""
        pairs = self.class_pairs(tally)
        if found := shift(pairs, self.classes):
            advice, fix = self.renumbering(found.by)
            moved = "lowered" if found.by > 0 else "raised"
            message = (
                f"The predicted class numbers fit the true ones far better when {moved} by 1: then "
                f"{pairs.share(found.by):.0%} agree, and as given {pairs.share(0):.0%}. {advice}"
            )
            finding = Finding("labels-off-by-one", message, fix)
            yield finding if found.is_sure else finding.as_warning()

    def beats_chance(self, tally: Tally, images: Sequence[Scored]) -> bool:
        """Say whether the predictions fit so well that they cannot have been misread."""
        return fits_clearly(self.class_pairs(tally))

    def summary(self, image: Scored) -> list[float]:
        """Return a few numbers that move only a little if the image's prediction does."""
        return [value for value in image.figures.values() if not isinstance(value, str)]

    def name_of(self, label: int) -> str:
        return self.classes.get(label, str(label))

    def is_one_past_last(self, label: object) -> bool:
        """Say whether this is the number that counting from 1 would give the last class."""
        return bool(self.classes) and label == max(self.classes) + 1

    def renumbering(self, by: int) -> tuple[str, dict[str, Any]]:
        """Advise on predicted class numbers that are too high `by` 1 or -1."""
        if by > 0 and not self.offset:
            return "Pass --labels index+1.", {"labels": "index+1"}
        if by < 0 and self.offset:
            return "Leave out --labels.", {"labels": None}
        return "Number the classes alike on both sides.", {}

    # What the commands ask for.

    @classmethod
    def rule_names(cls) -> Sequence[str]:
        return list(cls.presets)

    def metric_set(self) -> MetricSet:
        return MetricSet(
            declared=self.metrics,
            main=(self.headline,),
            per_class_metric=self.per_class_metric,
            per_unit_metric=self.per_unit_metric,
            unit=self.unit,
        )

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
            raise OptionError(f"For {self.name}, diff needs --against NAME, with one of {others}, and takes no report.")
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
        readings = dict.fromkeys(filter(None, cls.readings.values()))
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
