"""KITTI's 2D object benchmark (Geiger et al., 2012), as its devkit scores it.

AP uses its own matcher, which goes through the objects and starts again at each score threshold. The `Rules` express
the moderate level for the shared matcher, which the operating point and `diff` use.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run, ratio
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import InputError, counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.metric import Summary, fractions
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.pairs import Pairs
from cocobridge._engine.regrouping import across_classes
from cocobridge._engine.rules import COCO_SIZES, Preparation, Rules, Scope, Selection
from cocobridge._engine.summary import Readout
from cocobridge._tasks.detection.benchmarks.benchmark import (
    Benchmark,
    OwnComputation,
    Resample,
    numeric_attribute,
    with_own_metrics,
)
from cocobridge._tasks.detection.benchmarks.class_lists import ClassList, marked
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat


class _Level(NamedTuple):
    height: float
    occluded: float
    truncated: float


_LEVELS = {"AP_easy": _Level(40, 0, 0.15), "AP_moderate": _Level(25, 1, 0.3), "AP_hard": _Level(25, 2, 0.5)}
_MODERATE = _LEVELS["AP_moderate"]
_IOU = {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.5}
_NEIGHBOURS = {"Van": "Car", "Person_sitting": "Pedestrian"}
_TYPES = ClassList((*_IOU, *_NEIGHBOURS, "Truck", "Tram", "Misc"))
_RECALL_POINTS = 41


def _visibility(gt: GroundTruth) -> Floats:
    """Return how occluded each object is in row 0, and how truncated in row 1."""
    return np.array([numeric_attribute(gt, name) for name in ("occluded", "truncated")])


def _within(gt: GroundTruth, level: _Level) -> Bools:
    occluded, truncated = _visibility(gt)
    is_hidden = (occluded > level.occluded) | (truncated > level.truncated)
    return np.asarray((gt.boxes_xywh[:, 3] > level.height) & ~is_hidden)


def _is_small(detections: Detections, level: _Level) -> Bools:
    return detections.boxes_xywh[:, 3] < level.height


def _with_neighbours(gt: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    is_neighbour = marked(gt, _NEIGHBOURS)[gt.label] & ~gt.crowd
    label = np.where(is_neighbour, ClassList(tuple(_IOU), _NEIGHBOURS).labels(gt)[gt.label], gt.label)
    return replace(gt, label=label, difficult=gt.difficult | is_neighbour), detections


def _three_classes(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    other = ~marked(gt, _IOU)
    return scope._replace(absent=scope.absent | other[gt.label], dropped=scope.dropped | other[detections.label])


def _moderate(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    small = _is_small(detections, _MODERATE)
    return scope._replace(ignored=scope.ignored | ~_within(gt, _MODERATE), dropped=scope.dropped | small)


_RULES = Rules(
    iou_thresholds=(0.5,),
    size_ranges=COCO_SIZES[:1],
    preparations=(
        Preparation(
            "neighbour-classes",
            "A car detection on a van is ignored, and so is a pedestrian detection on a sitting person.",
            _with_neighbours,
        ),
    ),
    selections=(
        Selection("three-classes", "Only cars, pedestrians and cyclists are scored.", _three_classes),
        Selection(
            "moderate-level",
            "Small, occluded and truncated objects are ignored, and so are detections under 25 pixels high.",
            _moderate,
        ),
    ),
    strict_iou=True,
    max_dets=None,
)


class _Curve(NamedTuple):
    """One class at one level, in a form that any weights of the images can be applied to."""

    objects: Ints
    """By image: the objects that count."""
    hit_score: Floats
    hit_image: Ints
    """The true positives of the first pass, highest score first. The thresholds are chosen among their scores."""
    score: Floats
    image: Ints
    gains: Ints
    """For each detection, highest score first: the true and false positives that it adds once it is kept."""

    def precisions(self, weights: Ints) -> Floats:
        """Return the devkit's row of precisions, which has one for each threshold and is padded with zeros."""
        cuts = _score_thresholds(np.repeat(self.hit_score, weights[self.hit_image]), int(self.objects @ weights))
        admitted = np.searchsorted(-self.score, -cuts, side="right")
        true, false = np.cumsum(self.gains * weights[self.image], axis=1)[:, admitted - 1]
        row = np.zeros(_RECALL_POINTS)
        row[: len(cuts)] = ratio(true, true + false, 0)
        return np.maximum.accumulate(row[::-1])[::-1]


