"""Sound input never stops, however poor the model and however small the set."""

import os

import numpy as np
import pytest
from pycocotools import mask as mask_api

import cocobridge as cb
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
CASES = int(os.environ.get("COCOBRIDGE_CASES", 60))
SIZES = [(160, 120), (120, 160), (128, 128)]
MODELS = ("trained", "one class", "large objects", "cautious", "anchors", "one box", "noise", "clipped")


def random_box(rng, size, share):
    sides = np.minimum(rng.lognormal(np.log(share * min(size)), 0.5, 2), np.array(size) - 1).clip(3)
    return np.r_[rng.random(2) * (size - sides), sides]


def true_objects(rng, scale):
    """Return each image's size and objects. In a third of the sets, the images are in the order of their one class."""
    images, classes = rng.choice([1, 2, 3, 5, 10, 30, 60]), int(rng.choice([1, 2, 3, 10]))
    per_image, by_class, one_size = rng.choice([0, 1, 5]), rng.random() < 1 / 3, rng.random() < 0.5
    shares, scenes = rng.choice([0.05, 0.15, 0.5], 2), []
    for image in range(images):
        size, share = np.array(SIZES[0 if one_size else rng.integers(3)]) * scale, rng.choice(shares)
        count = (1 + rng.poisson(per_image)) * (image == 0 or rng.random() < 0.9)
        labels = np.full(count, image * classes // images) if by_class else rng.integers(classes, size=count)
        scenes.append((size, [(random_box(rng, size, share), int(label)) for label in labels]))
    return scenes, classes


def model_of(rng, classes):
    """Return a function from an image's size and objects to detections: a box, a class, a score and what it is of."""
    kind = rng.choice(MODELS)
    recall, noise = rng.choice([0.1, 0.5, 0.95]), rng.choice([0.01, 0.1, 0.3])
    confusion, false_alarms = rng.choice([0, 0.2, 1]), rng.choice([0, 0.5, 3, 20])
    known, fixed, count = int(rng.integers(classes)), rng.random(4), rng.choice([1, 5, 60])

    def any_class():
        return known if kind in ("one class", "one box") else int(rng.integers(classes))

    def untrained(size):
        if kind == "anchors":
            return [np.r_[size * (x, y) / 4, size / 4] for x in range(4) for y in range(4)]
        if kind == "one box":
            return [np.r_[size * fixed[:2] / 2, size * (fixed[2:] + 0.1) / 2]] * count
        if kind == "noise":
            return [random_box(rng, size, 0.3) for _ in range(count)]
        corners = np.sort(rng.normal(0.3, 0.8, (count, 2, 2)).clip(0, 1), axis=1) * size
        return [np.r_[low, high - low] for low, high in corners]

    def predict(size, objects):
        if kind in ("anchors", "one box", "noise", "clipped"):
            return [
                (box, any_class(), 0.01 if kind == "one box" else rng.random() / 50, None) for box in untrained(size)
            ]
        found = []
        for number, (box, label) in enumerate(objects):
            is_findable = {"one class": label == known, "large objects": box[2:].min() > min(size) / 5}.get(kind, True)
            if is_findable and rng.random() < recall:
                near = np.maximum(box + rng.normal(0, noise, 4) * np.tile(box[2:], 2), [0, 0, 2, 2])
                found.append((near, any_class() if rng.random() < confusion else label, rng.beta(4, 2), number))
        for _ in range(rng.poisson(false_alarms) * (kind == "trained" or rng.random() < 0.05)):
            found.append((random_box(rng, size, 0.2), any_class(), rng.beta(2, 3), None))
        return found

    return predict


def with_shape(iou_type, box, size, pose):
    """Return the fields of a record that fills `box`. `pose` is 18 pairs of numbers from 0 to 1."""
    x, y, width, height = box.tolist()
    if iou_type == "obb":
        return {"bbox": [x + width / 2, y + height / 2, width + 1, height + 1, 180 * pose[0, 0] - 90]}
    if iou_type == "keypoints":
        return {"keypoints": np.c_[box[:2] + pose[1:] * box[2:], np.full(17, 2)].ravel().tolist()}
    if iou_type == "segm":
        outline = [x, y + height * pose[0, 0], x + width, y, x + width, y + height, x + width * pose[0, 1], y + height]
        rle = mask_api.frPyObjects([outline], int(size[1]), int(size[0]))[0]
        return {"segmentation": rle | {"counts": rle["counts"].decode()}}
    return {}


def sound_set(seed, iou_type):
    rng = np.random.default_rng(seed)
    scenes, classes = true_objects(rng, 1 if iou_type == "segm" else 4)
    predict, objects, results, wobble = model_of(rng, classes), [], [], rng.choice([0.01, 0.1, 1])
    for image, (size, truths) in enumerate(scenes, 1):
        poses = rng.random((len(truths), 18, 2))
        for (box, label), pose in zip(truths, poses, strict=True):
            record = obj(box.tolist(), label + 1, image, area=box[2] * box[3] * 0.7)
            objects.append(record | with_shape(iou_type, box, size, pose))
        for box, label, score, of in predict(size, truths):
            pose = rng.random((18, 2)) if of is None else (poses[of] + rng.normal(0, wobble, (18, 2))).clip(0, 1)
            results.append(det(box.tolist(), score, label + 1, image) | with_shape(iou_type, box, size, pose))
    gt = dataset(objects, [f"class {number}" for number in range(classes)], len(scenes))
    for entry, (size, _) in zip(gt["images"], scenes, strict=True):
        entry["width"], entry["height"] = size.tolist()
    return gt, results


@pytest.mark.parametrize(("iou_type", "share"), [("bbox", 1), ("segm", 3), ("keypoints", 3), ("obb", 3)])
def test_sound_input_never_stops(iou_type, share):
    stopped = {}
    for seed in range(CASES // share):
        try:
            cb.evaluate(*sound_set(seed, iou_type), iou_type=iou_type)
        except cb.InputError as error:
            stopped[seed] = str(error)
    assert stopped == {}
