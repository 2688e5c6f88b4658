"""Attributes and places stay with their records, and a COCO file's are read only on demand."""

import json
import pickle

import numpy as np
import pytest

from cocobridge import InputError
from cocobridge._engine.fingerprint import fingerprint
from cocobridge._geometry import geometry_named
from tests.formats.reading import truth


def dataset():
    box = {"bbox": [1, 2, 3, 4], "category_id": 5}
    return {
        "images": [{"id": 9, "neg_category_ids": [2, 5], "sky": {"rain": True}}, {"id": 4, "neg_category_ids": [1, 2]}],
        "categories": [{"id": 5, "name": "cat", "frequency": "r"}, {"id": 2, "name": "dog"}],
        "annotations": [
            {"id": 1, "image_id": 77, "pose": "left out", **box},
            {"id": 2, "image_id": 9, "pose": "sitting", **box},
            {"id": 3, "image_id": 4, "attributes": {"occluded": False}, **box},
        ],
    }


def lists(attributes):
    return {name: column.tolist() for name, column in attributes.items()}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "gt.json").write_text(json.dumps(dataset()))
    return tmp_path / "gt.json"


@pytest.mark.parametrize("form", ["file", "file with NaN", "dict"])
def test_further_fields_follow_their_records_through_a_pickle(path, form):
    if form == "file with NaN":
        path.write_text(json.dumps({"info": float("nan"), **dataset()}))
    gt = pickle.loads(pickle.dumps(truth(dataset() if form == "dict" else path)))
    assert lists(gt.images.attributes) == {"neg_category_ids": [[1, 2], [2, 5]], "sky.rain": [None, True]}
    assert lists(gt.classes.attributes) == {"frequency": [None, "r"]}
    assert lists(gt.attributes) == {"pose": ["sitting", None], "attributes.occluded": [None, False]}
    part = gt.on_images(np.array([False, True]))
    assert part.attributes["pose"].tolist() == ["sitting"]
    assert part.images.attributes["sky.rain"].tolist() == [True]
    assert part.where(0).endswith("annotation 2")


def test_attributes_are_not_hashed_and_not_read_unasked(path):
    gt, bare = truth(path), dataset()
    del bare["annotations"][1]["pose"]
    path.write_text(json.dumps(bare))
    boxes = geometry_named("bbox")
    assert fingerprint(gt, boxes) == fingerprint(truth(path), boxes)
    with pytest.raises(InputError, match="has changed since it was read"):
        dict(gt.attributes)


def test_an_object_of_a_text_file_keeps_its_line(tmp_path):
    (tmp_path / "a.txt").write_text("cat 1 2 30 40\n\ndog 5 6 70 80\n")
    gt = pickle.loads(pickle.dumps(truth(tmp_path)))
    assert gt.take(np.array([1])).where(0) == f"{tmp_path / 'a.txt'} line 3"
