"""The interface between the commands and the tasks. Each command is written once, against these classes.

A `Task` holds the options, and reads the input into `Samples`. Scoring those gives a `Run`, which has the `Result` and
can be sliced and resampled. `Batches` turns the batches given to an `Evaluator` into the same `Samples`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

from cocobridge._core.advice import either
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Images
from cocobridge._core.declaration import Option, check_keywords
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import Finding, Fix, allowed_codes
from cocobridge._core.metric import MetricSet
from cocobridge._core.options import CommonOptions
from cocobridge._core.result import Result

if TYPE_CHECKING:
    from cocobridge._core.drift import Pairing
    from cocobridge._core.slices import Field, Slice
    from cocobridge._core.tables import Table
    from cocobridge._core.waterfall import Explanation

RunT = TypeVar("RunT", bound="Run")
TaskT = TypeVar("TaskT", bound="Task")


class Scores(NamedTuple):
    """Metrics under several sets of weights, with NaN where undefined. One that cannot be reweighted is absent."""

    overall: dict[str, Floats]
    """One value for each set of weights."""
    per_class: dict[str, Floats]
    """One value for each set of weights and each row of the result's `per_class`."""


class Run(ABC):
    """One scored run. Its units are what is sliced and resampled: images, or sequences for example."""

    @property
    @abstractmethod
    def result(self) -> Result: ...

    @property
    @abstractmethod
    def units(self) -> Images:
        """The names and attributes of the units, in the same order as the weights."""

    @property
    def unit(self) -> str:
        return "image"

    @property
    @abstractmethod
    def truth_name(self) -> str: ...

    @abstractmethod
    def field_named(self, name: str) -> "Field":
        """Look up what `--by` and `--where` name."""

    @abstractmethod
    def within(self: RunT, slices: "Sequence[Slice]", conditions: Sequence[str] = ()) -> RunT:
        """Return the part that lies in all the slices. If `--where` chose them, its result records the `conditions`."""

    @abstractmethod
    def support(self) -> Ints:
        """Count the units that each metric is based on: for each row of the result's `per_class`, and then overall."""

    def sizes(self) -> dict[str, int]:
        """Return the counts that the JSON of a slice has in addition to its number of units."""
        return {}

    @abstractmethod
    def resampler(self) -> Callable[[Sequence[Ints]], Scores]:
        """Return a function that computes the metrics for sets of weights, which say how often each unit counts."""

    @property
    @abstractmethod
    def seconds_a_resample(self) -> float:
        """The rough time that one resample takes, which decides whether to use workers."""

    @abstractmethod
    def beats_chance(self) -> bool:
        """Say whether the predictions fit so well that they cannot have been misread."""


class Coverage(NamedTuple):
    """The units that a run's predictions mention."""

    mentioned: AbstractSet[Any]
    total: int
    """How many the ground truth has."""
    is_partial: Callable[[AbstractSet[Any]], bool]
    """Given the units that any run mentions, says whether this model skipped the rest, as opposed to finding nothing.
    """


class Samples(ABC):
    """One run's input, not yet scored."""

    @abstractmethod
    def score(self, name: str = "", notes: Sequence[Finding] = (), *, result_only: bool = False) -> Run:
        """Check and score the input, or raise an `InputError` with the options that would fix it.

        When there are several runs, each has a `name`, and the `notes` apply to all of them. `result_only` promises
        that the run will be neither sliced nor resampled.
        """

    @abstractmethod
    def coverage(self) -> Coverage: ...

    @abstractmethod
    def only(self, units: AbstractSet[Any]) -> "Samples":
        """Keep these units, which are named as in `coverage`."""

    def full_result(self, run: Run, required: Collection[str] | None = ()) -> Result:
        """Return the result with its `other_outputs`. Raise if a `required` one cannot be scored. None requires all."""
        return run.result


class Batches(ABC):
    """Reads the batches of a validation loop. Both this object and its batches can be pickled."""

    @abstractmethod
    def process(self, predictions: Any, targets: Any, ids: Iterable[Any] | None) -> Any:
        """Return what has to be kept of one batch."""

    @abstractmethod
    def merge(self, ranks: Sequence[Sequence[Any]], *, is_whole: bool, is_confirmed: bool) -> Samples:
        """Join the batches of all ranks. A None among the batches marks where a result was computed.

        If `is_whole` is false, other ranks have further units. If `is_confirmed` is true, an earlier epoch was clearly
        better than chance, so stops are reduced to warnings.
        """

    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """Return the settings that decide how a batch is read. Two evaluators can merge only if these are equal."""

    def join(self, other: Any) -> None:  # noqa: B027
        """Take over what another evaluator has learnt from its batches, which are about to be added."""


class SavedScore(NamedTuple):
    """A run from a folder, scored as its sidecar says."""

    run: Run
    settings: dict[str, Any]
    """Those of the sidecar, with what the scoring adds."""
    content: str
    """A hash of the ground truth, which is equal for runs that can be compared."""
    findings: Sequence[Finding]
    shapes: tuple[str, str] | None = None
    """The name and hash of the shapes that were scored, if `content` does not cover them."""
    change: str | None = None
    """How the ground truth has changed since the run was saved, as the end of a sentence."""


class TrainingSet(NamedTuple):
    images: Images
    source: str
    content: str | None = None


