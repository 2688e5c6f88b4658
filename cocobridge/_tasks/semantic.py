"""Semantic segmentation: a class for every pixel, with the counts of all images pooled before dividing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from cocobridge._model.arrays import Floats, Ints, ratio
from cocobridge._model.errors import InputError, first_few
from cocobridge._model.findings import Finding
from cocobridge._model.task_options import TaskOptions
from cocobridge._tasks.base import ImageTask, Totals
from cocobridge._tasks.overlaps import count_overlaps, whole_numbers
from cocobridge._tasks.reading.data_yaml import DataYaml
from cocobridge._tasks.reading.label_maps import Polygons, classes_of_colours, read_colors, read_label_mapping
from cocobridge._tasks.reading.maps import check_finite, check_same_size, list_maps, read_map
from cocobridge._tasks.reading.pairing import Pair, Side
from cocobridge._tasks.state import NOTHING, ImageFinding, Scored, Tally, mean_of

_BINARY = "holds 0 and 255 alone, and 255 is not scored. If that is the foreground, pass --binary."


@dataclass(frozen=True)
class Rules:
    mean_over: Literal["truth or predicted", "truth", "all listed"] = "truth or predicted"
    unknown_prediction: Literal["miss", "nearest class", "own class", "refused"] = "miss"
    only_predicted: Literal["zero", "undefined"] = "zero"


class Semantic(ImageTask[Rules]):
    name = "semantic"
    takes = ("names", "labels", "ignore_index", "reduce_zero_label", "binary", "colors")
    presets: ClassVar = {
        "mmseg": Rules(),
        "libreyolo": Rules(unknown_prediction="nearest class"),
        "detectron2": Rules("truth", "refused", "undefined"),
        "detectron2@0.6": Rules(unknown_prediction="refused", only_predicted="undefined"),
        "scikit-learn": Rules(unknown_prediction="own class"),
        "scikit-learn-labels": Rules("all listed"),
        "torchmetrics": Rules(unknown_prediction="refused"),
    }
    causes: ClassVar = {
        "mean_over": "The classes in the mean",
        "unknown_prediction": "A predicted value that is no class",
        "only_predicted": "The IoU shown for a class that is only predicted",
    }
    caveats: ClassVar = {
        "libreyolo": "`libreyolo val` resizes the truth to the model's input, which also weighs the images anew. These "
        "are its figures at full size, and what it prints may differ by some hundredths."
    }
    headline, of_a_class, of_an_image = "mIoU", "IoU", "mIoU"

    def __init__(self, options: TaskOptions) -> None:
        super().__init__(options)
        self.ignore_index = int(self.options.get("ignore_index", 255))
        self.mapping: dict[int, int] | None = None
        self.colors: dict[int, int] = {}
        if "colors" in self.options:
            self.colors, self.classes = read_colors(self.options["colors"], self.classes)

    def settings(self) -> dict[str, Any]:
        reduced = "reduce_zero_label" in self.options
        mapping = self.mapping and [[old, new] for old, new in sorted(self.mapping.items()) if new != NOTHING]
        reading = {"ignore_index": self.ignore_index, "reduce_zero_label": reduced, "label_mapping": mapping}
        return super().settings() | reading | ({"binary": True} if "binary" in self.options else {})

    def read_truth(self, given: Any) -> Side:
        if (data := DataYaml.of(given, self.options)) is None:
            return list_maps(given, "truth", single=getattr(given, "ndim", 0) == 2)
        if "names" not in self.options:
            self.classes = data.layout().names or self.classes
            if self.colors:
                self.colors, _ = read_colors(self.options["colors"], self.classes)
        if "ignore_index" not in self.options and (stated := data.number("ignore_index")) is not None:
            self.ignore_index = int(stated)
        if "masks_dir" in data.keys or not any(sample.label for sample in data.layout().samples):
            self.mapping = read_label_mapping(data, self.ignore_index)
            return data.beside("images", data.texts("masks_dir", "masks"))
        background = max(data.layout().names or self.classes or [0]) + 1
        self.classes = {**self.classes, background: self.classes.get(background, "background")}
        return Polygons.of(data, background)

    def maps(self, pair: Pair) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the two maps as they were saved. Of scores per class and pixel, the best class is taken."""
        of_truth, where = pair.where(pair.truth, "truth"), pair.where(pair.prediction, "prediction")
        truth = pair.truth.paint() if isinstance(pair.truth, Polygons) else read_map(pair.truth, of_truth)
        prediction = read_map(pair.prediction, where)
        if prediction.ndim == 3 and prediction.dtype.kind == "f":
            check_finite(prediction, where)
            last = prediction.shape[:2] == truth.shape[:2] != prediction.shape[1:]
            prediction = prediction.argmax(axis=2 if last else 0)
        for array, place in ((truth, of_truth), (prediction, where)):
            if array.ndim == 3 and not self.colors:
                raise InputError(
                    f"{place} is in colour, so its classes are unknown. Pass --colors FILE with each class's colour. "
                    "For photographs pass --task restore, and for segment ids with their JSON, --task panoptic.",
                    fix={"colors": ...},
                )
        truth, prediction = whole_numbers(truth, of_truth), whole_numbers(prediction, where)
        check_same_size(pair, truth, prediction, where, "Resize the scores before taking the best class.")
        return truth, prediction

    def true_classes(self, values: Ints, in_colour: bool, where: str) -> Ints:
        """Turn saved values into class numbers, and into NOTHING where they are not scored."""
        if in_colour:
            return classes_of_colours(values, self.colors, where)
        values = self._white_as_one(values, 1)
        if self.mapping is not None:
            labels = np.array([self.mapping.get(value, NOTHING) for value in values.tolist()], dtype=np.int64)
        elif "reduce_zero_label" in self.options:
            labels = np.where((values == 0) | (values == self.ignore_index), NOTHING, values - 1)
        else:
            labels = np.where(values == self.ignore_index, NOTHING, values)
        if unknown := self._unknown(labels):
            if unknown == [255] and len(self.classes) == 2:
                raise InputError(
                    f"{where} holds 255. If that is the second class, pass --binary.", fix={"binary": True}
                )
            one_over = len(unknown) == 1 and self.is_one_past_last(unknown[0])
            one_over &= "reduce_zero_label" not in self.options
            advice = "If its classes start at 1, pass --reduce-zero-label. Otherwise" if one_over else "Correct it, or"
            raise InputError(
                f"{where} holds {values[labels == unknown[0]][0]}, which is neither ignored nor a class. {advice} pass "
                "--ignore-index N for a value that is not to be scored, or --names FILE with all classes.",
                fix={"reduce_zero_label": True} if one_over else {"ignore_index": ...},
            )
        return labels

    def predicted_classes(self, values: Ints, in_colour: bool, where: str) -> Ints:
        if in_colour:
            return classes_of_colours(values, self.colors, where)
        return self._white_as_one(values, 1 + self.offset) - self.offset

    def score(self, pair: Pair) -> Scored:
        truth, prediction = self.maps(pair)
        of_truth, where = pair.where(pair.truth, "truth"), pair.where(pair.prediction, "prediction")
        met = count_overlaps(truth, prediction)
        true = self.true_classes(met.truth, truth.ndim == 3, of_truth)
        scored = true != NOTHING
        true, pixels = true[scored], met.pixels[scored]
        predicted = self.predicted_classes(met.predicted[scored], prediction.ndim == 3, where)
        notes = []
        if truth.ndim == 2 and not scored.all() and self.ignore_index == 255 and set(met.truth.tolist()) == {0, 255}:
            notes.append(ImageFinding("binary-masks", f"{of_truth} {_BINARY}", {"binary": True}, "most"))
        if unknown := self._unknown(predicted):
            notes.append(self._note_unknown(unknown[0], where))
            predicted = self._without_unknown(predicted, unknown)
        labels, label = np.unique(np.concatenate([true, predicted]), return_inverse=True)
        correct = np.bincount(label[: len(true)], pixels * (true == predicted), len(labels))
        union = np.bincount(label, np.concatenate([pixels, pixels]), len(labels)) - correct
        figures = {
            "mIoU": mean_of(ratio(correct, union), labels != NOTHING),
            "pixel_accuracy": float(ratio(correct.sum(), pixels.sum())),
            "pixels": int(pixels.sum()),
        }
        return Scored(met.digest, figures, np.column_stack([true, predicted, pixels]).astype(np.int32), notes)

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

    def doubts(self, tally: Tally) -> Iterator[Finding]:
        yield from super().doubts(tally)
        if not self.classes and not tally.shift():
            yield from _other_values(tally)
        if not tally.count.sum():
            yield Finding("nothing-scored", "Every true pixel is ignored. Check --ignore-index and the masks.")
        if not self.classes and max(tally.classes, default=0) > 255 and len(tally.classes) > 1000:
            message = f"The maps hold {len(tally.classes):,} different values. If they are depths, pass --task depth."
            yield Finding("other-task", message, {"task": "depth"})

    def renumbering(self, by: int) -> tuple[str, dict[str, Any]]:
        if by < 0 and not self.offset and "reduce_zero_label" not in self.options:
            return "If the truth's classes start at 1, pass --reduce-zero-label.", {"reduce_zero_label": True}
        return super().renumbering(by)

    def _white_as_one(self, values: Ints, one: int) -> Ints:
        return np.where(values == 255, one, values) if "binary" in self.options else values

    def _unknown(self, labels: Ints) -> list[int]:
        """Without a list of classes, any value is one that is not negative or the ignored one."""
        met = set(labels.tolist()) - {NOTHING}
        if self.classes:
            return sorted(met - self.classes.keys())
        return sorted(label for label in met if label < 0 or label == self.ignore_index)

    def _note_unknown(self, label: int, where: str) -> ImageFinding:
        advice, fix = self.renumbering(1) if self.is_one_past_last(label) else ("Predict a class for every pixel.", {})
        if label == 255 and len(self.classes) in (0, 2):
            advice += " If 255 is the foreground of two classes, pass --binary."
        problem = f"{where} holds {label + self.offset}, which is no class."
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
            raise InputError(f"{self.preset} takes {unknown[0]} for the last class. Pass --names FILE to say which.")
        return predicted.clip(min(self.classes), max(self.classes))


def _other_values(tally: Tally) -> Iterator[Finding]:
    """Find true values that are never predicted, and mostly lie under a predicted one that is never true."""
    _, true, predicted = tally.margins(np.ones(len(tally)))
    ids, swaps = list(tally.classes), {}
    for label in np.flatnonzero((true > 0) & (predicted == 0))[:256].tolist():
        over = tally.by_class(tally.predicted, np.where(tally.truth == label, tally.count, 0.0))
        if over.any() and not true[over.argmax()]:
            swaps[ids[label]] = ids[over.argmax()]
    if swaps and 2 * len(swaps) >= np.count_nonzero(true):
        binary = {*swaps, *swaps.values()} == {1, 255}
        pairs = first_few([f"{old} as {new}" for old, new in swaps.items()])
        advice = (
            "Pass --binary." if binary else "Save class numbers on both sides, or list all classes in --names FILE."
        )
        message = f"The two sides seem to give the classes other values: the truth's {pairs}. {advice}"
        yield Finding("other-values", message, {"binary": True} if binary else {})
