"""Faults that show in the values alone: scores, masks and keypoints."""

from collections.abc import Iterator

import numpy as np

from cocobridge._core.advice import flag
from cocobridge._core.arrays import Bools, Floats, middle
from cocobridge._core.columns import Detections, GroundTruth
from cocobridge._core.errors import counted
from cocobridge._core.findings import Finding
from cocobridge._core.options import InputOptions
from cocobridge._core.shapes.boxes import LARGEST_FRACTION
from cocobridge._tasks.detection.checks.inputs import Inputs
from cocobridge._tasks.detection.checks.sample import Sample

_RESCORED = 2
"""Pose models multiply scores, which can then pass 1 by a little."""
_SUMMED = 10
"""Some pose models, such as AlphaPose, add several scores up, to a total of about 3."""


def check_values(inputs: Inputs, *, sizes_explained: bool) -> Iterator[Finding]:
    gt, detections = inputs.matcher.gt, inputs.matcher.detections
    if not len(gt):
        message = f"{gt.source} has no annotations, so AP and recall are undefined. Is it a test split without labels?"
        yield Finding("no-objects", message)
    if not len(inputs.reader.score):
        message = f"{detections.source} is empty: it holds no detections, so AP is 0."
        yield Finding("no-detections", f"{message} Check the model's score threshold.")
    yield from _scores(detections, options=inputs.options)
    for side in (gt, detections):
        yield from check_masks(side, gt, sizes_explained=sizes_explained)


def check_fractions(inputs: Inputs) -> Finding | None:
    """Find boxes in fractions where no trial can show it, because the sizes of the images are unknown."""
    gt, found = inputs.gt, inputs.detections
    if found.given_boxes_xywh is None or len(found) < 3 or (gt.images.sizes_wh[found.seen] > 0).all():
        return None
    boxes, is_in_pixels = found.given_boxes_xywh, middle(gt.boxes_xywh[:, 2]) > 2 * LARGEST_FRACTION
    if not is_in_pixels or np.abs(boxes).max() > LARGEST_FRACTION or np.ptp(boxes[:, 2]) < 0.01:
        return None
    message = (
        f"The boxes in {found.source} are all under {LARGEST_FRACTION:g} pixels, like fractions of the image, while "
        f"{gt.source} is in pixels and does not state the sizes of its images. Give the boxes in pixels, or pass "
        f"{flag(relative=True)} and {flag('image_dir')} with the folder of the images."
    )
    return Finding("relative-boxes", message, {"relative": True, "image_dir": ...})


def check_zeroed(sample: Sample) -> Finding | None:
    """Find low-confidence keypoints that were moved to 0, 0, although the ground truth has a label for them."""
    found = sample.given
    if sample.inputs.options.shape != "keypoints" or found is None or found.keypoints is None:
        return None
    if found.keypoints[..., 0].all():
        return None
    from cocobridge._geometry.keypoints import paired_keypoints

    _, truth, points = paired_keypoints(sample.gt, found)
    labelled = (truth[..., 2] > 0) & truth[..., :2].any(axis=2)
    zeroed = np.sum(labelled & ~points[..., :2].any(axis=2))
    if zeroed < max(3, labelled.sum() / 50):
        return None
    message = (
        f"{found.source} puts {zeroed / labelled.sum():.0%} of the labelled keypoints at 0, 0, as some exporters do "
        "with keypoints of low confidence. Each of those counts as a large error, so AP can be too low. Save every "
        "keypoint at the position that the model predicted."
    )
    return Finding("zeroed-keypoints", message)


def check_threshold(detections: Detections, thresholds: Floats) -> list[Finding]:
    """Find a threshold given as a percentage. A threshold that a weak model simply does not reach is not a fault."""
    if not len(detections) or (highest := thresholds.max()) <= max(detections.score.max(), 1):
        return []
    message = (
        f"The score threshold {highest:g} keeps nothing, because no score in {detections.source} is above "
        f"{detections.score.max():g}. Give the threshold on the same scale as the scores, such as 0.5."
    )
    return [Finding("threshold-above-scores", message)]


def _scores(detections: Detections, *, options: InputOptions) -> Iterator[Finding]:
    if not len(detections):
        return
    low, high, source = detections.score.min(), detections.score.max(), detections.source
    if low == high and len(detections) >= 3:
        message = (
            f"All {len(detections):,} detections in {source} have the same score, {low:g}, so AP depends on their "
            "order in the file. Export them with the model's confidences."
        )
        yield Finding("constant-scores", message)
    if low >= 0 and high <= _RESCORED:
        return
    found = f"The scores in {source} run from {low:g} to {high:g}, not from 0 to 1."
    message = f"{found} AP is not affected, but {flag('score_threshold')} has to be on that scale."
    if low < 0 or not _SUMMED < high <= 100 or options.percent_scores:
        yield Finding("scores-out-of-range", message)
    else:
        code = "percent-scores" if "percent-scores" in options.allow else "scores-out-of-range"
        message = f"{message} If they are percentages, pass {flag(percent_scores=True)}."
        yield Finding(code, message, {"percent_scores": True}).as_warning()


def check_masks(side: GroundTruth | Detections, gt: GroundTruth, *, sizes_explained: bool) -> Iterator[Finding]:
    masks = side.masks
    if masks is None:
        return

    def such(rows: Bools) -> str:
        row = int(rows.argmax())
        where = gt.where(row) if side is gt else f"{side.source} record {side.record[row] + 1}"
        return f"{rows.sum():,} of the {counted(len(side), 'mask')}, such as {where},"

    if masks.degenerate.any():
        message = (
            f"{such(masks.degenerate)} have a polygon of fewer than 3 points. Such a polygon covers nothing, so it is "
            "left out here, but pycocotools may fail on it. Remove those polygons."
        )
        yield Finding("degenerate-polygon", message)
    sizes_wh = gt.images.sizes_wh.take(side.image, axis=0)
    if not sizes_explained and (wrong := masks.misfits(sizes_wh)).any():
        (height, width), image = masks.sizes_hw[wrong.argmax()], sizes_wh[wrong.argmax()]
        message = (
            f"{such(wrong)} have a different size than their image ({width}x{height} on an image of "
            f"{image[0]:g}x{image[1]:g}), so they cannot match a mask of the right size. Resizing them did not improve "
            "the fit. Save each mask at the size of its image. A mask that is cropped to its box has to be pasted "
            "into a full-size mask."
        )
        yield Finding("mask-size", message)