class Task(ABC):
    """One kind of prediction, with its options. It may learn from what it reads, so each run has a task of its own."""

    name: ClassVar[str]
    title: ClassVar[str]
    """For sentences, as in "semantic segmentation"."""
    Options: ClassVar[type[CommonOptions]] = CommonOptions
    converts_runs: ClassVar[bool] = False
    """Whether runs are saved in one standard format. They then need a sidecar, and no options on how to read them."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        check_keywords(self.name, given, self.Options.declared())
        self.given = {name: value for name, value in given.items() if value is not None}
        """The options that the caller set, as they were given."""
        self.options = self.Options(**self.given)

    def changed(self: TaskT, options: Fix) -> TaskT:
        """Return a new task, as if the caller had given these options too."""
        allow = {"allow": (*self.options.allow, *allowed_codes(options["allow"]))} if "allow" in options else {}
        return type(self)({**self.given, **options, **allow})

    @classmethod
    def options_for(cls, command: str) -> dict[str, Option]:
        """Return the options that a command takes for this task."""
        skipped = ("predictions", "model") if command == "runs" and cls.converts_runs else ()
        declared = cls.Options.declared().items()
        return {name: each for name, each in declared if each.is_for(command) and each.side not in skipped}

    @classmethod
    @abstractmethod
    def rule_names(cls) -> Sequence[str]:
        """List what `--rules` takes, the default first."""

    @abstractmethod
    def metric_set(self) -> MetricSet:
        """Return the metrics as far as the options determine them. The final set is in the result."""

    @abstractmethod
    def read(self, truth: Any, predictions: Any) -> Samples:
        """Read the input. Either argument may be an `Evaluator`, and one that is passed alone provides both."""

    @abstractmethod
    def batches(self, truth: Any) -> Batches:
        """Return a reader of batches. `truth` is None if each batch comes with its own ground truth."""

    @abstractmethod
    def explain(
        self, truth: Any, predictions: Any, against: str | None, reported: Any, tolerance: float | None
    ) -> "Explanation":
        """Step from the default rules to others, for `diff`."""

    # Several runs on one ground truth.

    @abstractmethod
    def holds_several(self, predictions: Any) -> bool:
        """Tell a list or a dict of runs from one run that is itself a list or a dict."""

    @abstractmethod
    def shared_truth(self, truth: Any) -> Any:
        """Return the ground truth in a form that every run can read."""

    @abstractmethod
    def align(self, samples: Mapping[str, Any], runs: Mapping[str, Any]) -> dict[str, Samples] | None:
        """If the runs cannot be compared as they were scored, refuse them, or return the samples to score instead."""

    def further_comparison(self, runs: Mapping[str, Any]) -> "tuple[list[dict[str, Any]], dict[str, Table]]":
        """Return the findings and the tables that this task adds to a comparison."""
        return [], {}

    def pair_runs(self: TaskT, truth: Any, runs: Sequence[Any], tasks: Sequence[TaskT]) -> "Pairing":
        """Pair the old and the new predictions, for `drift`. Each is read by its own task. `truth` may be None."""
        command = either(
            flags=f"evaluate OLD NEW --task {self.name}", keywords=f"evaluate(old, new, task={self.name!r})"
        )
        raise OptionError(
            f"drift works only for detection and classification. To see how an output of {self.title} has changed, "
            f"score the new output with the old one as its ground truth: {command}."
        )

    # Saved runs.

    @abstractmethod
    def score_saved(self, truth: Any, predictions: Path, recorded: Fix, sidecar: Mapping[str, Any]) -> SavedScore:
        """Score a saved run. This task's options override the `recorded` ones. `sidecar` includes its own `path`."""

    @abstractmethod
    def training_set(self, annotations: Any, recorded: Fix | None = None) -> TrainingSet:
        """Read training annotations. Their training split is used, unless other options were `recorded`."""

    # Baselines, which are the JSON of saved results.

    def as_for_baseline(self: TaskT, saved: Mapping[str, Any]) -> tuple[TaskT, Collection[str]]:
        """Return a task that reads files as they were read for the baseline, and the `other_outputs` to check."""
        return self, ()

    @classmethod
    @abstractmethod
    def settings_in(cls, saved: Mapping[str, Any]) -> dict[str, Any]:
        """Return the settings that must be equal, along with the ground truth, for two results to be comparable."""

    @classmethod
    def checked_baseline(cls, name: str, saved: dict[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
        """Refuse a baseline that is not comparable with `now`. Settings newer than the baseline are skipped."""
        before, after = cls.settings_in(saved), cls.settings_in(now)
        if other := [f"{key} {old}, now {after.get(key)}" for key, old in before.items() if old != after.get(key)]:
            listed = "; ".join(other)
            raise InputError(
                f"{name} was made with other settings ({listed}). Use the same settings, or save a new baseline."
            )
        key = "objects_hash" if "objects_hash" in saved and "objects_hash" in now else "ground_truth_hash"
        if now[key] is None:
            raise InputError("This result comes from overridden COCOeval methods, so its ground truth is unknown.")
        stated = {each["attributes_hash"] for each in (saved, now) if "attributes_hash" in each}
        if saved[key] != now[key] or len(stated) > 1:
            raise InputError(
                f"{name} was made from other ground truth. Use the same ground truth, or save a new baseline."
            )
        return saved

    def further_drops(
        self, metric: str, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Iterable[tuple[str, float, float]]:
        """Yield any further values of a metric that `--max-drop` must check, each as a subject, old value and new
        value.
        """
        return ()


def is_evaluator(value: object) -> bool:
    return hasattr(type(value), "_given")
