"""The caller's changes to a benchmark's rules: merged classes, and the IoU thresholds and size ranges of AP."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Ints, stable_order
from cocobridge._core.columns import Classes, GroundTruth
from cocobridge._core.errors import OptionError, excerpt
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import COCO_SIZES, Rules, SizeRange
from cocobridge._io.mapping.classes import ClassIndex, class_map_pairs
from cocobridge._io.mapping.merging import ONE_CLASS, merged_classes
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark

_COCO = Rules()
_COCO_LIMITS = (32.0, 96.0)
_MOST_THRESHOLDS = 100
_WITH_ANY_GRID = (
    *("iou_thresholds", "size_ranges", "selections", "detection_area", "empty_classes", "float32_iou", "recall_grid"),
    *("max_dets", "max_dets_per_image", "max_dets_per_class", "headline_max_dets", "recall_caps"),
    *("crowds", "difficult"),
)
"""The fields in which rules may differ from COCO's and still work with other IoU thresholds or size ranges."""
_WITH_ANY_CLASSES = (
    *(name for name in _WITH_ANY_GRID if name != "selections"),
    *("plus_one_pixel", "strict_iou", "second_choice", "equal_iou", "integration"),
)
"""The same for merged classes. A selection, a preparation or another matcher may depend on a class's name or id."""


@dataclass(frozen=True)
class Choices:
    """The options that change what a benchmark's rules would do."""

    merge: Mapping[str, Sequence[str]] | None = None
    class_agnostic: bool = False
    iou_thresholds: tuple[float, ...] | None = None
    size_limits: tuple[float, ...] | None = None
    """None, here and in `iou_thresholds`, keeps the benchmark's own values."""

    @staticmethod
    def of(options: Any) -> "Choices":
        thresholds = _numbers("iou_thresholds", options.iou_thresholds, "0.25,0.5")
        limits = _numbers("size_limits", options.size_limits, "16,64")
        if thresholds and (wrong := [each for each in thresholds if not 0 < each <= 1]):
            raise OptionError(f"{flag('iou_thresholds')} has {wrong[0]:g}; give fractions above 0 and at most 1.")
        if thresholds and not len({round(each, 5) for each in thresholds}) == len(thresholds) <= _MOST_THRESHOLDS:
            raise OptionError(
                f"{flag('iou_thresholds')} is {excerpt(_listed(thresholds))}; give each threshold once, and at most "
                f"{_MOST_THRESHOLDS} of them."
            )
        if limits and not (len(limits) == 2 and 0 < limits[0] < limits[1] < COCO_SIZES[0].high ** 0.5):
            raise OptionError(
                f"{flag('size_limits')} is {_listed(limits)}; give two side lengths in pixels, with the smaller "
                "first, as in 16,64."
            )
        return Choices(options.merge, bool(options.class_agnostic), thresholds and tuple(sorted(thresholds)), limits)

    @property
    def changes_classes(self) -> bool:
        return bool(self.merge or self.class_agnostic)

    def check(self, benchmark: Benchmark, geometry: Geometry) -> None:
        """Refuse choices that a benchmark cannot follow. A new field of `Rules` is refused until it is listed above."""
        rules = benchmark.rules(geometry)
        follows = _is_cocos(rules.iou_thresholds) and _differs_only_in(rules, _WITH_ANY_GRID)
        follows = follows and len(rules.size_ranges) > 1 and {*rules.size_ranges} <= {*COCO_SIZES}
        if asked := [name for name in ("iou_thresholds", "size_limits") if getattr(self, name) and not follows]:
            reason = "has its own IoU thresholds, size ranges or way of matching"
        elif self.changes_classes and not _differs_only_in(benchmark.counting_rules(geometry), _WITH_ANY_CLASSES):
            asked, reason = ["merge" if self.merge else "class_agnostic"], "needs the classes as they were labelled"
        else:
            return
        raise OptionError(
            f"The benchmark {benchmark.name} {reason}, so it cannot be used with {flag(asked[0])}. Leave that option "
            f"out, or pass {flag(rules='coco')}."
        )

    def applied(self, rules: Rules) -> Rules:
        if self._thresholds:
            rules = replace(rules, iou_thresholds=self._thresholds)
        if self._limits:
            whole, (small, large) = COCO_SIZES[0], (side**2 for side in self._limits)
            ends = {"small": (whole.low, small), "medium": (small, large), "large": (large, whole.high)}
            sizes = (SizeRange(each.name, *ends.get(each.name, each[1:])) for each in rules.size_ranges)
            rules = replace(rules, size_ranges=tuple(sizes))
        return rules

    @property
    def sides(self) -> tuple[float, ...]:
        """The side lengths that separate small, medium and large objects."""
        return self.size_limits or _COCO_LIMITS

    @property
    def values(self) -> dict[str, Any]:
        """The keys of a result's JSON that record these. `iou_thresholds` is always there."""
        grid = [f"AP at IoU {_listed(self._thresholds)}"] if self._thresholds else []
        grid += ["sizes split at {:g} and {:g} pixels".format(*self._limits)] if self._limits else []
        values = {
            "merge": self.merge and {name: list(members) for name, members in self.merge.items()},
            "class_agnostic": self.class_agnostic,
            "size_limits": self._limits and list(self._limits),
            "grid": " and ".join(grid),
        }
        return {key: value for key, value in values.items() if value}

    @property
    def notes(self) -> list[Finding]:
        changes = []
        if self._thresholds:
            changes.append(
                f"AP and AR are averaged over the IoU thresholds {_listed(self._thresholds)} instead of COCO's 0.5 to "
                "0.95."
            )
        if self._limits:
            small, large = self._limits
            changes.append(f"Object sizes are split at {small:g} and {large:g} pixels instead of COCO's 32 and 96.")
        advice = "Do not compare the affected metrics with published COCO results."
        return [Finding("other-grid", " ".join([*changes, advice]))] if changes else []

    def reading(self, classes: Classes, options: InputOptions) -> InputOptions:
        """Extend the class map, so that predictions can name a merged class, or any class if class-agnostic."""
        index = ClassIndex(classes)
        if self.class_agnostic:
            further: dict[Any, Any] = {
                "*": classes.names[-1] if classes.names.count(classes.names[-1]) == 1 else classes.ids[-1]
            }
            return replace(options, class_map=further | dict(class_map_pairs(options.class_map)))
        if not self.merge:
            return options
        merged_classes(classes, self.merge)  # An unknown member is a fault of this option, and not of the class map.
        members = {name: each[0] for name, each in self.merge.items() if not index.knows(name)}
        given = {old: members.get(new, new) for old, new in class_map_pairs(options.class_map).items()}
        return replace(options, class_map={name: each for name, each in members.items() if not name.isdigit()} | given)

    def merged(self, gt: GroundTruth, earlier: Ints | None) -> tuple[GroundTruth, Ints | None]:
        """Return the ground truth, and the new label for each class as it was before the `earlier` merging."""
        if not self.changes_classes:
            return gt, earlier
        classes, into = (
            merged_classes(gt.classes, self.merge) if self.merge else (ONE_CLASS, np.zeros(len(gt.classes), np.int64))
        )
        return replace(gt, classes=classes, label=into[gt.label]), into if earlier is None else into[earlier]

    @property
    def _thresholds(self) -> tuple[float, ...] | None:
        return None if self.iou_thresholds is None or _is_cocos(self.iou_thresholds) else self.iou_thresholds

    @property
    def _limits(self) -> tuple[float, ...] | None:
        return None if self.size_limits == _COCO_LIMITS else self.size_limits


