"""Interpret the files as their own contents indicate. Each such interpretation is reported in a note.

None of these looks at how well the predictions fit the ground truth. If the caller switches one off, its code is
reported as a warning instead.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, Ints, expand_ranges, first_of_run, stable_order
from cocobridge._core.columns import Classes, Detections, GroundTruth
from cocobridge._core.duplicates import repeated_images
from cocobridge._core.errors import counted, first_few
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions, ScoreThreshold
from cocobridge._core.shapes.corners import areas
from cocobridge._engine.geometry import Geometry
from cocobridge._geometry.bbox import box_iou
from cocobridge._io.raw import Predictions

_SURELY_PERCENT = 50
"""Logits and summed scores, such as KITTI's and AlphaPose's, stay below this."""

_MOST_VISITS = 4
"""The most visits per image, on average.

A list that is sorted by score or class returns to each image far more often.
"""
_JUDGED = 100


class Revisits(NamedTuple):
    copies: Ints
    """The rows of the few later visits that nearly equal the first, as when rounding differs between batches."""
    second_run: int | None
    """The row at which most images start again with the same objects, if they do."""


def as_meant(gt: GroundTruth, options: InputOptions, geometry: Geometry) -> GroundTruth:
    """Apply the `ignore` field, and replace areas of 0."""
    return _with_areas(_with_ignored(gt, options), options, geometry)


def _noted(gt: GroundTruth, finding: Finding) -> GroundTruth:
    return replace(gt, findings=(*gt.findings, finding))


def _with_ignored(gt: GroundTruth, options: InputOptions) -> GroundTruth:
    if gt.marked_ignore is None or not (idle := gt.marked_ignore & ~gt.crowd & ~gt.difficult).any():
        return gt
    found = f"{gt.source} has {counted(idle.sum(), 'object')} marked 'ignore'."
    if options.use_ignore is False or "ignore-flag" in options.allow:
        message = f"{found} As in pycocotools, they count like any other. Pass {flag(use_ignore=True)} to ignore them."
        return _noted(gt, Finding("ignore-flag", message, {"use_ignore": True}).as_warning())
    message = f"{found} They are ignored. To count them as pycocotools does, pass {flag(use_ignore=False)}."
    return _noted(replace(gt, difficult=gt.difficult | idle), Finding("ignore-flag", message))


def _with_areas(gt: GroundTruth, options: InputOptions, geometry: Geometry) -> GroundTruth:
    drawn = gt.boxes_xywh[:, 2] * gt.boxes_xywh[:, 3]
    zero = (gt.area == 0) & (drawn > 0) & ~gt.crowd & ~geometry.unscorable(gt)
    if not zero.any():
        return gt
    if gt.corners is not None:
        drawn = areas(gt.corners)
    if gt.masks is not None:
        of_masks = gt.masks[zero].areas
        drawn[zero] = np.where((of_masks > 0) | (geometry.shape == "masks"), of_masks, drawn[zero])
    if not (zero := zero & (drawn > 0)).any():
        return gt
    found = f"{gt.such(zero)} have an area of 0"
    if options.recompute_area is False or "object-areas" in options.allow:
        message = f"{found}, so {geometry.wrong_area_means}. Pass {flag(recompute_area=True)}."
        return _noted(gt, Finding("object-areas", message, {"recompute_area": True}).as_warning())
    message = (
        f"{found}, so the area of their mask or box is used instead. To keep the 0, pass {flag(recompute_area=False)}."
    )
    return _noted(replace(gt, area=np.where(zero, drawn, gt.area)), Finding("object-areas", message))


def merge_spellings(gt: GroundTruth, options: InputOptions) -> tuple[GroundTruth, Ints | None]:
    """Make one class of those that differ only in letter case, and return the new label for each old one, if any moved.

    Single letters are left alone: in a set of characters, "a" and "A" are two classes.
    """
    labels, names = defaultdict(list), gt.classes.names
    for label, name in enumerate(names):
        if len(name) > 1 and (label or not gt.classes.has_parent):
            labels[name.casefold()].append(label)
    split = [group for group in labels.values() if len({names[label] for label in group}) > 1]
    objects = np.bincount(gt.label, minlength=len(names))
    if not (split := [group for group in split if objects[group].any()]):
        return gt, None
    listed = first_few([" and ".join(repr(names[label]) for label in group) for group in split], 3)
    found = f"{gt.source} has classes that differ only in letter case ({listed})."
    if "class-spellings" in options.allow:
        message = (
            f"{found} They are scored as separate classes, so detections of one do not match the objects of the other."
        )
        return _noted(gt, Finding("class-spellings", message).as_warning()), None
    into = np.arange(len(names))
    for group in split:
        into[group] = group[int(objects[group].argmax())]
    stays = into == np.arange(len(names))
    into = (np.cumsum(stays) - 1)[into]
    message = f"{found} They are scored as one class. To keep them separate, pass {flag(allow='class-spellings')}."
    merged = replace(gt, classes=_kept(gt.classes, stays, into), label=into[gt.label])
    return _noted(merged, Finding("class-spellings", message)), into


def _kept(classes: Classes, stays: Bools, into: Ints) -> Classes:
    rows = np.flatnonzero(stays)
    return replace(
        classes,
        ids=tuple(classes.ids[row] for row in rows),
        names=tuple(classes.names[row] for row in rows),
        listed=tuple(int(into[label]) for label in classes.listed if stays[label]),
        attributes=classes.attributes.take(rows),
    )


def score_scale(
    predictions: Predictions, options: InputOptions, threshold: ScoreThreshold
) -> tuple[InputOptions, list[Finding]]:
    """Read scores from 0 to 100 as percentages, unless the score threshold is on that scale too."""
    scores: Floats = predictions.scores
    if options.percent_scores is not None or "percent-scores" in options.allow or not len(scores):
        return options, []
    highest = max(threshold.values(), default=0) if isinstance(threshold, Mapping) else threshold
    if not _SURELY_PERCENT < scores.max() <= 100 or scores.min() < 0 or highest > 1:
        return options, []
    message = (
        f"The scores in {predictions.source} run from {scores.min():g} to {scores.max():g}, and are read as "
        f"percentages. To keep them as they are, pass {flag(percent_scores=False)}."
    )
    return replace(options, percent_scores=True), [Finding("percent-scores", message)]


def without_repeats(detections: Detections, gt: GroundTruth, options: InputOptions) -> Detections:
    """Count the detections of an image once, if all of them are repeated, as when a sampler pads its last batch."""
    copies, (near_copies, second_run) = repeated_images(detections), revisits(detections)
    if second_run is not None and 2 * len(copies) < len(detections):
        message = (
            f"{detections.source} seems to start a second run at record {detections.record[second_run] + 1}. Most "
            "images appear again from there, with nearly the same detections, which would count as false positives. "
            "Give only one run."
        )
        return replace(detections, findings=(*detections.findings, Finding("appended-runs", message)))
    if not len(copies := np.union1d(copies, near_copies) if len(near_copies) else copies):
        return detections
    images = np.unique(detections.image[copies])
    found = (
        f"In {detections.source}, the detections of {counted(len(images), 'image')}, such as "
        f"{gt.images.ids[images[0]]!r}, are repeated. This happens when a distributed sampler pads its last batch."
    )
    if options.drop_duplicates is False or "repeated-detections" in options.allow:
        message = f"{found} {counted(len(copies), 'copy counts', 'copies count')} against the model."
        finding = Finding(
            "repeated-detections", f"{message} Pass {flag(drop_duplicates=True)}.", {"drop_duplicates": True}
        )
        return replace(detections, findings=(*detections.findings, finding.as_warning()))
    message = f"{found} Each detection is counted once. To count every copy, pass {flag(drop_duplicates=False)}."
    kept = detections.take(np.delete(np.arange(len(detections)), copies))
    return replace(kept, findings=(*kept.findings, Finding("repeated-detections", message)))


def revisits(detections: Detections) -> Revisits:
    """Find images that appear more than once in the file. A visit is a block of consecutive rows on one image."""
    nothing = Revisits(np.empty(0, np.int64), None)
    starts = np.flatnonzero(first_of_run(detections.image))
    image = detections.image[starts]
    images = np.count_nonzero(np.bincount(image))
    if not images < len(starts) <= _MOST_VISITS * images:
        return nothing
    lengths, order = np.diff(starts, append=len(detections)), stable_order(image)
    is_first = first_of_run(image[order])
    first, later = order[is_first][np.cumsum(is_first) - 1][~is_first], order[~is_first]
    step = len(later) // _JUDGED + 1
    pairs = [
        _compared(detections, *(np.arange(starts[visit], starts[visit] + lengths[visit]) for visit in pair))
        for pair in zip(first[::step], later[::step], strict=True)
    ]
    overlap, score_ratio = np.array(pairs).T
    if len(later) >= max(5, images / 2):
        is_run = np.mean((overlap > 0.7) & (score_ratio > 0.8)) >= 0.8
        return nothing._replace(second_run=int(starts[later.min()])) if is_run else nothing
    if step > 1:
        return nothing
    alike = np.abs(lengths[later] - lengths[first]) <= lengths[first] / 10
    repeated = later[alike & (lengths[first] > 1) & (overlap > 0.95) & (score_ratio > 0.99)]
    return nothing._replace(copies=expand_ranges(starts[repeated], lengths[repeated]))


def _compared(detections: Detections, first: Ints, later: Ints) -> tuple[float, float]:
    """Find the first visit's best detection in the later one. Return their IoU, and the lower score over the higher."""
    best = first[detections.score[first].argmax()]
    if not len(alike := later[detections.label[later] == detections.label[best]]):
        return 0, 0
    boxes = detections.boxes_of(np.append(best, alike))
    overlaps = box_iou(boxes[1:], boxes[:1], np.zeros(len(alike), dtype=bool))
    scores = np.abs(detections.score[[best, alike[(overlaps + 1e-6 * detections.score[alike]).argmax()]]])
    return float(overlaps.max()), float(scores.min() / scores.max()) if scores.max() else 1
