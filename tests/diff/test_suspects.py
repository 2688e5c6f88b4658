"""Reports of runs that differed in a known way: the first suspect has to be that way."""

import contextlib
import copy
import io

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import cocobridge as cb
from cocobridge._engine.geometry import AP_NAMES
from tests import synthetic
from tests.support import FIXTURES, SHARED, needs_shared, read_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

GT, DETECTIONS = synthetic.dataset(11, images=30)


def by_pycocotools(detections=DETECTIONS, **params):
    with contextlib.redirect_stdout(io.StringIO()):
        gt = COCO()
        gt.dataset = copy.deepcopy(GT)
        gt.createIndex()
        evaluation = COCOeval(gt, gt.loadRes(copy.deepcopy(detections)), "bbox")
        vars(evaluation.params).update(params)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return dict(zip(AP_NAMES, evaluation.stats, strict=False))


def assert_first(result, suspect, words):
    first = result.suspects[0]
    assert (result.passed, first["id"], first["status"]) == (False, suspect, "fits")
    assert words in first["message"]


def best_five(image):
    return [record for record in DETECTIONS if record["image_id"] == image["id"]][:5]


@pytest.mark.parametrize(
    ("how", "suspect", "words"),
    [
        ({"detections": [each for each in DETECTIONS if each["score"] >= 0.4]}, "score-cut", "below 0.4"),
        (
            {"imgIds": sorted({each["image_id"] for each in DETECTIONS})},
            "image-subset",
            "29 images that have detections",
        ),
        ({"imgIds": [image["id"] for image in GT["images"][:15]]}, "image-subset", "15 images that come first"),
        (
            {"detections": [each for image in GT["images"] for each in best_five(image)]},
            "another-cap",
            "5 per image over",
        ),
        ({"useCats": 0}, "classes-merged", "all classes as one"),
    ],
)
def test_tried(how, suspect, words):
    assert_first(cb.diff(GT, DETECTIONS, reported=by_pycocotools(**how)), suspect, words)


def test_what_cannot_be_tried_is_only_possible():
    report = by_pycocotools(imgIds=[image["id"] for image in GT["images"][::3]])
    statuses = {each["id"]: each["status"] for each in cb.diff(GT, DETECTIONS, reported=report).suspects}
    assert "fits" not in statuses.values()
    assert (statuses["image-subset"], statuses["other-predictions"]) == ("possible", "possible")


def test_a_file_cut_after_scoring():
    cut = [each for each in DETECTIONS if each["score"] >= 0.5]
    suspects = {each["id"]: each for each in cb.diff(GT, cut, reported=by_pycocotools()).suspects}
    assert "lower ones that were not saved" in suspects["score-cut"]["message"]


def test_ultralytics_masks(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shapes = FIXTURES / "shapes"
    report = shapes / "ultralytics_masks/val/console.txt"
    ran = cli("diff", shapes / "gt.json", shapes / "segm.json", "--iou-type", "segm", "--reported", report)
    assert ran.code == 0
    assert "fits within the range of masks-redrawn" in " ".join(ran.out.split())
    assert max(len(line) for line in ran.out.splitlines() if "console.txt" not in line) <= 80


@needs_shared
@pytest.mark.parametrize(
    ("folder", "keys", "suspect", "words"),
    [
        ("detectron2", ("options", "max_dets_per_image=300"), "another-cap", "per image and class"),
        ("detectron2", ("variants", "score_ge_0.25"), "score-cut", "below 0.25"),
        ("mmdet", ("variants", "score_ge_0.25", "metrics"), "score-cut", "below 0.25"),
        ("ultralytics", ("other_releases", "8.4.36", "score_ge_0.25", "results_dict"), "score-cut", "below 0.25"),
        ("torchmetrics", ("options", "targets_without_iscrowd_and_area"), "other-ground-truth", "as ordinary ones"),
        ("torchmetrics", ("options", "crowd_annotations_dropped_no_area"), "other-ground-truth", "left out"),
        ("torchmetrics", ("options", "average=micro"), "classes-merged", "as one"),
        ("torchmetrics", ("options", "float64_thresholds"), "other-rules", "of coco"),
        ("pycocotools", ("bbox_top100_per_image",), "another-cap", "100 per image over"),
    ],
)
def test_real_runs_with_other_settings(folder, keys, suspect, words):
    place = SHARED / "frameworks/coco100"
    report = read_json(place / folder / "expected.json")
    for key in keys:
        report = report[key]
    result = cb.diff(place / "gt.json", place / "detections.json", reported=report)
    assert_first(result, suspect, words)
    assert ("8.4.36" in keys) == result.against.endswith("8.4.36")


@needs_shared
def test_ultralytics_second_answer_on_coco():
    place = SHARED / "frameworks/coco100"
    report = read_json(place / "ultralytics/expected.json")["val_as_coco"]["validator_return"]
    result = cb.diff(place / "gt.json", place / "ultralytics/val_as_coco/predictions.json", reported=report)
    assert_first(result, "other-rules", "of coco")


@needs_shared
@pytest.mark.parametrize("name", ["coco100", "indoor85"])
def test_tied_scores(name):
    place = SHARED / "frameworks" / name
    tied = [record | {"score": round(record["score"], 2)} for record in read_json(place / "detections.json")]
    report = read_json(place / "ultralytics/expected.json")["variants"]["scores_2dp"]["results_dict"]
    assert_first(cb.diff(place / "gt.json", tied, reported=report), "tied-scores", "same score as another")


def test_boxes_of_a_pose_model():
    poses = FIXTURES / "poses"
    report = read_json(poses / "ultralytics/expected.json")["metrics"] | {"metrics/recall(B)": 0.9}
    result = cb.diff(poses / "gt.json", poses / "detectron2/coco_instances_results.json", reported=report)
    assert any("no labelled keypoint" in suspect["message"] for suspect in result.suspects)
