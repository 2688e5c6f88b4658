"""KITTI, VisDrone, BDD100K, CrowdPose and Cityscapes: worked examples, and the official code's metrics."""

import re

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._core.codes import STOPS
from tests import official_sets as sets
from tests.official_sets import bdd_label, kitti_line, rectangle
from tests.support import SHARED, dataset, det, needs_shared, obj, read_json
from tests.tasks.files import codes, noted, save, write

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

ANYWAY = {"allow": STOPS}
"""Scenes this small can look like a fault."""


def by_class(result, metric):
    return {row["name"]: row[metric] for row in result.to_dict()["per_class"]}


@needs_shared
@pytest.mark.parametrize("name", ["kitti", "visdrone", "bdd100k", "crowdpose", "cityscapes", "cityscapes_semantic"])
def test_the_reference_data(name, cli, monkeypatch):
    monkeypatch.chdir(SHARED / "official" / name)
    expected = read_json("expected.json")
    for variant in (expected, *expected.get("variants", ())):
        ours = cli(*variant["args"], "--json").json
        assert {key: ours["metrics"][key] for key in variant["metrics"]} == pytest.approx(variant["metrics"], abs=1e-6)
        for table in ("per_class", "per_category"):
            for row, theirs in variant.get(table, {}).items():
                [own] = (each for each in ours[table] if each["name"] == row)
                assert {key: own[key] for key in theirs} == pytest.approx(theirs, abs=1e-6)


# KITTI

BOX, FAR = (0, 0, 100, 50), (600, 200, 100, 50)


def kitti(folder, objects, found, rules="kitti", copies=41):
    """With 41 copies of an image there is a cut for each, so one object a copy gives its precision as AP."""
    for number in range(copies):
        write(folder / f"label_2/{number:06}.txt", "".join(objects))
        write(folder / f"data/{number:06}.txt", "".join(kitti_line(*each[:2], score=each[2]) for each in found))
    return cb.evaluate(folder / "label_2", folder / "data", rules=rules, **ANYWAY)


CAR, HIT, FALSE = kitti_line("Car", BOX), ("Car", BOX, 0.5), ("Car", FAR, 0.9)
KITTI_SCENES = {
    # objects, detections, and the AP of cars at the easy, the moderate and the hard level
    "a hit": ([CAR], [HIT], (1, 1, 1)),
    "names in any case": ([CAR.lower()], [("CAR", BOX, 0.5)], (1, 1, 1)),
    "a false positive": ([CAR], [HIT, FALSE], (0.5, 0.5, 0.5)),
    "an IoU of 0.7 is too little": ([CAR], [("Car", (0, 0, 70, 50), 0.5)], (0, 0, 0)),
    "an IoU of 0.71 is enough": ([CAR], [("Car", (0, 0, 71, 50), 0.5)], (1, 1, 1)),
    "a van is neutral": ([CAR, kitti_line("Van", FAR)], [HIT, FALSE], (1, 1, 1)),
    "a van takes one detection": ([CAR, kitti_line("Van", FAR)], [HIT, FALSE, ("Car", FAR, 0.8)], (0.5, 0.5, 0.5)),
    "a truck is not neutral": ([CAR, kitti_line("Truck", FAR)], [HIT, FALSE], (0.5, 0.5, 0.5)),
    "inside a region": ([CAR, kitti_line("DontCare", (629, 0, 500, 370))], [HIT, FALSE], (1, 1, 1)),
    "0.7 inside a region": ([CAR, kitti_line("DontCare", (630, 0, 500, 370))], [HIT, FALSE], (0.5, 0.5, 0.5)),
    "occluded 1": ([kitti_line("Car", BOX, occluded=1)], [HIT], (0, 1, 1)),
    "occluded 2": ([kitti_line("Car", BOX, occluded=2)], [HIT], (0, 0, 1)),
    "truncated to the limit": ([kitti_line("Car", BOX, truncated=0.3)], [HIT], (0, 1, 1)),
    "an object of 40 pixels": ([kitti_line("Car", (0, 0, 100, 40))], [("Car", (0, 0, 100, 40), 0.5)], (0, 1, 1)),
    "a false one of 39 pixels": ([CAR], [HIT, ("Car", (600, 0, 100, 39), 0.9)], (1, 0.5, 0.5)),
    "a false one of 40 pixels": ([CAR], [HIT, ("Car", (600, 0, 100, 40), 0.9)], (0.5, 0.5, 0.5)),
    "a small cyclist takes the car": ([CAR], [HIT, ("Cyclist", (0, 0, 100, 39), 0.9)], (0, 1, 1)),
    # By overlap, the first car leaves the detection that only the second can have too. By score it would take it.
    "the second pass goes by overlap": (
        [CAR, kitti_line("Car", (20, 0, 100, 50)), kitti_line("Car", FAR)],
        [("Car", (10, 0, 100, 50), 0.9), ("Car", BOX, 0.8), ("Car", FAR, 0.1)],
        (27 / 40,) * 3,  # Two thirds of the cars give a cut, which makes 28 cuts, and precision is 1 at each.
    ),
}


