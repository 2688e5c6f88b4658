"""Calibration errors and optimal LRP: worked examples, and the published code's figures on public data."""

import copy
import gzip
import json
import os
from threading import Thread

import numpy as np
import pytest
from pycocotools.mask import decode

import cocobridge as cb
from tests.support import FIXTURES, SHARED, dataset, det, needs_shared, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

GT = dataset([obj((0, 0, 10, 10)), obj((100, 0, 10, 10)), obj((200, 0, 10, 10)), obj((0, 100, 10, 10), 2)], "abc")
FOUND = [
    det((0, 0, 10, 9), 0.95),
    det((300, 300, 10, 10), 0.93),
    det((100, 0, 10, 6), 0.7),
    det((400, 300, 10, 10), 0.65),
    det((400, 300, 10, 10), 0.5, 3),
]


def test_calibration_errors_of_a_worked_example():
    """Class c has no objects, and so is left out. A score of 0.7 is in the bin that ends there."""
    metrics = cb.calibrate(GT, FOUND).metrics
    assert metrics["D-ECE"] == pytest.approx((abs(1 - 0.95 - 0.93) + abs(1 - 0.7 - 0.65)) / 4)
    assert metrics["LaECE"] == pytest.approx((abs(0.9 - 0.95 - 0.93) + abs(0.6 - 0.7) + 0.65) / 4)
    assert cb.calibrate(GT, FOUND, min_score=0.7).metrics["D-ECE"] == pytest.approx((0.88 + 0.3) / 3)


def test_optimal_lrp_of_a_worked_example():
    """After each detection of class a, the error is 2.2 / 3, 3.2 / 4, 3 / 4 and 4 / 5. Class b has no hit."""
    tuning = cb.tune(GT, FOUND, lrp=True)
    assert tuning.score_threshold["a"] == 0.95
    parts = {"oLRP": (2.2 / 3 + 1) / 2, "oLRP_Localisation": 0.1, "oLRP_false_positive": 0}
    parts |= {
        "oLRP_false_negative": (2 / 3 + 1) / 2,
        "oLRP_small": parts["oLRP"],
        "oLRP_medium": None,
        "oLRP_large": None,
    }
    assert tuning.metrics == pytest.approx(parts)
    assert cb.evaluate(GT, FOUND, score_threshold=tuning.score_threshold).fixed == tuning.validation


@needs_shared
@pytest.mark.parametrize("folder", ["coco_extra", "coco_extra_synthetic"])
def test_the_published_code_gives_the_same(folder):
    folder = SHARED / "benchmarks" / folder
    cases = [each for each in read_json(folder / "expected.json") if each["protocol"] in ("olrp", "calibration")]
    assert len(cases) >= 3
    for case in cases:
        files = [json.loads(gzip.decompress((folder / case[key]).read_bytes())) for key in ("gt", "predictions")]
        if case["protocol"] == "calibration":
            result = cb.calibrate(*files, min_score=case["min_score"])
        else:
            result = cb.tune(*files, lrp=True, iou_type=case["iou_type"])
            rows = {str(row["id"]): row for row in result.to_dict()["per_class"]}
            for key, expected in case["per_class"].items():
                assert {"oLRP": rows[key]["oLRP"], "threshold": rows[key]["oLRP_threshold"]} == pytest.approx(expected)
        assert result.metrics == pytest.approx(case["metrics"], abs=1e-6)


def overconfident(seed, count=3000):
    """Each detection is right with the probability of its score cubed."""
    rng = np.random.default_rng(seed)
    scores = rng.random(count)
    right = rng.random(count) < scores**3
    gt = dataset([obj((0, 0, 50, 50), image=i + 1) for i in range(count)], images=count)
    for image in gt["images"]:
        image["file_name"] = f"{seed}_{image['id']}.jpg"
    return gt, [det((0 if right[i] else 200, 0, 50, 50), scores[i], image=i + 1) for i in range(count)]


def test_a_map_fitted_on_validation_holds_on_test_and_keeps_ap(tmp_path):
    validation, test = overconfident(0), overconfident(1)
    found = cb.calibrate(*validation, apply=test, output=tmp_path / "out.json", save_map=tmp_path / "map.json")
    assert found.test["metrics"]["D-ECE"] == pytest.approx(0.25, abs=0.02)
    assert found.test["calibrated"]["D-ECE"] < 0.03
    assert found.apply([0.2, 0.5, 0.8]) == pytest.approx([0.008, 0.125, 0.512], abs=0.07)
    assert cb.evaluate(test[0], tmp_path / "out.json").metrics == cb.evaluate(*test).metrics
    assert cb.calibrate(test[0], tmp_path / "out.json").metrics == pytest.approx(found.test["calibrated"])
    assert cb.calibrate(*test, map=tmp_path / "map.json").calibrated == found.test["calibrated"]


