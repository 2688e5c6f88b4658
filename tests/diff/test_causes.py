"""The smallest scene in which each cause is at work, with its amount worked out by hand."""

import re

import numpy as np
import pytest
from pycocotools import mask as mask_api

import cocobridge as cb
from cocobridge._geometry import every_geometry
from cocobridge._tasks.detection.benchmarks import benchmarks_for
from cocobridge._tasks.detection.diff.causes import causes as causes_with
from tests.checks.advice import evaluate_anyway
from tests.support import FIXTURES, ROOT, dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

A, B, NEAR_A = (0, 0, 100, 100), (200, 0, 100, 100), (20, 0, 100, 100)
CROWD, IN_CROWD = (200, 0, 300, 300), (210, 10, 30, 30)
HALF = 51 / 101
"""COCO's AP at precision 1 up to recall 1/2: the samples 0, 0.01, ..., 0.5."""
ROW = [(30 * i % 600, 30 * (i // 20), 20, 20) for i in range(120)]
CROWDED = [obj(A), obj(CROWD, iscrowd=1)], [det(IN_CROWD, 0.9), det(A, 0.8)]
HALF_FOUND = [obj(A), obj(B)], [det(A, 0.9)]


def square(x, y, side):
    rle = mask_api.frPyObjects(np.array([[x, y, side, side]], float), 480, 640)[0]
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def pose(x, labelled=True):
    return {"keypoints": [x, 50, 2 * labelled], "num_keypoints": int(labelled)}


KEYPOINTS = {"iou_type": "keypoints", "sigmas": [0.1]}
OBB = {"iou_type": "obb"}
TURNED = (300, 200, 80, 20, 30)

# cause: framework, metric, amount, objects, detections, options
SCENES = {
    "crowds-dropped": ("ultralytics", "AP50", -1 / 2, *CROWDED, {}),
    "crowds-as-difficult": ("voc12", "AP50", -1 / 2, *CROWDED, {}),
    "difficult-dropped": (
        *("ultralytics", "AP50", -1 / 2),
        *([obj(A), obj(B, ignore=1)], [det(B, 0.9), det(A, 0.8)], {"use_ignore": True}),
    ),
    "empty-objects": ("ultralytics", "AP50", 1 - HALF, [obj(A), obj((200, 0, 0, 50))], [det(A, 0.9)], {}),
    "repeated-objects": ("ultralytics", "AP50", 1 - HALF, [obj(A), obj(A)], [det(A, 0.9)], {}),
    # With the second image go a missed object and the best-scored false positive.
    "images-skipped": (
        *("ultralytics", "AP50", 1 - HALF / 2),
        *([obj(A), obj((0, 0, 700, 100), image=2)], [det(A, 0.8), det((0, 300, 50, 50), 0.9, image=2)], {}),
    ),
    "unlabelled-dropped": (
        *("ultralytics", "AP50", -1 / 2, [obj(A, **pose(50)), obj(B, **pose(0, False))]),
        *([det(B, 0.9, **pose(250)), det(A, 0.8, **pose(50))], KEYPOINTS),
    ),
    "unlabelled-missed": (
        *("ultralytics@8.4.174", "AP50", HALF / 2 - 1, [obj(A, **pose(50)), obj(B, **pose(0, False))]),
        *([det(B, 0.9, **pose(250)), det(A, 0.8, **pose(50))], KEYPOINTS),
    ),
    # A false positive with a medium box, and keypoints of no extent, leaves the medium range.
    "keypoint-extent": (
        *("libreyolo", "APm", 1 / 2, [obj((0, 0, 60, 60), **pose(50))]),
        *([det((200, 0, 60, 60), 0.9, **pose(250)), det((0, 0, 60, 60), 0.8, **pose(50))], KEYPOINTS),
    ),
    "empty-images-skipped": (
        *("torchmetrics", "AP50", 1 / 2, [obj(A, segmentation=square(0, 0, 100))]),
        [det(A, score, image=image, segmentation=square(0, 0, 100)) for image, score in ((2, 0.9), (1, 0.8))],
        {"iou_type": "segm"},
    ),
    "crowds-counted": ("lvis", "AP50", HALF / 2 - 1, *CROWDED, {}),
    "no-area": ("lvis", "AP50", 1 - HALF, [obj(A), obj(B, area=0)], [det(A, 0.9)], {}),
    "ignore-field": ("lvis", "AP50", 1 - HALF, [obj(A), obj(B, ignore=1)], [det(A, 0.9)], {}),
    "unverified-dropped": ("lvis", "AP50", 1 / 2, [obj(A)], [det(A, 0.9, image=2), det(A, 0.8)], {}),
    "not-exhaustive": ("lvis", "AP50", 1 / 2, [obj(A, 2)], [det(B, 0.9, 2), det(A, 0.8, 2)], {}),
    "cap-per-image": ("lvis", "AP50", -1, [obj(A)], [det(B, 0.9, 2), det(A, 0.8)], {"max_dets": 1}),
    "cap-per-class": (
        *("lvis-fixed", "AP50", HALF - 1, [obj(A), obj(A, image=2)]),
        *([det(A, 0.9), det(A, 0.8, image=2)], {"max_dets": 1}),
    ),
    "group-of": ("open-images", "AP50", HALF - 1, CROWDED[0], [det(A, 0.8)], {}),
    "empty-detections": ("open-images", "AP50", 1 / 2, [obj(A)], [det((200, 0, 0, 9), 0.9), det(A, 0.8)], {}),
    # Only a third of the object is in the image.
    "clipped": ("crowdhuman", "AP50", 1, [obj((600, 0, 120, 50))], [det((600, 0, 40, 50), 0.9)], {}),
    "strict-iou": ("crowdhuman", "AP50", -1, [obj(A)], [det((0, 0, 100, 50), 0.9)], {}),
    # The curve starts at recall 1/2.
    "raw-curve": ("crowdhuman", "AP50", -1 / 2, [obj(A), obj(B)], [det(A, 0.9), det(B, 0.8)], {}),
    # 20 pixels off: OKS is exp(-400 / 800) = 0.61 by the area of 10000, and exp(-400 / 424) = 0.39 by 0.53 of it.
    "keypoint-area": ("ultralytics", "AP50", -1, [obj(A, **pose(50))], [det(A, 0.9, **pose(70))], KEYPOINTS),
    # IoU 4.75 / 10 becomes 5.75 / 11.
    "plus-one-pixel": ("voc12", "AP50", 1, [obj((0, 0, 10, 10))], [det((0, 0, 10, 4.75), 0.9)], {}),
    # An IoU of 0.6 fails the threshold 0.60000002, which is one in ten.
    "float32-iou": ("torchmetrics", "AP", -0.1, [obj(A)], [det((0, 0, 100, 60), 0.9)], {}),
    "equal-iou-first": (
        *("ultralytics", "AP50", HALF - 1),
        *([obj(A), obj((40, 0, 100, 100))], [det(NEAR_A, 0.9), det(A, 0.8)], {}),
    ),
    "no-second-choice": (
        *("ultralytics@8.4.175", "AP50", HALF - 1),
        *([obj(A), obj(NEAR_A)], [det(A, 0.9), det((5, 0, 100, 100), 0.8)], {}),
    ),
    # A false positive with a large box and a small mask enters the small range, ahead of the true one.
    "mask-area": (
        *("detectron2", "APs", -1 / 2, [obj((0, 0, 20, 20), segmentation=square(0, 0, 20))]),
        [det(B, 0.9, segmentation=square(200, 0, 20)), det((0, 0, 20, 20), 0.8, segmentation=square(0, 0, 20))],
        {"iou_type": "segm"},
    ),
    # Recall 100 / 120 reaches the 84 samples up to 0.83.
    "max-dets": ("mmdet", "AP50", 1 - 84 / 101, [*map(obj, ROW)], [det(box, 0.9) for box in ROW], {}),
    # Recall 0.7 misses COCO's sample at 0.7000000000000001, and reaches the one at 0.69999999.
    "float32-recall": ("torchmetrics", "AP50", 1 / 101, [*map(obj, ROW[:10])], [det(box, 0.9) for box in ROW[:7]], {}),
    # Two thirds of the object are left of the image.
    "corners-clipped": ("libreyolo", "AP50", 1, [obj((-20, 99, 120, 20, 0))], [det((20, 99, 40, 20, 0), 0.9)], OBB),
    # The trapezium fills 0.7 of its rectangle.
    "fitted-rectangles": (
        *("libreyolo", "AP75", 1, [obj((0, 0, 100, 20), segmentation=[[0, 0, 100, 0, 70, 20, 30, 20]])]),
        *([det((50, 10, 100, 20, 0), 0.9)], OBB),
    ),
    "difficult-counted": (
        *(
            "libreyolo",
            "AP50",
            HALF - 1,
            [obj(TURNED), obj((99, 99, 80, 20, 30), difficult=1)],
            [det(TURNED, 0.9)],
            OBB,
        ),
    ),
    "flat-objects": ("libreyolo", "AP50", 1 - HALF, [obj(TURNED), obj((99, 99, 80, 0, 30))], [det(TURNED, 0.9)], OBB),
    # Two squares 30 degrees apart have an IoU of 0.73, and are the same Gaussian.
    "probiou": ("ultralytics", "AP75", 1, [obj((99, 99, 60, 60, 0))], [det((99, 99, 60, 60, 30), 0.9)], OBB),
    "empty-classes": ("dota", "AP50", -1 / 2, [obj(TURNED)], [det(TURNED, 0.9)], OBB),
    "eleven-points": ("voc07", "AP50", 6 / 11 - HALF, *HALF_FOUND, {}),
    "exact-area": ("voc12", "AP50", 1 / 2 - HALF, *HALF_FOUND, {}),
    "trapezoids": ("ultralytics", "AP50", 0.995 - 1, [obj(A)], [det(A, 0.9)], {}),
    "ramp-to-full-recall": ("ultralytics@8.4.36", "AP50", 0.75 - 0.495, *HALF_FOUND, {}),
}


EVERY_BENCHMARK = [(each, each.rules(geometry)) for geometry in every_geometry() for each in benchmarks_for(geometry)]


def causes_of(benchmarks):
    listed = causes_with(
        list(dict.fromkeys(step for _, rules in benchmarks for step in rules.preparations)),
        list(dict.fromkeys(step for _, rules in benchmarks for step in rules.selections)),
        [rules.own_matcher for _, rules in benchmarks if rules.own_matcher],
    )
    return list(dict.fromkeys(each.id for each in (*listed, *(each.own_computation for each, _ in benchmarks)) if each))


ON_ANY_FILES = causes_of([each for each in EVERY_BENCHMARK if each[0].name == "crowdhuman" or not each[0].differs_in])
"""The others need their data set's own files, and are in tests/engine/test_official_rules.py."""
ELSEWHERE = ("voc-one-pixel", "rounded-thresholds", "distinct-scores")


@pytest.mark.parametrize("cause", [cause for cause in ON_ANY_FILES if cause not in ELSEWHERE])
def test_cause(cause):
    against, metric, amount, objects, detections, options = SCENES[cause]
    gt = dataset(objects, images=2)
    gt["images"][0]["not_exhaustive_category_ids"] = [2]
    result = cb.diff(gt, detections, against=against, **options)
    causes = {each["id"]: each["delta"] for each in result.metrics[metric]["causes"]}
    assert causes.pop(cause) == pytest.approx(amount, abs=1e-12)
    assert set(causes) <= {"trapezoids", "exact-area", "raw-curve"}


def test_voc_one_pixel():
    """Of the two objects, the small one is missed without its pixel. Other rules warn of that."""
    gt, predictions = (FIXTURES / "faults" / "voc-one-pixel" / name for name in ("VOC2007", "preds"))
    entry = cb.diff(gt, predictions, against="voc12").metrics["AP50"]
    assert [each["id"] for each in entry["causes"]] == ["voc-one-pixel"]
    assert entry["framework"] == pytest.approx(1)
    assert {each.code: each.fix for each in evaluate_anyway(gt, predictions).warnings}["voc-one-pixel"] == {
        "rules": "voc12"
    }
    assert "voc-one-pixel" not in [each.code for each in cb.evaluate(gt, predictions, rules="voc07").warnings]


def test_the_docs_list_every_cause_in_order():
    section = (ROOT / "docs/diff.md").read_text(encoding="utf-8").split("## Causes")[1].split("\n## ")[0]
    assert re.findall(r"^\| `([\w-]+)` \|", section, re.MULTILINE) == causes_of(EVERY_BENCHMARK)
