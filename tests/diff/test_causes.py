"""The smallest scene in which each cause is at work, with its amount worked out by hand."""

import re

import numpy as np
import pytest
from pycocotools import mask as mask_api

import cocobridge as cb
from cocobridge._detection.diff.causes import EVERY_CAUSE
from tests.support import ROOT, dataset, det, obj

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
    "eleven-points": ("voc07", "AP50", 6 / 11 - HALF, *HALF_FOUND, {}),
    "exact-area": ("voc12", "AP50", 1 / 2 - HALF, *HALF_FOUND, {}),
    "trapezoids": ("ultralytics", "AP50", 0.995 - 1, [obj(A)], [det(A, 0.9)], {}),
    "ramp-to-full-recall": ("ultralytics@8.4.36", "AP50", 0.75 - 0.495, *HALF_FOUND, {}),
}


@pytest.mark.parametrize("cause", [cause.id for cause in EVERY_CAUSE])
def test_cause(cause):
    against, metric, amount, objects, detections, options = SCENES[cause]
    result = cb.diff(dataset(objects, images=2), detections, against=against, **options)
    causes = {each["id"]: each["delta"] for each in result.metrics[metric]["causes"]}
    assert causes.pop(cause) == pytest.approx(amount, abs=1e-12)
    assert set(causes) <= {"trapezoids", "exact-area"}


def test_the_docs_list_every_cause_in_order():
    section = (ROOT / "docs/diff.md").read_text(encoding="utf-8").split("## Causes")[1].split("\n## ")[0]
    assert re.findall(r"^\| `([\w-]+)` \|", section, re.MULTILINE) == [cause.id for cause in EVERY_CAUSE]
