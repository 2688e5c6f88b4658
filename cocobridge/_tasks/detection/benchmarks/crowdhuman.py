"""CrowdHuman (Shao et al., 2018) as CrowdDet scores it: AP, log-average miss rate and Jaccard index."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run, ratio, stable_order
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.metric import FRACTION, Metric, Summary, fractions
from cocobridge._engine.curves import Curves
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher, Matches
from cocobridge._engine.pairs import Pairs
from cocobridge._engine.ranking import group_of
from cocobridge._engine.regrouping import as_detections
from cocobridge._engine.rules import COCO_SIZES, Preparation, Rules
from cocobridge._engine.verdicts import verdicts_of
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark, Keys, add_class_mean
from cocobridge._tasks.detection.benchmarks.report_format import ReportFormat

_FALSE_PER_IMAGE = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0)
_SCORE_THRESHOLDS = tuple(step * 0.1 for step in range(10))


def _sizes_wh(gt: GroundTruth, detections: Detections) -> Floats:
    """Return the image sizes, which CrowdHuman's results state and its annotations do not. Unknown is infinite."""
    sizes = gt.images.sizes_wh
    if detections.sizes_wh is not None:
        sizes = np.where(sizes > 0, sizes, detections.sizes_wh)
    return np.where(sizes > 0, sizes, np.inf)