def test_a_map_of_the_first_version_opens():
    saved = read_json(FIXTURES / "stored/calibration-v1.json")
    found = cb.calibrate(GT, FOUND, map=FIXTURES / "stored/calibration-v1.json")
    assert found.to_dict()["map"] == saved
    assert found.apply(saved["scores"]).tolist() == saved["calibrated"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"calibration_version": 2}, "newer"),
        ({"calibrated": [1, 0]}, "must be increasing"),
        ({"scores": None}, "not a calibration map"),
    ],
)
def test_a_faulty_map_is_refused(change, message):
    with pytest.raises(cb.InputError, match=message):
        cb.calibrate(GT, FOUND, map={"scores": [0, 1], "calibrated": [0, 1]} | change)


def test_the_command(cli, tmp_path):
    gt, found = write_json(tmp_path / "gt.json", GT), write_json(tmp_path / "found.json", FOUND)
    outcome = cli("calibrate", gt, found, "--plot", tmp_path / "plot.png")
    assert (outcome.code, "D-ECE" in outcome.out, "few-detections" in outcome.err) == (0, True, True)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert cli("calibrate", gt, found, "-o", found).code == 2
    assert read_json(found) == FOUND
    assert "percent-scores" in cli("calibrate", gt, write_json(found, [det((0, 0, 9, 9), 90)])).err
    assert "oLRP" in cli("tune", gt, found, "--lrp").out


HALVING = {"scores": [0, 1], "calibrated": [0, 0.5]}
TWO_IMAGES = dataset([obj((0, 0, 10, 10)), obj((600, 0, 40, 10), 2, 2)], images=3)
MASK = {"size": [480, 640], "counts": [0, 10, 480 * 640 - 10]}
RESULTS = [
    det((600, -5, 90, 15), 0.75, 2, 2, segmentation=MASK, keypoints=[1, 2, 1], track={"id": 7}),
    det((0, 0, 10, 10), 0.5, segmentation=[[0, 0, 9, 0, 0, 9]], keypoints=[3, 4, 0]),
    det((0, 0, 10, 10), 0.5, segmentation=[[0, 0, 9, 0, 0, 9]], keypoints=[3, 4, 0]),
    det((50, 50, 10, 10), 0.25, 99, segmentation=MASK, keypoints=[5, 6, 1], note="caf\xe9"),
]
HALVED = [each | {"score": each["score"] / 2} for each in RESULTS]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"where": "file_name=img1.jpg"},
        {"where": "class=cat"},
        {"images": "predicted"},
        {"rules": "ultralytics"},
        {"drop_duplicates": True},
        {"class_map": "*="},
        {"min_score": 0.6},
    ],
    ids=str,
)
def test_the_output_differs_in_its_scores_alone(tmp_path, options):
    cb.calibrate(
        TWO_IMAGES, write_json(tmp_path / "a.json", RESULTS), map=HALVING, output=tmp_path / "b.json", **options
    )
    assert (tmp_path / "b.json").read_text().rstrip() == json.dumps(HALVED)


@pytest.mark.parametrize("holder", ["list", "generator", "lines", "shards", "data set", "pipe", "percent", "test set"])
def test_coco_results_keep_every_field_whatever_holds_them(tmp_path, holder):
    given, expected, options = copy.deepcopy(RESULTS), HALVED, {}
    if holder == "generator":
        given = iter(given)
    elif holder == "lines":
        (given := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, RESULTS)))
    elif holder == "shards":  # The last repeats an image of the first, as a distributed sampler does.
        parts = [RESULTS[:1], RESULTS[1:], RESULTS[:1]]
        given = [write_json(tmp_path / f"rank{rank}.json", part) for rank, part in enumerate(parts)]
    elif holder == "data set":
        given, expected = ({"info": {"model": "x"}, "annotations": each} for each in (given, HALVED))
    elif holder == "pipe":
        if not hasattr(os, "mkfifo"):
            pytest.skip("There are no named pipes here")
        os.mkfifo(given := tmp_path / "pipe")
        Thread(target=write_json, args=(given, RESULTS), daemon=True).start()
    elif holder == "percent":
        given, options = [each | {"score": each["score"] * 100} for each in given], {"percent_scores": True}
    elif holder == "test set":
        given, options = RESULTS[:2], {"apply": (TWO_IMAGES, iter(given)), "apply_options": {"where": "class=dog"}}
    cb.calibrate(TWO_IMAGES, given, map=HALVING, output=tmp_path / "b.json", **options)
    assert read_json(tmp_path / "b.json") == expected
    assert holder != "list" or given == RESULTS


