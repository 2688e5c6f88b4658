"""What each geometry gives to be drawn."""

import numpy as np
from pycocotools import mask as mask_api

from cocobridge._core.options import InputOptions
from cocobridge._tasks.detection.evaluation import Scoring
from cocobridge._tasks.detection.loading import load
from tests.support import dataset, det, obj


def outlines(gt, found, iou_type):
    run = load(gt, found, InputOptions(iou_type=iou_type), Scoring(iou_type))
    return run.geometry.outline(run.gt, 0), run.geometry.outline(run.predictions, 0)


def test_a_mask_is_traced_along_the_edges_of_its_pixels_with_its_hole():
    ring = np.zeros((480, 640), np.uint8, order="F")
    ring[20:60, 0:30], ring[30:40, 10:15] = 1, 0
    rle = mask_api.encode(ring)
    gt = dataset([obj((0, 20, 30, 40), segmentation=[[0, 20, 30, 20, 30, 60, 0, 60]])], size=(640, 480))
    found = det((0, 20, 30, 40), 0.9) | {"segmentation": rle | {"counts": rle["counts"].decode()}}
    extents = [[[*line.min(axis=0), *line.max(axis=0)] for line in each] for each in outlines(gt, [found], "segm")]
    assert extents == [[[0, 20, 30, 60]], [[0, 20, 30, 60], [10, 30, 15, 40]]]


def test_a_skeleton_joins_only_labelled_keypoints():
    points = np.zeros((17, 3))
    points[[5, 7, 16]] = [[10, 10, 2], [20, 30, 1], [40, 90, 2]]  # The left shoulder and elbow, and an ankle.
    pose = {"keypoints": points.ravel().tolist()}
    truth, found = outlines(dataset([obj((0, 0, 50, 99), **pose)]), [det((0, 0, 50, 99), 0.9) | pose], "keypoints")
    assert [line.tolist() for line in truth] == [[[20, 30], [10, 10]], [[10, 10]], [[20, 30]], [[40, 90]]]
    assert sum(len(line) == 1 for line in found) == 17
