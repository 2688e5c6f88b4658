"""Cityscapes' semantic segmentation (Cordts et al., 2016): its files, its labelIds, and its further metrics."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, ratio
from cocobridge._core.errors import InputError, OptionError
from cocobridge._core.findings import Finding
from cocobridge._core.metric import fractions
from cocobridge._core.options import is_path
from cocobridge._core.tables import Table, pick
from cocobridge._core.task import is_evaluator
from cocobridge._core.waterfall import Explanation
from cocobridge._io.files import cityscapes_files as files
from cocobridge._io.files.cityscapes_files import LABELS, LAST_LABEL, PER_LABEL
from cocobridge._io.samples.label_maps import read_colors
from cocobridge._io.samples.maps import check_same_size, read_map
from cocobridge._io.samples.pairing import Dataset, Pair
from cocobridge._tasks.common.batches import SampleBatches, ScoredSamples
from cocobridge._tasks.common.overlaps import Overlaps, count_overlaps, whole_numbers
from cocobridge._tasks.common.scorer import Totals
from cocobridge._tasks.common.scoring import PairedSamples
from cocobridge._tasks.common.state import SampleResult, Tally, mean_of
from cocobridge._tasks.semantic import Semantic, SemanticRules

_NAME = "cityscapes"
_LABEL_IDS, _TRAIN_IDS = "labelIds", "labelTrainIds"
_VOID = 255
_TRAIN_ID = np.append(np.full(LAST_LABEL + 1, _VOID), np.arange(LAST_LABEL + 1, 256)).astype(np.uint8)
_TRAIN_ID[[label.id for label in LABELS]] = range(len(LABELS))
"""By labelId. A value that is no labelId stays as it is."""
_CATEGORIES = tuple(dict.fromkeys(label.category for label in LABELS))
_CATEGORY = np.array([_CATEGORIES.index(label.category) for label in LABELS])
_VEHICLE, _TOWED = _CATEGORIES.index("vehicle"), (29, 30)
"""Caravan and trailer are not scored, but for the iIoU of the categories they are vehicles."""
_TYPICAL_PIXELS = {
    "person": 3462.4756337644,
    "rider": 3930.4788056518,
    "car": 12794.0202738185,
    "truck": 27855.1264367816,
    "bus": 35732.1511111111,
    "train": 67583.7075812274,
    "motorcycle": 6298.7200839748,
    "bicycle": 4672.3249222261,
}
_TYPICAL = np.array([_TYPICAL_PIXELS.get(label.name, np.nan) for label in LABELS])
"""The size of an instance by trainId, and NaN for a class without instances."""
_COLUMNS = ("weighted", "weighted_right", "weighted_in_category", "as_towed")

Reading = tuple[str, str]
"""The kind of values (labelIds or trainIds) in the ground truth, and the kind in the predictions."""


class _InTrainIds(NamedTuple):
    truth: NDArray[Any]
    prediction: NDArray[Any]


class _Undecided(NamedTuple):
    """One image, scored under each reading that its values allow. The reading is chosen later, for the whole run."""

    results: dict[Reading, SampleResult | InputError]


class AnySemantic(Semantic):
    """The registered semantic task. It passes Cityscapes' files and rules to `Cityscapes`, and scores all others."""

    presets: ClassVar = {**Semantic.presets, _NAME: SemanticRules()}

    def read(self, truth: Any, predictions: Any) -> PairedSamples | ScoredSamples:
        return Semantic.read(self._suited_to(truth), truth, predictions)

    def batches(self, truth: Any) -> SampleBatches:
        return Semantic.batches(self._suited_to(truth), truth)

    def explain(
        self, truth: Any, predictions: Any, against: str | None, reported: Any, tolerance: float | None
    ) -> Explanation:
        return Semantic.explain(self._suited_to(truth), truth, predictions, against, reported, tolerance)

    def _suited_to(self, truth: Any) -> Semantic:
        """Choose `Cityscapes` for its labelIds files, unless an option says that the values mean something else."""
        if is_evaluator(truth):
            truth = truth._given(self.name).truth
        is_own = is_path(truth) and files.holds_maps(Path(truth), _LABEL_IDS)
        is_open = "other-benchmark" not in self.options.allow and not _contradicting_option(self)
        return Cityscapes(self.given) if self.preset == _NAME or (is_own and is_open) else self


