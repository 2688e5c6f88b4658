"""Whole families of faults are noticed in detection, with any geometry and a middling model.

COCOBRIDGE_CASES sets the number of sets, and `-s` prints the shares.
"""

import os
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from pycocotools import mask as mask_api

import cocobridge as cb
from tests.support import dataset

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning", "error::RuntimeWarning")
CASES = int(os.environ.get("COCOBRIDGE_CASES", 50)) // 25
SIZE = np.array([320, 240])
SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


@dataclass(frozen=True)
class Thing:
    image: int
    label: int
    points: np.ndarray
    """Four corners, and then 17 keypoints."""
    score: float = 1


def outline(random, iou_type):
    sides = random.uniform(18, 45) * np.array([1, random.uniform(1.4, 2.2)])[:: random.choice([1, -1])]
    points = np.vstack([SQUARE, random.uniform(-0.5, 0.5, (17, 2))]) * sides
    turn = random.uniform(0, np.pi) * (iou_type == "obb")
    return points @ np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])


def scene(random, iou_type):
    """Half of the sets are a video, whose objects move a few pixels a frame and keep a wrong class for a while."""
    images, classes, is_video = int(random.choice([16, 30, 60])), int(random.choice([3, 5, 8])), random.random() < 0.5
    recall, noise, confusion = random.uniform(0.6, 0.9), random.uniform(0.03, 0.08), random.uniform(0.05, 0.25)
    truth, found, tracks = [], [], []
    for image in range(images):
        if not is_video or image % 8 == 0:
            tracks = []
            for label in random.integers(classes, size=random.integers(3, 8)).tolist():
                taken_for = int(random.integers(classes)) if random.random() < confusion else label
                start = outline(random, iou_type) + random.uniform(0.2, 0.8, 2) * SIZE
                tracks.append((label, taken_for, start, random.normal(0, 3, 2)))
        for label, taken_for, start, speed in tracks:
            points = start + speed * (image % 8) * is_video
            truth.append(Thing(image, label, points))
            if random.random() < recall:
                centre, side = points[:4].mean(axis=0), np.ptp(points, axis=0).min()
                near = centre + (points - centre) * random.normal(1, noise) + random.normal(0, noise * side, 2)
                found.append(Thing(image, taken_for, near, random.beta(4, 2)))
        for label in random.integers(classes, size=1 + random.poisson(1)).tolist():
            found.append(Thing(image, label, outline(random, iou_type) + random.random(2) * SIZE, random.beta(2, 4)))
    return truth, found, images, classes


def record(thing, iou_type):
    corners = thing.points[:4]
    box = [*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()]
    fields = {"image_id": thing.image + 1, "category_id": thing.label + 1, "bbox": box, "score": thing.score}
    if iou_type == "keypoints":
        return fields | {"keypoints": np.c_[thing.points[4:], np.full(17, 2)].ravel().tolist()}
    if iou_type == "segm":
        rle = mask_api.frPyObjects([corners.ravel().tolist()], *SIZE[::-1].tolist())[0]
        return fields | {"segmentation": rle | {"counts": rle["counts"].decode()}}
    return fields | ({"segmentation": [corners.ravel().tolist()]} if iou_type == "obb" else {})


def outcome(seed, iou_type, fault=None):
    """Return "stop", "warning" or "nothing", and the codes."""
    random = np.random.default_rng(seed)
    truth, found, images, classes = scene(random, iou_type)
    if fault:
        truth, found = FAULTS[fault](random, truth, found, images, classes)
    objects = [{key: value for key, value in record(each, iou_type).items() if key != "score"} for each in truth]
    gt = dataset(objects, [f"kind {label}" for label in range(classes)], images, SIZE.tolist())
    try:
        result = cb.evaluate(gt, [record(each, iou_type) for each in found], iou_type=iou_type, workers=1)
    except cb.InputError as error:
        return "stop", {error.code}
    codes = {each.code for each in result.warnings} - {"objects-outside"}
    return "warning" if codes else "nothing", codes


def relabelled(things, order, images):
    return [replace(each, label=int(order[each.label])) if each.image in images else each for each in things]


def cycle(random, classes, length):
    order, chosen = np.arange(classes), random.permutation(classes)[:length]
    order[chosen] = np.roll(chosen, 1)
    return order


def moving(draw):
    """`draw` makes a function of the points from a generator."""

    def fault(random, truth, found, *_):
        move = draw(random)
        return truth, [replace(each, points=move(each.points)) for each in found]

    return fault


def by(operation, amount):
    return lambda points: operation(points, amount)


def quarter_turn(points):
    centre = points[:4].mean(axis=0)
    return centre + (points - centre)[:, ::-1] * (1, -1)


def on_other_images(order):
    return lambda random, truth, found, images, _: (
        truth,
        [replace(each, image=int(new[each.image])) for new in [order(random, images)] for each in found],
    )


