"""Each rule on a scene so small that its AP can be worked out on paper."""

import pytest

import cocobridge as cb
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

BOX, ELSEWHERE = (10, 10, 100, 100), (300, 300, 50, 50)


def ap50(objects, results, rules):
    return cb.evaluate(dataset(objects), results, rules=rules).metrics["AP50"]


@pytest.mark.parametrize(
    ("version", "expected"),
    [("@8.3", 0.75), ("@8.4.36", 0.75), ("@8.4.37", 0.495), ("@8.4.99", 0.495), ("@8.4.176", 0.495), ("", 0.495)],
)
def test_ultralytics_curve_slopes_to_full_recall_until_8_4_36(version, expected):
    """Precision is 1 up to recall 0.5. The slope adds a triangle of 0.25, and the drop loses half a step of 0.01."""
    assert ap50([obj(BOX), obj(ELSEWHERE)], [det(BOX, 0.9)], f"ultralytics{version}") == pytest.approx(expected)


@pytest.mark.parametrize(("version", "expected"), [("@8.4.175", 0.495), ("@8.4.176", 0.995), ("@9", 0.995)])
def test_ultralytics_takes_the_second_best_object_from_8_4_176(version, expected):
    objects = [obj(BOX), obj((20, 10, 100, 100))]
    assert ap50(objects, [det(BOX, 0.9), det((11, 10, 100, 100), 0.8)], f"ultralytics{version}") == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("rules", "cap"),
    [
        *((name, 100) for name in ("coco", "detectron2", "torchmetrics", "supervision", "libreyolo")),
        ("sahi", 500),
        ("mmdet", 1000),
    ],
)
def test_the_last_detection_under_the_cap_counts_and_the_next_does_not(rules, cap):
    """The only true positive comes last, so AP50 is one over its rank."""
    misses = [det((300 + rank % 40, 300 + rank // 40, 9, 9), 1 - rank / 2000) for rank in range(cap)]
    assert ap50([obj(BOX)], [*misses[1:], det(BOX, 0.1)], rules) == pytest.approx(1 / cap)
    assert ap50([obj(BOX)], [*misses, det(BOX, 0.1)], rules) == 0


COCO_LIKE = ("coco", "detectron2", "mmdet", "torchmetrics", "supervision", "libreyolo", "sahi")


@pytest.mark.parametrize("rules", [*COCO_LIKE, "voc07", "voc12"])
def test_a_difficult_object_need_not_be_found_and_excuses_its_detections(rules):
    objects = [obj(BOX), obj(ELSEWHERE, difficult=1), obj((200, 10, 50, 50), difficult=1)]
    assert ap50(objects, [det(ELSEWHERE, 0.9), det((301, 300, 50, 50), 0.8), det(BOX, 0.7)], rules) == pytest.approx(1)


@pytest.mark.parametrize("rules", [*COCO_LIKE, "ultralytics", "voc07", "voc12"])
def test_each_presets_thresholds_and_caps_of_recall(rules):
    stored = cb.evaluate(dataset([obj(BOX)]), [det(BOX, 0.9)], rules=rules).to_dict()
    assert stored["iou_thresholds"] == [step / 100 for step in range(50, 100, 25 if rules.startswith("voc") else 5)]
    beyond_coco = {"mmdet": {"AR300", "AR1000"}, "sahi": {"AR500"}}.get(rules, set())
    assert {name for name in stored["metrics"] if name[2:].isdigit() and "R" in name} <= {
        "AR1",
        "AR10",
        "AR100",
    } | beyond_coco


@pytest.mark.parametrize(("version", "given"), [("@8.3.252", False), ("@8.3.253", True), ("@8.4.0", True), ("", True)])
def test_fitness_is_given_only_where_it_is_known_to_be_ap(version, given):
    own = cb.evaluate(dataset([obj(BOX)]), [det(BOX, 0.9)], rules=f"ultralytics{version}").framework_metrics
    assert own.get("fitness") == (pytest.approx(0.995) if given else None)


@pytest.mark.parametrize(
    "rules",
    [
        *("coco@2.0.11", "detectron2@0.6", "mmdet@3.3.0", "torchmetrics@1.9", "supervision@0.34.1"),
        *("libreyolo@v1.6.0", "sahi@0.12.8", "ultralytics@8.3.100"),
    ],
)
def test_the_release_that_was_checked_gives_no_warning(rules):
    assert cb.evaluate(dataset([obj(BOX)]), [det(BOX, 0.9)], rules=rules).warnings == ()


@pytest.mark.parametrize(("area", "expected"), [(1e10, 1), (1.01e10, None)])
def test_cocos_sizes_end_at_100_000_pixels_a_side(area, expected):
    metrics = cb.evaluate(dataset([obj(BOX, area=area)]), [det(BOX, 0.9)]).metrics
    assert (metrics["AP"], metrics["APl"]) == pytest.approx((expected, expected))


def test_a_threshold_of_1_accepts_the_same_box_despite_rounding():
    boxes = [(0.1 + 50.3 * index, 0.7, 10.1 + index / 7, 20.3) for index in range(10)]
    results = [det(box, 0.9 - index / 100) for index, box in enumerate(boxes)]
    assert cb.evaluate(dataset(map(obj, boxes)), results, iou_threshold=1).fixed.micro.tp == 10
    assert cb.evaluate(dataset([obj(BOX)]), [det((10, 10, 100, 99.9999), 0.9)], iou_threshold=1).fixed.micro.tp == 0


def test_negative_scores_rank_as_numbers_do():
    assert ap50([obj(BOX)], [det(BOX, -2), det(ELSEWHERE, -0.5)], "coco") == pytest.approx(0.5)


def test_ultralytics_gives_a_class_with_no_score_above_the_peak_precision_1_and_recall_0():
    """Reaching down to the dog at 0.01 would cost two other classes nearly all their precision."""
    results = [det(BOX, 0.9, 1), det(BOX, 0.9, 3), det(BOX, 0.01, 2)]
    results += [det(ELSEWHERE, 0.5 - rank / 100, label) for label in (1, 3) for rank in range(20)]
    gt = dataset([obj(BOX, label) for label in (1, 2, 3)], ("cat", "dog", "bird"))
    dog = cb.evaluate(gt, results, rules="ultralytics").to_dict()["per_class"][1]
    assert (dog["framework_precision"], dog["framework_recall"]) == (1, 0)