def in_order_of_classes(matcher: Matcher, written: GroundTruth, predicted_labels: Ints) -> Matcher:
    """Without categories, pycocotools lists an image's rows class by class, which decides ties.

    `written` and `predicted_labels` have the label of each record, as it was before the classes became one.
    """
    gt, found = matcher.gt, matcher.detections
    true_labels = np.zeros(written.record.max(initial=0) + 1, np.int64)
    true_labels[written.record] = written.label
    orders = stable_order(true_labels[gt.record]), stable_order(predicted_labels[found.record])
    return matcher.on(gt.take(orders[0]), found.take(orders[1]), matcher.floor)


def _numbers(option: str, given: Any, example: str) -> tuple[float, ...] | None:
    if given is None:
        return None
    try:
        numbers = tuple(map(float, given.split(",") if isinstance(given, str) else np.ravel(given)))
    except (TypeError, ValueError):
        numbers = ()
    if not numbers:
        raise OptionError(f"{flag(option)} is {excerpt(given)}; give comma-separated numbers, as in {example}.")
    return numbers


def _listed(numbers: Sequence[float]) -> str:
    return ",".join(f"{each:g}" for each in numbers)


def _is_cocos(thresholds: Sequence[float]) -> bool:
    return len(thresholds) == len(_COCO.iou_thresholds) and np.allclose(thresholds, _COCO.iou_thresholds, 0, 1e-6)


def _differs_only_in(rules: Rules, fields: Sequence[str]) -> bool:
    return rules == replace(_COCO, **{name: getattr(rules, name) for name in fields})
