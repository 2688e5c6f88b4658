"""CrowdPose (Li et al., 2019), as xtcocotools scores it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run, offsets
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.metric import FRACTION, Metric, Summary
from cocobridge._core.task import Scores
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.rules import COCO_SIZES, OwnMatcher, Rules, Scope, Selection
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Resample, numeric_attribute
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

_SIGMAS = (*np.repeat([0.079, 0.072, 0.062, 0.107, 0.087, 0.089], 2).tolist(), 0.079, 0.079)
"""Left and right shoulder, elbow, wrist, hip, knee and ankle; then the top of the head, and the neck."""
_CROWDING = {"AP_easy": (-np.inf, 0.2), "AP_medium": (0.2, 0.8), "AP_hard": (0.8, np.inf)}
"""The range of the images' crowd index for each metric. The upper end is excluded."""


def _crowd_index(gt: GroundTruth) -> Floats:
    return numeric_attribute(gt.images, "crowdIndex")


def _levels(gt: GroundTruth) -> dict[str, Bools]:
    index = _crowd_index(gt)
    return {name: (index >= low) & (index < high) for name, (low, high) in _CROWDING.items()}


def _has_its_skeleton(gt: GroundTruth) -> bool:
    is_alike = gt.keypoints is not None and gt.keypoints.shape[1] == len(_SIGMAS)
    return is_alike and "crowdIndex" in gt.images.attributes


def _blank(detections: Detections) -> Bools:
    if detections.keypoints is None:
        return np.zeros(len(detections), dtype=bool)
    return np.asarray(~(detections.keypoints[..., 2] > 0).any(axis=1))


def _without_blank(scope: Scope, _: GroundTruth, detections: Detections) -> Scope:
    return scope._replace(dropped=scope.dropped | _blank(detections))


def _match(matcher: Matcher, rules: Rules) -> Matches:
    """Blank poses are removed before the cap, so those after them move up."""
    selections = (*rules.selections, Selection("blank-poses", "", _without_blank))
    matches = matcher.match(replace(rules, own_matcher=None, selections=selections))
    ranking = matches.ranking
    before = offsets(_blank(matcher.detections)[ranking.rows[ranking.by_group]])[:-1]
    rank = ranking.rank.copy()
    rank[ranking.by_group] -= before - np.maximum.accumulate(before * first_of_run(ranking.groups))
    return replace(matches, rules=rules, ranking=replace(ranking, rank=rank))


def _on_images(matches: Matches, images: Bools) -> Matches:
    """Ignore the objects and the detections of all other images."""
    area = np.where(images[matches.detections.image], matches.detection_area, np.nan)
    return replace(matches, countable=matches.countable & images[matches.gt.image], detection_area=area)


class CrowdPose(Benchmark):
    name = "crowdpose"
    iou_types = ("keypoints",)
    base_rules = Rules(
        size_ranges=COCO_SIZES[:1],
        keypoint_box_share=0.53,
        own_matcher=OwnMatcher(
            "blank-poses", "A pose is left out if none of its keypoints has a confidence above 0.", _match
        ),
    )
    own_metrics = tuple(Metric(name, True, FRACTION, "crowding", True) for name in _CROWDING)
    computed = ("AP", "AP50", "AP75", "AR", "AR50", "AR75", *_CROWDING)
    differs_in = "CrowdPose's areas in OKS and its levels of crowding"
    sigmas = _SIGMAS
    is_a_program = False
    report_format = ReportFormat(precedence=4, suits=_has_its_skeleton)

    def stated_numbers(self, gt: GroundTruth) -> Floats:
        return np.column_stack([np.arange(len(gt.images)), _crowd_index(gt)])

    def owns(self, gt: GroundTruth) -> bool:
        return _has_its_skeleton(gt)

    def counting_rules(self, geometry: Geometry) -> Rules:
        return self.base_rules

    def summarise(self, curves: Curves) -> Summary:
        summary = self.averages(curves)
        for name, images in _levels(curves.matches.gt).items():
            part = self.averages(Curves(_on_images(curves.matches, images)))
            summary.overall[name], summary.per_class[name] = part.overall["AP"], part.per_class["AP"]
        return summary

    def resampler(self, matches: Matches, shared: Resample) -> Resample:
        levels = _levels(matches.gt)

        def compute(batch: Sequence[Ints]) -> Scores:
            scores = shared(batch)
            for name, images in levels.items():
                part = shared([weights * images for weights in batch])
                scores.overall[name], scores.per_class[name] = part.overall["AP"], part.per_class["AP"]
            return scores

        return compute

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        gt, detections, found = matcher.gt, matcher.detections, []
        if unknown := int(np.isnan(_crowd_index(gt)).sum()):
            message = (
                f"The crowdIndex is missing for {counted(unknown, 'image')} of {gt.source}. Such images count in none "
                f"of {', '.join(_CROWDING)}."
            )
            found.append(Finding("attributes-missing", message))
        if blank := int(_blank(detections).sum()):
            message = (
                f"CrowdPose's rules leave out {counted(blank, 'pose')} of {detections.source}, in which no keypoint "
                "has a confidence (the third number) above 0. To have such poses scored, save each keypoint's "
                "confidence as its third number, or save 1."
            )
            found.append(Finding("blank-poses", message))
        return found
