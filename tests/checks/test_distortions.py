"""Faults that differ between images or objects are noticed, and the same input without the fault is not."""

import numpy as np
import pandas as pd
import pytest
from pycocotools import mask as mask_api

import cocobridge as cb

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning", "error::RuntimeWarning")
SEEDS = range(3)
SIZES = np.array([(160, 120), (160, 90), (120, 160)])
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


def scene(seed):
    """Return the truth and the detections of a middling model on 24 images of several shapes."""
    random = np.random.default_rng(seed)
    images, objects, found = [], [], []
    for image in range(24):
        size = SIZES[image % 3]
        images.append({"id": image, "file_name": f"{image}.jpg", "width": int(size[0]), "height": int(size[1])})
        for number in range(6):
            sides = random.uniform(0.15, 0.35, 2) * size
            box = np.hstack([random.uniform(3, size - sides - 3), sides])
            common = {"image_id": image, "category_id": 1}
            if number < 5:
                objects.append({**common, "id": len(objects) + 1, "bbox": box.tolist(), "area": sides.prod()})
            if random.random() < 0.8:
                near = box + random.normal(0, 0.05, 4) * np.tile(sides, 2)
                found.append({**common, "bbox": near.tolist(), "score": random.uniform(0.01, 1)})
    return {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "cat"}]}, found


def with_mask(record, *, padding_before=None, inverted=False):
    size, box = SIZES[record["image_id"] % 3], np.array(record["bbox"])
    if padding_before is not None:
        box[:2] += padding_before * (size.max() - size)
        box *= np.tile(size / size.max(), 2)
    x, y, width, height = box.clip(0).round().astype(int)
    pixels = np.full(size[::-1], inverted, np.uint8, order="F")
    pixels[y : y + height, x : x + width] = not inverted
    rle = mask_api.encode(pixels)
    return {**record, "segmentation": {"size": rle["size"], "counts": rle["counts"].decode()}}


def codes(*sides, **options):
    return {each.code for each in cb.evaluate(*sides, **options).warnings}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("before", "words"), [(0.5, "padded on both sides to a square"), (0, "padded to a square")])
def test_masks_that_still_hold_their_padding_stop(seed, before, words):
    truth, found = scene(seed)
    truth["annotations"] = [*map(with_mask, truth["annotations"])]
    assert not codes(truth, [*map(with_mask, found)], iou_type="segm")
    with pytest.raises(cb.InputError, match=words):
        cb.evaluate(truth, [with_mask(each, padding_before=before) for each in found], iou_type="segm")


@pytest.mark.parametrize("side", [0, 1])
def test_a_few_inverted_masks_stop(side):
    truth, found = scene(0)
    truth["annotations"], found = (
        [with_mask(each, inverted=number == side and row in (7, 50)) for row, each in enumerate(records)]
        for number, records in enumerate((truth["annotations"], found))
    )
    with pytest.raises(cb.InputError, match=r"2 of the \d+ masks cover the whole image except"):
        cb.evaluate(truth, found, iou_type="segm")


def test_a_background_mask_with_its_own_box_is_sound():
    truth, found = scene(0)
    truth["annotations"] = [with_mask(each, inverted=not row) for row, each in enumerate(truth["annotations"])]
    truth["annotations"][0]["bbox"] = [0, 0, 160, 120]
    assert not codes(truth, [*map(with_mask, found)], iou_type="segm")


def rotated(records, scales=(1, 1, 1)):
    """Turn each box by an angle that depends on its image, and scale it about its centre."""
    images = []
    for image in range(24):
        own = [each for each in records if each["image_id"] == image]
        boxes = np.array([each["bbox"] for each in own]).reshape(-1, 1, 4)
        turn = np.array([[np.cos(image), np.sin(image)], [-np.sin(image), np.cos(image)]])
        corners = (SQUARE * boxes[..., 2:] * scales[image % 3]) @ turn + boxes[..., :2] + boxes[..., 2:] / 2
        scores = {"scores": [each["score"] for each in own]} if "score" in records[0] else {}
        images.append({"boxes": corners, "labels": np.zeros(len(own), int), **scores})
    return images


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("scales", [(1, 1, 1), (1.3, 1.3, 1.3), (0.75, 1, 1.4)])
def test_rotated_boxes_whose_sides_were_not_scaled_back_get_a_warning(seed, scales):
    truth, found = scene(seed)
    evaluator = cb.Evaluator(iou_type="obb")
    evaluator.update(rotated(found, scales), rotated(truth["annotations"]))
    assert ("other-box-sizes" in {each.code for each in evaluator.compute().warnings}) == (scales != (1, 1, 1))


def points(seed, scale_of):
    random = np.random.default_rng(seed)
    truth, found = [], []
    for image in range(24):
        size = np.array([(3000, 2000), (3024, 4032), (1920, 1080), (2560, 1440), (5184, 3456)][image % 5])
        true = random.uniform(0.01, 0.99, (30, 2))
        near = np.vstack([true[:24] + random.normal(0, 0.004, (24, 2)), random.random((5, 2))])
        truth += [(image, *each, "head", *size) for each in true * size]
        found += [(image, *each, "head", random.random()) for each in near * size * scale_of(size)]
    columns = ["image", "x", "y", "class"]
    return pd.DataFrame(truth, columns=[*columns, "width", "height"]), pd.DataFrame(found, columns=[*columns, "score"])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("scale_of", "words"),
    [
        (lambda size: min(1, 2048 / size.max()), "longer side was limited to about 20"),
        (lambda size: 800 / size.min(), "shorter side was resized to about [78]"),
        (lambda size: 1024 / size, r"resized to about 10\d\dx10\d\d"),
    ],
)
def test_points_in_pixels_of_the_resized_input_stop(seed, scale_of, words):
    assert not codes(*points(seed, lambda size: 1), task="points")
    with pytest.raises(cb.InputError, match=words):
        cb.evaluate(*points(seed, scale_of), task="points")
