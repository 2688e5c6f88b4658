"""Find detections that are exact copies of an earlier one."""

import numpy as np

from cocobridge._model.arrays import Bools
from cocobridge._model.columns import Detections


def repeated_rows(detections: Detections) -> Bools:
    """Mark each row whose image, class, score, box, area and keypoints all equal those of an earlier row."""
    columns = [detections.image, detections.label, detections.score, detections.area, detections.boxes_xywh]
    if detections.keypoints is not None and len(detections):
        columns.append(detections.keypoints.reshape(len(detections), -1))
    table = np.ascontiguousarray(np.column_stack(columns))
    repeated = np.ones(len(table), dtype=bool)
    repeated[np.unique(table.view(f"V{table.shape[1] * 8}"), return_index=True)[1]] = False
    return repeated