def _score_thresholds(scores: Floats, objects: int) -> Floats:
    """Choose the score whose recall is nearest to each of 0, 1/40, ..., each at most once. `scores` are descending."""
    chosen: list[int] = []
    found, recall = 0, 0.0
    while found < len(scores) and len(chosen) < _RECALL_POINTS:
        found = min(max(found + 1, int(recall * objects) - 1), len(scores))
        while found < len(scores) and (found + 1) / objects - recall < recall - found / objects:
            found += 1
        chosen.append(found - 1)
        recall += 1 / (_RECALL_POINTS - 1)
    return scores[np.array(chosen, dtype=np.int64)]


def _take_by_object(choices: list[tuple[int, list[int]]], free: set[int]) -> Iterator[tuple[int, int]]:
    """Let each object in turn take the first of its choices that is free."""
    for each, preferred in choices:
        if (row := next((row for row in preferred if row in free), None)) is not None:
            free.remove(row)
            yield each, row


def _choices(pairs: Pairs, merit: Floats) -> list[tuple[int, list[int]]]:
    """List each object's detections, the greatest merit first. Objects, and equal merits, go in file order."""
    listed = defaultdict(list)
    pairs = pairs.take(np.lexsort((pairs.position, -merit, pairs.object)))
    for each, row in zip(pairs.object.tolist(), pairs.position.tolist(), strict=True):
        listed[each].append(row)
    return list(listed.items())


def _curve(matches: Matches, pairs: Pairs, counted: Bools, regular: Bools, false_if_unmatched: Bools) -> _Curve:
    """Build the curve of one class at one level. `pairs` are the possible matches, with detections given by row."""
    gt, detections = matches.gt, matches.detections
    score, hits = detections.score, np.zeros(len(detections), dtype=bool)
    gains = np.array([hits, false_if_unmatched], dtype=np.int64)

    is_alone = (np.bincount(pairs.object)[pairs.object] == 1) & (np.bincount(pairs.position)[pairs.position] == 1)
    alone, rivals = pairs.take(is_alone), pairs.take(~is_alone)
    hits[alone.position] = gains[0, alone.position] = counted[alone.object] & regular[alone.position]
    gains[1, alone.position] = 0

    rivals = rivals.take(np.argsort(gt.image[rivals.object], kind="stable"))
    for start, stop in pairwise([*np.flatnonzero(first_of_run(gt.image[rivals.object])), len(rivals.iou)]):
        near = rivals.take(np.arange(start, stop))
        rows = sorted({*near.position.tolist()}, key=lambda row: (-score[row], row))
        for each, row in _take_by_object(_choices(near, score[near.position]), set(rows)):
            hits[row] = counted[each] and regular[row]
        # The second pass prefers overlap, and takes a small detection only for lack of a regular one.
        choices, before = _choices(near, near.iou * regular[near.position]), (0, 0)
        for admitted, newest in enumerate(rows, 1):
            free = set(rows[:admitted])
            true = sum(bool(counted[each] and regular[row]) for each, row in _take_by_object(choices, free))
            false = sum(bool(false_if_unmatched[row]) for row in free)
            gains[:, newest], before = (true - before[0], false - before[1]), (true, false)

    order = np.flatnonzero(gains.any(axis=0) | hits)
    order = order[np.argsort(-score[order], kind="stable")]
    best, image = order[hits[order]], detections.image
    objects = np.bincount(gt.image[counted], minlength=len(gt.images))
    return _Curve(objects, score[best], image[best], score[order], image[order], gains[:, order])


def _curves(matches: Matches) -> dict[tuple[str, int], _Curve]:
    """Match each class at each level. Return the curves by metric and label."""
    gt, detections = matches.gt, matches.detections
    is_region = gt.crowd | marked(gt, ["DontCare"])[gt.label]
    matcher = across_classes(Matcher(gt, detections, matches.geometry), replace(gt, crowd=is_region), detections, 0.5)
    pairs, kept = matcher.overlaps(Rules(), 0.5), matches.ranking.within(matches.rules.cap)
    pairs = pairs._replace(position=matcher.ranking.rows[pairs.position])
    to_find = ~is_region & ~gt.difficult & (True if gt.outside is None else ~gt.outside)
    within, curves = {metric: to_find & _within(gt, level) for metric, level in _LEVELS.items()}, {}
    for name, least in _IOU.items():
        for label in np.flatnonzero(marked(gt, [name])).tolist():
            near = pairs.take((pairs.iou > least) & kept[pairs.position])
            is_ignored = np.bincount(near.position[is_region[near.object]], minlength=len(detections)) > 0
            is_ignored |= False if detections.outside is None else detections.outside
            near = near.take((gt.label == label)[near.object] & ~is_region[near.object])
            for metric, level in _LEVELS.items():
                small = _is_small(detections, level)
                regular = (detections.label == label) & ~small & kept
                open_pairs, counted = near.take((regular | small)[near.position]), within[metric] & (gt.label == label)
                curves[metric, label] = _curve(matches, open_pairs, counted, regular, regular & ~is_ignored)
    return curves


