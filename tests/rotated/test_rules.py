"""The rules of DOTA, Ultralytics, Detectron2 and LibreYOLO on rotated boxes, and what is built on them."""

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._core.options import InputOptions
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests.formats.text_samples import write
from tests.rotated.scenes import corners, polygon, reference, scene
from tests.support import SHARED, dataset, det, needs_shared, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

RULES = ["coco", "dota", "dota@1.5", "detectron2", "ultralytics", "libreyolo"]
PROTOCOLS = {
    "dota-v1.0": "dota",
    "dota-v1.5": "dota@1.5",
    "detectron2-rotated": "detectron2",
    "coco-exact-polygon": "coco",
    "ultralytics-obb": "ultralytics",
}
BOX = [300, 200, 80, 20, 30]
FAR = [100, 100, 80, 20, 30]


def score(objects, found, rules, names=("ship",)):
    return cb.evaluate(dataset(objects, names), found, iou_type="obb", rules=rules)


def along(distance, box=BOX):
    """Move a box along its width. By d, its IoU with where it was is (80 - d) / (80 + d)."""
    return [box[0] + distance * np.cos(np.pi / 6), box[1] - distance / 2, *box[2:]]


@needs_shared
@pytest.mark.parametrize("name", ["dota", "rotated_coco", "ultralytics_obb"])
def test_the_official_figures(name):
    folder = SHARED / "benchmarks" / name
    for case in read_json(folder / "expected.json"):
        rules = PROTOCOLS[case["protocol"]]
        result = cb.evaluate(folder / case["gt"], folder / case["predictions"], iou_type="obb", rules=rules)
        ours, classes = result.metrics | (result.framework_metrics or {}), result.per_class.set_index("name")
        assert {key: ours[key] for key in case["metrics"]} == pytest.approx(case["metrics"], abs=1e-6)
        for label, value in case.get("per_class", {}).items():
            for metric, each in (value if isinstance(value, dict) else {"AP50": value}).items():
                assert classes.loc[label, metric.removesuffix("50-95")] == pytest.approx(each, abs=1e-6)


def by_the_devkits_rules(gt, found):
    """A plain loop over the published protocol, with shapely's overlap."""
    aps = []
    for category in gt["categories"]:
        objects, taken, hits = [r for r in gt["annotations"] if r["category_id"] == category["id"]], set(), []
        for each in sorted((r for r in found if r["category_id"] == category["id"]), key=lambda r: -r["score"]):
            own, near = polygon(each["bbox"]), [r for r in objects if r["image_id"] == each["image_id"]]
            ious = [(own & polygon(r["bbox"])).area / (own | polygon(r["bbox"])).area for r in near]
            if max(ious, default=0) <= 0.5:
                hits.append(False)
            elif not (best := near[np.argmax(np.round(ious, 12))]).get("difficult"):
                hits.append(best["id"] not in taken)
                taken.add(best["id"])
        recall = np.cumsum(hits) / max(sum(not r.get("difficult") for r in objects), 1)
        precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
        aps.append(np.mean([precision[recall >= step * 0.1].max(initial=0) for step in range(11)]))
    return np.mean(aps)


@pytest.mark.parametrize("seed", range(3))
def test_dota_on_random_scenes(seed):
    gt, found = scene(seed, noise=2)
    gt["categories"].append({"id": 4, "name": "harbor"})
    plain = by_the_devkits_rules(gt, found)
    for record in gt["annotations"][::5]:
        record["difficult"] = 1
    result = cb.evaluate(gt, found, iou_type="obb", rules="dota")
    assert result.framework_metrics["mAP"] == pytest.approx(by_the_devkits_rules(gt, found))
    assert "1 of the 4 classes in the mean have no objects" in next(
        str(w) for w in result.warnings if w.code == "empty-classes"
    )
    assert cb.evaluate(gt, found, iou_type="obb", rules="dota@1.5").metrics["AP50"] == pytest.approx(plain)


def test_dota_needs_more_than_one_half_and_counts_so():
    half = [det([300, 200, 40, 20, 30], 0.9)]
    assert score([obj(BOX)], half, "coco").metrics["AP50"] == pytest.approx(1)
    result = score([obj(BOX)], half, "dota")
    assert (result.metrics["AP50"], result.to_dict()["fixed"]["micro"]["tp"]) == (0, 0)


def test_dotas_own_images_have_its_fifteen_classes_in_order(tmp_path):
    write(tmp_path / "gt/P0003.txt", "imagesource:GoogleEarth", "gsd:null", "10 10 50 20 45 40 5 30 ship 0")
    found = [{"img_path": "P0003.png", "pred_instances": {"bboxes": [[10, 10, 50, 20, 45, 40, 5, 30]]}}]
    found[0]["pred_instances"] |= {"labels": [6], "scores": [0.9]}
    assert cb.evaluate(tmp_path / "gt", found, iou_type="obb", rules="dota").metrics["AP50"] == pytest.approx(1)


