"""The row of each detection and each object."""

import pandas as pd
import pytest

import cocobridge as cb
from tests import synthetic
from tests.support import dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def test_each_row_tells_its_story():
    gt = dataset(
        [
            obj((0, 0, 10, 10), occluded=True),
            obj((100, 0, 10, 10)),
            obj((200, 0, 10, 10), 2),
            obj((300, 0, 10, 10), score="given by a pre-labeller"),
            obj((400, 0, 100, 100), iscrowd=1),
        ]
    )
    gt["images"][0]["weather"] = "rain"
    results = [
        det((0, 0, 10, 8), 0.9),
        det((0, 0, 10, 6), 0.8),
        det((100, 0, 10, 3), 0.7),
        det((200, 0, 10, 10), 0.6),
        det((300, 0, 10, 10), 0.2),
        det((410, 10, 10, 10), 0.9),
        det((0, 300, 10, 10), 0.9),
    ]
    found = cb.errors(gt, results)
    rows = found.detections.astype(object).fillna("-")[["outcome", "type", "object", "overlap", "weather"]]
    assert rows.to_numpy().tolist() == [
        ["tp", "-", 0, 0.8, "rain"],
        ["fp", "duplicate", 0, 0.6, "rain"],
        ["fp", "poor_localisation", 1, 0.3, "rain"],
        ["fp", "wrong_class", 2, 1.0, "rain"],
        ["below_threshold", "-", 3, 1.0, "rain"],
        ["ignored", "-", 4, 1.0, "rain"],
        ["fp", "background", -1, "-", "rain"],
    ]
    objects = found.objects.astype(object).fillna("-")
    assert objects[["outcome", "type", "detection", "score", "occluded"]].to_numpy().tolist() == [
        ["tp", "-", 0, 0.9, True],
        ["fn", "poor_localisation", 2, 0.7, "-"],
        ["fn", "wrong_class", 3, 0.6, "-"],
        ["fn", "missed", 4, 0.2, "-"],
        ["ignored", "-", -1, "-", "-"],
    ]
    assert objects["object.score"][3] == "given by a pre-labeller"


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_the_rows_add_up_to_the_counts(iou_type):
    gt, results = synthetic.dataset(3, images=10, masks=iou_type == "segm", keypoints=iou_type == "keypoints")
    found, micro = cb.errors(gt, results, iou_type=iou_type), cb.evaluate(gt, results, iou_type=iou_type).fixed.micro
    detections, objects = (table["outcome"].value_counts() for table in (found.detections, found.objects))
    assert (detections["tp"], detections["fp"], objects["tp"], objects["fn"]) == (
        micro.tp,
        micro.fp,
        micro.tp,
        micro.fn,
    )
    types = pd.concat([found.detections.query("outcome == 'fp'"), found.objects.query("type == 'missed'")])["type"]
    assert [int((types == name).sum()) for name in found.types["type"]] == found.types["count"].tolist()


def test_a_loose_detection_that_a_crowd_excuses_leaves_its_object_missed():
    gt = dataset([obj((10, 10, 20, 20)), obj((0, 0, 200, 200), iscrowd=1)])
    found = cb.errors(gt, [det((10, 10, 20, 6), 0.9)])
    assert found.fixed.micro.fn == 1
    assert found.types.set_index("type")["count"].to_dict() == dict.fromkeys(found.types["type"], 0) | {"missed": 1}


def test_the_rows_save_as_csv(cli, tmp_path):
    gt, results = synthetic.dataset(3, images=4)
    files = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "found.json", results)
    assert cli("errors", *files, "--csv-dir", tmp_path / "out").code == 0
    assert len(pd.read_csv(tmp_path / "out/detections.csv")) == len(results)
    assert len(pd.read_csv(tmp_path / "out/objects.csv")) == len(gt["annotations"])
