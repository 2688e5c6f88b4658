"""Faults of masks, keypoints and sizes are told apart, and every fix that a warning proposes helps."""

import copy

import numpy as np
import pytest
from pycocotools import mask as mask_api

from cocobridge._core.shapes.masks import decode
from cocobridge._engine.candidates import Candidate
from cocobridge._geometry.bbox import Boxes
from tests import synthetic
from tests.checks.advice import evaluate_anyway
from tests.scenes import reference
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def only_warning(gt, results, **options):
    (warning,) = evaluate_anyway(gt, results, **options).warnings
    return warning


def redrawn(records, draw, *, boxes=True):
    """`draw` takes a mask's pixels and its box, and returns the same."""
    changed = []
    for record in records:
        pixels, box = draw(decode(record["segmentation"]), np.array(record["bbox"]))
        changed.append(record | {"segmentation": mask_api.encode(np.asfortranarray(pixels)), "bbox": box.tolist()})
        if not boxes:
            del changed[-1]["bbox"]
    return changed


def letterboxed(centred, *, with_box=True):
    """Into 640 by 640. The images here have a longer side of 320 or, if square, are left alone."""

    def draw(pixels, box):
        big = pixels.repeat(2, axis=0).repeat(2, axis=1)
        top, left = (640 - np.array(big.shape)) // 2 * centred
        frame = np.zeros((640, 640), np.uint8)
        frame[top : top + len(big), left : left + big.shape[1]] = big
        return frame, 2 * box + [left, top, 0, 0] if with_box else box

    return draw


def cropped(pixels, box):
    x, y, width, height = box.round().astype(int)
    return pixels[y : y + height, x : x + width], box


def by_rows(pixels, box):
    return pixels.ravel().reshape(pixels.shape, order="F"), box


@pytest.fixture(scope="module")
def masks():
    gt, results = synthetic.dataset(7, images=8, masks=True)
    kept = {image["id"] for image in gt["images"] if image["width"] != image["height"]}
    gt["images"] = [image for image in gt["images"] if image["id"] in kept]
    gt["annotations"] = [record for record in gt["annotations"] if record["image_id"] in kept]
    return gt, [record for record in results if record["image_id"] in kept]


@pytest.mark.parametrize(
    ("draw", "boxes", "fix"),
    [
        (letterboxed(True), True, {"input_size": "640x640", "letterbox": "centre"}),
        (letterboxed(False), True, {"input_size": "640x640", "letterbox": "corner"}),
        (letterboxed(True), False, {"input_size": "640x640", "letterbox": "centre"}),
        (letterboxed(True, with_box=False), True, {"letterbox": "centre"}),
    ],
)
def test_letterboxed_masks_score_as_the_clean_ones(masks, draw, boxes, fix):
    gt, results = masks
    faulty = redrawn(results, draw, boxes=boxes)
    assert only_warning(gt, faulty, iou_type="segm").fix == fix
    fixed = evaluate_anyway(gt, faulty, iou_type="segm", **fix)
    expected = reference(gt, redrawn(results, lambda *same: same, boxes=boxes), "segm").stats
    assert (list(fixed.metrics.values())[:6], fixed.warnings) == (pytest.approx(expected[:6], abs=1e-9), ())


def test_stretching_letterboxed_masks_is_noticed(masks):
    faulty = redrawn(masks[1], letterboxed(False, with_box=False))
    assert only_warning(masks[0], faulty, iou_type="segm", resize_masks=True).fix == {"letterbox": "corner"}


def test_polygons_leave_the_networks_frame():
    square = np.array([[100, 100], [200, 100], [200, 200], [100, 200]])
    gt = dataset([obj((100, 100, 100, 100), segmentation=[square.ravel().tolist()])])
    seen = det((50, 90, 50, 50), 0.9, segmentation=[(square / 2 + [0, 40]).ravel().tolist()])
    assert evaluate_anyway(gt, [seen], iou_type="segm", input_size="320", letterbox="centre").metrics["AP"] > 0.999


@pytest.mark.parametrize(
    ("draw", "boxes", "code", "words"),
    [
        (cropped, True, "mask-size", "cropped to their boxes"),
        (cropped, False, "mask-size", "pasted"),
        (by_rows, True, "transposed-masks", "row by row"),
        (by_rows, False, "transposed-masks", "row by row"),
        (lambda pixels, box: (pixels.T, box), True, "transposed-masks", "of shape (height, width)"),
        (lambda pixels, box: (1 - pixels, box), True, "inverted-masks", "except for the object"),
        (lambda pixels, box: (np.ones_like(pixels), box), True, "only-boxes-match", "but the masks do not"),
    ],
)
def test_masks_that_no_option_repairs(masks, draw, boxes, code, words):
    warning = only_warning(masks[0], redrawn(masks[1], draw, boxes=boxes), iou_type="segm")
    assert (warning.code, warning.fix, words in warning.message) == (code, {}, True)


