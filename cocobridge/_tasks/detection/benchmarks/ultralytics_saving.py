"""What Ultralytics scores but does not save. Its effect cannot be computed from the files, but it can be bounded."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cocobridge._core.arrays import Bools, Floats
from cocobridge._core.columns import GroundTruth
from cocobridge._engine.matching import Matcher
from cocobridge._engine.pairs import Groups, Pairs
from cocobridge._engine.rules import Rules
from cocobridge._tasks.detection.benchmarks.report_format import Unsaved

_INPUT_SIDE = 640
_EDGE_ERROR = 1.5
"""How far a redrawn edge is off on average, in the network's pixels: a quarter of a cell of 4, and half a pixel."""
_FAR_OUTSIDE = -1e6
_LEAST_OVERLAP = 0.1


def unsaved(matcher: Matcher) -> Unsaved | None:
    if matcher.geometry.shape == "keypoints":
        return _clipped_keypoints(matcher)
    return _redrawn_masks(matcher) if matcher.geometry.shape == "masks" else None


def _clipped_keypoints(matcher: Matcher) -> Unsaved | None:
    """A keypoint that was saved on the image's edge was scored somewhere between there and far outside."""
    found = matcher.detections
    if found.keypoints is None:
        return None
    xy, frame = found.keypoints[..., :2], matcher.gt.images.sizes_wh[found.image, None]
    if not (on_edge := ((xy == 0) | (xy == frame)).any(axis=2)).any():
        return None
    outside = found.keypoints.copy()
    outside[on_edge, :2] = _FAR_OUTSIDE
    message = (
        "Ultralytics clips keypoints to the image when it saves them, which is after it has scored them. "
        f"{on_edge.sum():,} keypoints lie on an edge. The range covers every original position from the edge to far "
        "outside the image."
    )
    return Unsaved("keypoints-clipped", message, [matcher.on(detections=replace(found, keypoints=outside))])


def _redrawn_masks(matcher: Matcher) -> Unsaved:
    from cocobridge._geometry.segm import Masks

    class Rescaled(Masks):
        """Every overlap with an object is multiplied by that object's factor."""

        def __init__(self, factors: Floats) -> None:
            super().__init__()
            self.factors = factors

        def pairs(self, groups: Groups, rules: Rules, crowd: Bools) -> Iterator[Pairs]:
            pairs = groups.collect(super().pairs(groups, rules, crowd))  # An overlap below the floor may be inexact.
            yield pairs._replace(iou=np.minimum(pairs.iou * self.factors[pairs.object], 1))

    kept = 1 - _share_that_may_change(matcher.gt).clip(0, 1 - _LEAST_OVERLAP)
    message = (
        "Ultralytics redraws the true masks at a quarter of its network's input size, where smaller masks hide larger "
        "ones, and it does not save the redrawn masks. The range shows how much such a change to their edges can move "
        "the metric."
    )
    ends = [Matcher(matcher.gt, matcher.detections, Rescaled(each), _LEAST_OVERLAP) for each in (kept, 1 / kept)]
    return Unsaved("masks-redrawn", message, ends)


def _share_that_may_change(gt: GroundTruth) -> Floats:
    """Estimate the share of each mask that redrawing may change.

    It is a band along the object's box, plus what the boxes of smaller objects cover. The network's size is a guess.
    """
    pixel = np.maximum(gt.images.sizes_wh.max(axis=1) / _INPUT_SIDE, 1)[gt.image]
    low, size = np.hsplit(gt.boxes_xywh, 2)
    area = np.maximum(gt.area if gt.masks is None else gt.masks.areas, 1)
    changed = 2 * size.sum(axis=1) * _EDGE_ERROR * pixel
    order = np.lexsort((area, gt.image))
    for rows in np.split(order, np.flatnonzero(np.diff(gt.image[order])) + 1):
        for place, row in enumerate(rows[1:], 1):
            smaller = rows[:place]
            shared = np.minimum(low[smaller] + size[smaller], low[row] + size[row]) - np.maximum(low[smaller], low[row])
            changed[row] += np.minimum(shared.clip(0).prod(axis=1), area[smaller]).sum()
    return np.asarray(changed / area)
