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
