import copy
import gzip
import json
import pickle

import numpy as np
import pycocotools.coco
import pytest

import cocobridge as cb
from tests.scenes import reference, reference_pair, run
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

GT, RESULTS = FIXTURES / "shapes" / "gt.json", FIXTURES / "shapes" / "bbox.json"


def stats(gt, results, iou_type="bbox"):
    evaluator = cb.COCOeval(gt, results, iou_type)
    run(evaluator)
    return evaluator.stats.tolist()


def test_it_is_a_quiet_subclass_with_the_same_dicts(capsys):
    theirs, their_results = reference_pair(read_json(GT), read_json(RESULTS))
    gt = cb.COCO(GT)
    results = gt.loadRes(RESULTS)
    assert isinstance(gt, pycocotools.coco.COCO)
    assert (gt.getImgIds(), gt.getCatIds()) == (theirs.getImgIds(), theirs.getCatIds())
    assert "anns" not in vars(gt).keys() | vars(results).keys()
    for name in ("dataset", "anns", "imgs", "cats", "imgToAnns", "catToImgs"):
        assert getattr(results, name) == getattr(their_results, name)
        assert getattr(gt, name) == getattr(theirs, name)
    assert gt.getImgIds(catIds=7) == theirs.getImgIds(catIds=7)
    assert capsys.readouterr().out == ""


def test_edits_to_the_dicts_are_honoured():
    truth, records = read_json(GT), read_json(RESULTS)
    gt = cb.COCO(GT)
    results = gt.loadRes(RESULTS)
    before = stats(gt, results)
    for each in (gt.anns[1], truth["annotations"][0]):
        each["bbox"][0] += 30
    for each in (results.anns[2], records[1]):
        each["score"] = 0.001
    assert before != stats(gt, results) == reference(truth, records).stats.tolist()


def test_a_dataset_assigned_before_any_was_read():
    truth = read_json(GT)
    truth["annotations"] = truth["annotations"][::2]
    gt = cb.COCO(GT)
    gt.dataset = truth
    gt.createIndex()
    assert stats(gt, gt.loadRes(RESULTS)) == reference(truth, read_json(RESULTS)).stats.tolist()


@pytest.mark.parametrize("kind", ["str", "Path", "gz", "list", "array"])
def test_load_res_takes(kind, tmp_path):
    records = read_json(RESULTS)
    (tmp_path / "dt.json.gz").write_bytes(gzip.compress(RESULTS.read_bytes()))
    array = np.array([[r["image_id"], *r["bbox"], r["score"], r["category_id"]] for r in records])
    given = {"str": str(RESULTS), "Path": RESULTS, "gz": tmp_path / "dt.json.gz", "list": records, "array": array}[kind]
    gt = cb.COCO(GT)
    results = gt.loadRes(given)
    (tmp_path / "dt.json.gz").unlink()
    assert stats(gt, results) == reference(read_json(GT), read_json(RESULTS)).stats.tolist()
    assert results.anns[1]["bbox"] == records[0]["bbox"]
    stats(gt, results, "segm")
    assert records == read_json(RESULTS)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
@pytest.mark.parametrize("empty", [[], np.empty((0, 7))], ids=["list", "array"])
def test_no_results(iou_type, empty):
    gt = cb.COCO(GT)
    results = gt.loadRes(empty)
    assert stats(gt, results, iou_type)[:3] == [0, 0, 0]
    assert results.anns == {}
    assert stats(gt, results, iou_type)[:3] == [0, 0, 0]


def test_float32_areas_are_rounded_as_pycocotools_rounds_them():
    truth = dataset([obj([0, 0, 20, 20])])
    sides = np.float32([32 + 2**-18, 32 - 2**-19 * 2])
    array = np.float32([[1, 200, 200, *sides, 0.9, 1], [1, 0, 0, 20, 20, 0.8, 1]])
    truth["annotations"].append(truth["annotations"][0] | {"id": 2, "area": 2000, "bbox": [0, 0, 20, 21]})
    array = np.vstack([array, np.float32([[1, 0, 0, 20, 21, 0.7, 1]])])
    gt = cb.COCO(truth)
    assert float(sides[0]) * float(sides[1]) < 1024 == sides[0] * sides[1]
    assert stats(gt, gt.loadRes(array)) == reference(truth, array).stats.tolist()


def test_fields_that_pycocotools_would_miss(tmp_path):
    truth = dataset([obj([0, 0, 40, 40]), obj([99, 99, 9, 9])])
    records = [det([0, 0, 40, 38], 0.9)]
    expected = reference(truth, records).stats.tolist()
    for annotation in truth["annotations"]:
        del annotation["area"], annotation["iscrowd"]
    for gt in (cb.COCO(write_json(tmp_path / "gt.json", truth)), cb.COCO(truth)):
        assert stats(gt, gt.loadRes(records)) == expected


@pytest.mark.parametrize("change", [{"bbox": [9, 9, -5, 5]}, {"score": float("nan")}])
def test_unsound_values_are_scored_as_pycocotools_scores_them(tmp_path, change):
    truth = dataset([obj([0, 0, 40, 40]), obj([99, 99, 9, -9])])
    records = [det([0, 0, 40, 30], 0.5) | change, det([0, 0, 40, 38], 0.9)]
    with pytest.warns(cb.InputWarning, match="unsound-value"):
        gt = cb.COCO(write_json(tmp_path / "gt.json", truth))
    with pytest.warns(cb.InputWarning, match="unsound-value"):
        results = gt.loadRes(records)
    assert stats(gt, results) == reference(truth, records).stats.tolist()


def test_keypoints_that_cannot_be_read_do_not_stop_the_boxes():
    truth, records = dataset([obj([0, 0, 40, 40])]), [det([0, 0, 40, 30], 0.9, keypoints=[5, 5, 9, 9])]
    gt = cb.COCO(truth)
    with pytest.warns(cb.InputWarning, match="each keypoint needs 3"):
        results = gt.loadRes(records)
    assert stats(gt, results) == reference(truth, records).stats.tolist()
    assert results.anns[1]["keypoints"] == [5, 5, 9, 9]


def test_captions(tmp_path):
    captions = {"images": [{"id": 1}], "annotations": [{"id": 1, "image_id": 1, "caption": "a cat"}]}
    gt = cb.COCO(write_json(tmp_path / "gt.json", captions))
    assert gt.loadRes([{"image_id": 1, "caption": "a dog"}]).anns[1]["caption"] == "a dog"


def test_unreadable_input(tmp_path):
    with pytest.raises(FileNotFoundError):
        cb.COCO(tmp_path / "none.json")
    (tmp_path / "cut.json").write_text(json.dumps(read_json(GT))[:999])
    with pytest.raises(cb.InputError, match="cut off"):
        cb.COCO(tmp_path / "cut.json")
    with pytest.raises(cb.InputError, match="image 99 "):
        cb.COCO(GT).loadRes([det([0, 0, 1, 1], 0.5, image=99)])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_copies(clone):
    results = clone(cb.COCO(GT).loadRes(RESULTS))
    assert len(results.anns) == len(read_json(RESULTS))


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize("name", ["crowdhuman-odgt/gt.odgt", "via-json/via_region_data.json"])
def test_ground_truth_that_only_starts_like_a_coco_file(name):
    assert len(cb.COCO(FIXTURES / "exports" / name).anns) == 15
