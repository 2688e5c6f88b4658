"""Counts and rates at an operating point: a score threshold and an IoU threshold."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cocobridge._core.arrays import Floats, Ints, first_of_run, ratio, stable_order
from cocobridge._core.columns import Images
from cocobridge._core.metric import COUNT_ERRORS, Summary
from cocobridge._core.output import three_places
from cocobridge._core.tables import Table, pick


@dataclass(frozen=True)
class Rates:
    """Fractions from 0 to 1, and None where undefined."""

    precision: float | None
    recall: float | None
    f1: float | None
    miss_rate: float | None
    false_alarm_rate: float | None

    @staticmethod
    def of(precision: float | None, recall: float | None, f1: float | None) -> "Rates":
        return Rates(precision, recall, f1, *(None if rate is None else 1 - rate for rate in (recall, precision)))


@dataclass(frozen=True)
class Counts(Rates):
    """Counts and their rates. The counts leave out crowds, difficult objects and the detections that match them."""

    objects: int
    detections: int
    tp: int
    fp: int
    fn: int

    @staticmethod
    def from_counts(tp: int, fp: int, fn: int) -> "Counts":
        rates = Rates.of(share(tp, tp + fp), share(tp, tp + fn), share(2 * tp, 2 * tp + fp + fn))
        return Counts(**vars(rates), objects=tp + fn, detections=tp + fp, tp=tp, fp=fp, fn=fn)

    @staticmethod
    def pooled(by_class: "list[Counts]") -> "Counts":
        return Counts.from_counts(*(sum(getattr(counts, name) for counts in by_class) for name in ("tp", "fp", "fn")))


@dataclass(frozen=True)
class OperatingPoint:
    """The metrics at a fixed score threshold and IoU threshold.

    `micro` adds up the counts of all classes. `macro` averages the rates of the classes that have objects, and counts
    an undefined precision as 0.
    """

    score_threshold: float | dict[str, float]
    iou_threshold: float
    micro: Counts
    macro: Rates

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class ImageCounts:
    """The counts of each class in each image, in that order. There is no row where all of them are 0."""

    images: int
    classes: int
    image: Ints
    label: Ints
    objects: Ints
    tp: Ints
    fp: Ints

    @staticmethod
    def summed(images: int, classes: int, parts: Sequence[tuple[Any, ...]]) -> "ImageCounts":
        """Add up rows of image, label, objects, TP and FP. Within a part, a count may be one number for all rows."""
        image, label, *counts = np.hstack([np.array(np.broadcast_arrays(*part), np.int64) for part in parts])
        keys = label * images + image
        order = stable_order(keys)
        starts = np.flatnonzero(first_of_run(keys[order]))
        objects, tp, fp = (np.add.reduceat(each[order], starts) for each in counts)
        return ImageCounts(images, classes, image[order[starts]], label[order[starts]], objects, tp, fp)

    def by_class(self) -> list[Counts]:
        sums = (np.bincount(self.label, each, self.classes).tolist() for each in (self.objects, self.tp, self.fp))
        return [Counts.from_counts(int(tp), int(fp), int(objects - tp)) for objects, tp, fp in zip(*sums, strict=True)]

    def table(self, images: Images, label: int | None = None) -> Table:
        """Return the true and the predicted count of every image: of one class, or of all together."""
        true, predicted = self._by_image(slice(None) if label is None else np.flatnonzero(self.label == label))
        return {
            "image_id": pick(images.ids),
            "file_name": pick(images.file_names),
            "true": true,
            "predicted": predicted,
        }

    def errors(self, weights: Ints | Floats | None = None) -> Summary:
        """Average the counting errors over the images. `weights` says how many times each image counts."""
        weights = np.ones(self.images) if weights is None else weights.astype(np.float64)
        of_images, image, starts, labels, of_rows = self._miscounts
        sums = np.zeros((len(of_rows), self.classes + 1))
        sums[:, labels] = np.add.reduceat(of_rows * weights[image], starts, axis=1)
        sums[:, -1] = (of_images * weights).sum(axis=1)
        absolute, squared, signed = ratio(sums, weights.sum())
        values = dict(zip((each.name for each in COUNT_ERRORS), (absolute, np.sqrt(squared), signed), strict=True))
        overall = {name: None if np.isnan(each[-1]) else float(each[-1]) for name, each in values.items()}
        return Summary(overall, {name: each[:-1] for name, each in values.items()})

    def _by_image(self, rows: Ints | slice) -> list[Ints]:
        counts = (self.objects, self.tp + self.fp)
        return [np.bincount(self.image[rows], each[rows], self.images).astype(np.int64) for each in counts]

    @cached_property
    def _miscounts(self) -> tuple[Floats, Ints, Ints, Ints, Floats]:
        """Precompute the error terms for the resamples: for each image, and for each miscounted row by class."""

        def terms(error: Ints) -> Floats:
            return np.array([np.abs(error), error**2, error], np.float64)

        true, predicted = self._by_image(slice(None))
        error = self.tp + self.fp - self.objects
        rows = np.flatnonzero(error)
        starts = np.flatnonzero(first_of_run(self.label[rows]))
        return terms(predicted - true), self.image[rows], starts, self.label[rows[starts]], terms(error[rows])


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def describe_thresholds(point: OperatingPoint) -> str:
    score = "each class's threshold" if isinstance(point.score_threshold, dict) else repr(point.score_threshold)
    return f"score >= {score}, IoU >= {point.iou_threshold:g}"


def describe_point(point: OperatingPoint) -> str:
    micro = point.micro
    return (
        f"micro F1 {three_places(micro.f1)} ({describe_thresholds(point)}; TP {micro.tp}, FP {micro.fp}, FN {micro.fn})"
    )
