"""One image's detections, as plain values that the journal can hold."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from pycocotools import mask as mask_api

from cocobridge._core.arrays import Floats, Ints
from cocobridge._core.columns import Images
from cocobridge._core.errors import InputError, counted
from cocobridge._core.options import Angles, BoxFormat, InputOptions, LabelRule
from cocobridge._core.shapes.boxes import to_xywh
from cocobridge._core.shapes.corners import RADIANS, areas, corners_of
from cocobridge._inference.adapters.base import Adapter
from cocobridge._io.live.outputs import read_outputs
from cocobridge._io.live.per_image import Output
from cocobridge._io.raw import Keys, Predictions
from cocobridge._io.shapes.masks import Rle

_ROUNDING = 1e-9


class Found(msgspec.Struct, array_like=True, gc=False):
    """One image's detections, with the highest scores first."""

    rule: LabelRule
    names: dict[int, str] = {}
    labels: list[int | str] = []
    scores: list[float] = []
    boxes: list[list[float]] | None = None
    box_format: BoxFormat = "xyxy"
    angles: Angles | None = None
    masks: list[dict[str, Any] | list[list[float]] | None] | None = None
    keypoints: list[list[list[float]]] | None = None

    @property
    def layout(self) -> str:
        """What each detection has, in words. Images can be joined only if this is the same."""
        box = f"a box of {len(self.boxes[0])} numbers" if self.boxes else "no box"
        return f"{box} and {counted(len(self.keypoints[0]) if self.keypoints else 0, 'keypoint')} for each detection"

    def corners(self) -> Floats:
        """Return the four corners of each detection's box, or else of the box around its mask."""
        if not self.boxes:
            return corners_of(np.reshape([mask_api.toBbox(mask) for mask in self.masks or ()], (-1, 4)))
        boxes = np.array(self.boxes)
        if boxes.shape[1] == 8:
            return boxes.reshape(-1, 4, 2)
        radians = boxes[:, 4] * RADIANS[self.angles or "degrees-anticlockwise"] if boxes.shape[1] == 5 else 0
        return corners_of(to_xywh(boxes[:, :4], self.box_format), radians)


def found_in(output: Output | Predictions | None, adapter: Adapter) -> Found:
    """Keep up to `max_det` detections that reach `conf`, with only the shapes that the task uses."""
    if isinstance(output, Output):
        reading = InputOptions(iou_type="bbox" if adapter.knows_task and adapter.outputs == ("bbox",) else None)
        output = read_outputs("its output", [(0, output)], lambda each: each, reading, adapter.labels)
        boxes = output.boxes
        if boxes is not None and boxes.shape[1] == 4 and (boxes[:, 2:] < boxes[:, :2]).any():
            np.maximum(boxes[:, :2], boxes[:, 2:], out=boxes[:, 2:])
            adapter.inverted_boxes = True
        elif boxes is not None and output.angles:
            np.abs(boxes[:, 2:4], out=boxes[:, 2:4])  # Negative sides describe the same rectangle.
    if output is None or not len(output.scores):
        return Found(adapter.labels)
    if not all(np.isfinite(each).all() for each in (output.scores, output.boxes, output.keypoints) if each is not None):
        raise InputError("its output holds NaN or an infinite number.")
    rows = np.argsort(-output.scores, kind="stable")
    rows = rows[output.scores[rows] >= adapter.conf * (1 - 1e-6)]  # The model may have compared in float32.
    if adapter.added_nms is not None:
        rows = rows[_suppress(_plain(output.take(rows), adapter), adapter.added_nms)]
    return _plain(output.take(rows[: adapter.max_det]), adapter)


def _plain(kept: Predictions, adapter: Adapter) -> Found:
    if not len(kept.scores):
        return Found(adapter.labels)
    keys = [adapter.renumbered.get(key, key) for key in kept.classes.values]
    masks = kept.segmentations if "segm" in adapter.outputs or not adapter.knows_task else None
    keypoints = kept.keypoints if "keypoints" in adapter.outputs or not adapter.knows_task else None
    return Found(
        kept.labels,
        dict(kept.names or {}),
        [keys[slot] for slot in kept.classes.index.tolist()],
        kept.scores.tolist(),
        None if kept.boxes is None else kept.boxes.tolist(),
        kept.box_format,
        kept.angles,
        None if masks is None else [_as_json(mask) for mask in masks],
        None if keypoints is None else keypoints.tolist(),
    )


def _as_json(mask: Any) -> Any:
    if not isinstance(mask, Rle):
        return mask
    return {"size": list(mask.size), "counts": mask.counts.decode() if isinstance(mask.counts, bytes) else mask.counts}


def _suppress(found: Found, threshold: float) -> Ints:
    """Return the rows that NMS within each class leaves."""
    from cocobridge._geometry.obb import shared_area

    corners, labels = found.corners(), Keys.of(found.labels).index
    area, kept = areas(corners), np.ones(len(corners), dtype=bool)
    for row in range(len(corners) - 1):
        if kept[row] and len(rivals := row + 1 + np.flatnonzero((kept & (labels == labels[row]))[row + 1 :])):
            shared = shared_area(corners[rivals], corners[[row] * len(rivals)])
            kept[rivals] = shared <= (threshold + _ROUNDING) * (area[rivals] + area[row] - shared)
    return np.flatnonzero(kept)


def as_predictions(finished: Mapping[int, Found], images: Images, source: str, adapter: Adapter) -> Predictions:
    """Join the detections of the `finished` images, whose keys are indexes into `images`."""
    order = sorted(finished)
    slots = np.repeat(np.arange(len(order)), [len(finished[image].scores) for image in order]).astype(np.int64)
    parts = [finished[image] for image in order if finished[image].scores]
    first = parts[0] if parts else Found(adapter.labels)

    def joined(name: str) -> Any:
        columns = [getattr(part, name) for part in parts]
        return None if None in columns or not parts else np.concatenate(columns, dtype=np.float64)

    masks = [mask for part in parts for mask in part.masks or [None] * len(part.scores)]
    names = {number: name for part in parts for number, name in part.names.items()}
    return Predictions(
        source=source,
        where=lambda row: f"{source} on {images.called(order[slots[row]])}",
        format=adapter.name,
        images=Keys([images.ids[image] for image in order], slots),
        classes=Keys.of([label for part in parts for label in part.labels]),
        scores=joined("scores") if parts else np.empty(0),
        boxes=joined("boxes") if parts else np.empty((0, 4)),
        box_format=first.box_format,
        angles=first.angles,
        segmentations=[_as_shape(mask) for mask in masks] if any(masks) else None,
        keypoints=joined("keypoints"),
        labels=adapter.labels if adapter.names and not names else first.rule,
        names={**(adapter.names or {}), **names} or None,
    )


def _as_shape(mask: Any) -> Any:
    return Rle(tuple(mask["size"]), mask["counts"]) if isinstance(mask, dict) else mask