def _clipped(gt: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    sizes = _sizes_wh(gt, detections)

    def clip(rows: GroundTruth | Detections) -> Floats:
        (corner, size), frame = np.hsplit(rows.boxes_xywh, 2), sizes[rows.image]
        low, high = corner.clip(0, frame - 1), (corner + size).clip(0, frame)
        return np.hstack([low, (high - low).clip(min=0)])

    return replace(gt, boxes_xywh=clip(gt)), replace(detections, given_boxes_xywh=clip(detections))


def _reported_keys(own: Keys, geometry: Geometry, paths: Sequence[str]) -> Keys:
    """MMDetection's JI depends on which of the largest pairings its solver finds, so it cannot be compared."""
    return {"mAP": "AP50", "mMR": "MR"} if any(path.endswith("mMR") for path in paths) else own


class CrowdHuman(Benchmark):
    name = "crowdhuman"
    iou_types = ("bbox",)
    base_rules = Rules(
        iou_thresholds=(0.5,),
        size_ranges=COCO_SIZES[:1],
        preparations=(Preparation("clipped", "Objects and detections are clipped to the image.", _clipped),),
        strict_iou=True,
        equal_iou="first",
        max_dets=None,
        integration="raw",
    )
    headline = "AP50"
    own_metrics = (Metric("MR", False, FRACTION), *fractions("JI"))
    computed = ("AP50", "MR", "JI")
    differs_in = "CrowdHuman's clipping and miss rate"
    is_a_program = False
    report_format = ReportFormat(
        log_pattern=r"mMR: |MR: ?[\d.]+, JI:",
        key_pattern=r"(^|/)(mMR|JI)$",
        keys=_reported_keys,
        suits=lambda gt: gt.format == "odgt",
    )

    def owns(self, gt: GroundTruth) -> bool:
        return gt.format == "odgt"

    def counting_rules(self, geometry: Geometry) -> Rules:
        return self.base_rules

    def summarise(self, curves: Curves) -> Summary:
        summary = self.averages(curves)
        add_class_mean(summary, "MR", log_average_miss_rate(curves), curves)
        add_class_mean(summary, "JI", jaccard_index(curves.matches), curves)
        return summary

    def keys(self, geometry: Geometry) -> Keys:
        return {"AP": "AP50", "MR": "MR", "JI": "JI"}

    def check_input(self, matcher: Matcher, rules: Rules) -> list[Finding]:
        return [*_not_clipped(matcher.gt, matcher.detections), *_tie_order(matcher.gt, matcher.detections)]


def _not_clipped(gt: GroundTruth, detections: Detections) -> Iterator[Finding]:
    unknown = _sizes_wh(gt, detections).max(axis=1) == np.inf
    if count := len(np.unique(detections.image[unknown[detections.image]])):
        message = (
            f"The size of {counted(count, 'image')} of {gt.source} is unknown, so the boxes in them are not clipped to "
            f"the right and bottom edges. Pass {flag('image_dir')} with the folder of the images."
        )
        yield Finding("not-clipped", message)


def _tie_order(gt: GroundTruth, detections: Detections) -> Iterator[Finding]:
    """Warn of many equal scores. Unrounded scores are too rarely equal to change a printed metric."""
    tied = len(detections) - len(np.unique(detections.score))
    if tied > len(detections) / 20 and (np.diff(gt.image) < 0).any():
        message = (
            f"{counted(tied, 'detection')} in {detections.source} have the same score as another detection. cocobridge "
            f"orders such ties by image name, whereas CrowdHuman's code follows the order of {gt.source}, so AP and MR "
            "can differ a little from the official values. Save the scores unrounded."
        )
        yield Finding("tie-order", message)


def log_average_miss_rate(curves: Curves) -> Floats:
    """Return each class's log-average miss rate, for which lower is better.

    The miss rate is read at the first point that reaches each rate of false positives, or else at the last point.
    """
    matches, ranking = curves.matches, curves.matches.ranking
    verdicts, rates = verdicts_of(matches), np.ones(len(matches.gt.classes))
    counted = (verdicts.true | verdicts.false) & ranking.within(matches.rules.cap)
    for label in np.flatnonzero(curves.objects[0]):
        rows = ranking.rows[slice(*ranking.class_starts[label : label + 2])]
        if len(true := verdicts.true[rows[counted[rows]]]):
            points = np.searchsorted(np.cumsum(~true) / len(matches.gt.images), _FALSE_PER_IMAGE)
            missed = 1 - np.cumsum(true)[points.clip(max=len(true) - 1)] / curves.objects[0, label]
            rates[label] = missed.prod() ** (1 / len(missed))
    return rates


def jaccard_index(matches: Matches) -> Floats:
    """Match detections with people for the greatest total IoU. Return the mean over images, at the best threshold."""
    gt, detections, people = matches.gt, matches.detections, matches.countable[0]
    matcher = Matcher(gt, detections, matches.geometry)
    pairs, hidden = _overlaps(matcher, matches)
    _, hidden_people = _overlaps(matcher.on(detections=as_detections(gt)), matches)
    group, object_group, shape = group_of(detections, gt), group_of(gt, gt), (len(gt.classes), len(gt.images))
    pairs = pairs.take(stable_order(object_group[pairs.object]))

    def tally(groups: Ints) -> Ints:
        return np.bincount(groups, minlength=shape[0] * shape[1]).reshape(shape)

    best = np.zeros(len(gt.classes))
    for cut in _SCORE_THRESHOLDS:
        kept = detections.score > cut
        paired = _best_pairing(pairs.take(kept[pairs.position]), object_group)
        spare, missed = kept & ~hidden, people & ~hidden_people
        spare[paired.position] = missed[paired.object] = False
        hits = tally(object_group[paired.object])
        union = hits + tally(group[spare]) + tally(object_group[missed])
        best = np.fmax(best, ratio((hits / (union + 1e-6)).sum(axis=1), (union > 0).sum(axis=1)))
    return best


def _overlaps(matcher: Matcher, matches: Matches) -> tuple[Pairs, Bools]:
    """Return the pairs with people by detection row, and a mask of the detections that are mostly in ignore regions."""
    pairs = matcher.overlaps(replace(matches.rules, crowds="absorb"), 0.5)
    pairs = pairs._replace(position=matcher.ranking.rows[pairs.position]).take(pairs.iou > 0.5)
    person = matches.countable[0, pairs.object]
    return pairs.take(person), np.bincount(pairs.position[~person], minlength=len(matcher.detections)) > 0


def _best_pairing(pairs: Pairs, object_group: Ints) -> Pairs:
    """Choose the matching with the greatest total IoU in each group. `pairs` must be sorted by group."""
    from scipy.optimize import linear_sum_assignment

    chosen = np.zeros(len(pairs.iou), dtype=bool)
    for start, stop in pairwise([*np.flatnonzero(first_of_run(object_group[pairs.object])).tolist(), len(chosen)]):
        down, across = (np.unique(side[start:stop], return_inverse=True)[1] for side in pairs[:2])
        table = np.zeros((down.max() + 1, across.max() + 1))
        table[down, across] = pairs.iou[start:stop]
        table[linear_sum_assignment(table, maximize=True)] = -1
        chosen[start:stop] = table[down, across] < 0
    return pairs.take(chosen)
