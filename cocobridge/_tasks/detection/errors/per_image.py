"""Counts and AP for each image on its own."""

from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Floats, Ints, ratio
from cocobridge._core.columns import Classes
from cocobridge._core.tables import Table, pick
from cocobridge._engine.curves import Curves
from cocobridge._engine.matching import Matcher
from cocobridge._engine.ranking import group_of
from cocobridge._engine.regrouping import average_precision
from cocobridge._engine.rules import Rules
from cocobridge._engine.sweep import rate_columns
from cocobridge._tasks.detection.evaluation import Evaluation


def counts_by_image(run: Evaluation) -> tuple[Ints, Ints, Ints]:
    """Count the objects to find, and the true and the false positives at the operating point."""
    gt, verdicts = run.gt, run.verdicts
    rows = gt.image[verdicts.countable], gt.image[run.found], run.predictions.image[run.kept & verdicts.false]
    objects, tp, fp = (np.bincount(each, minlength=len(gt.images)) for each in rows)
    return objects, tp, fp


def per_image(run: Evaluation) -> Table:
    """Tabulate the images in order. Counts are at the operating point, and AP takes every score."""
    gt, (objects, tp, fp) = run.gt, counts_by_image(run)
    by_threshold, at_half = _ap_by_image(run.matcher, run.rules), run.rules.index_of(0.5)
    undefined = np.full(len(gt.images), np.nan)
    return {
        "image_id": pick(gt.images.ids),
        "file_name": pick(gt.images.file_names),
        "objects": objects,
        **rate_columns(tp, fp, objects),
        "AP": by_threshold.mean(axis=0) if run.benchmark.computes("AP") else undefined,
        "AP50": undefined if at_half is None else by_threshold[at_half],
    }


def _ap_by_image(matcher: Matcher, rules: Rules) -> Floats:
    """Return AP by IoU threshold and image: the mean over the classes that have objects in that image.

    Each class of each image is made a class of its own in a single image, so one pass draws all their curves.
    """
    gt, detections = matcher.gt, matcher.detections
    groups, label = np.unique(group_of(gt, gt), return_inverse=True)
    if not len(groups):
        return np.full((len(rules.iou_thresholds), len(gt.images)), np.nan)
    near, scope = np.isin(group_of(detections, gt), groups), matcher.scope(rules)
    detections, scope = detections.take(near), scope._replace(dropped=scope.dropped[near], excused=scope.excused[near])
    apart = matcher.on(
        replace(
            gt, label=label, image=gt.image * 0, classes=Classes.unnamed(len(groups)), images=gt.images[label[:1] * 0]
        ),
        replace(detections, label=np.searchsorted(groups, group_of(detections, gt)), image=detections.image * 0),
    )
    curves = Curves(apart.match(replace(rules, size_ranges=rules.size_ranges[:1], selections=(scope.as_selection(),))))
    objects = np.tile(curves.objects[0], len(rules.iou_thresholds))
    ap = average_precision(curves.points(0, rules.max_dets), objects, rules).reshape(-1, len(groups))
    image = groups % len(gt.images)
    classes = np.bincount(image[curves.objects[0] > 0], minlength=len(gt.images))
    return ratio(np.array([np.bincount(image, row, minlength=len(gt.images)) for row in ap]), classes)
