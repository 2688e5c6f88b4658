"""What the commands ask of a task. They are written once, against this alone.

A `Task` holds the options, and reads the input into `Samples`. Those are scored into a `Run`, which has the `Result`,
and which can be sliced and resampled. `Batches` reads what an `Evaluator` is given into the same `Samples`.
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
from cocobridge._core.findings import Finding, Fix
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
    """By set."""
    per_class: dict[str, Floats]
    """By set, and by row of the result's `per_class`."""


class Run(ABC):
    """One scored run. Its units are what is sliced and resampled: images, or sequences for example."""

    @property
    @abstractmethod
    def result(self) -> Result: ...

    @property
    @abstractmethod
    def units(self) -> Images:
        """Their names and attributes, in the order of the weights."""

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
        """Count the units that the metrics rest on: for each row of the result's `per_class`, and then overall."""

    def sizes(self) -> dict[str, int]:
        """Return what the JSON of a slice counts beside its units."""
        return {}

    @abstractmethod
    def resampler(self) -> Callable[[Sequence[Ints]], Scores]:
        """Return what computes the metrics for sets of weights, which say how often each unit counts."""

    @property
    @abstractmethod
    def seconds_a_resample(self) -> float:
        """Roughly, which decides whether workers share the resamples."""

    @abstractmethod
    def beats_chance(self) -> bool:
        """Say whether the predictions fit so well that they cannot have been misread."""


class Coverage(NamedTuple):
    """The units that a run's predictions mention."""

    mentioned: AbstractSet[Any]
    total: int
    """How many the ground truth has."""
    is_partial: Callable[[AbstractSet[Any]], bool]
    """Given all that any run mentions: whether this model was not run on the rest, rather than found nothing there."""


class Samples(ABC):
    """One run's input, not yet scored."""

    @abstractmethod
    def score(self, name: str = "", notes: Sequence[Finding] = (), *, result_only: bool = False) -> Run:
        """Check and score, or raise an `InputError` with the options for one rerun.

        Among several runs it has a `name`, and `notes` that hold for all. With `result_only`, the run will be neither
        sliced nor resampled.
        """

    @abstractmethod
    def coverage(self) -> Coverage: ...

    @abstractmethod
    def only(self, units: AbstractSet[Any]) -> "Samples":
        """Keep these units, which are named as in `coverage`."""

    def full_result(self, run: Run, required: Collection[str] | None = ()) -> Result:
        """Add the model's `other_outputs`. It is an error if one that is `required` fails, and None requires all."""
        return run.result


class Batches(ABC):
    """Reads the batches of a validation loop. It and its batches pickle."""

    @abstractmethod
    def process(self, predictions: Any, targets: Any, ids: Iterable[Any] | None) -> Any:
        """Return what has to be kept of one batch."""

    @abstractmethod
    def merge(self, ranks: Sequence[Sequence[Any]], *, is_whole: bool, is_confirmed: bool) -> Samples:
        """Join every rank's batches, among which None marks where a result was computed.

        Without `is_whole`, other ranks have further units. With `is_confirmed`, an earlier epoch was clearly better
        than chance, so what would be a stop is only a warning.
        """

    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """Return what gives a batch its meaning, and has to be equal for two evaluators to merge."""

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
    """What was scored beyond that, with its own hash."""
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
    """Its runs are saved in one standard format. They then need a sidecar, and no options on how to read them."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        check_keywords(self.name, given, self.Options.declared())
        self.given = {name: value for name, value in given.items() if value is not None}
        """The options that the caller set, as they were given."""
        self.options = self.Options(**self.given)

    def changed(self: TaskT, options: Fix) -> TaskT:
        """Return a new task, as if the caller had given these options too."""
        return type(self)({**self.given, **options})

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
        """Return the metrics as far as the options decide them. A result has the final set."""

    @abstractmethod
    def read(self, truth: Any, predictions: Any) -> Samples:
        """Either may be an `Evaluator`, which with no predictions stands for both."""

    @abstractmethod
    def batches(self, truth: Any) -> Batches:
        """`truth` is None if each batch brings its own."""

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
            f"drift pairs detections, or the classes of images. To see how an output of {self.title} has changed, "
            f"score the new one with the old as the ground truth: {command}."
        )

    # Saved runs.

    @abstractmethod
    def score_saved(self, truth: Any, predictions: Path, recorded: Fix, sidecar: Mapping[str, Any]) -> SavedScore:
        """This task's options overrule those that were `recorded`. `sidecar` has its keys and its `path`."""

    @abstractmethod
    def training_set(self, annotations: Any, recorded: Fix | None = None) -> TrainingSet:
        """Of a data set with splits, the training split is meant, unless options were `recorded` for it."""

    # Baselines, which are the JSON of saved results.

    def as_for_baseline(self: TaskT, saved: Mapping[str, Any]) -> tuple[TaskT, Collection[str]]:
        """Return the task that reads files as they were read for a baseline, and the `other_outputs` to judge."""
        return self, ()

    @classmethod
    @abstractmethod
    def settings_in(cls, saved: Mapping[str, Any]) -> dict[str, Any]:
        """Return all that two results must share, beside their ground truth, to be comparable."""

    @classmethod
    def checked_baseline(cls, name: str, saved: dict[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
        """Refuse a baseline that cannot fairly be set against `now`. A setting that it lacks was added later."""
        before, after = cls.settings_in(saved), cls.settings_in(now)
        if other := [f"{key} {old}, now {after.get(key)}" for key, old in before.items() if old != after.get(key)]:
            listed = "; ".join(other)
            raise InputError(f"{name} was made with other settings ({listed}). Use those, or save a new baseline.")
        key = "objects_hash" if "objects_hash" in saved and "objects_hash" in now else "ground_truth_hash"
        if now[key] is None:
            raise InputError(
                "This result comes from overridden COCOeval methods, so what it was scored against is unknown."
            )
        if saved[key] != now[key]:
            raise InputError(f"{name} was made from other ground truth. Use the same, or save a new baseline.")
        return saved

    def further_drops(
        self, metric: str, old: Mapping[str, Any], new: Mapping[str, Any]
    ) -> Iterable[tuple[str, float, float]]:
        """Yield what else `--max-drop` has to judge of a metric: a subject, and its old and new value."""
        return ()


def is_evaluator(value: object) -> bool:
    return hasattr(type(value), "_given")