def _contradicting_option(task: Semantic) -> str | None:
    options = task.options
    stated = {
        "names": options.names is not None and sorted(task.classes) != list(range(len(LABELS))),
        "ignore_index": task.ignore_index != _VOID,
        "reduce_zero_label": options.reduce_zero_label,
        "binary": options.binary,
    }
    return next((name for name, is_stated in stated.items() if is_stated), None)


class Cityscapes(Semantic):
    """Converts the truth and the predictions to trainIds before scoring. It also reads these files for other rules."""

    presets: ClassVar = {_NAME: SemanticRules(), **Semantic.presets}
    metrics = (*Semantic.metrics, *fractions("iIoU", "mIoU_category", "iIoU_category", family=_NAME))
    reported_as: ClassVar = {
        **{"IoU": "mIoU", "iIoU": "iIoU", "IoU_sup": "mIoU_category", "iIoU_sup": "iIoU_category"},
        **{"averageScoreClasses": "mIoU", "averageScoreCategories": "mIoU_category"},
        **{"averageScoreInstClasses": "iIoU", "averageScoreInstCategories": "iIoU_category"},
        **{"mIoU": "mIoU", "aAcc": "pixel_accuracy", "mAcc": "mAcc"},
    }
    """Detectron2's keys, the official script's and MMSegmentation's."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        if option := _contradicting_option(self):
            raise OptionError(
                f"Cityscapes' rules define the {len(LABELS)} classes and which pixels are ignored, and {flag(option)} "
                f"contradicts them. Leave that option out, or choose other {flag('rules')}."
            )
        if self.options.names is None:
            self.classes = {number: label.name for number, label in enumerate(LABELS)}
            if self.colors:
                self.colors, _ = read_colors(self.options.colors, self.classes)
        self._has_own_metrics = self.preset == _NAME and not any(map(self.given.get, ("merge", "class_agnostic")))
        """iIoU and the category metrics need the original classes, so they are not computed when classes are merged."""
        self.reading: Reading = (_LABEL_IDS, _LABEL_IDS)

    def read_truth(self, given: Any) -> Dataset:
        if (own := self._own_maps(given)) is None:
            truth = super().read_truth(given)
            if sorted(self.classes) != list(range(len(LABELS))):  # A data.yaml has named them.
                raise InputError(
                    f"{truth.source} has {len(self.classes)} classes, but Cityscapes' rules need its {len(LABELS)} "
                    f"classes. Give the folder gtFine/val itself, or choose other {flag('rules')}."
                )
            return truth
        message = (
            f"{own.source} is Cityscapes' own ground truth, so it is scored on Cityscapes' {len(LABELS)} classes by "
            f"the rules {self.preset!r}. To treat each pixel value as a class instead, pass "
            f"{flag(allow='other-benchmark')}."
        )
        return own._replace(findings=[] if "rules" in self.stated else [Finding("other-benchmark", message)])

    def read_predictions(self, given: Any, truth: Dataset) -> Dataset:
        return self._own_maps(given) or super().read_predictions(given, truth)

    def _own_maps(self, given: Any) -> Dataset | None:
        for kind in (_LABEL_IDS, _TRAIN_IDS) if is_path(given) else ():
            if files.holds_maps(Path(given), kind):
                folder = files.split_folder(Path(given), self.options.split)
                maps = files.maps_in(folder, kind, self.options.split)
                return Dataset(str(folder), list(maps.values()), list(maps))
        return None

    def pair(self, truth: Dataset, predictions: Dataset) -> tuple[list[Pair], list[Finding]]:
        """A prediction is found by the start of its name, in whatever folder it is."""
        if truth.names is not None and predictions.names is not None:
            by_photo = {files.photo_of(name) or name: name for name in truth.names}
            names = [by_photo.get(files.photo_of(name) or name, name) for name in predictions.names]
            named = Dataset.named(predictions.source, zip(names, predictions.items, strict=True))
            predictions = predictions._replace(names=named.names)
        return super().pair(truth, predictions)

    def maps(self, pair: Pair) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the two maps in trainIds."""
        if isinstance(pair.truth, _InTrainIds):
            return pair.truth
        return _InTrainIds(*map(_as_train_ids, super().maps(pair), self.reading))

    def process(self, pair: Pair) -> SampleResult:
        (truth, prediction), labels = super().maps(pair), self.options.labels
        named = [kind for kind in (_LABEL_IDS, _TRAIN_IDS) if _is_file_of(pair.truth, kind)]
        # A data.yaml's `label_mapping` is applied later, and then stands in for ours.
        of_truth = [_TRAIN_IDS] if self.mapping else named or _possible_kinds(truth, len(LABELS) - 1)
        predicted = _possible_kinds(prediction, len(LABELS))  # A model may have a class for void.
        if labels is not None:
            predicted = [_LABEL_IDS if labels == "ids" else _TRAIN_IDS]
        instances = self._instances(pair, prediction) if named and self._has_own_metrics else None
        results: dict[Reading, SampleResult | InputError] = {}
        for reading in product(of_truth, predicted):
            maps = _InTrainIds(*map(_as_train_ids, (truth, prediction), reading))
            try:
                result = super().process(pair._replace(truth=maps))
            except InputError as error:
                results[reading] = error
                continue
            # Predicting a void label is a miss, and needs no warning.
            if reading[1] == _LABEL_IDS and prediction.max() <= LAST_LABEL:
                result = result._replace(notes=[each for each in result.notes if each.code != "unknown-class"])
            results[reading] = self._with_instances(result, instances, reading[1], prediction.ndim == 3)
        scored = [each for each in results.values() if isinstance(each, SampleResult)]
        if not scored:
            raise next(each for each in results.values() if isinstance(each, InputError))
        return SampleResult(scored[0].truth, scored[0].metrics, evidence=_Undecided(results))

    def _instances(self, pair: Pair, prediction: NDArray[Any]) -> Overlaps | None:
        if (path := files.map_beside(pair.truth, "instanceIds")) is None:
            return None
        instances = whole_numbers(read_map(path, str(path)), str(path))
        check_same_size(pair, prediction, instances, str(path), "Resize all of an image's maps alike.")
        return count_overlaps(instances, prediction)

    def _with_instances(self, result: SampleResult, met: Overlaps | None, kind: str, in_colour: bool) -> SampleResult:
        """Add `_COLUMNS`, in the first outcome of each true class. They are NaN if the instances are unknown."""
        assert result.outcomes is not None
        columns = np.full((len(result.outcomes), len(_COLUMNS)), np.nan if met is None else 0.0)
        if met is not None:
            true = _as_train_ids(np.where(met.truth < PER_LABEL, met.truth, met.truth // PER_LABEL), _LABEL_IDS)
            predicted = self.predicted_classes(_as_train_ids(met.predicted, kind), in_colour, "") if len(true) else true
            is_towed = np.isin(met.predicted, _TOWED) & (kind == _LABEL_IDS)
            instance = np.unique(met.truth, return_inverse=True)[1]
            shares = met.pixels / np.bincount(instance, met.pixels)[instance] * (met.truth > PER_LABEL)
            for label, row in zip(*np.unique(result.outcomes[:, 0], return_index=True), strict=True):
                own, weight = true == label, np.nan_to_num(_TYPICAL[label])
                in_category = np.isin(predicted, np.flatnonzero(_CATEGORY[label] == _CATEGORY))
                in_category |= is_towed & (_CATEGORY[label] == _VEHICLE)
                parts = (own, own & (predicted == label), own & in_category)
                columns[row] = [*(weight * shares[each].sum() for each in parts), met.pixels[own & is_towed].sum()]
        digest = result.truth + (b"" if met is None else met.digest)
        return result._replace(truth=digest, outcomes=np.hstack([result.outcomes, columns]))

    def summary(self, image: SampleResult) -> list[float]:
        return [image.metrics["mIoU"], image.metrics["pixel_accuracy"]]

    def outcome_columns(self) -> Sequence[str]:
        return (*super().outcome_columns(), *_COLUMNS)

    def choose_reading(self, images: list[SampleResult]) -> tuple[list[SampleResult], list[Finding]]:
        """Read ambiguous predictions as trainIds, which models output, unless they fit far better as labelIds."""
        results: list[dict[Reading, Any]] = [image.evidence.results for image in images]
        possible = [reading for reading in results[0] if all(reading in each for each in results)]
        if not possible:
            raise InputError(
                "Some ground-truth maps hold Cityscapes' labelIds, and others hold its trainIds. Give only one kind."
            )

        def merit(reading: Reading) -> float:
            scored = [each[reading].metrics for each in results if isinstance(each[reading], SampleResult)]
            right = np.nansum([each["pixel_accuracy"] * each["pixels"] for each in scored])
            return float(right + 1) * (1 + (reading[1] == _TRAIN_IDS))

        of_truth = _TRAIN_IDS if any(kind == _TRAIN_IDS for kind, _ in possible) else _LABEL_IDS
        self.reading = max((each for each in possible if each[0] == of_truth), key=merit)
        chosen = [each[self.reading] for each in results]
        if error := next((each for each in chosen if isinstance(each, InputError)), None):
            raise error
        found = []
        if self.reading == (_LABEL_IDS, _TRAIN_IDS) and self.options.labels is None:
            message = (
                f"The predictions are read as trainIds, from 0 to {len(LABELS) - 1}. The official code accepts only "
                f"labelIds. To read the predictions as labelIds, pass {flag(labels='ids')}."
            )
            found.append(Finding("reading-chosen", message))
        return [each._replace(name=image.name) for each, image in zip(chosen, images, strict=True)], found

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        metrics, per_class = super().totals(tally, weights)
        if not self._has_own_metrics:
            return Totals(metrics, per_class)
        by_class, iou, by_category = _further_ious(tally, weights)
        means = {"iIoU": by_class, "mIoU_category": iou, "iIoU_category": by_category}
        metrics |= {name: mean_of(values, ~np.isnan(values)) for name, values in means.items()}
        assert per_class is not None
        column = np.append(by_class, np.full(len(tally.classes) - len(LABELS), np.nan))
        return Totals(metrics, {"IoU": per_class["IoU"], "iIoU": column, **per_class})

    def further_tables(self, scored: Sequence[SampleResult]) -> dict[str, Table]:
        if not self._has_own_metrics:
            return {}
        _, iou, weighted = _further_ious(self.tally(scored), np.ones(len(scored)))
        return {"per_category": {"name": pick(_CATEGORIES), "IoU": iou, "iIoU": weighted}}


def _further_ious(tally: Tally, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the iIoU of each class, and the IoU and the iIoU of each category."""
    times, count = weights[tally.image], len(LABELS)
    weighted, right, in_category, towed = (
        tally.by_class(tally.truth, tally.columns[name] * times)[:count] for name in _COLUMNS
    )
    unknown = np.nan if np.isnan(towed).any() else 0
    correct, _, predicted = (each[:count] for each in tally.margins(weights))
    by_class = ratio(right, weighted + predicted - correct) + _TYPICAL * 0 + unknown

    def by_category(values: Floats, labels: NDArray[Any] = _CATEGORY) -> Floats:
        return np.bincount(labels, values, len(_CATEGORIES) + 1)[:-1].astype(np.float64)

    category = np.append(_CATEGORY, np.full(len(tally.classes) + 1 - count, len(_CATEGORIES)))
    true, guessed, pixels = category[tally.truth], category[tally.predicted], tally.count * times
    false = by_category(pixels * (true != guessed), guessed)
    iou = ratio(by_category(pixels * (true == guessed), true), by_category(pixels, true) + false)
    false[_VEHICLE] += towed[_CATEGORY != _VEHICLE].sum()
    of_instances = ratio(by_category(in_category), by_category(weighted) + false) + by_category(_TYPICAL) * 0 + unknown
    return by_class, iou, of_instances


def _is_file_of(item: Any, kind: str) -> bool:
    return is_path(item) and files.is_map(Path(item).name, kind)


def _possible_kinds(values: NDArray[Any], last_train_id: int) -> list[str]:
    if values.ndim == 3:  # Colours stand for classes.
        return [_TRAIN_IDS]
    return [_LABEL_IDS] if ((values > last_train_id) & (values <= LAST_LABEL)).any() else [_TRAIN_IDS, _LABEL_IDS]


def _as_train_ids(values: NDArray[Any], kind: str) -> NDArray[Any]:
    if kind == _TRAIN_IDS:
        return values
    if values.dtype == np.uint8:
        return _TRAIN_ID.take(values)
    return np.where(
        (values >= 0) & (values <= LAST_LABEL), _TRAIN_ID.take(values.astype(np.int64), mode="clip"), values
    )