@pytest.mark.parametrize("holder", ["generator", "evaluator"])
def test_a_models_outputs_keep_their_masks_and_the_classes_that_are_not_scored(tmp_path, holder):
    masks = np.zeros((3, 480, 640), dtype=bool)
    masks[:, :10, 0] = True
    boxes = np.array([[0, 0, 10, 10], [0, 0, 10, 10], [630, -5, 700, 20.0]])
    outputs = [{"boxes": boxes, "scores": np.array([0.5, 0.5, 0.25]), "labels": np.array([1, 1, 2]), "masks": masks}]
    options = {"class_map": "2=", "drop_duplicates": True}
    if holder == "generator":
        inputs, options = (TWO_IMAGES, iter(outputs)), options | {"image_list": [1]}
    else:
        inputs = (cb.Evaluator(TWO_IMAGES, iou_type="bbox"),)
        inputs[0].update(outputs, image_ids=[1])
    cb.calibrate(*inputs, map=HALVING, output=tmp_path / "b.json", **options)
    written = read_json(tmp_path / "b.json")
    expected = [(1, [0, 0, 10, 10], 0.25), (1, [0, 0, 10, 10], 0.25), (3, [630, -5, 70, 25], 0.125)]
    assert [(each["category_id"], each["bbox"], each["score"]) for each in written] == expected
    assert written[2]["class_name"] == "2"
    if holder == "generator":  # An evaluator has kept only the shapes that it scores.
        assert np.array_equal(decode([each["segmentation"] for each in written]), masks.transpose(1, 2, 0))


@pytest.mark.parametrize(
    ("name", "iou_type"),
    [
        ("mmdet/results.pkl", "bbox"),
        ("mmdet/results.pkl", "segm"),
        ("detectron2/instances_predictions.pth", "bbox"),
        ("ultralytics_masks/val/predictions.json", "bbox"),
        ("sahi_masks/result.json", "bbox"),
    ],
)
def test_a_frameworks_file_scores_the_same_with_calibrated_scores(tmp_path, name, iou_type):
    gt, found = FIXTURES / "shapes/gt.json", FIXTURES / "shapes" / name
    cb.calibrate(gt, found, iou_type=iou_type, output=tmp_path / "b.json")
    for scored in {iou_type, "segm"}:
        before, after = (cb.evaluate(gt, each, iou_type=scored).metrics for each in (found, tmp_path / "b.json"))
        assert after["AP"] == before["AP"] > 0


def test_detections_on_images_without_labels_are_written_too(tmp_path):
    header = "ImageID,LabelName,XMin,XMax,YMin,YMax"
    (tmp_path / "gt.csv").write_text(f"{header},IsGroupOf\na,cat,0,0.5,0,0.5,0\n")
    (tmp_path / "found.csv").write_text(f"{header},Score\nb,cat,0,0.25,0,0.5,0.5\na,cat,0,0.5,0,0.5,1\n")
    files = tmp_path / "gt.csv", tmp_path / "found.csv"
    cb.calibrate(*files, rules="open-images", map=HALVING, output=tmp_path / "b.json")
    unlabelled, labelled = read_json(tmp_path / "b.json")
    assert (unlabelled["image_id"], unlabelled["bbox"], unlabelled["score"]) == ("b", [0, 0, 0.25, 0.5], 0.25)
    assert labelled["score"] == 0.5


def test_a_score_that_is_not_scored_has_to_be_a_probability_too(tmp_path):
    with pytest.raises(cb.InputError, match="record 5: the score -3 is not a probability"):
        cb.calibrate(TWO_IMAGES, [*RESULTS, det((0, 0, 9, 9), -3, 99)], map=HALVING, output=tmp_path / "b.json")


@pytest.mark.parametrize("options", [{"merge": "cat,dog=pet"}, {"class_agnostic": True}])
def test_predictions_may_name_a_merged_class(tmp_path, options):
    rows = "file_name,class,score,xmin,ymin,xmax,ymax\nimg1.jpg,pet,0.8,0,0,10,10\nimg2.jpg,pet,0.5,600,0,640,10\n"
    (tmp_path / "found.csv").write_text(rows)
    cb.calibrate(TWO_IMAGES, tmp_path / "found.csv", map=HALVING, output=tmp_path / "b.json", **options)
    written = read_json(tmp_path / "b.json")
    assert [(each["class_name"], each["score"]) for each in written] == [("pet", 0.4), ("pet", 0.25)]
    assert cb.evaluate(TWO_IMAGES, written, **options).metrics["AP"] == pytest.approx(1)


def test_scores_that_are_recognised_as_percentages_are_written_as_fractions(tmp_path):
    found = [each | {"score": each["score"] * 100} for each in RESULTS]
    cb.calibrate(TWO_IMAGES, found, map=HALVING, output=tmp_path / "b.json")
    assert read_json(tmp_path / "b.json") == HALVED


def test_a_map_that_was_fitted_on_tiny_scores_can_be_read_again(tmp_path):
    found = [each | {"score": each["score"] * 1e-18} for each in FOUND]
    cb.calibrate(GT, found, save_map=tmp_path / "map.json")
    assert cb.calibrate(GT, found, map=tmp_path / "map.json").apply([1e-18]) == pytest.approx([0.5], abs=1e-3)
