"""Seeded rotated boxes, and pycocotools with shapely's overlap as their reference."""

import contextlib
import copy
import io

import numpy as np
import shapely
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapely import affinity

from tests.support import dataset, det, obj

NAMES = ("plane", "ship", "storage-tank")
SIZE = (640, 384)


def polygon(box):
    """Take Detectron2's five numbers. With y pointing down, shapely's positive angles turn clockwise."""
    x, y, width, height, degrees = box
    return affinity.rotate(shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2), -degrees)


def corners(box):
    return np.array(polygon(box).exterior.coords[:4])


def radians(box):
    """Spell Detectron2's five numbers as Ultralytics and MMRotate do."""
    return [*box[:4], -np.radians(box[4])]


def scene(seed=0, images=5, objects=10, noise=1.0):
    """Return ground truth and detections of five numbers, inside their images. No two scores are equal."""
    rng = np.random.default_rng(seed)
    truth, found = [], []

    def anywhere():
        return [
            rng.uniform(90, SIZE[0] - 90),
            rng.uniform(90, SIZE[1] - 90),
            *rng.uniform([30, 8, -180], [150, 70, 180]),
        ]

    for image in range(1, images + 1):
        box, label = anywhere(), 1
        for _ in range(objects):
            if rng.random() < 0.25:  # A close neighbour gives a second choice. Its other size rules out equal IoUs.
                box = np.add(box, [*rng.normal(0, 2, 2), 1.3, 0.4, rng.normal(0, 4)]).tolist()
            else:
                box, label = anywhere(), int(rng.integers(1, len(NAMES) + 1))
            truth.append(obj(map(float, box), label, image))
            for _ in range(rng.choice(3, p=[0.15, 0.6, 0.25])):
                moved = np.add(box, rng.normal(0, noise, 5) * [2, 2, box[2] / 15, box[3] / 15, 4])
                found.append(det(moved.tolist(), rng.uniform(0.2, 1), label, image))
        found += [det(map(float, anywhere()), rng.uniform(0, 0.7), label, image) for label in (1, 2, 3)]
    return dataset(truth, NAMES, images, SIZE), found


class _ByShapely(COCOeval):
    def computeIoU(self, image, category):
        found = sorted(self._dts[image, category], key=lambda each: -each["score"])[: self.params.maxDets[-1]]
        truth = self._gts[image, category]
        table = np.zeros((len(found), len(truth)))
        for row, column in np.ndindex(table.shape):
            one, other = polygon(found[row]["bbox"]), polygon(truth[column]["bbox"])
            table[row, column] = (one & other).area / (one if truth[column]["iscrowd"] else one | other).area
        return table


def reference(gt, found):
    """Return COCO's twelve figures, with None for -1."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = copy.deepcopy(gt) | {"info": {}}
        truth.createIndex()
        results = truth.loadRes([each | {"segmentation": []} for each in found])
        evaluator = _ByShapely(truth, results, "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return [None if value == -1 else value for value in evaluator.stats.tolist()]