FAULTS = {
    "all classes permuted": lambda r, truth, found, n, k: (truth, relabelled(found, cycle(r, k, k), range(n))),
    "two classes exchanged": lambda r, truth, found, n, k: (truth, relabelled(found, cycle(r, k, 2), range(n))),
    "classes permuted in part": lambda r, truth, found, n, k: (
        relabelled(truth, cycle(r, k, k), range(n // 2, n) if r.random() < 0.5 else range(n // 4, n * 2 // 3)),
        found,
    ),
    "neighbouring image": on_other_images(lambda r, images: np.roll(range(images), r.choice([1, -1, 2]))),
    "shuffled images": on_other_images(lambda r, images: r.permutation(images)),
    "scaled": moving(lambda r: by(np.multiply, r.choice([0.5, 0.8, 0.93, 1.07, 1.2]))),
    "shifted by 2 pixels": moving(lambda r: by(np.add, r.choice([-2, 2], 2))),
    "shifted far": moving(lambda r: by(np.add, r.choice([-1, 1], 2) * r.uniform(6, 30, 2))),
    "mirrored": moving(lambda _: lambda points: points * (-1, 1) + (SIZE[0], 0)),
    "each shape turned by a quarter": moving(lambda _: quarter_turn),
    "objects twice": lambda r, truth, found, *_: (truth + truth[: int(len(truth) * r.uniform(0.2, 1))], found),
}
IOU_TYPES = ("bbox", "segm", "keypoints", "obb")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_noticed(fault):
    found = {each: [outcome(seed, each, fault)[0] for seed in range(CASES)] for each in IOU_TYPES}
    print(fault, {each: dict(Counter(kinds)) for each, kinds in found.items()})
    assert sum(kinds.count("nothing") for kinds in found.values()) <= 0.25 * CASES * len(IOU_TYPES)


@pytest.mark.parametrize("iou_type", IOU_TYPES)
def test_the_same_sets_without_a_fault_are_quiet(iou_type):
    found = {seed: outcome(seed, iou_type) for seed in range(3 * CASES)}
    # The objects of a video can move out of its frame, which does contradict the size of the masks.
    assert {seed: codes for seed, (_, codes) in found.items() if codes - {"wrong-sizes"}} == {}


def rings(holes):
    """Return squares with a square hole: as two polygons, or as run lengths, which leave the hole out."""
    records = []
    for image, x, y in ((image, 20 + 70 * place, 20 * image) for image in range(1, 5) for place in range(4)):
        polygons = [(SQUARE * side + (x + 25, y + 25)).ravel().tolist() for side in (50, 30)]
        pixels = np.zeros(SIZE[::-1], np.uint8, order="F")
        pixels[y : y + 50, x : x + 50] = 1
        pixels[y + 10 : y + 40, x + 10 : x + 40] = 0
        shape = polygons if holes == "polygons" else mask_api.encode(pixels)
        records.append({"image_id": image, "category_id": 1, "bbox": [x, y, 50, 50], "segmentation": shape})
    return records


@pytest.mark.parametrize(
    ("true", "predicted", "area", "expected"),
    [
        ("polygons", "run lengths", 2500, "polygon-holes"),
        ("run lengths", "polygons", 1600, "polygon-holes"),
        ("polygons", "polygons", 1600, "polygon-holes"),
        ("polygons", "polygons", 2500, ["polygon-holes"]),
        ("run lengths", "run lengths", 1600, []),
        ("run lengths", "run lengths", 2500, []),
        ("run lengths", "run lengths", 400, ["areas-differ"]),
    ],
)
def test_masks_against_their_holes_and_areas(true, predicted, area, expected):
    gt = dataset([each | {"area": area} for each in rings(true)], images=4, size=SIZE.tolist())
    found = [each | {"score": 1 - row / 100} for row, each in enumerate(rings(predicted))]
    try:
        codes = [each.code for each in cb.evaluate(gt, found, iou_type="segm").warnings]
    except cb.InputError as error:
        codes = error.code
    assert codes == expected


@pytest.mark.parametrize("field", ["visible_corners", "segmentation"])
def test_another_box_of_each_object_stops_only_if_the_predictions_fit_it(field):
    truth, found, images, classes = scene(np.random.default_rng(1), "bbox")
    objects = [record(each, "obb") for each in truth]
    for each in objects:
        (x, y, width, height), polygon = each["bbox"], each.pop("segmentation")
        each |= {"bbox": [x, y, width, 1.5 * height]}
        each[field] = polygon if field == "segmentation" else [x, y, x + width, y + height]
        del each["score"]
    gt, found = dataset(objects, "abcdefgh"[:classes], images), [record(each, "bbox") for each in found]
    with pytest.raises(cb.InputError, match=rf"\[other-boxes\].*{field}"):
        cb.evaluate(gt, found)
    assert not cb.evaluate(gt, [each | {"bbox": np.multiply(each["bbox"], (1, 1, 1, 1.5))} for each in found]).warnings


def test_angles_that_only_help_a_little_are_not_proposed():
    """Negating them suits the shapes that are nearly upright, a quarter turn the diagonal ones, and neither all."""
    truth, found = [], []
    for row in range(120):
        box, angle = [40 + 110 * (row % 5), 60 + 10 * (row // 5), 80, 16], [15, 30, 60][row % 3]
        truth.append({"image_id": row // 5 + 1, "category_id": 1, "bbox": [*box, angle]})
        found.append(truth[-1] | {"bbox": [*box, [-15, 80, 5][row % 3]], "score": 1 - row / 200})
    result = cb.evaluate(dataset(truth, images=24), found, iou_type="obb")
    assert [(each.code, each.fix) for each in result.warnings] == [("only-boxes-match", {})]


def test_frames_that_count_from_1_against_0_are_not_to_be_removed():
    gt = dataset([{"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}], images=3)
    for image in gt["images"]:
        image["file_name"] = f"frame_{image['id'] - 1:03}.jpg"
    found = pd.DataFrame({"image": ["frame_003.jpg"], "class": "cat", "score": 1, "x": 0, "y": 0, "w": 9, "h": 9})
    with pytest.raises(cb.InputError, match="may count from 1"):
        cb.evaluate(gt, found)
