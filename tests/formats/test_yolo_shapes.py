"""Boxes, polygons and keypoints in YOLO's lines are told apart by their numbers."""

import numpy as np
import pytest

from tests.formats.reading import Read, truth
from tests.formats.text_samples import write, write_image
from tests.support import dataset


def boxes_read(folder, rows, number_format="%g"):
    """Save the shapes as labels and as predictions. Return both sets of boxes as fractions, and the scores."""
    write_image(folder / "set/images/img1.jpg")
    for place, last in (("set", []), ("run", [0.875])):
        write(folder / place / "labels/img1.txt", *(" ".join(number_format % x for x in [0, *r, *last]) for r in rows))
    gt, found = truth(folder / "set"), Read(dataset([], size=(1000, 1000)), folder / "run/labels")
    return gt.boxes_xywh / np.tile(gt.images.sizes_wh[0], 2), np.divide(found.boxes, 1000), set(found.scores)


@pytest.mark.parametrize("visibility", [[], [2]])
@pytest.mark.parametrize("points", [0, 1, 2, 3, 4, 5, 17])
@pytest.mark.parametrize("number_format", ["%g", "%.18e"])
def test_keypoints_leave_the_box_as_it_is(tmp_path, points, visibility, number_format):
    rng = np.random.default_rng(points)
    boxes = np.c_[rng.uniform(0, 0.6, (20, 2)), rng.uniform(0.05, 0.4, (20, 2))].round(3)
    rows = [
        [
            *(corner + size / 2),
            *size,
            *(x for _ in range(points) for x in [*(corner + rng.random(2) * size), *visibility]),
        ]
        for corner, size in boxes.reshape(-1, 2, 2)
    ]
    truth, found, scores = boxes_read(tmp_path, rows, number_format)
    np.testing.assert_allclose([truth, found], [boxes, boxes], atol=1e-9)
    assert scores == {0.875}


@pytest.mark.parametrize("corners", [3, 4, 5, 8, 20])
def test_polygons_of_equal_length_are_no_keypoints(tmp_path, corners):
    rng = np.random.default_rng(corners)
    angles = rng.uniform(0, 7, (20, 1)) + np.linspace(0, 2 * np.pi, corners, endpoint=False)
    around = rng.uniform(0.02, 0.2, (20, 1, 2)) * np.dstack([np.cos(angles), np.sin(angles)])
    polygons = (rng.uniform(0.2, 0.8, (20, 1, 2)) + around).round(4)
    boxes = np.c_[polygons.min(axis=1), np.ptp(polygons, axis=1)]
    truth, found, _ = boxes_read(tmp_path, polygons.reshape(20, -1))
    np.testing.assert_allclose([truth, found], [boxes, boxes], atol=1e-9)
