"""The attributes and methods that a task which scores each sample by itself must define, and the optional ones."""

from abc import abstractmethod
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from cocobridge._checks.chance import Agreement, spread_out
from cocobridge._core.advice import advise, flag
from cocobridge._core.arrays import Floats
from cocobridge._core.columns import NOTHING, Classes, Key
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.metric import COUNTING, OVERALL, Metric, MetricSet
from cocobridge._core.tables import Table
from cocobridge._core.task import Task
from cocobridge._io.files.lists import read_names
from cocobridge._io.files.words import class_key
from cocobridge._io.mapping.classes import DROPPED, UNKNOWN, ClassIndex, class_map_pairs, folded
from cocobridge._io.samples.maps import list_maps
from cocobridge._io.samples.pairing import Dataset, Pair, class_name, pair_up
from cocobridge._tasks.common.merging import Merging
from cocobridge._tasks.common.numbering import ClassPairs, fits_clearly
from cocobridge._tasks.common.sketches import between, check_alignment, show_enough
from cocobridge._tasks.common.state import SampleResult, Tally

RulesT = TypeVar("RulesT", bound=Any)

_SHORT_NAMES = {"sklearn": "scikit-learn", "skimage": "scikit-image", "mmsegmentation": "mmseg"}
_INSPECTED, _ONE_MORE_IN = 12, 100
"""How many images get the costlier checks. An `Evaluator` takes its first images, and then one in `_ONE_MORE_IN`."""


class Comparison(NamedTuple):
    """How the truth of any image of a run agrees with the prediction for any other, and with any other truth."""

    agreement: Agreement
    between_truths: Agreement
    fewest: int = 4
    most: int = 100
    """How many images it takes to tell a result from chance, and how many are enough."""


class Totals(NamedTuple):
    metrics: dict[str, float]
    per_class: Table | None = None


