import re

import pytest

import cocobridge as cb
from tests.support import ROOT, dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

NAMES = ("cat", "dog", "yak")
CAT, DOG, YAK = 1, 2, 3


def box(slot, height=20):
    return (30 * (slot % 20), 30 * (slot // 20), 20, height)


def objects(category, count):
    return [obj(box(slot), category) for slot in range(count)]


def found(category, slots, score, height=20):
    return [det(box(slot, height), score, category) for slot in slots]


CATS = objects(CAT, 20), found(CAT, range(20), 0.9)


def findings(more_objects, more_detections, **options):
    gt = dataset(CATS[0] + more_objects, NAMES)
    return cb.diff(gt, CATS[1] + more_detections, **options).findings


def only(more_objects, more_detections, code, name, **options):
    (finding,) = findings(more_objects, more_detections, **options)
    assert (finding["code"], finding["class"]) == (code, name)
    assert f"| `{code}` |" in (ROOT / "docs/diff.md").read_text(encoding="utf-8")
    return finding


def test_quiet_when_they_agree(cli, tmp_path):
    detections = CATS[1] + found(DOG, range(18), 0.8) + found(DOG, range(30, 40), 0.02) + found(DOG, [50], 0.6)
    gt = dataset(CATS[0] + objects(DOG, 20), NAMES)
    files = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "pred.json", detections)
    assert cli("diff", *files, "--json").json["findings"] == []
    assert "agree" in cli("diff", *files).out


TIMID = objects(DOG, 10), found(DOG, [0], 0.7) + found(DOG, range(1, 10), 0.31876) + found(DOG, [30], 0.3123)


def test_threshold_too_high():
    finding = only(*TIMID, "good-ap-poor-f1", "dog")
    assert (finding["f1"], finding["best_threshold"], finding["best_f1"]) == pytest.approx((2 / 11, 0.31876, 1))
    assert "cuts off 9 true positives" in finding["message"]


def test_the_advised_threshold_works_as_printed():
    advised = float(re.search(r"At a threshold of ([\d.]+), F1 is 1.000", findings(*TIMID)[0]["message"])[1])
    assert advised == 0.318
    assert findings(*TIMID, score_threshold={"dog": advised, "*": 0.5}) == []


def test_threshold_too_low():
    detections = found(DOG, range(10), 0.95) + found(DOG, range(20, 50), 0.6)
    finding = only(objects(DOG, 10), detections, "good-ap-poor-f1", "dog")
    assert (finding["f1"], finding["best_threshold"]) == pytest.approx((0.4, 0.95))
    assert "lets in 30 false positives" in finding["message"]


def test_loose_boxes():
    scene = objects(DOG, 10), found(DOG, range(10), 0.9, height=11.5)  # IoU 0.575 passes two thresholds of ten.
    finding = only(*scene, "good-f1-poor-ap", "dog")
    assert (finding["f1"], finding["AP"]) == pytest.approx((1, 0.2))
    assert "imprecise" in finding["message"]
    assert findings(*scene, iou_threshold=0.75) == []


def test_false_positives_ranked_first():
    detections = found(DOG, range(6), 0.7) + found(DOG, range(20, 24), 0.9)
    finding = only(objects(DOG, 10), detections, "good-f1-poor-ap", "dog")
    assert (finding["f1"], finding["AP"]) == pytest.approx((0.6, 0.6 * 61 / 101))
    assert "4 false positives" in finding["message"]


def test_false_positives_in_a_class_without_objects():
    finding = only([], found(YAK, range(10), 0.9) + found(YAK, [11], 0.2), "false-positives-outside-map", "yak")
    assert (finding["fp"], finding["size"]) == pytest.approx((10, 1 - 40 / 50))


def test_never_predicted():
    finding = only(objects(DOG, 5), [], "never-predicted", "dog")
    assert "lowers mAP by 0.500 and micro F1 by 0.111" in finding["message"]


def test_cap():
    scene = objects(DOG, 120), found(DOG, range(120), 0.9)
    finding = only(*scene, "cap-drops-detections", None, max_dets=100)
    assert (finding["dropped"], finding["size"]) == pytest.approx((20, (1 - 84 / 101) / 2))
    assert "--max-dets 120" in finding["message"]
    assert findings(*scene, max_dets=120) == []


def test_a_cap_that_drops_only_noise_is_not_reported():
    assert findings([], found(CAT, range(20, 200), 0.01)) == []


def test_rare_class():
    finding = only(objects(DOG, 1), found(DOG, [5], 0.9), "rare-class", "dog")
    assert "mAP by -0.500 and macro F1 by -0.500" in finding["message"]


def test_cut_at_a_display_threshold():
    cut = [det(box(slot), 0.25 + slot / 20, DOG) for slot in range(14)]
    finding = only(objects(DOG, 16), cut, "cut-at-threshold", None)
    assert finding["lowest_score"] == 0.25
    assert findings(objects(DOG, 16), cut + found(DOG, [30], 0.05)) == []


def test_most_important_first():
    ranked = findings(TIMID[0], TIMID[1] + found(YAK, [0], 0.9))
    assert [finding["class"] for finding in ranked] == ["dog", "yak"]
    ranked = findings(TIMID[0], TIMID[1] + found(YAK, range(90), 0.9))
    assert [finding["class"] for finding in ranked] == ["yak", "dog"]


@pytest.mark.parametrize(
    ("truth", "detections", "codes"), [(CATS[0], [], ["never-predicted"]), ([obj(box(0), iscrowd=1)], [], [])]
)
def test_nothing_to_match(truth, detections, codes):
    assert [finding["code"] for finding in cb.diff(dataset(truth), detections).findings] == codes
