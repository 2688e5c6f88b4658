"""Counts and rates at an operating point: a score threshold and an IoU threshold."""

from dataclasses import asdict, dataclass
from typing import Any

from cocobridge._core.output import three_places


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
    """Counts and their rates. Crowds and difficult objects, and the detections on them, are in none of the counts."""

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
    """`micro` pools the counts. `macro` averages the classes with objects, an undefined precision counting as 0."""

    score_threshold: float | dict[str, float]
    iou_threshold: float
    micro: Counts
    macro: Rates

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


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
