"""Ground truth that makes a figure meaningless, on either side of each warning."""

import pytest

import cocobridge as cb
from tests.checks.advice import advice
from tests.support import dataset, det, obj

BOX = (100, 100, 100, 100)


def found(objects, names=("cat", "dog")):
    return list(advice(dataset([obj(BOX), *objects], names), [det(BOX, 0.9)]))


@pytest.mark.parametrize(
    ("names", "warned"), [(("cat", "Cat"), True), (("a", "A"), False), (("cat", "dog", "cow", "Cow"), False)]
)
def test_classes_that_differ_only_in_case(names, warned):
    assert found([obj((300, 300, 9, 9), 2)], names) == ["class-spellings"] * warned


@pytest.mark.parametrize(("crowds", "single", "warned"), [(2, 0, True), (1, 0, False), (2, 1, False)])
def test_a_class_that_is_all_crowd(crowds, single, warned):
    assert found([obj(BOX, 2, iscrowd=1)] * crowds + [obj(BOX, 2)] * single) == ["crowd-class"] * warned


@pytest.mark.parametrize(
    ("boxes", "warned"),
    [
        ([(700, 10, 50, 50)], True),
        ([(600, 10, 90, 50)], True),
        ([(600, 10, 79, 50)], False),
        ([(10, 400, 50, 110)], True),
        ([(10, 400, 50, 100)], False),
        ([(10, 400, 50, 110), (500, 10, 100, 50)], False),
        ([(600, 10, 90, 50), (-40, 10, 90, 50)], False),
    ],
)
def test_objects_beyond_the_stated_size(boxes, warned):
    """The centre is outside, or the objects fit the turned image; and boxes do not overhang on every side."""
    assert found(map(obj, boxes)) == ["objects-outside"] * warned


@pytest.mark.parametrize(
    ("box", "visibility", "warned"), [(BOX, 2, True), (BOX, 0, False), ((0, 0, 200, 200), 2, False)]
)
def test_a_keypoint_at_the_origin(box, visibility, warned):
    gt = dataset([obj(box, keypoints=[0, 0, visibility, *[150, 150, 2] * 16])])
    results = [det(box, 0.9, keypoints=[150, 150, 1] * 17)]
    assert list(advice(gt, results, iou_type="keypoints")) == ["keypoints-at-origin"] * warned


def test_the_file_and_line_are_named(tmp_path):
    (tmp_path / "img1.txt").write_text("cat 10 10 50 50\ncat 20 20 20 60\n")
    results = [det((10, 10, 40, 40), 0.9, "cat", "img1")]
    with pytest.warns(cb.InputWarning, match=r"img1\.txt line 2, have a box with an area of 0"):
        cb.evaluate(tmp_path, results, gt_box_format="xyxy")
