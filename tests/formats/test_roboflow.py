"""Roboflow's empty parent category 0 takes no detections, and no place among YOLO's classes."""

import pytest
import yaml

import cocobridge as cb
from tests.formats.reading import Read
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
OBJECTS = [obj((30 * place, 0, 20, 20), 1 + place % 2) for place in range(4)]
TRUE = [1, 2, 1, 2]


@pytest.fixture(params=["cat", "pets"])
def gt(request):
    children = [{"id": i, "name": name, "supercategory": request.param} for i, name in ((1, "cat"), (2, "dog"))]
    return dataset(OBJECTS) | {"categories": [{"id": 0, "name": request.param, "supercategory": "none"}, *children]}


def written(classes):
    return [det(each["bbox"], 0.9 - place / 10, classes[each["category_id"] - 1]) for place, each in enumerate(OBJECTS)]


def test_names_mean_the_real_class(gt):
    assert Read(gt, written(["cat", "dog"])).classes == TRUE
    assert Read(gt, written([0, 1]), names=["cat", "dog"]).classes == TRUE


@pytest.mark.parametrize("first", [0, 1])
def test_an_index_may_count_the_parent_or_not(gt, tmp_path, first):
    lines = [f"{first + i % 2} {(30 * i + 10) / 640} {10 / 480} {20 / 640} {20 / 480} 0.9" for i in range(4)]
    (tmp_path / "img1.txt").write_text("\n".join(lines))
    found = Read(gt, tmp_path, format="yolo")
    assert (found.classes, found.codes) == (TRUE, [])


def test_yolo_and_voc_are_written_without_it(gt, tmp_path):
    assert "parent-category" in [each.code for each in cb.convert(gt, output=tmp_path / "y", to="yolo").notes]
    assert yaml.safe_load((tmp_path / "y/data.yaml").read_text())["names"] == {0: "cat", 1: "dog"}
    assert [line[0] for line in (tmp_path / "y/labels/val/img1.txt").read_text().splitlines()] == list("0101")
    cb.convert(gt, output=tmp_path / "v", to="voc")
    assert (tmp_path / "v/classes.txt").read_text() == "cat\ndog\n"


def test_thresholds_by_class_need_none_for_it(gt):
    assert cb.evaluate(gt, written([1, 2]), score_threshold={"cat": 0.8, "dog": 0.5}).fixed.micro.tp == 3
    assert {"cat", "dog"} <= set(cb.tune(gt, written([1, 2]), per_class=True).score_threshold)


def test_a_requirement_is_of_the_real_class(gt):
    result = cb.evaluate(gt, written([1, 2]), require="cat:recall>=1")
    assert (result.passed, len(result.gates)) == (True, 1)


def test_a_finding_is_of_the_real_class(gt):
    """Each class has two objects in one image, so a cap of 1 halves its AP."""
    (finding,) = (each for each in cb.diff(gt, written([1, 2]), max_dets=1).findings if each["class"] == "cat")
    assert "number of detections drops 1 true positive" in finding["message"]


def test_an_empty_first_class_is_no_parent(tmp_path):
    plain = dataset(OBJECTS) | {"categories": [{"id": i, "name": name} for i, name in enumerate("abc")]}
    cb.convert(plain, output=tmp_path / "y", to="yolo")
    assert yaml.safe_load((tmp_path / "y/data.yaml").read_text())["names"] == dict(enumerate("abc"))
