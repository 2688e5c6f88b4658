"""How much evidence another reading of the boxes needs: scenes just on either side of a warning."""

import numpy as np
import pytest

from tests.checks.advice import advice
from tests.support import dataset, det, obj, write_json


def weak_model_in_corners(images, *, same_place):
    """Each image has five objects, of which one is found, loosely, and written as corners."""
    rng = np.random.default_rng(0)
    objects, results = [], []
    for image in range(1, images + 1):
        x, y = (300, 200) if same_place else (150 + 60 * (image % 7), 150 + 60 * (image % 5))
        objects += [obj((x, y, 40, 40), image=image), *(obj((20 * i, 0, 9, 9), image=image) for i in range(4))]
        results.append(det((x, y, x + rng.uniform(24, 30), y + 40), rng.uniform(0.5, 1), image=image))
    return dataset(objects, images=images), results


@pytest.mark.parametrize(
    ("images", "same_place", "warned"), [(12, False, True), (11, False, False), (40, False, True), (40, True, False)]
)
def test_loose_fits_count_only_if_luck_would_not_give_them(images, same_place, warned):
    """Where every image has its object in the same place, any image's box fits it."""
    found = advice(*weak_model_in_corners(images, same_place=same_place))
    assert found == ({"box-format": {"box_format": "xyxy"}} if warned else {})


def on_a_grid(*, corners, given=0, share=1.0):
    """The first objects are found as corners and the next as given, by boxes that cover `share` of them."""
    objects, results = [], []
    for index in range(corners + given):
        x, y = 150 + 60 * (index % 7), 150 + 60 * (index % 5)
        width, height = 40 * share, 40
        box = (x, y, x + width, y + height) if index < corners else (x, y, width, height)
        results.append(det(box, 0.9 - index / 100))
        objects.append(obj((x, y, 40, 40)))
    return objects, results


@pytest.mark.parametrize(
    ("found", "unfound", "share", "warned"),
    [
        *((1, 0, 0.91, True), (1, 0, 0.89, False)),
        *((3, 2, 1, True), (2, 1, 1, False), (3, 4, 1, False)),
        *((8, 0, 0.7, True), (7, 0, 0.7, False)),
        *((8, 16, 0.7, True), (8, 20, 0.7, False)),
    ],
)
def test_a_few_tight_fits_or_eight_loose_ones_must_raise_ap(found, unfound, share, warned):
    objects, results = on_a_grid(corners=found, share=share)
    objects += [obj((20 * index, 0, 9, 9)) for index in range(unfound)]
    assert advice(dataset(objects), results) == ({"box-format": {"box_format": "xyxy"}} if warned else {})


def outside_as_xywh(outside, inside):
    """Corners. Read as x, y, width and height, the first kind reach past the image's right edge."""
    return [(400 + i, 10, 500 + i, 60) for i in range(outside)] + [(10 + i, 100, 60 + i, 150) for i in range(inside)]


@pytest.mark.parametrize(
    ("boxes", "warned"),
    [
        (outside_as_xywh(4, 0), True),
        (outside_as_xywh(3, 1), False),
        (outside_as_xywh(5, 45), True),
        (outside_as_xywh(5, 46), False),
        ([(10 + i, 300, 60, 400) for i in range(4)], True),
        ([(300, 10 + i, 373, 60) for i in range(4)], True),
        ([(300, 10 + i, 371, 60) for i in range(4)], False),
        ([*outside_as_xywh(4, 0), (10, 10, 641, 60)], True),
        ([*outside_as_xywh(4, 0), (10, 10, 642, 60)], False),
        ([*outside_as_xywh(4, 0), (10, 10, 10, 60)], True),
        ([*outside_as_xywh(4, 0), (10, 10, 9, 60)], False),
        ([*outside_as_xywh(4, 0), (10, 70, 60, 60)], False),
    ],
)
def test_corners_on_both_sides_show_by_reaching_outside_the_image(boxes, warned):
    """Over 5% outside, for four boxes and a tenth of all; and every box has to make sense as corners."""
    found = advice(dataset(map(obj, boxes)), [det(box, 0.9 - index / 100) for index, box in enumerate(boxes)])
    found = {code: fix for code, fix in found.items() if code not in ("objects-outside", "repeated-objects")}
    assert found == ({"ground-truth-boxes": {"gt_box_format": "xyxy", "box_format": "xyxy"}} if warned else {})


