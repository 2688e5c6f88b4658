"""Labels are spoilt on purpose, and `audit` has to name them and put them right."""

import copy
import math

import numpy as np
import pytest

import cocobridge as cb
from tests.support import dataset, det, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

SOUND = dataset([obj((100 * i, 50, 60, 80), i % 2 + 1, image) for image in range(1, 21) for i in range(4)], images=20)
FOUND = [
    det(each["bbox"], 0.99 - each["id"] / 999, each["category_id"], each["image_id"]) for each in SOUND["annotations"]
]


def labels_of(gt):
    return sorted((each["image_id"], each["category_id"], *each["bbox"]) for each in gt["annotations"])


def test_sound_labels_raise_no_doubt():
    assert len(cb.audit(SOUND, FOUND).suspects) == len(cb.audit(SOUND).suspects) == 0


def test_a_model_shows_the_spoilt_labels_and_their_corrections(tmp_path):
    gt = copy.deepcopy(SOUND)
    gt["annotations"][4]["category_id"] = 2
    gt["annotations"][8]["bbox"] = [20, 80, 60, 80]
    del gt["annotations"][0]
    gt["images"][0]["weather"] = "rain"
    stray = [det((500, 300, 50, 50), 0.01 + i / 999, image=i + 1) for i in range(20)]
    suspects = cb.audit(gt, FOUND + stray, output=tmp_path / "fixed.json").suspects
    assert dict(suspects[:3][["image_id", "kind"]].to_numpy()) == {1: "missing", 2: "wrong_class", 3: "badly_placed"}
    assert suspects["suspicion"][3:].max(skipna=True) < 0.2 or len(suspects) == 3
    assert labels_of(read_json(tmp_path / "fixed.json")) == labels_of(SOUND)
    assert read_json(tmp_path / "fixed.json")["images"][0]["weather"] == "rain"
    assert list(cb.audit(gt, FOUND, where="class=dog").suspects["kind"]) == ["wrong_class"]


def test_labels_alone_show_repeats_and_boxes_that_cannot_be(cli, tmp_path):
    faults = [
        obj((0, 50, 60, 80)),
        obj((5, 5, 0, 9), image=2),
        obj((700, 0, 9, 9), image=3),
        obj((630, 0, 50, 9), image=4),
    ]
    path = write_json(tmp_path / "gt.json", dataset([*SOUND["annotations"], *faults], images=20))
    suspects = cli("audit", path, "--json", "-o", tmp_path / "fixed.json").json["suspects"]
    assert {row["image_id"]: row["kind"] for row in suspects} == {
        1: "repeated",
        2: "empty",
        3: "off_image",
        4: "off_image",
    }
    assert labels_of(read_json(tmp_path / "fixed.json")) == sorted([*labels_of(SOUND), (4, 1, 630, 0, 10, 9)])
    assert "80% of its box lies outside" in " ".join(cli("audit", path).out.split())


def test_the_input_is_never_replaced(cli, tmp_path):
    path = write_json(tmp_path / "gt.json", SOUND)
    assert cli("audit", path, "-o", path).code == 2
    assert read_json(path) == SOUND


def test_masks_are_kept_and_no_label_is_added_without_one(tmp_path):
    gt = copy.deepcopy(SOUND)
    for each in gt["annotations"]:
        x, y, width, height = each["bbox"]
        each["segmentation"] = [[x, y, x + width, y, x, y + height]]
    del gt["annotations"][0]
    (warning,) = cb.audit(gt, FOUND, output=tmp_path / "fixed.json").warnings
    assert warning.code == "not-corrected"
    written = read_json(tmp_path / "fixed.json")["annotations"]
    assert [each["segmentation"] for each in written] == [each["segmentation"] for each in gt["annotations"]]


def tilted(x):
    return [x + 10, 0, x + 110, 60, x + 104, 70, x + 4, 10]