@pytest.mark.parametrize("scene", KITTI_SCENES)
def test_kitti(scene, tmp_path):
    objects, found, expected = KITTI_SCENES[scene]
    result = kitti(tmp_path, objects, found)
    [car] = (row for row in result.to_dict()["per_class"] if row["name"].lower() == "car")
    assert (car["AP_easy"], car["AP_moderate"], car["AP_hard"]) == pytest.approx(expected)
    assert result.metrics["AP_hard"] == pytest.approx(expected[2] / 3)


@pytest.mark.parametrize(("rules", "expected"), [("kitti", 8 / 40), ("kitti-r11", 3 / 11)])
def test_kitti_has_one_cut_for_each_of_few_objects(rules, expected, tmp_path):
    people = [kitti_line("Pedestrian", BOX), kitti_line("Person_sitting", FAR)]
    result = kitti(tmp_path, people, [("Pedestrian", (0, 0, 51, 50), 0.5), ("Pedestrian", FAR, 0.9)], rules, copies=9)
    assert by_class(result, "AP_moderate")["Pedestrian"] == pytest.approx(expected)
    assert "few-objects" in codes(result)


def test_kitti_refuses_ground_truth_without_its_classes_or_levels():
    for names, problem in ((["cat"], "none of the classes"), (["car"], "do not state 'truncated' and 'occluded'")):
        with pytest.raises(cb.InputError, match=problem):
            cb.evaluate(dataset([obj(BOX)], names), [det(BOX, 0.9)], rules="kitti")
    converted = dataset([obj(BOX, image=image, truncated=0, occluded=1) for image in (1, 2)], ["car"], images=2)
    result = cb.evaluate(converted, [det(BOX, 0.9, image=image) for image in (1, 2)], rules="kitti")
    assert by_class(result, "AP_moderate")["car"] == 1 / 40


# VisDrone

A, B = (200, 10, 40, 40), (200, 100, 40, 40)
FOUND = [(A, 0.5, 4)]
REGIONS = [((1, 1, 19, 99), 0, 0), ((21, 1, 19, 99), 0, 0)]
"""They cover the columns from 1 to 40, both included."""
VISDRONE_SCENES = {
    # Beside a car at A: further objects, the detections, and AP50.
    "half in two regions": (REGIONS, [((10, 10, 60, 20), 0.9, 4), *FOUND], 1),
    "under half in them": (REGIONS, [((10, 10, 61, 20), 0.9, 4), *FOUND], 0.5),
    "a half rounds up": (REGIONS, [((10, 10, 60.5, 20), 0.9, 4), *FOUND], 0.5),
    "an object in a region is deleted": ([*REGIONS, ((5, 5, 20, 20), 1, 4)], FOUND, 1),
    "others protect nothing": ([(B, 0, 11)], [(B, 0.9, 4), *FOUND], 0.5),
    "flag 0 protects, and recall divides by it": ([(B, 0, 4)], [((200, 100, 9, 9), 0.9, 4), *FOUND], 0.5),
    "499 rows come first": ([], [((x % 300, 200, 9, 9), 0.1, 11 * (x % 2)) for x in range(499)] + FOUND, 1),
    "500 rows come first": ([], [((x % 300, 200, 9, 9), 0.1, 11 * (x % 2)) for x in range(500)] + FOUND, 0),
    "deleted rows make room": (REGIONS, [((5, 5, 9, 9 + x / 10), 0.1, 4) for x in range(500)] + FOUND, 1),
}


