"""Semantic segmentation: a class for every pixel, with the counts of all images pooled before dividing."""
# ruff: noqa: RUF009 (`option` returns a dataclass field)

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Floats, Ints, ratio
from cocobridge._core.columns import NOTHING
from cocobridge._core.declaration import option
from cocobridge._core.errors import InputError
from cocobridge._core.findings import Finding
from cocobridge._core.metric import fractions
from cocobridge._core.options import ClassOptions, CommonOptions, MergeOptions, PathLike
from cocobridge._io.samples.data_yaml import DataYaml
from cocobridge._io.samples.label_maps import (
    Polygons,
    classes_of_colours,
    label_maps_among,
    read_colors,
    read_label_mapping,
)
from cocobridge._io.samples.logits import best_classes, best_on_device
from cocobridge._io.samples.maps import as_one_channel, check_same_size, is_one_map, list_maps, read_map
from cocobridge._io.samples.pairing import Dataset, Pair
from cocobridge._tasks.common.base import SampleTask
from cocobridge._tasks.common.numbering import ClassPairs
from cocobridge._tasks.common.overlaps import Overlaps, count_overlaps, sketch_of, whole_numbers
from cocobridge._tasks.common.scorer import Totals
from cocobridge._tasks.common.sketches import Sketch
from cocobridge._tasks.common.state import ImageFinding, SampleResult, Tally, mean_of
from cocobridge._tasks.semantic_checks import Blending, check_blending, check_soft_masks

_WHITE = 255


@dataclass(frozen=True, kw_only=True)
class SemanticOptions(MergeOptions, ClassOptions, CommonOptions):
    ignore_index: int | None = option(
        "the ground-truth value that is ignored (default: 255)", "truth", type=int, metavar="N"
    )
    reduce_zero_label: bool | None = option(
        "ignore the value 0 in the ground truth, whose classes start at 1, as in ADE20K", "truth"
    )
    binary: bool | None = option(
        "read 255 as class 1 in both the ground truth and the predictions (default: only in masks that hold just 0 "
        "and 255)",
        "truth",
    )
    colors: PathLike | Mapping[str, Sequence[int]] | Sequence[Sequence[int]] | None = option(
        "each class's colour in RGB masks, as JSON or as 'R G B name' lines", "truth", metavar="FILE"
    )


@dataclass(frozen=True)
class SemanticRules:
    mean_over: Literal["truth or predicted", "truth", "all listed"] = "truth or predicted"
    unknown_prediction: Literal["miss", "nearest class", "own class", "refused"] = "miss"
    only_predicted: Literal["zero", "undefined"] = "zero"


class _Counted(NamedTuple):
    """One image's pixels by saved value, before those are read as classes."""

    met: Overlaps
    of_truth: str
    where: str
    truth_in_colour: bool
    in_colour: bool
    sketch: Sketch


class _Saved(NamedTuple):
    """What one image's values were before they were read as classes."""

    lowest: list[int]
    """Three true values are enough to tell whether the run's masks hold only 0 and 255."""
    blending: tuple[Blending, Blending] | None