def dota_labels(folder, images):
    (folder / "labelTxt").mkdir()
    for number, shapes in enumerate(images):
        lines = (" ".join(map(str, [*corners, "ship", 0])) for corners in shapes)
        (folder / f"labelTxt/{number:02}.txt").write_text("\n".join(lines))
    return folder / "labelTxt"


def test_a_rotated_label_that_stands_twice(tmp_path):
    suspects = cb.audit(dota_labels(tmp_path, [[tilted(0), tilted(200), tilted(0)]]), iou_type="obb").suspects
    assert suspects[["kind", "object"]].to_numpy().tolist() == [["repeated", 2]]


def test_a_rotated_label_is_added_with_its_corners_or_not_at_all(tmp_path):
    shapes = [tilted(x) for x in (0, 200, 400)]
    labels = dota_labels(tmp_path, [shapes[:2], *[shapes] * 19])
    found = [
        {"image_id": f"{image:02}", "category_id": "ship", "poly": corners, "score": 0.99 - image / 99}
        for image in range(20)
        for corners in shapes
    ]
    cb.audit(labels, found, iou_type="obb", output=tmp_path / "fixed.json")
    written = [each.get("segmentation") for each in read_json(tmp_path / "fixed.json")["annotations"]]
    assert (len(written), written[-1]) == (60, [shapes[2]])

    upright = [each | {"bbox": [each.pop("poly")[6], 0, 106, 70]} for each in found]
    audit = cb.audit(labels, upright, output=tmp_path / "upright.json")
    assert "not-corrected" in [each.code for each in audit.warnings]
    assert len(read_json(tmp_path / "upright.json")["annotations"]) == 59


@pytest.mark.parametrize("holder", ["file", "folder", "dict", "evaluator"])
@pytest.mark.parametrize("rules", ["coco", "ultralytics"])
def test_all_that_is_not_corrected_stays_as_it_is(tmp_path, holder, rules):
    expected = {"info": {"year": 2024}, "licenses": [{"id": 1, "name": "CC BY"}], **copy.deepcopy(SOUND), "videos": []}
    expected["images"].reverse()
    expected["images"][0] |= {"license": 1, "coco_url": None, "camera": {"lens.mm": 35}}
    expected["categories"][0]["supercategory"] = "pet"
    for each in expected["annotations"]:
        each |= {"id": 1000 - each["id"], "track": each["id"] % 3}
    expected["annotations"][:0] = [
        obj((1, 1, 9, 9), image=404, id=5000),  # Its image is not listed.
        obj((0, 300, 99, 99), id=7, iscrowd=1),
    ]
    gt = copy.deepcopy(expected)
    gt["annotations"][6]["category_id"] = 2
    gt["annotations"][10]["bbox"] = [20, 80, 60, 80]
    gt["annotations"].insert(30, gt["annotations"][20] | {"id": 3})
    del gt["annotations"][2], expected["annotations"][2]
    expected["annotations"].append(obj((0, 50, 60, 80), id=5001, area=4800, iscrowd=0))
    (tmp_path / "set").mkdir()
    spoilt, path = copy.deepcopy(gt), write_json(tmp_path / "set/val.json", gt)
    inputs = {"file": path, "folder": path.parent, "dict": gt}.get(holder), FOUND
    if holder == "evaluator":
        inputs = (cb.Evaluator(path),)
        inputs[0].update(FOUND)
    assert cb.audit(*inputs, rules=rules, output=tmp_path / "fixed.json").to_dict()["corrected"] == 4
    assert (read_json(tmp_path / "fixed.json"), gt) == (expected, spoilt)


def test_boxes_of_another_layout_are_written_in_cocos(tmp_path):
    gt = {"info": {"year": 2024}, **copy.deepcopy(SOUND)}
    for each in gt["annotations"]:
        x, y, width, height = each["bbox"]
        each["bbox"] = [x, y, x + width, y + height]
    cb.audit(gt, gt_box_format="xyxy", output=tmp_path / "fixed.json")
    assert read_json(tmp_path / "fixed.json") == {"info": {"year": 2024}, **SOUND}