class SampleScorer(Task, Generic[RulesT]):
    """How to read the two sides, how to process one pair, and how to add the pairs up. Subclass `SampleTask`."""

    presets: ClassVar[Mapping[str, Any]]
    """The rules of each tool by its name, with the default first.

    Each is a frozen dataclass. An option overrides the field that has its name.
    """
    unless_rules_are_stated: ClassVar[Mapping[str, Any]] = {}
    """The fields in which the default differs from its preset, because the preset is wrong on some files."""
    causes: ClassVar[Mapping[str, str]]
    """What each field of the rules decides, in the order in which `diff` switches them."""
    caveats: ClassVar[Mapping[str, str]] = {}
    """By preset: what saved files cannot reproduce."""
    accepted: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For each stop's code, the presets whose tool scores such files. If the user names one, the stop is a warning."""
    metrics: ClassVar[tuple[Metric, ...]]
    """The metrics of the run, of a class and of a sample. Any other column of a table is a count."""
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
    """Whether each target is just a class. If so, equal targets do not show that a sample was repeated."""
    counts_objects: ClassVar[bool] = False
    """Its outcomes are single objects, so a result has `counting`. It then declares `COUNT_ERRORS`."""
    threaded: ClassVar[bool] = True
    """Whether a pair is mostly decoding and array work, during much of which other threads can run."""

    maps_hold: ClassVar[Literal["classes", "measurements", None]] = None
    """What the values of the maps are, if `process` gives each result a `Sketch` of two maps."""
    untrained_has_votes: ClassVar[bool] = True
    """Whether even an untrained model predicts a class for everything in the truth.

    If so, each class of an image has one vote on the numbering of the classes. If not, each found object has one.
    """

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.stated = set(self.given)
        asked = str(self.given.get("rules", next(iter(self.presets)))).lower()
        for short, full in _SHORT_NAMES.items():
            asked = asked.replace(short, full)
        if asked not in self.presets:
            raise OptionError(f"{self.name} has no rules called {asked!r}. Choose from {', '.join(self.presets)}.")
        self.preset, is_stated = asked, "rules" in self.stated
        chosen = {name: getattr(self.options, name) for name in self.stated & vars(self.presets[asked]).keys()}
        self.rules: RulesT = replace(
            self.presets[asked], **{**({} if is_stated else self.unless_rules_are_stated), **chosen}
        )
        self.accepted_codes = [code for code, presets in self.accepted.items() if is_stated and asked in presets]
        names = read_names(self.given["names"]) if "names" in self.given else {}
        self.classes = {number: class_name(name) for number, name in names.items()}
        self.offset = int(self.given.get("labels") == "index+1")
        """How much higher the predicted class numbers are than the true ones."""
        self.class_map = class_map_pairs(self.given.get("class_map"))
        self.merges = {name: value for name in ("merge", "class_agnostic") if (value := vars(self.options).get(name))}
        """Which classes are scored as one, as a result records it."""
        self._merging: Merging | None = None
        self.model_names: Mapping[int, str] | None = None
        """The model's names for its class numbers, where the truth has other numbers."""
        self.label_rule = "ids+1" if self.offset else "ids"
        self._index: tuple[dict[int, str], ClassIndex] | None = None
        self._inspected: set[str] = set()
        self.paired = 0
        """How many samples of the present run have been paired so far."""

    def as_batch(self, truth: Any, predictions: Any, images: int | None = None) -> Any:
        """Return the truth in a form whose number of images is unambiguous. `images` is that number, if it is known."""
        return truth

    @abstractmethod
    def read_truth(self, given: Any) -> Dataset:
        """List the images without decoding any, and take from the data set what the options leave open."""

    def read_predictions(self, given: Any, truth: Dataset) -> Dataset:
        return list_maps(given, "predictions", single=len(truth.items) == 1 and hasattr(given, "ndim"))

    @abstractmethod
    def process(self, pair: Pair) -> SampleResult:
        """Decode, check, hash and score one sample. This runs on the workers, so the task and the result pickle."""

    @abstractmethod
    def totals(self, tally: Tally, weights: Floats) -> Totals:
        """Compute the metrics with each sample counted `weights` times: once, or as often as a resample drew it."""

    def settings(self) -> dict[str, Any]:
        """Return all that two results must share to be comparable. Saved results hold it."""
        return {field.name: getattr(self.rules, field.name) for field in fields(self.rules)} | self.merges

    def pair(self, truth: Dataset, predictions: Dataset) -> tuple[list[Pair], list[Finding]]:
        pairs, found = pair_up(truth, predictions, only_predicted=self.options.images == "predicted")
        before, self.paired = self.paired, self.paired + len(pairs)
        room = _INSPECTED - before if before < _INSPECTED else self.paired // _ONE_MORE_IN - before // _ONE_MORE_IN
        self._inspected = {pairs[row].place for row in spread_out(np.arange(len(pairs)), min(room, _INSPECTED))}
        return pairs, found

    def is_inspected(self, pair: Pair) -> bool:
        """Say whether this is one of the few pairs that the costlier checks look at."""
        return pair.place in self._inspected

    def count_objects(self, pair: Pair) -> tuple[int, int]:
        """Count a pair's true and predicted objects. Only a task whose predictions may be `absent` needs this."""
        raise NotImplementedError

    def further_tables(self, scored: Sequence[SampleResult]) -> dict[str, Table]:
        """Return the tables that a result has beside those per class and per sample."""
        return {}

    def tally(self, images: Sequence[SampleResult]) -> Tally:
        return Tally.of(images, self.merging.classes, self.outcome_columns())

    def outcome_columns(self) -> Sequence[str]:
        """Name the columns that a sample's `outcomes` have after the two classes and the count."""
        return ()

    def choose_reading(self, images: list[SampleResult]) -> tuple[list[SampleResult], list[Finding]]:
        """Decide the questions that need the whole run, and return the images as scored under that decision."""
        return images, []

    def class_pairs(self, tally: Tally) -> ClassPairs:
        return tally.class_pairs()

    def check_run(self, tally: Tally, images: Sequence[SampleResult]) -> Iterator[Finding]:
        """Yield the faults of the whole run that are particular to this task."""
        yield from ()

    def comparison(self, tally: Tally, images: Sequence[SampleResult]) -> Comparison | None:
        """A task that returns a comparison is checked against shuffled images, and against neighbouring images."""
        if self.maps_hold is None:
            return None
        truths, predictions = ([each.sketch[side] for each in images] for side in (0, 1))
        classes = self.maps_hold == "classes"
        if not show_enough(truths, classes=classes):
            return None
        return Comparison(between(truths, predictions, classes=classes), between(truths, truths, classes=classes))

    def misalignment(self, images: Sequence[SampleResult]) -> Finding | None:
        """Find predictions that are shifted, scaled or turned within their images."""
        if self.maps_hold is None:
            return None
        return check_alignment([each.sketch for each in images], classes=self.maps_hold == "classes")

    def advice_on_classes(self, renamed: Mapping[int, int], *, is_whole: bool) -> tuple[str, dict[str, Any]] | None:
        """Advise on predicted classes that stand for other true ones, or return None if that is no fault."""
        if not is_whole or self.class_map or self.merges or self.label_rule != "ids" or self.model_names:
            return "Use the same class numbering, in the same order, for the ground truth and the predictions.", {}
        names = [*self.classes.values()]
        by_name = len({*map(folded, names)}) == len(names) and not {",", "=", "*"} & {*"".join(names)}
        by_name = by_name and all(isinstance(class_key(name), str) and name == name.strip() for name in names)
        called = self.name_of if by_name else str
        fix = {"class_map": {called(old): called(new) for old, new in sorted(renamed.items())}}
        return advise(fix), fix

    def advice_on_absence(self, label: int, classes: Sequence[int]) -> tuple[str, dict[str, Any]]:
        """Advise on a true class that is never predicted."""
        return "Check that the model has that class.", {}

    def beats_chance(self, tally: Tally, images: Sequence[SampleResult]) -> bool:
        """Say whether the predictions fit so well that they cannot have been misread."""
        return fits_clearly(self.class_pairs(tally))

    def summary(self, image: SampleResult) -> list[float]:
        """Return a few numbers that move only a little if the image's prediction does."""
        return [value for value in image.metrics.values() if not isinstance(value, str)]

    def class_numbers(
        self, keys: Sequence[Key], *, predicted: bool, names: Sequence[str | None] | None = None, is_open: bool = False
    ) -> list[int | None]:
        """Return the true class number for each name or number: None if there is none, and `NOTHING` if it is dropped.

        `names` stand beside the keys where a file has both. If no classes are listed, or the list `is_open`, every
        number from 0 is a class.
        """
        index, offset = self._class_index(), self.offset * predicted

        def number_of(key: Key, name: str | None) -> int | None:
            number = class_key(str(key))
            name = next((each for each in (name, key) if isinstance(each, str) and index.knows(each)), None)
            if not predicted:
                label = index.by_own_name(name) if name else UNKNOWN
                return as_it_is(number, self.classes) if label == UNKNOWN else int(index.classes.ids[label])
            if name is None and isinstance(number, int) and self.label_rule.startswith("ids") and not self.model_names:
                name = self.classes.get(number - offset)  # So that the class map can name it.
            label = index.find(number, self.label_rule, name).label
            if label == UNKNOWN:
                return as_it_is(number, ())
            return NOTHING if label == DROPPED else int(index.classes.ids[label])

        def as_it_is(number: Key, listed: Container[int]) -> int | None:
            if not isinstance(number, int):
                return None
            is_class = number in listed or ((is_open or not self.classes) and 0 <= number - offset < 2**31)
            return number - offset if is_class else None

        named = list(zip(keys, names or [None] * len(keys), strict=True))
        numbers = {each: self.merging.number_of(each[1] or each[0], number_of(*each)) for each in set(named)}
        return [numbers[each] for each in named]

    def _class_index(self) -> ClassIndex:
        """The classes may grow as batches are read. Where none are listed, a class map may lead to any number."""
        if self._index is None or self._index[0] != self.classes:
            targets = [class_key(str(new)) for new in self.class_map.values()]
            named = self.classes or {each: str(each) for each in targets if isinstance(each, int) and each >= 0}
            ids = tuple(sorted(named))
            places = {number: place for place, number in enumerate(ids)}
            classes = Classes(ids, tuple(named[each] for each in ids), tuple(places[each] for each in named))
            index = ClassIndex(classes, self.class_map, spelling=folded)
            index.names = self.model_names
            self._index = dict(self.classes), index
        return self._index[1]

    @property
    def merging(self) -> Merging:
        if self._merging is None or self._merging.listed != self.classes:
            self._merging = Merging.of(
                self.classes, self.merges.get("merge"), takes_all="class_agnostic" in self.merges
            )
        return self._merging

    def name_of(self, label: int) -> str:
        return (self.merging.classes if self.merges else self.classes).get(label, str(label))

    def is_one_past_last(self, label: object) -> bool:
        """Say whether this is the number that counting from 1 would give the last class."""
        return bool(self.classes) and label == max(self.classes) + 1

    def renumbering(self, by: int) -> tuple[str, dict[str, Any]]:
        """Advise on predicted class numbers that are too high `by` 1 or -1."""
        if by > 0 and not self.offset:
            return f"Pass {flag(labels='index+1')}.", {"labels": "index+1"}
        if by < 0 and self.offset:
            return f"Leave out {flag('labels')}.", {"labels": None}
        return "Number the classes in the same way in the ground truth and the predictions.", {}

    def metric_set(self) -> MetricSet:
        return MetricSet(
            declared=self.metrics,
            main=(self.headline,),
            per_class_metric=self.per_class_metric,
            per_unit_metric=self.per_unit_metric,
            unit=self.unit,
            groups=(OVERALL, COUNTING) if self.counts_objects else (OVERALL,),
        )