def test_probiou_is_blind_to_the_angle_of_a_square():
    """Two squares 30 degrees apart have an IoU of 0.732, which passes five thresholds."""
    gt, found = dataset([obj([300, 200, 60, 60, 0])]), [det([300, 200, 60, 60, 30], 0.9)]
    assert cb.evaluate(gt, found, iou_type="obb").metrics["AP"] == pytest.approx(0.5)
    assert cb.evaluate(gt, found, iou_type="obb", rules="ultralytics").metrics["AP"] == pytest.approx(0.995)
    steps = cb.diff(gt, found, iou_type="obb", against="ultralytics").to_dict()["metrics"]["AP"]["causes"]
    assert {step["id"]: step["delta"] for step in steps}["probiou"] == pytest.approx(0.5)


def test_ultralytics_keeps_two_objects_that_share_an_upright_box():
    objects = [obj(BOX), obj([*BOX[:4], -30]), obj(BOX)]
    found = [det(each["bbox"], 0.9 - row / 10) for row, each in enumerate(objects[:2])]
    assert score(objects, found, "ultralytics").metrics["AP"] == pytest.approx(0.995)


def test_libreyolo_gives_no_second_choice_and_reads_precision_at_the_end():
    objects, found = [obj(BOX), obj(along(10))], [det(BOX, 0.9), det(along(2), 0.8), det(FAR, 0.01)]
    assert score(objects, found, "coco").metrics["AP50"] == pytest.approx(1)
    own = score(objects, found, "libreyolo").framework_metrics
    assert [own[f"metrics/{key}(OBB)"] for key in ("mAP50", "precision", "recall")] == pytest.approx(
        [51 / 101, 1 / 3, 0.5]
    )


def test_libreyolo_rounds_recall_to_float32():
    """9/10 becomes 0.89999998, which misses the sample at 0.9."""
    objects = [obj([55 * place, *BOX[1:]]) for place in range(1, 11)]
    found = [det(each["bbox"], 0.9) for each in objects[:9]]
    assert score(objects, found, "libreyolo").metrics["AP50"] == pytest.approx(90 / 101)


def test_libreyolo_clips_corners_and_fits_a_rectangle():
    """Half of the first object is outside. The second is a trapezium that fills 0.7 of its rectangle."""
    turn = np.array([[np.sqrt(3), 1], [-1, np.sqrt(3)]]) / 2
    rectangle, trapezium = (np.array([[0, 0], [100, 0], [100 - cut, 20], [cut, 20]]) @ turn + 200 for cut in (0, 30))
    objects = [
        obj([0, 0, 1, 1], segmentation=[each.ravel().tolist()]) for each in (corners([0, 99, 80, 20, 0]), trapezium)
    ]
    shapes = (corners([20, 99, 40, 20, 0]), rectangle)
    found = [{"image_id": 1, "category_id": 1, "score": 0.9, "poly": each.ravel().tolist()} for each in shapes]
    assert score(objects, found, "libreyolo").metrics["AP"] == pytest.approx(1)
    assert score(objects, found, "coco").metrics["AP75"] == 0


def test_a_shape_with_two_smallest_rectangles_is_named():
    """An acute triangle has three, each of twice its area. The fourth corner lies on a side."""
    for points, expected in (([0, 0, 100, 0, 70, 40, 40, 80], True), (corners(BOX).ravel().tolist(), False)):
        result = score([obj([0, 0, 100, 80], segmentation=[points])], [det(BOX, 0.9)], "ultralytics")
        assert ("two-rectangles" in [each.code for each in result.warnings]) == expected


def test_detectron2_calls_them_bbox():
    gt, found = scene()
    own = cb.evaluate(gt, found, iou_type="obb", rules="detectron2").framework_metrics
    assert own["bbox/AP"] == pytest.approx(100 * reference(gt, found)[0])


@pytest.mark.parametrize("rules", RULES[1:])
def test_diff_accounts_for_the_whole_gap(rules):
    gt, found = scene(1, noise=2)
    gt["categories"].append({"id": 4, "name": "harbor"})
    for record in gt["annotations"][::5]:
        record["difficult"] = 1
    metric = "AP50" if "dota" in rules else "AP"
    ours, theirs = (cb.evaluate(gt, found, iou_type="obb", rules=each).metrics[metric] for each in ("coco", rules))
    steps = cb.diff(gt, found, iou_type="obb", against=rules).to_dict()["metrics"][metric]["causes"]
    assert sum(step["delta"] for step in steps) == pytest.approx(theirs - ours)