@pytest.mark.parametrize("scene", VISDRONE_SCENES)
def test_visdrone(scene, tmp_path):
    objects, found, expected = VISDRONE_SCENES[scene]
    files = sets.write_visdrone(tmp_path, "a", [(A, 1, 4), *objects], found)
    result = cb.evaluate(*files, rules="visdrone", **ANYWAY)
    assert result.metrics["AP50"] == pytest.approx(expected)
    assert ("cap-cuts-detections" in codes(result)) == (expected == 0)


def test_visdrones_others_protect_no_detection_under_cocos_rules_either(tmp_path):
    files = sets.write_visdrone(tmp_path, "a", [(A, 1, 4), (B, 0, 11)], [(B, 0.95, 4), (A, 0.9, 4)])
    assert cb.evaluate(*files, **ANYWAY).metrics["AP"] == pytest.approx(1 / 2)


def test_visdrone_weighs_a_class_by_its_images_and_caps_recall_in_file_order(tmp_path):
    sets.write_visdrone(tmp_path, "a", [(A, 1, 4), (B, 1, 1)], [((9, 9, 9, 9), 0.1, 2), (A, 0.9, 4)])
    metrics = cb.evaluate(*sets.write_visdrone(tmp_path, "b", [(A, 1, 4)], FOUND), rules="visdrone", **ANYWAY).metrics
    assert [metrics[name] for name in ("AP", "AR1", "AR10", "AR500")] == pytest.approx([2 / 3, 1 / 3, 2 / 3, 2 / 3])


def test_visdrone_still_stops_at_categories_that_count_from_0(tmp_path):
    truth, found = sets.visdrone(tmp_path, range(12))
    expected = cb.evaluate(truth, found, rules="visdrone").metrics
    for path in found.iterdir():
        write(path, re.sub(r"(\d+),-1,-1", lambda match: f"{int(match[1]) - 1},-1,-1", path.read_text()))
    with pytest.raises(cb.InputError) as caught:
        cb.evaluate(truth, found, rules="visdrone")
    assert cb.evaluate(truth, found, rules="visdrone", **caught.value.fix).metrics == expected


# BDD100K


def bdd100k(folder, objects, found, **options):
    truth = write(folder / "gt.json", [{"name": "a.jpg", "labels": objects}])
    frames = [{"name": name, "labels": found} for name in ("a.jpg", "unknown.jpg")]
    return cb.evaluate(truth, write(folder / "found.json", frames), rules="bdd100k", **ANYWAY, **options)


def test_bdd100k_adds_a_pixel_to_overlaps_and_sizes(tmp_path):
    """32 by 16 of 32 by 32 pixels is an IoU of 0.5, and an area that is both small and medium."""
    result = bdd100k(tmp_path, [bdd_label("car", (0, 0, 31, 31))], [bdd_label("car", (0, 0, 31, 15), score=0.9)])
    assert [result.metrics[name] for name in ("AP50", "AP", "APs", "APm")] == pytest.approx([1, 0.1, 0.1, 0.1])
    (warning,) = (each for each in result.warnings if each.code == "unknown-images")
    assert ("1 image that the ground truth does not list ('unknown.jpg')" in warning.message, noted(result)) == (
        True,
        [],
    )