@pytest.mark.parametrize(
    ("count", "largest", "size", "warned"),
    [(3, 2, 640, True), (2, 2, 640, False), (3, 2.1, 640, False), (3, 1, 5, True), (3, 1, 4, False)],
)
def test_fractions_on_both_sides_show_by_their_size(count, largest, size, warned):
    boxes = [(0.1, 0.1 + index / 4, largest, 0.2) for index in range(count)]
    results = [det(box, 0.9 - index / 100) for index, box in enumerate(boxes)]
    found = advice(dataset(map(obj, boxes), size=(size, size)), results)
    assert found == ({"ground-truth-boxes": {"gt_relative": True, "relative": True}} if warned else {})


def test_pixels_read_as_fractions():
    objects, results = on_a_grid(corners=0, given=5)
    assert advice(dataset(objects), results, relative=True) == {"relative-boxes": {"relative": False}}


@pytest.mark.parametrize(
    ("size", "scale", "padding", "fix"),
    [
        ((640, 480), (0.5, 0.8), (0, 0), {"input_size": "320x384"}),
        ((640, 480), (300 / 640, 300 / 480), (0, 0), {"input_size": "300x300"}),
        ((1280, 720), (0.5, 0.5), (0, 140), {"input_size": "640x640", "letterbox": "centre"}),
        ((720, 1280), (0.5, 0.5), (140, 0), {"input_size": "640x640", "letterbox": "centre"}),
        ((1280, 720), (0.5, 0.5), (0, 12), {"input_size": "640x384", "letterbox": "centre"}),
    ],
)
def test_the_networks_frame_is_estimated_from_noisy_boxes(size, scale, padding, fix):
    rng = np.random.default_rng(1)
    objects, results = [], []
    for index in range(60):
        box = np.r_[rng.uniform(0.05, (0.5, 0.85)) * size, rng.uniform(200, 300), rng.uniform(30, 60)]
        seen = (box + rng.normal(0, 1, 4)) * np.tile(scale, 2) + [*padding, 0, 0]
        objects.append(obj(box.tolist(), image=index % 15 + 1))
        results.append(det(seen.tolist(), rng.uniform(0.5, 1), image=index % 15 + 1))
    assert advice(dataset(objects, images=15, size=size), results) == {"resized-frame": fix}


def test_centres_in_the_ground_truth_alone_even_with_a_thin_box():
    objects, results = on_a_grid(corners=0, given=6)
    centred = [
        obj((x + w / 2, y + h / 2, w, h)) for x, y, w, h in [*(each["bbox"] for each in objects), (9, 9, 0.5, 9)]
    ]
    assert advice(dataset(centred), results) == {"ground-truth-boxes": {"gt_box_format": "cxcywh"}}


@pytest.mark.parametrize(
    ("scale", "flags", "advised"),
    [((640, 480), [], " --relative"), ((1, 1), ["--relative"], " --no-relative")],
)
def test_the_command_line_is_advised_in_flags(cli, tmp_path, scale, flags, advised):
    objects, results = on_a_grid(corners=0, given=5)
    results = [each | {"bbox": (each["bbox"] / np.tile(scale, 2)).tolist()} for each in results]
    files = write_json(tmp_path / "gt.json", dataset(objects)), write_json(tmp_path / "dt.json", results)
    assert f"{advised}." in cli("evaluate", *files, *flags).err


def test_a_frame_is_found_although_the_images_of_its_own_size_fit():
    """A quarter of the images are 640 by 640 themselves, so their boxes have not moved."""
    rng = np.random.default_rng(2)
    gt, results = dataset([], images=16, size=(640, 640)), []
    for image in gt["images"][4:]:
        image.update(width=int(rng.integers(900, 2000)), height=int(rng.integers(900, 2000)))
    objects = []
    for image in gt["images"] * 4:
        box = np.r_[rng.uniform(30, 500, 2), rng.uniform(30, 90, 2)]
        objects.append(obj((box / 640 * np.tile([image["width"], image["height"]], 2)).tolist(), image=image["id"]))
        results.append(det(box.tolist(), rng.uniform(0.5, 1), image=image["id"]))
    gt["annotations"] = dataset(objects)["annotations"]
    assert advice(gt, results) == {"resized-frame": {"input_size": "640x640"}}


def test_slight_padding_is_not_taken_for_a_stretch_where_objects_keep_to_one_part():
    rng = np.random.default_rng(1)
    objects, results = [], []
    for index in range(60):
        box = np.r_[rng.uniform(0.05, 0.4, 2) * [1280, 720], rng.uniform(200, 400), rng.uniform(40, 90)]
        seen = (box + rng.normal(0, 1, 4)) / 2 + [0, 12, 0, 0]
        objects.append(obj(box.tolist(), image=index % 15 + 1))
        results.append(det(seen.tolist(), rng.uniform(0.5, 1), image=index % 15 + 1))
    fix = {"input_size": "640x384", "letterbox": "centre"}
    assert advice(dataset(objects, images=15, size=(1280, 720)), results) == {"resized-frame": fix}