class Semantic(SampleTask[SemanticRules]):
    name = "semantic"
    title = "semantic segmentation"
    Options = SemanticOptions
    options: SemanticOptions
    presets: ClassVar = {
        "mmseg": SemanticRules(),
        "libreyolo": SemanticRules(unknown_prediction="nearest class"),
        "detectron2": SemanticRules("truth", "refused", "undefined"),
        "detectron2@0.6": SemanticRules(unknown_prediction="refused", only_predicted="undefined"),
        "scikit-learn": SemanticRules(unknown_prediction="own class"),
        "scikit-learn-labels": SemanticRules("all listed"),
        "torchmetrics": SemanticRules(unknown_prediction="refused"),
    }
    causes: ClassVar = {
        "mean_over": "The classes in the mean",
        "unknown_prediction": "How a predicted value that is not a class is counted",
        "only_predicted": "The IoU shown for a class that is only predicted",
    }
    caveats: ClassVar = {
        "libreyolo": "`libreyolo val` resizes the ground truth to the model's input size, which also changes the "
        "weight of each image. These are its metrics at full size, so what it prints may differ by a few hundredths."
    }
    readings: ClassVar = {"binary-masks": "binary"}
    metrics = fractions("mIoU", "pixel_accuracy", "mAcc", "mDice", "fwIoU", "IoU", "Dice", "accuracy")
    maps_hold = "classes"
    headline, per_class_metric, per_unit_metric = "mIoU", "IoU", "mIoU"

    def __init__(self, given: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.ignore_index = int(self.given.get("ignore_index", 255))
        self._is_void_stated = self.options.ignore_index is not None
        self.true_white = self.predicted_white = bool(self.options.binary)
        """Whether 255 is class 1 on that side."""
        self.mapping: dict[int, int] | None = None
        self.colors: dict[int, int] = {}
        if self.options.colors is not None:
            self.colors, self.classes = read_colors(self.options.colors, self.classes)

    def settings(self) -> dict[str, Any]:
        reduced = bool(self.options.reduce_zero_label)
        mapping = self.mapping and [[old, new] for old, new in sorted(self.mapping.items()) if new != NOTHING]
        reading = {"ignore_index": self.ignore_index, "reduce_zero_label": reduced, "label_mapping": mapping}
        return super().settings() | reading | ({"binary": True} if self.true_white else {})

    def read_truth(self, given: Any) -> Dataset:
        if (data := DataYaml.of(given, self.given)) is None:
            return list_maps(given, "truth", single=is_one_map(given))
        if self.options.names is None:
            self.classes = data.layout.names or self.classes
            if self.colors:
                self.colors, _ = read_colors(self.options.colors, self.classes)
        if self.options.ignore_index is None and (stated := data.number("ignore_index")) is not None:
            self.ignore_index, self._is_void_stated = int(stated), True
        if "masks_dir" in data.keys or not any(sample.label for sample in data.layout.samples):
            self.mapping = read_label_mapping(data, self.ignore_index)
            return data.beside("images", data.texts("masks_dir", "masks"))
        background = max(data.layout.names or self.classes or [0]) + 1
        self.classes = {**self.classes, background: self.classes.get(background, "background")}
        return Polygons.of(data, background)

    def pair(self, truth: Dataset, predictions: Dataset) -> tuple[list[Pair], list[Finding]]:
        if self.classes.keys() == {0, _WHITE} and not self._is_void_stated:
            self.ignore_index = -1  # The names say that 255 is the foreground.
        return super().pair(*label_maps_among(truth, predictions))

    def maps(self, pair: Pair) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the two maps as they were saved. Of scores per class and pixel, the best class is taken."""
        of_truth, where = pair.where(pair.truth, "truth"), pair.where(pair.prediction, "prediction")
        truth = pair.truth.paint() if isinstance(pair.truth, Polygons) else read_map(pair.truth, of_truth)
        prediction = read_map(pair.prediction if self.colors else best_on_device(pair.prediction, truth.shape), where)
        if prediction.ndim == 3 and prediction.dtype.kind == "f" and not self._is_in_colour(prediction):
            last = prediction.shape[:2] == truth.shape[:2] != prediction.shape[1:]
            prediction = best_classes(prediction, 2 if last else 0, where)
        if not self.colors:
            truth, prediction = as_one_channel(truth), as_one_channel(prediction)
        for array, place in ((truth, of_truth), (prediction, where)):
            if array.ndim == 3 and not self.colors:
                raise InputError(
                    f"{place} is in colour, so its classes are unknown. Pass {flag('colors', 'FILE')} with each "
                    f"class's colour. If it is a photograph, pass {flag(task='restore')}. If it holds segment ids that "
                    f"have a JSON file, pass {flag(task='panoptic')}.",
                    fix={"colors": ...},
                )
        truth, prediction = whole_numbers(truth, of_truth), whole_numbers(prediction, where)
        check_same_size(
            pair,
            truth,
            prediction,
            where,
            "Resize the scores to the size of the ground truth before you take the argmax.",
        )
        return truth, prediction

    def true_classes(self, values: Ints, in_colour: bool, where: str) -> Ints:
        """Turn saved values into class numbers, and into NOTHING where they are not scored."""
        if in_colour:
            return self.merging.numbers(classes_of_colours(values, self.colors, where))
        values = np.where(values == _WHITE, 1, values) if self.true_white else values
        if self.mapping is not None:
            labels = np.array([self.mapping.get(value, NOTHING) for value in values.tolist()], dtype=np.int64)
        elif self.options.reduce_zero_label:
            labels = np.where((values == 0) | (values == self.ignore_index), NOTHING, values - 1)
        else:
            labels = np.where(values == self.ignore_index, NOTHING, values)
        if unknown := self._unknown(labels):
            if unknown == [255] and len(self.classes) == 2:
                raise InputError(
                    f"{where} holds 255. If that is the second class, pass {flag(binary=True)}.", fix={"binary": True}
                )
            if unknown == [1] and self.true_white:
                raise InputError(f"{where} is black and white, but only one class is named. Name the background too.")
            one_over = len(unknown) == 1 and self.is_one_past_last(unknown[0])
            one_over &= not self.options.reduce_zero_label
            advice = (
                f"If its classes start at 1, pass {flag(reduce_zero_label=True)}. Otherwise"
                if one_over
                else "Correct it, or"
            )
            raise InputError(
                f"{where} holds {values[labels == unknown[0]][0]}, which is neither ignored nor a class. {advice} "
                f"pass {flag('ignore_index', 'N')} for a value that is not to be scored, or {flag('names', 'FILE')} "
                "with all classes.",
                fix={"reduce_zero_label": True} if one_over else {"ignore_index": ...},
            )
        return self.merging.numbers(labels)

    def predicted_classes(self, values: Ints, in_colour: bool, where: str) -> Ints:
        """A value that is no class is kept as a number, which shows how the model numbers its classes."""
        if in_colour:
            values = classes_of_colours(values, self.colors, where)
            return np.where(values == NOTHING, NOTHING, self._numbered(values + self.offset))
        numbers = self._numbered(values)
        return np.where((numbers == _WHITE - self.offset) & self.predicted_white, 1, numbers)

    def _numbered(self, values: Ints) -> Ints:
        saved, places = np.unique(values, return_inverse=True)
        found = zip(saved.tolist(), self.class_numbers(saved.tolist(), predicted=True), strict=True)
        numbers = [value - self.offset if number is None else number for value, number in found]
        return np.array(numbers, np.int64)[places]

    def process(self, pair: Pair) -> SampleResult:
        """Only the whole run shows whether 255 is the foreground, so an image that leaves this open is just counted."""
        truth, prediction = self.maps(pair)
        of_truth, where = pair.where(pair.truth, "truth"), pair.where(pair.prediction, "prediction")
        met = count_overlaps(truth, prediction)
        sketch = sketch_of(truth, prediction, inspected=self.is_inspected(pair))
        counted = _Counted(met, of_truth, where, truth.ndim == 3, prediction.ndim == 3, sketch)
        values = {*met.truth.tolist(), *self._numbered(met.predicted).tolist()} if self._may_be_binary() else None
        if values and values <= {0, 1, _WHITE} and "binary" not in self.stated:
            return SampleResult(met.digest, {}, evidence=counted)
        return self._scored(counted)

    def _may_be_binary(self) -> bool:
        is_remapped = self.merges or self.colors or self.mapping or self.options.reduce_zero_label
        return not is_remapped and self.classes.keys() <= {0, 1}

    def _is_in_colour(self, prediction: NDArray[Any]) -> bool:
        """Say whether floats are RGB, and not the scores of three classes."""
        return bool(self.colors and prediction.shape[2] == 3 and prediction.max() > 1 and not (prediction % 1).any())

    def _scored(self, counted: _Counted) -> SampleResult:
        met, where = counted.met, counted.where
        true = self.true_classes(met.truth, counted.truth_in_colour, counted.of_truth)
        scored = true != NOTHING
        true, pixels = true[scored], met.pixels[scored]
        predicted = self.predicted_classes(met.predicted[scored], counted.in_colour, where)
        notes = []
        as_predicted = predicted
        if unknown := self._unknown(predicted):
            notes.append(self._note_unknown(unknown[0], where, len({*predicted.tolist()})))
            predicted = self._without_unknown(predicted, unknown)
        metrics = image_metrics(true, predicted, pixels)
        outcomes = np.column_stack([true, predicted, pixels, as_predicted]).astype(np.int32)
        saved = _Saved(np.unique(met.truth)[:3].tolist(), Blending.of(counted.sketch))
        sketch = counted.sketch.translated((met.truth[scored], true), (met.predicted[scored], as_predicted))
        return SampleResult(met.digest, metrics, outcomes, notes, evidence=saved, sketch=sketch)

    def choose_reading(self, images: list[SampleResult]) -> tuple[list[SampleResult], list[Finding]]:
        """Read 255 as class 1 on a side that holds only 0 and 255, unless any image of the run has a third class."""
        waiting = [image.evidence.met for image in images if image.outcomes is None]
        true = {value for met in waiting for value in met.truth.tolist()}
        predicted = {value for met in waiting for value in (self._numbered(met.predicted) + self.offset).tolist()}
        true_white, predicted_white = (
            len(waiting) == len(images) and _WHITE in values and values <= {0, _WHITE} for values in (true, predicted)
        )
        is_void = true_white and self._is_void_stated and self.ignore_index == _WHITE
        is_read = (true_white or predicted_white) and not is_void and "binary-masks" not in self.options.allow
        is_read = is_read and "rules" not in self.stated  # A framework takes 255 as it is.
        if is_read:
            self.true_white, self.predicted_white = true_white, predicted_white
        images = [
            self._scored(each.evidence)._replace(name=each.name) if each.outcomes is None else each for each in images
        ]
        if self._may_be_binary() and not self.true_white and self.ignore_index == _WHITE:
            true_white = {value for image in images for value in image.evidence.lowest} == {0, _WHITE}
        if not (sides := " and ".join(["true"] * true_white + ["predicted"] * predicted_white)):
            return images, []
        found = f"The {sides} masks hold only 0 and 255"
        if is_read:
            message = f"{found}, so 255 is read as class 1. To turn that off, pass {flag(binary=False)}."
            return images, [Finding("binary-masks", message)]
        message = f"{found}, and 255 is not read as a class. If it is the foreground, pass {flag(binary=True)}."
        return images, [Finding("binary-masks", message, {"binary": True}).as_warning()]

    def summary(self, image: SampleResult) -> list[float]:
        if image.outcomes is not None:
            return [image.metrics["mIoU"], image.metrics["pixel_accuracy"]]
        met: Overlaps = image.evidence.met
        agree, is_foreground = (met.truth > 0) == (met.predicted > self.offset), met.predicted > self.offset
        return [float(np.average(each, weights=met.pixels)) for each in (agree, is_foreground)]

    def outcome_columns(self) -> Sequence[str]:
        return ("as_predicted",)

    def class_pairs(self, tally: Tally) -> ClassPairs:
        """A predicted value that is no class shows how the model numbers them, so it is kept as it was saved."""
        true, predicted = (
            np.array(list(tally.classes), np.int64)[tally.truth],
            tally.columns["as_predicted"].astype(np.int64),
        )
        pairs = ClassPairs(tally.image.astype(np.int64), true, predicted, tally.count.astype(float))
        return pairs.where(predicted != NOTHING)

    def totals(self, tally: Tally, weights: Floats) -> Totals:
        correct, true, predicted = tally.margins(weights)
        among = {"truth or predicted": true + predicted > 0, "truth": true > 0, "all listed": true >= 0}
        counted, absent = among[self.rules.mean_over], 0 if self.rules.mean_over == "all listed" else np.nan
        iou, dice = ratio(correct, true + predicted - correct, absent), ratio(2 * correct, true + predicted, absent)
        accuracy = ratio(correct, true)
        metrics = {
            "mIoU": mean_of(iou, counted),
            "pixel_accuracy": float(ratio(correct.sum(), true.sum())),
            "mAcc": mean_of(accuracy, true > 0),
            "mDice": mean_of(dice, counted),
            "fwIoU": float(ratio(np.nansum(iou * true), true.sum())),
        }
        shown = iou if self.rules.only_predicted == "zero" else np.where(true > 0, iou, np.nan)
        sizes = {"true_pixels": true.astype(np.int64), "predicted_pixels": predicted.astype(np.int64)}
        return Totals(metrics, {"IoU": shown, "Dice": dice, "accuracy": accuracy, **sizes})

    def check_run(self, tally: Tally, images: Sequence[SampleResult]) -> Iterator[Finding]:
        if not tally.count.sum():
            yield Finding("nothing-scored", f"Every true pixel is ignored. Check {flag('ignore_index')} and the masks.")
        if not self.classes and max(tally.classes, default=0) > 255 and len(tally.classes) > 1000:
            message = (
                f"The maps hold {len(tally.classes):,} different values. If they are depths, pass {flag(task='depth')}."
            )
            yield Finding("other-task", message, {"task": "depth"})
            return
        pairs = self.class_pairs(tally)
        blendings = [image.evidence.blending for image in images if image.evidence.blending]
        if fault := check_soft_masks(pairs, self.classes) or check_blending(blendings, pairs):
            yield fault

    def renumbering(self, by: int) -> tuple[str, dict[str, Any]]:
        if by < 0 and not self.offset and not self.options.reduce_zero_label:
            fix = {"reduce_zero_label": True}
            return f"If the truth's classes start at 1, pass {flag(**fix)}.", fix
        return super().renumbering(by)

    def advice_on_classes(self, renamed: Mapping[int, int], *, is_whole: bool) -> tuple[str, dict[str, Any]] | None:
        if {*renamed, *renamed.values()} == {1, _WHITE}:
            return None if "binary-masks" in self.options.allow else (f"Pass {flag(binary=True)}.", {"binary": True})
        if self.ignore_index in renamed and len(renamed) == 1:  # A model may leave a whole class void.
            return None
        return super().advice_on_classes(renamed, is_whole=is_whole)

    def advice_on_absence(self, label: int, classes: Sequence[int]) -> tuple[str, dict[str, Any]]:
        is_plain = not (self._is_void_stated or self.mapping or self.colors or self.options.reduce_zero_label)
        if not is_plain or label not in (min(classes), max(classes)):
            return super().advice_on_absence(label, classes)
        return f"If it stands for void, pass {flag(ignore_index=label)}.", {"ignore_index": label}

    def _unknown(self, labels: Ints) -> list[int]:
        """Without a list of classes, any value is one that is not negative or the ignored one."""
        met = set(labels.tolist()) - {NOTHING}
        if self.classes:
            return sorted(met - self.classes.keys())
        return sorted(label for label in met if label < 0 or label == self.ignore_index)

    def _note_unknown(self, label: int, where: str, values: int) -> ImageFinding:
        advice, fix = self.renumbering(1) if self.is_one_past_last(label) else ("Predict a class for every pixel.", {})
        if label == 255 and len(self.classes) in (0, 2) and values <= 2:
            advice += f" If 255 is the foreground of two classes, pass {flag(binary=True)}."
        problem = f"{where} holds {label + self.offset}, which is not a class."
        if self.rules.unknown_prediction == "refused":
            raise InputError(f"{problem} {self.preset} cannot score that. {advice}", fix=fix)
        taken = {"miss": "a miss", "nearest class": "the nearest class", "own class": "a class of its own"}
        return ImageFinding(
            "unknown-class", f"{problem} It counts as {taken[self.rules.unknown_prediction]}. {advice}", fix
        )

    def _without_unknown(self, predicted: Ints, unknown: list[int]) -> Ints:
        if self.rules.unknown_prediction == "own class":
            return predicted
        if self.rules.unknown_prediction == "miss":
            return np.where(np.isin(predicted, unknown), NOTHING, predicted)
        if not self.classes:
            raise InputError(
                f"{self.preset} counts {unknown[0]} as the last class. Pass {flag('names', 'FILE')} to say which class "
                "that is."
            )
        return self.merging.numbers(predicted.clip(min(self.classes), max(self.classes)))


def image_metrics(true: Ints, predicted: Ints, pixels: Ints) -> dict[str, float]:
    """Score one image by itself. The run's metrics pool the pixels of all images instead.

    Args:
        true: A true class number for each pair of classes that meet in it. Ignored pixels are left out.
        predicted: The predicted class of each pair, or `NOTHING` for a value that is no class.
        pixels: How many pixels each pair has.

    Returns:
        The mean IoU over the classes that are true or predicted in it, the pixel accuracy, and the pixels.
    """
    labels, label = np.unique(np.concatenate([true, predicted]), return_inverse=True)
    correct = np.bincount(label[: len(true)], pixels * (true == predicted), len(labels))
    union = np.bincount(label, np.concatenate([pixels, pixels]), len(labels)) - correct
    return {
        "mIoU": mean_of(ratio(correct, union), labels != NOTHING),
        "pixel_accuracy": float(ratio(correct.sum(), pixels.sum())),
        "pixels": int(pixels.sum()),
    }