@pytest.mark.parametrize(
    ("true", "predicted", "name"),
    [("person", "pedestrian", "pedestrian"), ("bicycle", "bike", "bicycle"), ("van", "other vehicle", "car")],
)
def test_bdd100k_renames_both_sides(true, predicted, name, tmp_path):
    result = bdd100k(
        tmp_path, [bdd_label(true, A)], [bdd_label(predicted, A, score=0.9), bdd_label("train", B, score=1)]
    )
    assert {key: value for key, value in by_class(result, "AP").items() if value is not None} == {
        name: pytest.approx(1)
    }


def test_bdd100k_obeys_a_class_map_and_writes_calibrated_results(tmp_path):
    found = [bdd_label("bike", A, score=0.9), bdd_label("train", B, score=0.3)]
    assert bdd100k(tmp_path, [bdd_label("motorcycle", A)], found, class_map="bike=motorcycle").metrics["AP50"] > 0.99
    truth, _ = sets.bdd100k(tmp_path, range(12))
    write(tmp_path / "found.json", (tmp_path / "found.json").read_text().replace('"bike"', '"bicycle"'))
    files, output = (truth, tmp_path / "found.json"), tmp_path / "calibrated.json"
    cb.calibrate(*files, rules="bdd100k", apply=files, output=output)
    recalls = [cb.evaluate(truth, each, rules="bdd100k").metrics["AR100"] for each in (files[1], output)]
    assert recalls[1] == pytest.approx(recalls[0], abs=0.02)  # Equal calibrated scores can change a match.


def test_bdd100k_takes_a_trailer_for_a_crowd_of_trucks_and_refuses_other_classes(tmp_path):
    found = [bdd_label("truck", (205, 105, 9, 9), score=0.9), bdd_label("truck", A, score=0.5)]
    assert bdd100k(tmp_path, [bdd_label("truck", A), bdd_label("trailer", B)], found).metrics["AP"] == pytest.approx(1)
    with pytest.raises(cb.InputError, match=r"classes that are not in BDD100K \('dog'\)"):
        bdd100k(tmp_path, [bdd_label("dog", A)], [])


# CrowdPose


def pose(x, third=2):
    return [x, 50, third] * 14


def crowdpose(indices, found):
    people = [
        obj((0, 0, 100, 100), image=at, keypoints=pose(50), num_keypoints=14) for at in range(1, len(indices) + 1)
    ]
    truth = dataset(people, ["person"], len(indices))
    for image, index in zip(truth["images"], indices, strict=True):
        image["crowdIndex"] = index
    poses = [
        {"image_id": image, "category_id": 1, "keypoints": points, "score": score} for image, points, score in found
    ]
    return cb.evaluate(truth, poses, rules="crowdpose", **ANYWAY)


@pytest.mark.parametrize("shift", [4, 8, 11, 14])
def test_crowdpose_similarity(shift):
    sigmas = np.array([0.079, 0.072, 0.062, 0.107, 0.087, 0.089, 0.079])
    similarity = np.exp(-(shift**2) / (2 * 0.53 * 100 * 100 * (2 * sigmas) ** 2)).mean()
    expected = np.mean(similarity >= np.linspace(0.5, 0.95, 10))
    assert crowdpose([0], [(1, pose(50 + shift), 0.9)]).metrics["AP"] == pytest.approx(expected)


def test_crowdpose_levels_include_their_lower_end():
    metrics = crowdpose([0.19, 0.2, 0.79, 0.8], [(1, pose(50), 0.5), (2, pose(50), 0.5), (4, pose(300), 0.9)]).metrics
    assert [metrics[name] for name in ("AP_easy", "AP_medium", "AP_hard")] == pytest.approx([1, 51 / 101, 0])