@pytest.mark.parametrize(
    "fields",
    [
        lambda x: {"bbox": [x, 100, 80, 20, -30]},
        lambda x: {"obb": [x, 100, 80, 20, math.radians(30)]},
        lambda x: {"bbox": [x - 40, 90, 80, 20], "attributes": {"rotation": 30}},
    ],
    ids=["detectron2", "hotcoco", "cvat"],
)
def test_a_rotated_label_is_added_in_the_fields_that_the_others_have(tmp_path, fields):
    places = [(image, x) for image in range(1, 21) for x in (100, 300, 500)]
    gt = dataset([], images=20)
    gt["annotations"] = [
        {"id": n, "image_id": i, "category_id": 1, **fields(x)} for n, (i, x) in enumerate(places[1:], 1)
    ]
    found = [det([x, 100, 80, 20, -30], 0.99 - n / 999, image=i) for n, (i, x) in enumerate(places)]
    cb.audit(gt, found, iou_type="obb", output=tmp_path / "fixed.json")
    *kept, added = read_json(tmp_path / "fixed.json")["annotations"]
    assert kept == gt["annotations"]
    assert {name: added[name] for name in fields(100)} == {name: pytest.approx(v) for name, v in fields(100).items()}


def test_an_object_that_is_detected_three_times_gets_one_label(tmp_path):
    gt = SOUND | {"annotations": SOUND["annotations"][1:]}
    again = [det((0, 55, 60, 80), 0.985), det((1, 50, 60, 80), 0.984, category=2)]
    cb.audit(gt, FOUND + again, output=tmp_path / "fixed.json")
    assert labels_of(read_json(tmp_path / "fixed.json")) == labels_of(SOUND)


@pytest.mark.parametrize("kind", [float, np.int64, str])
def test_a_new_label_gets_a_new_id_however_ids_are_written(tmp_path, kind):
    gt = {part: [each | {"id": kind(each["id"])} for each in SOUND[part]] for part in SOUND}
    del gt["annotations"][5]
    cb.audit(gt, FOUND, output=tmp_path / "fixed.json")
    written = read_json(tmp_path / "fixed.json")
    assert (written["annotations"][-1]["id"], len(written["images"]), len(written["categories"])) == (81, 20, 2)


def test_a_new_label_of_a_class_that_only_the_rules_know_brings_its_category(tmp_path):
    gt = dataset(SOUND["annotations"], ("car", "bus"), images=20)
    found = [each | {"category_id": ("car", "bus")[each["category_id"] - 1]} for each in FOUND]
    cb.audit(gt, [*found, det((0, 300, 60, 80), 0.99, "train")], rules="bdd100k", output=tmp_path / "fixed.json")
    written = read_json(tmp_path / "fixed.json")
    assert written["categories"][2:] == [{"id": written["annotations"][-1]["category_id"], "name": "train"}]


@pytest.mark.parametrize("box", [(0, 0, 0, 0), (700, 0, 9, 9)])
@pytest.mark.parametrize(
    ("shape", "nothing"),
    [
        ({"segmentation": [[0, 0, 9, 0, 0, 9]]}, {"segmentation": []}),
        ({"keypoints": [5, 5, 2]}, {"keypoints": [0] * 3}),
    ],
)
def test_a_wrong_box_does_not_cost_a_label_its_mask_or_keypoints(tmp_path, box, shape, nothing):
    gt = dataset(
        [*(each | shape for each in SOUND["annotations"]), obj(box, **shape), obj(box, 2, **nothing)], images=20
    )
    audit = cb.audit(gt, output=tmp_path / "fixed.json")
    assert "not-corrected" in [each.code for each in audit.warnings]
    assert read_json(tmp_path / "fixed.json")["annotations"] == gt["annotations"][:-1]