@pytest.mark.parametrize(
    ("draw", "code", "fix"),
    [
        (by_rows, "transposed-masks", {}),
        (lambda pixels, box: (pixels.repeat(2, axis=0), box), "mask-size", {"resize_masks": True}),
    ],
)
def test_masks_of_the_ground_truth(masks, draw, code, fix):
    gt, results = masks
    objects = [each | {"id": i, "iscrowd": 0, "area": 900} for i, each in enumerate(redrawn(results, draw), 1)]
    warning = only_warning(gt | {"annotations": objects}, results, iou_type="segm")
    assert (warning.code, warning.fix, "given list" in warning.message) == (code, fix, False)


def test_different_masks_with_one_box_and_score_are_no_duplicates():
    halves = [[[10, 10, 110, 10, 110, 110]], [[10, 10, 10, 110, 110, 110]]]
    objects = [obj((10, 10, 100, 100), segmentation=half) for half in halves]
    results = [each | {"score": 0.9} for each in objects]
    assert not evaluate_anyway(dataset(objects), results, iou_type="segm").warnings
    result = evaluate_anyway(dataset(objects), results * 2, iou_type="segm", drop_duplicates=True)
    assert (result.fixed.micro.tp, result.fixed.micro.fp) == (2, 0)


OPENPOSE = [0, 15, 14, 16, 13, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 1, 10]


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (
            lambda points: points[[0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15]],
            "keypoint-order",
            "left and",
        ),
        (lambda points: points[np.argsort(OPENPOSE)], "keypoint-order", str(OPENPOSE)),
        (lambda points: points[:, [1, 0, 2]], "only-boxes-match", "but the keypoints do not"),
        (lambda points: points * (np.arange(17) % 5 > 0)[:, None], "zeroed-keypoints", "at 0, 0"),
    ],
)
def test_keypoints(change, code, words):
    gt, results = synthetic.dataset(2, keypoints=True, quality=0.85)
    assert not evaluate_anyway(gt, results, iou_type="keypoints").warnings
    faulty = [each | {"keypoints": change(np.reshape(each["keypoints"], (-1, 3))).ravel().tolist()} for each in results]
    warning = only_warning(gt, faulty, iou_type="keypoints")
    assert (warning.code, words in warning.message) == (code, True)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_swapped_sizes_are_not_blamed_on_the_network(masks, iou_type):
    gt, results = copy.deepcopy(masks)
    gt["annotations"] = [record for record in gt["annotations"] if not record["iscrowd"]]
    sizes = {image["id"]: [image["width"], image["height"]] * 2 for image in gt["images"]}
    for image in gt["images"]:
        image["width"], image["height"] = image["height"], image["width"]
    fractions = [each | {"bbox": np.divide(each["bbox"], sizes[each["image_id"]]).tolist()} for each in results]
    assert only_warning(gt, fractions, iou_type=iou_type, relative=True).code == "swapped-sizes"


def test_a_geometry_adds_candidates_of_its_own(monkeypatch):
    def candidates(self, gt, found, options):
        yield Candidate("useless", "They are percentages", {"percent_scores": True})
        yield Candidate("resized-frame", "They are in a frame of 9 by 7", {"input_size": "9x7"})

    monkeypatch.setattr(Boxes, "candidates", candidates)
    boxes = [np.array([100.0 * i, 200, 50, 50]) for i in range(1, 5)]
    results = [det((box * np.tile([9 / 640, 7 / 480], 2)).tolist(), 0.9 - box[0] / 999) for box in boxes]
    assert only_warning(dataset(obj(box.tolist()) for box in boxes), results).fix == {"input_size": "9x7"}


def assert_every_fix_helps(gt, results, **options):
    """Applied, a fix ends its warning, and raises AP or at least leaves it. Return how many there were."""
    before = evaluate_anyway(gt, results, **options)
    proposals = [warning for warning in before.warnings if warning.fix]
    for warning in proposals:
        if "With the classes and the shapes corrected" in warning.message:
            if not (shapes := before.warnings[0].fix):
                continue
            options |= shapes
            before = evaluate_anyway(gt, results, **options)
        after = evaluate_anyway(gt, results, **options | warning.fix)
        assert warning.fix not in [each.fix for each in after.warnings], warning
        gain = after.metrics["AP"] - before.metrics["AP"]
        assert gain > 0 if "they find" in warning.message else gain >= 0, warning
    return len(proposals)


FAULTS = [
    lambda each: each | {"bbox": [*each["bbox"][:2], *np.add(each["bbox"][:2], each["bbox"][2:]).tolist()]},
    lambda each: each | {"bbox": np.divide(each["bbox"], 320).tolist()},
    lambda each: each | {"bbox": np.multiply(each["bbox"], 2).tolist()},
    lambda each: (
        each | {"category_id": sorted(synthetic.SHAPES).index(each["category_id"]) if each["category_id"] > 1 else 0}
    ),
]


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_every_fix_helps_when_faults_come_together(iou_type):
    count = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        shapes = {"masks": iou_type == "segm", "keypoints": iou_type == "keypoints"}
        gt, results = synthetic.dataset(seed, images=8, quality=rng.uniform(0.3, 0.95), **shapes)
        if iou_type == "segm":
            results = redrawn(results, [letterboxed(True), cropped, by_rows, lambda *same: same][seed % 4])
        for fault in rng.choice(FAULTS, 2, replace=False):
            results = list(map(fault, results))
        count += assert_every_fix_helps(gt, results * rng.integers(1, 3), iou_type=iou_type)
    assert count >= 6
