"""The engine skips pairs that cannot match. These lie as far apart as a match can, and pycocotools finds them all."""

import itertools

import numpy as np
import pytest

import cocobridge as cb
from tests.scenes import reference
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def assert_all_found(gt, results, iou_type, threshold):
    theirs = reference(gt, results, iou_type, iouThrs=np.array([threshold]))
    assert theirs.eval["recall"][0, 0, 0, -1] == 1
    counts = cb.evaluate(gt, results, iou_type=iou_type, iou_threshold=threshold).fixed.micro
    assert (counts.tp, counts.fp, counts.fn) == (len(results), 0, 0)


@pytest.mark.parametrize("stretch", [1, 1.25, 2, 4, 16])
@pytest.mark.parametrize("origin", [0, -3000, 2**20])
def test_a_box_stretched_to_one_side_matches_at_exactly_its_iou(stretch, origin):
    objects, results = [], []
    for index, (axis, backwards) in enumerate(itertools.product((0, 1), (False, True))):
        box = np.array([origin + 2000 * index, origin + 500, 64, 32], float)
        objects.append(obj(box.tolist()))
        box[axis] -= backwards * (stretch - 1) * box[2 + axis]
        box[2 + axis] *= stretch
        results.append(det(box.tolist(), 0.9 - index / 10))
    assert_all_found(dataset(objects), results, "bbox", 1 / stretch)


@pytest.mark.parametrize("threshold", [0.05, 0.5, 0.9])
@pytest.mark.parametrize("area", [0.5, 5000])
def test_a_hip_matches_from_as_far_as_its_sigma_allows(threshold, area):
    """Only the left hip is labelled, whose sigma of 0.107 is the largest. Every predicted joint is on one spot."""
    reach = 2 * 0.107 * np.sqrt(-2 * np.log(threshold) * area) * (1 - 1e-6)
    joints = [0] * 33 + [300, 200, 2] + [0] * 15
    objects, results = [], []
    for image, (dx, dy) in enumerate([(1, 0), (-1, 0), (0, 1), (0, -1)], 1):
        objects.append(obj((290, 190, 20, 20), image=image, keypoints=joints, num_keypoints=1, area=area))
        found = [300 + dx * reach, 200 + dy * reach, 1] * 17
        results.append(det((290, 190, 20, 20), 1 - image / 10, image=image, keypoints=found))
    assert_all_found(dataset(objects, ["person"], 4), results, "keypoints", threshold)


@pytest.mark.parametrize(("beyond", "false"), [(0, 0), (9, 0), (40, 1)])
@pytest.mark.parametrize(("dx", "dy"), [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_a_person_without_keypoints_excuses_a_pose_near_three_times_its_box(dx, dy, beyond, false):
    gt = dataset([obj((250, 200, 100, 60), keypoints=[0] * 51, num_keypoints=0)], ["person"])
    results = [det((0, 0, 9, 9), 0.9, keypoints=[300 + dx * (150 + beyond), 230 + dy * (90 + beyond), 1] * 17)]
    assert (not reference(gt, results, "keypoints").evalImgs[0]["dtIgnore"][0, 0]) == false
    assert cb.evaluate(gt, results, iou_type="keypoints").fixed.micro.fp == false
