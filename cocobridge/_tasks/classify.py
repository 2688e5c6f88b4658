"""Classification: whether the true class is the best, or among the best five."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from cocobridge._checks.chance import Agreement
from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import NOTHING, Key
from cocobridge._core.drift import Pairing
from cocobridge._core.errors import InputError, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.metric import error_metrics, fractions
from cocobridge._core.options import ClassOptions, CommonOptions, MergeOptions
from cocobridge._io.files.words import class_key
from cocobridge._io.mapping.classes import ClassMap, folded
from cocobridge._io.mapping.vocabulary import check_predicted_names
from cocobridge._io.samples.class_scores import Ranking, read_labels, read_rankings
from cocobridge._io.samples.pairing import Dataset, Pair
from cocobridge._tasks.classify_drift import pair_classes
from cocobridge._tasks.common.base import SampleTask
from cocobridge._tasks.common.scorer import Comparison, Totals
from cocobridge._tasks.common.spellings import respellings, spelling_finding
from cocobridge._tasks.common.state import ImageFinding, SampleResult, Tally, digest, mean_of, rates

_TOP = 5


@dataclass(frozen=True, kw_only=True)
class ClassifyOptions(MergeOptions, ClassOptions, CommonOptions):
    pass


@dataclass(frozen=True)
class ClassifyRules:
    mean_over: Literal["truth or predicted", "truth"] = "truth or predicted"
    ties: Literal["first column", "last column"] = "first column"


class Classify(SampleTask[ClassifyRules]):
    name = "classify"
    title = "classification"
    Options = ClassifyOptions
    options: ClassifyOptions
    presets: ClassVar = {
        "scikit-learn": ClassifyRules(),
        "scikit-learn-top-k": ClassifyRules(ties="last column"),
        "torchmetrics": ClassifyRules(),
        "libreyolo": ClassifyRules(mean_over="truth"),
    }
    causes: ClassVar = {"mean_over": "The classes in the mean", "ties": "Which of equal scores wins"}
    headline, per_class_metric, per_unit_metric = "accuracy_top1", "f1", "rank"
    metrics = (*fractions("accuracy_top1", "accuracy_top5", "precision", "recall", "f1"), *error_metrics("rank"))
    threaded, truth_is_a_class = False, True

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self._folders: list[str] = []
        self._of_model: dict[int, str] = {}

    def read_truth(self, given: Any) -> Dataset:
        side, self._folders = read_labels(given, self.given)
        return side

    def read_predictions(self, given: Any, truth: Dataset) -> Dataset:
        side, self._of_model = read_rankings(given, {*truth.items, *self.classes.values()})
        return side

    def pair(self, truth: Dataset, predictions: Dataset) -> tuple[list[Pair], list[Finding]]:
        """Also settle the classes, and number both sides by them. The truth keeps its own spelling beside that."""
        written, found = super().pair(truth, predictions)
        pairs, spellings = self._spelled_alike(written)
        found += spellings
        columns = dict.fromkeys(pair.prediction.classes for pair in pairs)
        true = list(dict.fromkeys(pair.truth for pair in pairs))
        complete = any(pair.prediction.scores is not None for pair in pairs)
        predicted = list(dict.fromkeys(key for each in columns for key in each))
        found += self._check_names(true, predicted, complete, predictions.source)
        found += self._settle(true, predicted, complete, len(pairs), truth.source, predictions.source)
        ids = set(self.classes.values())
        labels = self._numbers(true, truth.source, predicted=False)
        numbers = self._numbers(predicted, predictions.source, predicted=True)
        numbered = {each: np.array([numbers[key] for key in each]) for each in columns}
        if (
            complete
            and not self.class_map
            and (unscored := [str(key) for key in true if labels[key] not in numbers.values()])
        ):
            if not self.classes or isinstance(next(iter(columns)), range):
                raise InputError(
                    f"{truth.source} has the class {unscored[0]}, but {predictions.source} has scores for "
                    f"{len(numbers)} classes, starting at {min(numbers.values())}. Number the classes from 0 in both."
                )
            message = f"{predictions.source} has no column for {first_few(unscored)}, so those images count as wrong."
            found.append(Finding("unknown-class", message))
        return [
            pair._replace(
                truth=(labels[pair.truth], given.truth if pair.truth in ids else self.name_of(labels[pair.truth])),
                prediction=(numbered[pair.prediction.classes], pair.prediction.scores),
            )
            for pair, given in zip(pairs, written, strict=True)
        ], found

    def process(self, pair: Pair) -> SampleResult:
        classes: Ints = pair.prediction[0]
        scores: Floats | None = pair.prediction[1]
        label, written = pair.truth
        if self.class_map or self.merges:
            classes, scores = _each_class_once(classes, scores)
        best, rank, shared = rank_of(label, classes, scores, self.rules.ties)
        notes = []
        if any(top in shared[:-1] for top in (1, _TOP)):
            text = (
                f"The true class of {pair.place} has the same score as another class, and the tie was given to the "
                f"{self.rules.ties}. Other tools break ties differently, so save the scores with more digits."
            )
            notes.append(ImageFinding("tied-scores", text))
        # A list that is shorter than five, such as the best class alone, cannot tell.
        has_five = scores is not None or len(classes) >= min(_TOP, len(self.classes) or _TOP)
        top5 = float(rank <= _TOP) if has_five else np.nan
        true, predicted = self.name_of(label), "" if best == NOTHING else self.name_of(best)
        metrics = {"truth": true, "predicted": predicted, "rank": rank, "top5": top5}
        hashed = digest(np.frombuffer(written.encode(errors="backslashreplace"), np.uint8))
        return SampleResult(hashed, metrics, np.array([[label, best, 1]], np.float64), notes)

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        correct, true, predicted = tally.margins(weights)
        each = rates(correct, true, predicted)
        among = true > 0 if self.rules.mean_over == "truth" else true + predicted > 0
        metrics = {"accuracy_top1": correct.sum() / true.sum(), "accuracy_top5": tally.mean("top5", weights)}
        metrics |= {key: mean_of(values, among) for key, values in each.items()}
        return Totals(metrics, each | {"images": true.astype(np.int64), "predicted": predicted.astype(np.int64)})

    def comparison(self, tally: Tally, images: Sequence[SampleResult]) -> Comparison:
        def equal(classes: NDArray[np.int32]) -> Agreement:
            return lambda one, other: (tally.truth[one] == classes[other]).astype(np.float64)

        return Comparison(equal(tally.predicted), equal(tally.truth), fewest=20, most=5000)

    def pair_runs(self, truth: Any, runs: Sequence[Any], tasks: Sequence["Classify"]) -> Pairing:
        return pair_classes(runs, tasks, [] if truth is None else read_labels(truth, self.given)[1])

    def _spelled_alike(self, pairs: list[Pair]) -> tuple[list[Pair], list[Finding]]:
        """Give each class one spelling: that of --names or of an earlier batch, or else the truth's."""
        rankings: dict[Any, Ranking] = {pair.prediction.classes: pair.prediction for pair in pairs}
        true = sorted(_names(list({pair.truth for pair in pairs})))
        predicted = [*self._of_model.values(), *_names(list(dict.fromkeys(key for each in rankings for key in each)))]
        lists = [list(self.classes.values()), list(self._of_model.values()), [] if predicted else self._folders]
        lists.append(list(map(str, self.class_map)))
        lists += [_names(each.classes) for each in rankings.values() if each.scores is not None]
        spellings = respellings([*self.classes.values(), *true, *sorted(predicted), *lists[2]], lists)
        if not spellings or "class-spellings" in self.options.allow:
            return pairs, [spelling_finding(spellings, is_applied=False)] if spellings else []
        self._of_model = {number: spellings.get(name, name) for number, name in self._of_model.items()}
        self._folders = [spellings.get(name, name) for name in self._folders]
        keys = {old: old if isinstance(old, range) else tuple(spellings.get(k, k) for k in old) for old in rankings}
        return [
            pair._replace(
                truth=spellings.get(pair.truth, pair.truth),
                prediction=pair.prediction._replace(classes=keys[pair.prediction.classes]),
            )
            for pair in pairs
        ], [spelling_finding(spellings, is_applied=True)]

    def _check_names(self, true: Sequence[Key], predicted: Sequence[Key], complete: bool, source: str) -> list[Finding]:
        is_open = self.options.names is None
        names = list(dict.fromkeys([*self._of_model.values(), *_names(predicted)]))
        listed = dict(enumerate(dict.fromkeys([*self.classes.values(), *_names(true)]))) if is_open else self.classes
        if is_open and not _names(true):
            return []
        return check_predicted_names(
            names,
            listed,
            _names(true),
            self.class_map,
            source=source,
            spelling=folded,
            is_complete=complete,
            is_open=is_open,
            allow=self.options.allow,
        )

    def _settle(
        self, true: Sequence[Key], predicted: Sequence[Key], complete: bool, images: int, truth: str, predictions: str
    ) -> Iterator[Finding]:
        """Without --names, the classes are the model's, or else the class folders, or else plain numbers."""
        if self.options.names is not None:
            return
        true_names, predicted_names = _names(true), self._renamed(_names(predicted), true)
        if self._of_model or _names(predicted):
            unchanged = {n: name for n, name in self._of_model.items() if self._renamed([name], true) == [name]}
            self.classes = self.classes or dict(sorted(unchanged.items()))
            predicted_names += self._renamed(list(self._of_model.values()), true) if self.class_map else []
            if not true_names and not self._of_model and not complete:
                raise InputError(
                    f"{truth} uses class numbers, but {predictions} uses class names. Pass {flag('names', 'FILE')}."
                )
            of_model = [*self.classes.values(), *predicted_names]
            if true_names and set(true_names).isdisjoint(of_model):
                message = (
                    f"{truth} has the classes {first_few(true_names, 3)}, but {predictions} has "
                    f"{first_few(of_model, 3)}. Use the same names in both, or pass {flag('names', 'FILE')} with the "
                    "ground truth's names in the model's order."
                )
                # On a few images, a weak model may well predict only classes that are not among them.
                if complete or (images > 10 and min(len(true_names), len(set(of_model))) > 1):
                    raise InputError(message)
                yield Finding("unknown-class", message)
        elif true_names or (self._folders and not any(isinstance(key, str) for key in predicted)):
            if not self._folders or (complete and len(predicted) != len(self._folders)):
                raise InputError(
                    f"{truth} uses class names, but {predictions} has {len(predicted):,} numbered classes, whose order "
                    f"is unknown. Pass {flag('names', 'FILE')} with the classes in the model's order.",
                    fix={"names": ...},
                )
            self.classes = self.classes or dict(enumerate(self._folders))
        new = [name for name in dict.fromkeys([*predicted_names, *true_names]) if name not in self.classes.values()]
        self.classes |= dict(enumerate(new, max(self.classes, default=-1) + 1))

    def _renamed(self, names: list[str], true: Sequence[Key]) -> list[str]:
        """Return the classes that predicted names stand for. A name that the class map replaces is no class itself."""
        known = {*true, *self.classes.values()}
        class_map = ClassMap(self.class_map, known, folded)
        renamed = [class_map.get(name, None if name in known else "*", otherwise=name) for name in names]
        return [each for each in renamed if each in known or each in names]

    def _numbers(self, keys: Sequence[Key], source: str, *, predicted: bool) -> dict[Key, int]:
        names = [self._of_model.get(key) if predicted and isinstance(key, int) else None for key in keys]
        is_open = bool(self._of_model) and self.options.names is None
        numbers = {}
        for key, found in zip(
            keys, self.class_numbers(keys, predicted=predicted, names=names, is_open=is_open), strict=True
        ):
            if found is None:
                advice = f"Correct it, or pass {flag('names', 'FILE')} with all classes."
                if isinstance(number := class_key(str(key)), int) and self.is_one_past_last(
                    number - self.offset * predicted
                ):
                    advice = (
                        f"Number the true and the predicted classes from 0, or pass {flag(labels='index+1')} if the "
                        "predicted ones start at 1."
                    )
                known = first_few(list(dict.fromkeys(self.classes.values()))) or "the numbers from 0"
                raise InputError(f"{source} has the class {key!r}, which is not one of {known}. {advice}")
            numbers[key] = found
        return numbers


