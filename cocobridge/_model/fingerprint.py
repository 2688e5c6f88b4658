"""A hash of ground truth as it is scored. Saved results hold it, so what goes into it must never change."""

import hashlib

import msgspec
import numpy as np

from cocobridge._model.arrays import stable_order
from cocobridge._model.columns import GroundTruth
from cocobridge._model.options import IouType


def fingerprint(gt: GroundTruth, iou_type: IouType) -> str:
    """Hash the ids, the class names, and all of each object that can move a number under this IoU type."""
    gt = gt if (gt.image[1:] >= gt.image[:-1]).all() else gt.take(stable_order(gt.image))
    digest = hashlib.sha256(repr((gt.images.ids, gt.classes.ids)).encode())
    digest.update("\n".join(gt.classes.names).encode(errors="backslashreplace"))
    columns = [gt.image, gt.label, gt.area, gt.crowd, gt.difficult]
    if iou_type != "segm":
        columns.append(gt.boxes_xywh)
    elif gt.masks is not None:
        columns.append(gt.masks.sizes_hw)
        digest.update(msgspec.msgpack.encode(gt.masks.shapes.tolist()))
    if iou_type == "keypoints" and gt.keypoints is not None:
        columns += [gt.keypoints, gt.unlabelled]
    for column in columns:
        digest.update(np.ascontiguousarray(column, dtype="<f8").data)
    return digest.hexdigest()