def _is_its_labels(gt: GroundTruth) -> bool:
    return gt.format == "kitti"


class _Kitti(Benchmark):
    iou_types = ("bbox",)
    base_rules = _RULES
    headline = "AP_moderate"
    own_metrics = fractions(*_LEVELS, family="level")
    computed = tuple(_LEVELS)
    differs_in = "KITTI's difficulty levels and its IoU thresholds"
    inapplicable_codes = ("crowd-class",)
    is_a_program = False
    report_format = ReportFormat(precedence=4, suits=_is_its_labels)
    recall_points: ClassVar[slice]
    """Which of the precisions are averaged to give AP."""

    @property
    def family(self) -> str:
        return "kitti"

    def stated_numbers(self, gt: GroundTruth) -> Floats:
        return np.column_stack([gt.image, gt.boxes_xywh, *_visibility(gt)])

    def owns(self, gt: GroundTruth) -> bool:
        return _is_its_labels(gt)

    def with_own_classes(self, gt: GroundTruth) -> GroundTruth:
        scored = marked(gt, _IOU)[gt.label] & ~gt.crowd
        if len(gt) and not marked(gt, _IOU).any():
            problem = f"{gt.source} has none of the classes that KITTI scores ({', '.join(_IOU)})."
        elif (unknown := scored & np.isnan(_visibility(gt)).any(axis=0)).any():
            problem = (
                f"{gt.such(unknown)} do not state 'truncated' and 'occluded', which KITTI's difficulty levels need."
            )
        else:
            return _TYPES.completed(gt)
        raise InputError(
            f"{problem} Give KITTI's own label files, or pass {flag(rules='coco')}.", fix={"rules": "coco"}
        )

    def counting_rules(self, geometry: Geometry) -> Rules:
        return _RULES

    def metrics(self, rules: Rules, geometry: Geometry) -> dict[str, Readout]:
        return {self.headline: Readout(True, 0.5, "all", rules.max_dets)}

    def averages(self, curves: Curves) -> Summary:
        gt = curves.matches.gt
        return self._summary(_curves(curves.matches), gt, np.ones(len(gt.images), dtype=np.int64))

    def resampler(self, matches: Matches, shared: Resample) -> Resample:
        curves = _curves(matches)
        return with_own_metrics(shared, lambda weights: self._summary(curves, matches.gt, weights))

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        gt, few = matcher.gt, []
        for metric, level in _LEVELS.items():
            labels = gt.label[_within(gt, level) & ~gt.crowd & ~gt.difficult]
            counts = {name: int(marked(gt, [name])[labels].sum()) for name in _IOU}
            few += [
                f"{name} has {counted(count, 'object')} for {metric}"
                for name, count in counts.items()
                if count < _RECALL_POINTS
            ]
        if not few:
            return []
        message = (
            f"Under KITTI's rules, even a perfect model scores less than 1 on a class with fewer than {_RECALL_POINTS} "
            f"objects, and 0 on a class without any. In {gt.source}, {first_few(few, 3)}."
        )
        return [Finding("few-objects", message)]

    def _summary(self, curves: dict[tuple[str, int], _Curve], gt: GroundTruth, weights: Ints) -> Summary:
        """A class without objects scores 0, except in a slice of the objects, which may hold one class alone."""
        per_class = {metric: np.full(len(gt.classes), np.nan) for metric in _LEVELS}
        for (metric, label), curve in curves.items():
            if gt.outside is None or curve.objects @ weights:
                per_class[metric][label] = curve.precisions(weights)[self.recall_points].mean()
        defined: dict[str, Sequence[float]] = {name: each[~np.isnan(each)].tolist() for name, each in per_class.items()}
        return Summary({name: sum(each) / len(each) if each else None for name, each in defined.items()}, per_class)


def _own_computation(count: int) -> OwnComputation:
    message = (
        "Cars need an IoU above 0.7, each object is matched with the detection that overlaps it most, and precision "
        f"is measured at {count} score thresholds."
    )
    return OwnComputation("kitti-matching", message)


class Kitti(_Kitti):
    name = "kitti"
    aliases = ("kitti-r40",)
    recall_points = slice(1, None)
    own_computation = _own_computation(40)


class KittiR11(_Kitti):
    name = "kitti-r11"
    recall_points = slice(None, None, 4)
    own_computation = _own_computation(11)
