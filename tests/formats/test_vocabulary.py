"""A model whose class names come from another data set than the labels."""

import shlex

import pandas as pd
import pytest

import cocobridge as cb
from cocobridge._core.columns import Classes
from cocobridge._io.mapping.vocabulary import check_vocabulary
from tests.support import dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
VOC = ["aeroplane", "diningtable", "motorbike", "pottedplant", "sofa", "tvmonitor", "dog"]
COCO = ["airplane", "dining table", "motorcycle", "potted plant", "couch", "tv", "dog"]
COCO_TO_VOC = {**dict(zip(COCO[:-1], VOC, strict=False)), "*": ""}


def scene(true, predicted, each=1):
    """The first predicted names lie on the true ones in turn, and the others on nothing."""
    places = [(label, [50 * label, 50 * row, 30, 30]) for label in range(len(predicted)) for row in range(each)]
    gt = dataset([obj(box, label + 1) for label, box in places if label < len(true)], names=true)
    return gt, [det(box, 0.9, predicted[label]) for label, box in places]


def classes(names):
    return Classes(tuple(range(len(names))), tuple(names), tuple(range(len(names))))


@pytest.mark.parametrize("class_map", [None, "*=", "tv=,*="])
def test_one_rerun_gives_the_right_number(cli, tmp_path, class_map):
    gt, found = scene(VOC, [*COCO, "frisbee"])
    with pytest.raises(cb.InputError, match=r"(?s)(?=.*'frisbee')(?=.*'tvmonitor')") as caught:
        cb.evaluate(gt, found, class_map=class_map)
    assert caught.value.fix == {"class_map": COCO_TO_VOC}
    words = "evaluate", write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "dt.json", found)
    advised = shlex.split(cli(*words).err.partition("Check and pass ")[2].partition(", which")[0])
    assert cli(*words, *advised, "--json").json["metrics"]["AP"] == pytest.approx(1)


def test_dropping_can_be_allowed():
    result = cb.evaluate(*scene(VOC, COCO), class_map="*=", allow="classes-unmatched")
    assert result.metrics["AP"] == pytest.approx(1 / 7)
    assert "classes-unmatched" in [each.code for each in result.warnings]


def test_where_the_detections_lie_pairs_names_that_are_not_alike():
    with pytest.raises(cb.InputError, match="classes-unmatched") as caught:
        cb.evaluate(*scene(["Hund", "cat"], ["dog", "cat", "kite"], each=2), class_map="*=")
    assert caught.value.fix == {"class_map": {"dog": "Hund", "*": ""}}


def test_a_class_that_was_only_not_predicted_is_no_stop():
    gt, found = scene(["sheep", "cat"], ["sheep", "cat", "kite"])
    result = cb.evaluate(gt, found[1:], class_map="*=")
    assert result.metrics["AP"] == pytest.approx(0.5)
    assert "'sheep'" in next(each.message for each in result.warnings if each.code == "classes-unmatched")
    numbered = [each | {"category_id": number} for number, each in enumerate(found[1:])]
    with pytest.raises(cb.InputError, match="cannot predict 1 labelled class: 'sheep'") as caught:
        cb.evaluate(gt, numbered, class_map="*=", names=["cat", "kite"])
    assert caught.value.fix == {"class_map": ...}


def test_a_map_may_name_classes_that_a_subset_lacks_but_not_misspell_them():
    gt, found = scene(["sofa", "dog"], ["couch", "dog", "tv"])
    assert cb.evaluate(gt, found, class_map=COCO_TO_VOC).metrics["AP"] == pytest.approx(1)
    with pytest.raises(cb.OptionError, match="The closest name is 'sofa'"):
        cb.evaluate(gt, found, class_map="couch=sofas,tv=")


@pytest.mark.parametrize(
    ("name", "true", "is_paired"),
    [
        ("Traffic-Lights", "traffic light", True),
        ("car_(automobile)", "car", True),
        ("sky-other-merged", "sky", True),
        ("bicycel", "bicycle", True),
        ("horse", "house", False),
        ("no helmet", "helmet", False),
        ("grade 1", "grade 2", False),
        ("glass", "grass", False),
    ],
)
def test_which_names_are_paired(name, true, is_paired):
    with pytest.raises(cb.InputError) as caught:
        check_vocabulary(["N/A", "dog", name], classes(["dog", true]))
    assert caught.value.fix == {"class_map": {name: true} if is_paired else ...}


def test_a_models_list_needs_no_predictions():
    assert check_vocabulary(["N/A", "__background__", "dog"], classes(["dog", "cat"]), [0]) == []
    assert check_vocabulary(["LABEL_0"], classes(["dog"])) == []
    assert [each.code for each in check_vocabulary(["dog"], classes(["dog", "cat"]))] == ["unknown-class"]


@pytest.mark.parametrize("class_map", [None, "*="])
@pytest.mark.parametrize("layout", ["scores", "labels", "points"])
def test_the_other_tasks_propose_the_map_too(layout, class_map):
    columns = {"image": ["a", "b"], "x": [0.2, 0.7], "y": [0.2, 0.7]} if layout == "points" else {"image": ["a", "b"]}
    truth = pd.DataFrame(columns | {"label": ["sofa", "dog"]})
    found = {"couch": [0.9, 0.2], "dog": [0.1, 0.8]} if layout == "scores" else {"label": ["couch", "dog"]}
    task = "points" if layout == "points" else "classify"
    with pytest.raises(cb.InputError) as caught:
        cb.evaluate(truth, pd.DataFrame(columns | found), task=task, class_map=class_map)
    assert caught.value.fix["class_map"]["couch"] == "sofa"
    assert cb.evaluate(truth, pd.DataFrame(columns | found), task=task, **caught.value.fix).metrics["recall"] == 1
