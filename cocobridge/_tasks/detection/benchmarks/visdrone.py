"""VisDrone's benchmark for detection in images (Zhu et al., 2018), as its toolkit scores it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run, ratio
from cocobridge._core.columns import Detections, GroundTruth, Key
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.metric import Summary, fractions
from cocobridge._core.task import Scores
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.ranking import among_best, group_of
from cocobridge._engine.rules import COCO_SIZES, Rules, Scope, Selection
from cocobridge._engine.summary import Readout
from cocobridge._io.files.source import once_each
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, OwnComputation, Resample
from cocobridge._tasks.detection.benchmarks.class_lists import ClassList, marked
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

_REGION, _OTHERS = 0, 11
"""The categories that are not scored. The reader gives each such box as a crowd of every class."""
_NAMES = {_REGION: ("ignored regions", "ignored_regions", "ignored-regions"), _OTHERS: ("others",)}
"""Their names in data sets where a converter has turned them into classes."""
_UNSCORED = (*_NAMES[_OTHERS], *_NAMES[_REGION])
_CAP = 500
_AP = ("AP", "AP50", "AP75")
_CAPS = {"AR1": 1, "AR10": 10, "AR100": 100, "AR500": 500}


def _of_category(gt: GroundTruth, category: int) -> Bools:
    stated = np.array(gt.attributes.get("region", [None] * len(gt))) == category
    return np.asarray((gt.crowd & stated.astype(bool)) | marked(gt, _NAMES[category])[gt.label])


@once_each
def _regions(gt: GroundTruth) -> dict[int, Floats]:
    """Return each image's regions as corners. They cover whole pixels, which count from 1, both ends included."""
    rows = _of_category(gt, _REGION)
    table = np.unique(np.column_stack([gt.image[rows], gt.boxes_xywh[rows].clip(min=1)]), axis=0)
    image, corners = table[:, 0].astype(np.int64), np.hstack([table[:, 1:3] - 1, table[:, 1:3] + table[:, 3:]])
    bounds = [*np.flatnonzero(first_of_run(image)).tolist(), len(image)]
    return {int(image[start]): corners[start:stop] for start, stop in pairwise(bounds)}


def _in_regions(rows: GroundTruth | Detections, gt: GroundTruth) -> Bools:
    """Mark the boxes that lie at least half in the ignored regions of their image."""
    inside, order = np.zeros(len(rows), dtype=bool), np.argsort(rows.image, kind="stable")
    starts = np.searchsorted(rows.image[order], np.arange(len(gt.images) + 1))
    for image, regions_xyxy in _regions(gt).items():
        own, frame = order[starts[image] : starts[image + 1]], gt.images.sizes_wh[image]
        frame = np.where(frame > 0, frame, np.inf)
        corner, size = np.hsplit(np.floor(rows.boxes_xywh[own] + 0.5).clip(min=1), 2)
        corner = np.minimum(corner, frame)
        shared = _shared_area(np.hstack([corner, corner + size]), np.minimum(regions_xyxy, np.tile(frame, 2)))
        inside[own] = 2 * shared >= size.prod(axis=1)
    return inside


def _shared_area(boxes_xyxy: Floats, regions_xyxy: Floats) -> Floats:
    """Return the area that each box shares with the union of the regions, whose edges cut the image into cells."""
    covered, lengths = [], []
    for axis in (0, 1):
        edges = np.unique(regions_xyxy[:, axis::2])
        low, high = edges[:-1], edges[1:]
        covered.append((regions_xyxy[:, [axis]] <= low) & (high <= regions_xyxy[:, [axis + 2]]))
        lengths.append((np.minimum(boxes_xyxy[:, [axis + 2]], high) - np.maximum(boxes_xyxy[:, [axis]], low)).clip(0))
    return np.asarray(((lengths[0] @ (covered[0].T @ covered[1])) * lengths[1]).sum(axis=1))


@once_each
def _deleted(gt: GroundTruth) -> Bools:
    return _of_category(gt, _REGION) | _of_category(gt, _OTHERS) | _in_regions(gt, gt)


