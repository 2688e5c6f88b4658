"""Cityscapes' instance segmentation (Cordts et al., 2016), as cityscapesScripts scores it."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, stable_order
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.findings import Finding
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.pairs import Pairs
from cocobridge._engine.rules import COCO_SIZES, OwnMatcher, Rules, Scope, Selection
from cocobridge._io.files.source import once_each
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

_MIN_PIXELS = 100
_TABLE_ROW = re.compile(r"([a-z]+) +: +(\d\.\d{3}|nan) +(\d\.\d{3}|nan)\s*")
_ANY_OVERLAP = 2e-7
"""Less than one pixel's share of a whole image."""


def _pixels(rows: GroundTruth | Detections) -> Floats:
    return np.zeros(len(rows)) if rows.masks is None else rows.masks.areas


def _is_small(gt: GroundTruth) -> Bools:
    return _pixels(gt) < _MIN_PIXELS


def _is_void(gt: GroundTruth) -> Bools:
    """The reader gives an image's void pixels as a crowd of every class."""
    return np.asarray(gt.crowd & np.array(gt.attributes.get("void", False), dtype=bool))


def _large_enough(scope: Scope, gt: GroundTruth, detections: Detections) -> Scope:
    return scope._replace(ignored=scope.ignored | _is_small(gt), dropped=scope.dropped | (_pixels(detections) == 0))


def _without_small(scope: Scope, gt: GroundTruth, _: Detections) -> Scope:
    return scope._replace(absent=scope.absent | _is_small(gt))


@once_each
def _ignored_shares(matcher: Matcher) -> Pairs:
    """Return a pair for each detection that touches an ignored region, with its share in all such regions together.

    The regions are void, its class's group and its class's small instances. A small group counts as both.
    """
    gt, detections, small = matcher.gt, matcher.detections, _is_small(matcher.gt)
    rows: Ints = np.flatnonzero(gt.crowd | small)
    regions = matcher.on(replace(gt.take(rows), crowd=np.ones(len(rows), dtype=bool)), floor=_ANY_OVERLAP)
    regions.ranking = matcher.ranking
    position, region, share = regions.overlaps(Rules(), _ANY_OVERLAP)
    region, pixels = rows[region], _pixels(detections)[matcher.ranking.rows]
    times = 1 + (gt.crowd & small & ~_is_void(gt))[region]
    covered = np.bincount(position, np.round(share * pixels[position]) * times, minlength=len(pixels))
    position, first = np.unique(position, return_index=True)
    return Pairs(position, region[first], covered[position] / pixels[position])


def _match(matcher: Matcher, rules: Rules) -> Matches:
    """Match the objects as usual. Then ignore each detection that fits no object and lies in the ignored regions."""
    selections = (*rules.selections, Selection("regions-apart", "", _without_small))
    on_objects = replace(rules, own_matcher=None, crowds="drop", selections=selections)
    matches, thresholds = matcher.match(on_objects), np.array(rules.iou_thresholds)[:, None]
    near, best = matcher.overlaps(on_objects, float(thresholds.min())), np.zeros(len(matcher.detections))
    near = near.take(~matcher.scope(on_objects).absent[near.object])
    np.maximum.at(best, near.position, near.iou)
    shares = _ignored_shares(matcher)
    ignored = (shares.iou > thresholds) & ~(best[shares.position] > np.minimum(thresholds, 1 - 1e-10))
    ignored = np.broadcast_to(ignored, (len(rules.size_ranges), *ignored.shape))
    pairs = Pairs(*(np.concatenate(columns) for columns in zip(matches.pairs, shares, strict=True)))
    order, matched = stable_order(pairs.position), np.concatenate([matches.matched, ignored], axis=2)
    order = order[np.asarray(matched.any(axis=(0, 1)))[order]]
    return replace(matches, rules=rules, pairs=pairs.take(order), matched=matched[..., order])


def _is_its_maps(gt: GroundTruth) -> bool:
    return gt.format == "cityscapes"


def _reported_keys(own: Keys, geometry: Geometry, paths: Sequence[str]) -> Keys:
    """Add MMDetection's keys, and the keys of the JSON that the official script saves."""
    return own | {"cityscapes/mAP": "AP", "cityscapes/AP@50": "AP50", "allAp": "AP", "allAp50%": "AP50"}


class Cityscapes(Benchmark):
    name = "cityscapes"
    iou_types = ("segm",)
    base_rules = Rules(
        iou_thresholds=tuple(0.5 + step * (0.55 - 0.5) for step in range(10)),
        size_ranges=COCO_SIZES[:1],
        selections=(
            Selection(
                "small-instances",
                f"Instances of fewer than {_MIN_PIXELS} pixels are ignored, and empty masks are left out.",
                _large_enough,
            ),
        ),
        strict_iou=True,
        own_matcher=OwnMatcher(
            "regions-added-up",
            "A detection is ignored if enough of it lies on void pixels, on a group of its class or on small "
            "instances. These three overlaps are added up.",
            _match,
        ),
        max_dets=None,
        integration="distinct-scores",
    )
    computed = ("AP", "AP50")
    differs_in = "Cityscapes' masks, its ignored regions and its area under the curve"
    inapplicable_codes = ("crowd-class",)
    is_a_program = False
    report_format = ReportFormat(
        log_pattern=r"(?m)AP_50%|cityscapes/mAP|copypaste: AP,AP50\s*$",
        key_pattern=r"cityscapes/mAP|allAp$",
        precedence=4,
        keys=_reported_keys,
        suits=_is_its_maps,
    )

    def owns(self, gt: GroundTruth) -> bool:
        return _is_its_maps(gt)

    def evidence_for_default(self, gt: GroundTruth) -> str | None:
        return "is Cityscapes' own ground truth." if self.owns(gt) else None

    def counting_rules(self, geometry: Geometry) -> Rules:
        return self.base_rules

    def printed_in(self, line: str) -> dict[tuple[str, str | None], str]:
        if not (row := _TABLE_ROW.fullmatch(line)):
            return {}
        name = None if row[1] == "average" else row[1]
        return {("AP", name): row[2], ("AP50", name): row[3]}

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        gt = matcher.gt
        if self.owns(gt) or _is_void(gt).any():
            return []
        message = (
            f"{gt.source} does not mark Cityscapes' void pixels, so detections on them count as false positives, and "
            "AP is lower than the benchmark's. Give the folder gtFine/val as the ground truth."
        )
        return [Finding("rules-approximate", message)]