def test_crowdpose_removes_blank_poses_before_its_cap():
    result = crowdpose([0], [*((1, pose(300 + x, 0), 0.9) for x in range(20)), (1, pose(50), 0.5)])
    assert (result.metrics["AP"], "blank-poses" in codes(result)) == (pytest.approx(1), True)


# Cityscapes' instances

CAR_MASK, ELSEWHERE = rectangle(0, 0, 10, 10), rectangle(40, 0, 20, 10)
ONE_FALSE = 0.25
"""A false positive and then the hit: the trapezoid from precision 0 to 1/2."""
CITY_SCENES = {
    # Beside a car of 100 pixels, whose mask scores 0.5: what else the map holds, a further mask with its score, AP50.
    "a false mask": ({}, (ELSEWHERE, 0.9), ONE_FALSE),
    "equal scores are one point": ({}, (ELSEWHERE, 0.5), 0.75),
    "an empty mask": ({}, (rectangle(0, 0, 0, 0), 0.9), 1),
    "a second mask on the car": ({}, (rectangle(0, 0, 10, 9), 0.5), 0.75),
    "over half on void": ({4: (40, 0, 11, 10)}, (ELSEWHERE, 0.9), 1),
    "half on void": ({4: (40, 0, 10, 10)}, (ELSEWHERE, 0.9), ONE_FALSE),
    "on a group of caravans": ({29: (40, 0, 20, 10)}, (ELSEWHERE, 0.9), 1),
    "on one caravan": ({29000: (40, 0, 20, 10)}, (ELSEWHERE, 0.9), ONE_FALSE),
    "on a group of cars": ({26: (40, 0, 20, 10)}, (ELSEWHERE, 0.9), 1),
    "on a group of people": ({24: (40, 0, 20, 10)}, (ELSEWHERE, 0.9), ONE_FALSE),
    "on void and a small car": ({4: (40, 0, 6, 10), 26001: (50, 0, 6, 10)}, (ELSEWHERE, 0.9), 1),
    "a small group counts twice": ({26: (40, 0, 6, 10)}, (ELSEWHERE, 0.9), 1),
    "a small car counts once": ({26001: (40, 0, 6, 10)}, (ELSEWHERE, 0.9), ONE_FALSE),
    "an IoU of 0.5 is too little": ({26001: (40, 0, 10, 10)}, (ELSEWHERE, 0.1), 0.5),
}


def city(folder, painted, masks):
    instances = np.where(CAR_MASK, 26000, 7)
    for value, box in painted.items():
        instances[rectangle(*box)] = value
    return sets.write_city_truth(folder, 0, instances), sets.write_city_masks(folder, 0, masks)


@pytest.mark.parametrize("scene", CITY_SCENES)
def test_cityscapes(scene, tmp_path):
    painted, (mask, score), expected = CITY_SCENES[scene]
    result = cb.evaluate(*city(tmp_path, painted, [(CAR_MASK, 26, 0.5), (mask, 26, score)]), **ANYWAY)
    assert (result.rules, result.iou_type, noted(result)) == ("cityscapes", "segm", ["other-benchmark"])
    assert by_class(result, "AP50")["car"] == pytest.approx(expected)


@pytest.mark.parametrize(("label", "options"), [(26, {}), (13, {}), (2, {}), (2, {"labels": "index"})])
def test_cityscapes_reads_label_ids_train_ids_and_indices(label, options, tmp_path):
    assert cb.evaluate(*city(tmp_path, {}, [(CAR_MASK, label, 0.5)]), **options).metrics["AP"] == pytest.approx(1)