def _outside_regions(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    """Delete what lies in the regions. This also undoes the cap by score, which `_FirstInFile` then replaces."""
    return scope._replace(absent=scope.absent | _deleted(gt), dropped=_in_regions(detections, gt))


@dataclass(frozen=True)
class _FirstInFile:
    cap: int | None

    def __call__(self, scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
        """Detections of the categories that are not scored also count towards the cap."""
        dropped = scope.dropped | marked(gt, _UNSCORED)[detections.label]
        if self.cap is not None:
            rows = np.flatnonzero(~scope.dropped)
            unsorted = replace(detections.take(rows), score=np.zeros(len(rows)))
            dropped[rows[~among_best(unsorted, unsorted.image, self.cap)]] = True
        return scope._replace(dropped=dropped)


def _capped(rules: Rules, cap: int | None) -> Rules:
    regions = Selection(
        "regions-merged",
        "Objects and detections are deleted if they lie at least half in the ignored regions. A box of the "
        "category 'others' is not an ignored region.",
        _outside_regions,
    )
    in_order = Selection(
        "cap-in-file-order",
        "The cap keeps the first detections of each image in the order of the file, over all classes.",
        _FirstInFile(cap),
    )
    return replace(rules, selections=(regions, in_order), max_dets_per_image=cap)


_RULES = Rules(
    iou_thresholds=tuple(0.5 + step * 0.05 for step in range(10)),
    size_ranges=COCO_SIZES[:1],
    max_dets=None,
    integration="area",
)


class _Mean:
    """The mean over classes. A box with flag 0 is a crowd: it cannot be found, but it is in recall's denominator."""

    def __init__(self, matches: Matches) -> None:
        gt = matches.gt
        present = ~_deleted(gt) & (True if gt.outside is None else ~gt.outside)
        self._boxes, self._findable = (
            np.bincount(group_of(gt, gt)[rows], minlength=len(gt.classes) * len(gt.images)).reshape(len(gt.classes), -1)
            for rows in (present, matches.countable[0])
        )

    def applied(self, by_class: Floats, weights: Ints | None = None) -> tuple[float, Floats]:
        """Return the mean, and each class's value with all of its boxes in the denominator of recall."""
        findable, images = self.factors(weights)
        by_class = np.nan_to_num(by_class) * findable
        return float(ratio(np.nan_to_num(by_class) @ images, images.sum())), by_class

    def factors(self, weights: Ints | None = None) -> tuple[Floats, Ints]:
        """Return, by class, the share of its boxes that can be found and the number of images that have one."""
        weights = np.ones(self._boxes.shape[1], dtype=np.int64) if weights is None else weights
        return ratio(self._findable @ weights, self._boxes @ weights), (self._boxes > 0) @ weights


def _is_its_annotations(gt: GroundTruth) -> bool:
    return gt.format == "visdrone"


class VisDrone(Benchmark):
    name = "visdrone"
    iou_types = ("bbox",)
    base_rules = _capped(_RULES, _CAP)
    own_metrics = (*fractions(*_AP, family="AP"), *fractions(*_CAPS, family="AR"))
    computed = (*_AP, *_CAPS)
    differs_in = "VisDrone's ignored regions, its cap of 500 and its weights for the classes"
    own_computation = OwnComputation(
        "weighted-classes",
        "Each class is weighted by its number of images, boxes with flag 0 count in the denominator of recall, and "
        "the cap of each AR follows the order of the file.",
    )
    inapplicable_codes = ("crowd-class",)
    is_a_program = False
    report_format = ReportFormat(precedence=4, suits=_is_its_annotations)

    def owns(self, gt: GroundTruth) -> bool:
        return _is_its_annotations(gt)

    def with_own_classes(self, gt: GroundTruth) -> GroundTruth:
        return ClassList(_NAMES[_OTHERS]).completed(gt)

    def other_names(self, gt: GroundTruth, predicted_format: str) -> Mapping[Key, Key]:
        has_regions = predicted_format == self.name and _REGION not in gt.classes.ids and _OTHERS in gt.classes.ids
        return {_REGION: _OTHERS} if has_regions else {}

    def capped(self, rules: Rules, cap: int | None) -> Rules:
        return _capped(rules, cap)

    def counting_rules(self, geometry: Geometry) -> Rules:
        return _capped(_RULES, None)

    def metrics(self, rules: Rules, geometry: Geometry) -> dict[str, Readout]:
        return super().metrics(rules, geometry) | {"AR500": Readout(False, None, "all", None)}

    def averages(self, curves: Curves) -> Summary:
        matches, by_class = curves.matches, self.read_off(curves).per_class
        matcher = Matcher(matches.gt, matches.detections, matches.geometry)
        mean, summary = _Mean(matches), Summary({}, {})
        for name, cap in _CAPS.items():
            by_class[name] = Curves(matcher.match(_capped(matches.rules, cap))).recall(0, None).mean(axis=0)
        for name in self.computed:
            overall, summary.per_class[name] = mean.applied(by_class[name])
            summary.overall[name] = None if np.isnan(overall) else overall
        return summary

    def class_shares(self, matches: Matches) -> Floats:
        findable, images = _Mean(matches).factors()
        return np.nan_to_num(findable) * ratio(images, images.sum())

    def resampler(self, matches: Matches, shared: Resample) -> Resample:
        mean = _Mean(matches)

        def compute(batch: Sequence[Ints]) -> Scores:
            scores = shared(batch)
            for name in scores.overall.keys() & _AP:
                overall, by_class = zip(*map(mean.applied, scores.per_class[name], batch), strict=True)
                scores.overall[name], scores.per_class[name] = np.array(overall), np.array(by_class)
            return scores

        return compute

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        gt, detections, found = matcher.gt, matcher.detections, []
        if not (self.owns(gt) or _regions(gt)):
            message = (
                f"{gt.source} marks no ignored regions. If the images have any, detections in them count as false "
                "positives, and the metrics differ from VisDrone's. Give VisDrone's own annotation files."
            )
            found.append(Finding("rules-approximate", message))
        if unsized := sum(not gt.images.sizes_wh[image].all() for image in _regions(gt)):
            message = (
                f"The size of {counted(unsized, 'image')} of {gt.source} is unknown, so the boxes and ignored regions "
                f"in them are not clipped to the right and bottom edges. Pass {flag('image_dir')} with the folder of "
                "the images."
            )
            found.append(Finding("not-clipped", message))
        cut = matcher.scope(rules).dropped & ~matcher.scope(_capped(rules, None)).dropped
        if images := len(np.unique(detections.image[cut & ~matcher.over_caps(rules)])):
            message = (
                f"VisDrone's rules keep the first {rules.max_dets_per_image} detections of an image, and in "
                f"{counted(images, 'image')} of {detections.source} those are not the ones with the highest scores. "
                "Sort each image's detections by score, with the highest first."
            )
            found.append(Finding("cap-cuts-detections", message))
        return found