LOGS = {
    "dota": "classname: plane\nap:  {0}\nclassname: ship\nap:  {1}\nmap: {mean}\nclassaps:  [{0} {1}]\n",
    "dota@1.0": "This is your evaluation result for task 1:\n\nmAP: {mean}\nap of each class: plane:{0}, ship:{1}\n",
    "detectron2": "copypaste: Task: bbox\ncopypaste: AP,AP50,AP75\ncopypaste: {percent},{percent},{percent}\n",
    "ultralytics": "Class Images Instances Box(P R mAP50 mAP50-95)\nall 1 2 0.5 0.5 {yolo} {yolo}\n",
}


@pytest.mark.parametrize("rules", LOGS)
def test_diff_reads_their_logs(rules, tmp_path):
    gt = dataset([obj(BOX), obj(FAR, 2)], ("plane", "ship"))
    found = [det(BOX, 0.9), det([*FAR[:4], -30], 0.9, 2)]
    for share, passed in ((1, True), (0.8, False)):
        text = LOGS[rules].format(1.0 * share, 0.0, mean=share / 2, percent=f"{50 * share:.4f}", yolo=0.4975 * share)
        result = cb.diff(gt, found, iou_type="obb", reported=write(tmp_path / "log.txt", text))
        assert result.passed == passed
        assert not passed or result.to_dict()["against"].startswith(rules.partition("@")[0])


@pytest.mark.parametrize("rules", RULES)
def test_the_bootstrap_follows_the_rules(rules):
    """A resample that draws the first image three times and the last once scores as those four images do."""
    gt, found = scene(2, images=3, objects=6, noise=2)
    gt["categories"].append({"id": 4, "name": "harbor"})
    drawn = list(enumerate([1, 1, 1, 3], 1))
    objects, again = (
        [each | {"image_id": new} for new, old in drawn for each in records if each["image_id"] == old]
        for records in (gt["annotations"], found)
    )
    copies = dataset([each | {"id": row} for row, each in enumerate(objects, 1)], "abcd", 4)
    run = load(gt, found, InputOptions(iou_type="obb"), Scoring("obb", rules=rules))
    expected = cb.evaluate(copies, again, iou_type="obb", rules=rules).metrics["AP50"]
    assert run.resampler()([np.array([3, 0, 1])]).overall["AP50"][0] == pytest.approx(expected)


@pytest.mark.parametrize("rules", ["dota", "ultralytics"])
def test_every_analysis_agrees_with_evaluate(rules, tmp_path):
    gt, found = scene(4, noise=2)
    gt["categories"].append({"id": 4, "name": "harbor"})
    given = {"iou_type": "obb", "rules": rules}
    result = cb.evaluate(gt, found, **given)
    counts = result.to_dict()["fixed"]["micro"]

    evaluator = cb.Evaluator(gt, **given)
    for image in gt["images"]:
        evaluator.update([each for each in found if each["image_id"] == image["id"]])
    assert evaluator.compute().metrics == result.metrics

    errors = cb.errors(gt, found, **given)
    assert errors.to_dict()["AP_at_iou_threshold"] == pytest.approx(result.metrics["AP50"])
    outcomes = errors.detections["outcome"].value_counts()
    assert (outcomes["tp"], outcomes["fp"]) == (counts["tp"], counts["fp"])

    assert cb.evaluate(gt, found, workers=2, **given).metrics == result.metrics

    (tmp_path / "baseline.json").write_text(result.to_json())
    cb.assert_matches_baseline(evaluator.compute(), tmp_path / "baseline.json")
    with pytest.raises(AssertionError):
        cb.assert_matches_baseline(cb.evaluate(gt, found[1::2], **given), tmp_path / "baseline.json")

    tuned = cb.tune(gt, found, **given)
    at_best = cb.evaluate(gt, found, score_threshold=tuned.score_threshold, **given).to_dict()["fixed"]["micro"]
    assert tuned.to_dict()["validation"]["f1"] == at_best["f1"] >= counts["f1"]

    cb.report(gt, {"all": found, "half": found[::2]}, output=tmp_path / "report.html", resamples=100, **given)
    assert f"{result.metrics['AP50']:.3f}" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_saved_runs_are_scored_as_rotated_boxes(tmp_path):
    gt, found = scene()
    cb.convert(write_json(tmp_path / "gt.json", gt), found, output=tmp_path / "runs/a.json")
    assert cb.runs(tmp_path / "runs").table["AP"].tolist() == pytest.approx([reference(gt, found)[0]])