def test_cityscapes_files(tmp_path):
    truth, found = city(tmp_path, {}, [(CAR_MASK, 26, 0.5), (ELSEWHERE, 7, 0.9)])
    [text] = found.glob("*.txt")
    first = text.read_text().splitlines()[0]
    write(text, f"{first.replace(' 26 ', ' 24 ')}\n{text.read_text()}")  # A mask keeps its last line.
    write(found / "log.txt", "It ran.")
    for folder in (truth, truth.parent, tmp_path, truth / "ulm"):
        result = cb.evaluate(folder, found)
        assert (result.metrics["AP"], result.fixed.micro.fp, codes(result)) == (pytest.approx(1), 0, ["unknown-class"])
    with pytest.raises(cb.InputError, match="has no split 'test', only val"):
        cb.evaluate(tmp_path, found, split="test")
    for line, problem in (
        ("masks/none.png 26 0.5", "there is no file"),
        (first.replace(" 26 ", " 2.5 "), "whole number"),
    ):
        write(text, line)
        with pytest.raises(cb.InputError, match=f"line 1: .*{problem}"):
            cb.evaluate(truth, found)
    write(found / "again" / text.name, "")
    with pytest.raises(cb.InputError, match="are both for the image"):
        cb.evaluate(truth, found)


def test_cityscapes_in_an_evaluator_keeps_the_masks(tmp_path):
    evaluator = cb.Evaluator(city(tmp_path, {}, [])[0])
    output = {"boxes": [[0, 0, 10, 10]], "masks": CAR_MASK[None], "labels": [26], "scores": [0.5]}
    evaluator.update(
        [{key: np.array(each) for key, each in output.items()}], image_ids=[f"{sets.city_image(0)}_leftImg8bit"]
    )
    for result in (evaluator.compute(), cb.evaluate(evaluator)):
        assert (result.rules, result.metrics["AP"]) == ("cityscapes", pytest.approx(1))


def test_cityscapes_void_hides_no_box(tmp_path):
    truth, _ = city(tmp_path, {4: (0, 47, 96, 1), 3: (95, 0, 1, 48)}, [])
    boxes = [det((40, 0, 20, 10), 0.9, 26), det((0, 0, 10, 10), 0.5, 26)]
    result = cb.evaluate(truth, boxes, **ANYWAY)
    assert (result.rules, result.metrics["AP"]) == ("coco", pytest.approx(0.5))
    assert "rules='cityscapes', iou_type='segm'" in result.notes[0].message


def test_cityscapes_equals_the_official_code_on_a_generated_set(tmp_path):
    """The expected values are those of cityscapesScripts 2.3.0."""
    instances = cb.evaluate(*sets.cityscapes(tmp_path / "instances", range(8))).metrics
    assert [instances["AP"], instances["AP50"]] == pytest.approx([0.1617318530559856, 0.3353985511016761], abs=1e-12)
    pixels = cb.evaluate(*sets.cityscapes_semantic(tmp_path / "pixels", range(6)), task="semantic").metrics
    expected = {
        "mIoU": 0.68571173335887,
        "iIoU": 0.713247082424773,
        "mIoU_category": 0.7075650061633131,
        "iIoU_category": 0.7523340007810838,
    }
    assert {name: pixels[name] for name in expected} == pytest.approx(expected, abs=1e-12)


# Cityscapes' semantic segmentation

INSTANCES = [[7, 7, 7, 7, 0, 26, 26000, 26000, 26001, 26001, 26001, 26001]]
PREDICTED = [[7, 8, 26, 29, 26, 26, 26, 27, 26, 26, 26, 29]]
CAR_PIXELS = 12794.0202738185


def test_cityscapes_semantic_by_hand(tmp_path):
    truth = sets.write_city_truth(tmp_path, 0, INSTANCES)
    found = save(tmp_path / "found/deep", {f"{sets.city_image(0)}_mine": np.array(PREDICTED, np.uint8)}).parent
    result = cb.evaluate(truth, found, task="semantic", **ANYWAY)
    assert (result.rules, noted(result), codes(result)) == ("cityscapes", ["other-benchmark"], [])
    expected = {
        "mIoU": (1 / 4 + 0 + 5 / 8 + 0) / 4,  # Road, sidewalk, car and truck.
        "mIoU_category": (2 / 4 + 6 / 8) / 2,
        "iIoU": ((1 / 2 + 3 / 4) * CAR_PIXELS / (2 * CAR_PIXELS + 1) + 0) / 2,  # Car and truck.
        "iIoU_category": 2 * CAR_PIXELS / (2 * CAR_PIXELS + 2),  # Here alone, a caravan is a vehicle.
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected, abs=1e-12)


