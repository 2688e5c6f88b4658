"""Find detections that are exact copies of an earlier one."""

import numpy as np

from cocobridge._model.arrays import Bools, Floats
from cocobridge._model.columns import Detections


def repeated_rows(detections: Detections) -> Bools:
    """Mark each row whose image, class, score, box, area, mask and keypoints all equal those of an earlier row."""
    columns = [detections.image, detections.label, detections.score, detections.area, detections.boxes_xywh]
    if detections.corners is not None:
        columns.append(detections.corners.reshape(-1, 8))
    if detections.keypoints is not None and len(detections):
        columns.append(detections.keypoints.reshape(len(detections), -1))
    if detections.masks is not None:
        numbers: dict[str, int] = {}
        shapes = [numbers.setdefault(str(shape), len(numbers)) for shape in detections.masks.shapes]
        columns += [np.array(shapes, dtype=np.int64), detections.masks.sizes_hw]
    return repeated(np.column_stack(columns))


def repeated(table: Floats) -> Bools:
    """Mark each row of numbers that equals an earlier one."""
    rows = np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}")
    again = np.ones(len(table), dtype=bool)
    again[np.unique(rows, return_index=True)[1]] = False
    return again
