"""Find detections that are exact copies of an earlier one."""

import numpy as np

from cocobridge._core.arrays import Bools, Floats, Ints, first_of_run, stable_order
from cocobridge._core.columns import Detections


def repeated_rows(detections: Detections) -> Bools:
    """Mark each row whose image, class, score, box, area, mask and keypoints all equal those of an earlier row."""
    return repeated(_as_numbers(detections))


def repeated_images(detections: Detections) -> Ints:
    """Return the duplicate rows of those images whose whole list of detections appears several times.

    An image with one box repeated many times is put down to the model instead, unless the box appears exactly twice.
    """
    images = len(detections.seen)
    best = np.full(images, -np.inf)
    np.maximum.at(best, detections.image, detections.score)
    tied = np.bincount(detections.image[detections.score == best[detections.image]], minlength=images) > 1
    rows = np.flatnonzero(tied[detections.image])  # Such an image has its best score twice.
    if not len(rows):
        return rows
    table = _as_bytes(_as_numbers(detections.take(rows)))
    _, first, kind, times = np.unique(table, return_index=True, return_inverse=True, return_counts=True)
    image, kind = detections.image[rows[first]], kind.ravel()
    visits = np.zeros(images, dtype=np.int64)
    np.gcd.at(visits, image, times)
    visits[(np.bincount(image, minlength=images) == 1) & (visits > 2)] = 1
    order = stable_order(kind)
    earlier = np.arange(len(rows)) - np.flatnonzero(first_of_run(kind[order]))[kind[order]]
    return np.sort(rows[order[earlier >= (times // visits[image])[kind[order]]]])


def repeated(table: Floats) -> Bools:
    """Mark each row of numbers that equals an earlier one."""
    again = np.ones(len(table), dtype=bool)
    again[np.unique(_as_bytes(table), return_index=True)[1]] = False
    return again


def _as_numbers(detections: Detections) -> Floats:
    columns = [detections.image, detections.label, detections.score, detections.area, detections.boxes_xywh]
    if detections.corners is not None:
        columns.append(detections.corners.reshape(-1, 8))
    if detections.keypoints is not None and len(detections):
        columns.append(detections.keypoints.reshape(len(detections), -1))
    if detections.masks is not None:
        numbers: dict[str, int] = {}
        shapes = [numbers.setdefault(str(shape), len(numbers)) for shape in detections.masks.shapes]
        columns += [np.array(shapes, dtype=np.int64), detections.masks.sizes_hw]
    return np.column_stack(columns)


def _as_bytes(table: Floats) -> Floats:
    """View each row as one value."""
    return np.ascontiguousarray(table).view(f"V{table.shape[1] * table.itemsize}")