def test_cityscapes_semantic_in_any_numbering(tmp_path):
    truth, found = sets.cityscapes_semantic(tmp_path, range(3))
    assert cb.evaluate(truth, truth, task="semantic").metrics["mIoU"] == 1
    train_id = np.full(256, 255, np.uint8)
    train_id[list(sets.SCORED_LABELS)] = range(19)
    maps = {sets.city_image(seed): sets.city_labels(seed, 2) for seed in range(3)}
    in_train_ids = save(tmp_path / "trained", {name: train_id[each] for name, each in maps.items()})
    expected = cb.evaluate(truth, found, task="semantic").metrics
    result = cb.evaluate(truth, in_train_ids, task="semantic")
    assert [result.metrics[name] for name in ("mIoU", "iIoU")] == [expected["mIoU"], expected["iIoU"]]
    assert noted(result) == ["other-benchmark", "reading-chosen"]
    assert cb.evaluate(truth, found, task="semantic", rules="mmseg").metrics["mIoU"] == expected["mIoU"]

    true = [sets.city_scene(seed, 2)[0] for seed in range(3)]
    true = [np.where(each < 1000, each, each // 1000) for each in true]
    files = {f"ulm/{name}_gtFine_labelTrainIds": train_id[each] for name, each in zip(maps, true, strict=True)}
    for given in (true, [train_id[each] for each in true], save(tmp_path / "only", files)):
        metrics = cb.evaluate(given, list(maps.values()), task="semantic", rules="cityscapes").metrics
        assert (metrics["mIoU"], metrics["iIoU"]) == (expected["mIoU"], None)
    assert cb.evaluate(tmp_path / "only", in_train_ids, task="semantic").rules == "mmseg"


def test_cityscapes_semantic_tells_small_label_ids_by_their_fit_and_obeys_options(tmp_path):
    labels = np.array([[7, 7, 8, 11, 4]], np.uint8)
    truth = save(tmp_path / "gt", {f"{sets.city_image(0)}_gtFine_labelIds": labels})
    found = [np.array([[7, 7, 8, 11, 7]])]
    assert cb.evaluate(truth, found, task="semantic").metrics["mIoU"] == 1
    assert cb.evaluate(truth, found, task="semantic", labels="index", **ANYWAY).metrics["mIoU"] == 0
    as_they_are = cb.evaluate(truth, found, task="semantic", allow="other-benchmark").metrics
    assert as_they_are["mIoU"] == pytest.approx((2 / 3 + 1 + 1 + 0) / 4)
    with pytest.raises(cb.OptionError, match="reduce_zero_label` contradicts"):
        cb.evaluate(truth, found, task="semantic", rules="cityscapes", reduce_zero_label=True)


# The causes of `diff`


def scenes_of_causes(folder):
    """By cause: the rules, the files, and what the cause adds to the headline or to AP50."""

    def of_kitti(name, objects, found):
        write(folder / name / "label_2/000000.txt", "".join(objects))
        write(folder / name / "data/000000.txt", "".join(kitti_line(*each[:2], score=each[2]) for each in found))
        return "kitti", (folder / name / "label_2", folder / name / "data")

    def of_visdrone(name, objects, found):
        return "visdrone", sets.write_visdrone(folder / name, "a", [(A, 1, 4), *objects], found)

    def of_bdd(name, true, found):
        sides = {"gt.json": true, "found.json": found}.items()
        return "bdd100k", [write(folder / name / side, [{"name": "a.jpg", "labels": each}]) for side, each in sides]

    def of_city(name, painted, mask, score):
        return "cityscapes", city(folder / name, painted, [(CAR_MASK, 26, 0.5), (mask, 26, score)])

    strips = [((200, 100, 12, 40), 0, 0), ((228, 100, 12, 40), 0, 0)]  # Each covers 0.3 of B.
    cars = [bdd_label("car", A), bdd_label("van", B)], [bdd_label("car", box, score=0.9) for box in (A, B)]
    narrow = [bdd_label("car", (0, 0, 31, 31))], [bdd_label("car", (0, 0, 31, 15), score=0.9)]
    return {
        "neighbour-classes": (*of_kitti("a", [CAR, kitti_line("Van", FAR)], [HIT, FALSE]), 1 - (1 / 2 + 0) / 2),
        "three-classes": (*of_kitti("b", [CAR, kitti_line("Tram", FAR)], [HIT]), 1 / 2),
        "moderate-level": (*of_kitti("c", [CAR, kitti_line("Car", FAR, occluded=2)], [HIT]), 50 / 101),
        "kitti-matching": (*of_kitti("d", [CAR], [HIT]), -1),
        "regions-merged": (*of_visdrone("e", strips, [(B, 0.9, 4), *FOUND]), 1 / 2),
        "cap-in-file-order": (*of_visdrone("f", *VISDRONE_SCENES["500 rows come first"][:2]), -1),
        "weighted-classes": (*of_visdrone("g", [(B, 0, 4)], FOUND), -1 / 2),
        "related-classes": (*of_bdd("h", *cars), 1 / 2),
        "inclusive-corners": (*of_bdd("i", *narrow), 1),
        "small-instances": (*of_city("j", {26001: (70, 0, 9, 9)}, ELSEWHERE, 0.1), 50 / 101),
        "regions-added-up": (*of_city("k", {4: (40, 0, 6, 10), 26: (50, 0, 6, 10)}, ELSEWHERE, 0.9), 1 / 2),
        "distinct-scores": (*of_city("l", {}, ELSEWHERE, 0.9), -1 / 4),
    }


def test_the_amount_of_each_cause(tmp_path):
    for cause, (rules, files, amount) in scenes_of_causes(tmp_path).items():
        metrics = cb.diff(*files, against=rules, **ANYWAY).metrics
        amounts = {each["id"]: each["delta"] for each in metrics.get("AP_moderate", metrics["AP50"])["causes"]}
        assert amounts[cause] == pytest.approx(amount), cause


def test_an_iou_of_nine_tenths_is_not_above_cityscapes_threshold(tmp_path):
    """COCO's threshold is a little under 0.9, so being strict alone would not change this match."""
    result = cb.diff(*city(tmp_path, {}, [(rectangle(0, 0, 10, 9), 26, 0.5)]), against="cityscapes")
    causes = {each["id"]: each["delta"] for each in result.metrics["AP"]["causes"]}
    assert causes == pytest.approx({"rounded-thresholds": -0.1})


def test_cityscapes_semantic_maps_the_labels_of_a_data_yaml_once(tmp_path):
    labels = np.array([[7, 8, 11, 26, 4]], np.uint8)
    save(tmp_path / "masks/val", {"a": labels})
    save(tmp_path / "images/val", {"a": labels})
    found = save(tmp_path / "found", {"a": np.array([[0, 1, 2, 13, 0]], np.uint8)})
    data = {"val": "images/val", "masks_dir": "masks", "names": [f"class {each}" for each in range(19)]}
    mapping = "{4: 255, " + ", ".join(f"{old}: {new}" for new, old in enumerate(sets.SCORED_LABELS)) + "}"
    text = "".join(f"{key}: {value}\n" for key, value in data.items()) + f"label_mapping: {mapping}\n"
    result = cb.evaluate(write(tmp_path / "data.yaml", text), found, task="semantic", rules="cityscapes")
    assert (result.metrics["mIoU"], result.metrics["mIoU_category"]) == (1, 1)
