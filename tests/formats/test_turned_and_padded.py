"""Shapes that are turned, or left in a padded frame, come out where trigonometry puts them."""

import numpy as np
import pytest

import cocobridge as cb
from tests.support import dataset, obj, read_json

ROOT3 = 3**0.5


def test_cvat_turns_a_box_clockwise(tmp_path):
    """A box of 40 by 20 about (50, 50), by 30 degrees: its left end rises, which is towards a smaller y."""
    (tmp_path / "annotations.xml").write_text(
        '<annotations><image name="a.jpg" width="100" height="100">'
        '<box label="a" xtl="30" ytl="40" xbr="70" ybr="60" rotation="30"/></image></annotations>'
    )
    cb.convert(tmp_path / "annotations.xml", output=tmp_path / "gt.json")
    (record,) = read_json(tmp_path / "gt.json")["annotations"]
    top = np.array([[5 - 10 * ROOT3, -10 - 5 * ROOT3], [5 + 10 * ROOT3, 10 - 5 * ROOT3]])
    assert record["segmentation"][0] == pytest.approx((50 + np.vstack([top, -top])).ravel(), abs=0.01)


@pytest.mark.parametrize(
    ("size", "letterbox", "scale", "padding"),
    [
        ((640, 480), "centre", (0.5, 0.5), (0, 40)),
        ((480, 640), "centre", (0.5, 0.5), (40, 0)),
        ((640, 480), "corner", (0.5, 0.5), (0, 0)),
        ((640, 400), None, (0.5, 0.8), (0, 0)),
    ],
)
def test_keypoints_leave_the_networks_frame(tmp_path, size, letterbox, scale, padding):
    joints = np.column_stack([100 + 4 * np.arange(17), 200 - 6 * np.arange(17), np.full(17, 2)])
    gt = dataset([obj((100, 100, 70, 100), keypoints=joints.ravel().tolist(), num_keypoints=17)], ["person"], size=size)
    seen = joints * [*scale, 1] + [*padding, 0]
    results = [{"image_id": 1, "category_id": 1, "keypoints": seen.ravel().tolist(), "score": 0.9}]
    how = {"iou_type": "keypoints", "input_size": "320x320", "letterbox": letterbox}
    assert cb.evaluate(gt, results, **how).metrics["AP"] == pytest.approx(1)
    cb.convert(gt, results, output=tmp_path / "out.json", **how)
    assert read_json(tmp_path / "out.json")[0]["keypoints"] == pytest.approx(joints.ravel())
