"""When scores, areas and masks are warned of: values just on either side of a warning."""

import numpy as np
import pytest
from pycocotools import mask as mask_api

from tests.checks.advice import advice, evaluate_anyway
from tests.support import dataset, det, obj

BOX = (10, 10, 100, 100)
SQUARE = [[10, 10, 110, 10, 110, 110, 10, 110]]
JOINTS = [50, 50, 2] * 17


def scored(scores, **options):
    boxes = [(10 + 120 * index, 10, 100, 100) for index in range(len(scores))]
    return advice(dataset(map(obj, boxes)), list(map(det, boxes, scores)), **options)


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ((0, 2), {}),
        ((0.5, 0.5), {}),
        ((0.5, 0.5, 0.6), {}),
        ((0.5, 0.5, 0.5), {"constant-scores": {}}),
        ((0, 2.01), {"scores-out-of-range": {}}),
        ((1.2, 3.2), {"scores-out-of-range": {}}),
        ((0, 10), {"scores-out-of-range": {}}),
        ((0, 10.1), {"scores-out-of-range": {"percent_scores": True}}),
        ((4, 50), {"scores-out-of-range": {"percent_scores": True}}),
        ((4, 50.1), {"percent-scores": "note"}),
        ((30, 100), {"percent-scores": "note"}),
        ((30, 100.5), {"scores-out-of-range": {}}),
        ((-0.01, 0.9), {"scores-out-of-range": {}}),
        ((-0.01, 50), {"scores-out-of-range": {}}),
    ],
)
def test_scores(scores, expected):
    assert scored(scores) == expected


def test_scores_are_not_called_percentages_twice():
    assert scored((30, 5000), percent_scores=True) == {"scores-out-of-range": {}}


@pytest.mark.parametrize(
    ("best", "threshold", "warned"),
    [(0.4, 1, False), (0.4, 1.01, True), (1.5, 1.5, False), (1.5, 1.6, True), (0.4, {"cat": 0.5, "dog": 50}, True)],
)
def test_a_threshold_that_nothing_could_reach(best, threshold, warned):
    assert scored((0.1, best), score_threshold=threshold) == ({"threshold-above-scores": {}} if warned else {})


@pytest.mark.parametrize(
    ("areas", "warned"),
    [
        *(([31.25], False), ([31.2], True), ([100_000], False), ([100_001], True)),
        *(([1, 9000], False), ([1, 1, 9000], True), ([0.5, 9000, 9000], False)),
    ],
)
def test_areas_unlike_their_boxes(areas, warned):
    """Most objects have less than a quarter of the box's longer side, or over 10 times its area."""
    gt = dataset([obj((10 + 120 * index, 10, 125, 80), area=area) for index, area in enumerate(areas)])
    assert advice(gt, [det(BOX, 0.9)]) == ({"wrong-areas": {"recompute_area": True}} if warned else {})


@pytest.mark.parametrize(
    ("iou_type", "odd", "expected"),
    [
        ("bbox", {"area": 0, "iscrowd": 1}, []),
        ("bbox", {"area": 0, "keypoints": [0] * 51, "num_keypoints": 0}, ["object-areas"]),
        ("keypoints", {"area": 0, "keypoints": [0] * 51, "num_keypoints": 0}, []),
        ("keypoints", {"area": 0}, ["object-areas"]),
        ("segm", {"area": 0}, ["object-areas"]),
        ("segm", {"area": 0, "segmentation": [[10, 10, 20, 10, 30, 10]]}, []),
        ("bbox", {"area": 0, "bbox": [10, 10, 0.5, 1]}, ["object-areas"]),
        ("bbox", {"area": 0, "bbox": [10, 10, 9, 0]}, ["empty-boxes"]),
        ("bbox", {"area": 0, "bbox": [10, 10, 9, 0], "iscrowd": 1}, []),
        ("bbox", {"area": 0, "bbox": [10, 10, 9, 0], "difficult": 1}, ["difficult-flag"]),
        ("segm", {"bbox": [10, 10, 9, 0]}, []),
        ("segm", {"segmentation": [*SQUARE, [1, 1, 5, 5]]}, ["degenerate-polygon"]),
    ],
)
def test_an_odd_object_is_warned_of_only_where_it_does_harm(iou_type, odd, expected):
    shapes = {"segmentation": SQUARE, "keypoints": JOINTS}
    sound = obj(BOX, num_keypoints=17, **shapes)
    assert list(advice(dataset([sound, sound | odd]), [det(BOX, 0.9, **shapes)], iou_type=iou_type)) == expected


@pytest.mark.parametrize(("width", "height", "warned"), [(640, 480, False), (641, 480, True), (640, 479, True)])
def test_a_mask_of_another_size_than_its_image(width, height, warned):
    (rle,) = mask_api.frPyObjects(np.array([BOX], float), height, width)
    found = advice(dataset([obj(BOX, segmentation=SQUARE)]), [det(BOX, 0.9, segmentation=rle)], iou_type="segm")
    assert found == ({"mask-size": {"resize_masks": True}} if warned else {})


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
@pytest.mark.parametrize("odd", [{"area": 0}, {"bbox": [10, 10, 9, 0]}])
def test_the_first_odd_object_is_named(odd):
    gt = dataset([obj(BOX), obj(BOX), obj(BOX) | odd, obj(BOX), obj(BOX) | odd])
    result = evaluate_anyway(gt, [det(BOX, 0.9)])
    (finding,) = (*result.notes, *result.warnings)
    assert "annotation 3" in finding.message