def rank_of(label: int, classes: Ints, scores: Floats | None, ties: str) -> tuple[int, float, range]:
    """Score one image.

    Args:
        label: Its true class number.
        classes: The class numbers that the prediction lists.
        scores: One for each of those. None if they are listed from the best down.
        ties: Whether the "first column" or the "last column" wins among equal scores.

    Returns:
        The predicted class; the true class's rank from 1, which is infinite if it is not listed; and the ranks of all
        classes that have its score.
    """
    places = np.flatnonzero(classes == label)
    if scores is None:
        return int(classes[0]), float(places[0] + 1) if len(places) else np.inf, range(0)
    step = 1 if ties == "first column" else -1
    best = int(classes[::step][scores[::step].argmax()])
    if not len(places):
        return best, np.inf, range(0)
    own = scores[places[0]]
    above, tied = int(np.count_nonzero(scores > own)), np.flatnonzero(scores == own)[::step].tolist()
    return best, float(above + tied.index(places[0]) + 1), range(above + 1, above + len(tied) + 1)


def _each_class_once(classes: Ints, scores: Floats | None) -> tuple[Ints, Floats | None]:
    """Leave out dropped classes. Of several that were renamed to one, keep the best."""
    order = np.arange(len(classes)) if scores is None else np.argsort(-scores, kind="stable")
    kept = np.sort(order[np.unique(classes[order], return_index=True)[1]])
    if not len(kept := kept[classes[kept] != NOTHING]):
        return np.array([NOTHING]), None
    return classes[kept], None if scores is None else scores[kept]


def _names(keys: Sequence[Key]) -> list[str]:
    """Return the keys that are class names. Strings are not names if all of them are numbers."""
    named = any(isinstance(class_key(str(key)), str) for key in keys)
    return [key for key in keys if isinstance(key, str)] if named else []
