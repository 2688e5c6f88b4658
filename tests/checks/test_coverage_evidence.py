"""When images without detections, repeats and the cap are warned of: scenes just on either side of a warning."""

import pytest

from tests.checks.advice import advice
from tests.support import dataset, det, obj

BOX = (10, 10, 100, 100)


def looks_partial(images, missing, per_image):
    """Every image has one object. All but the `missing` have it found, as the best of `per_image` detections."""
    numbers = range(1, images + 1)
    results = [
        det((200 + rank, 200, 9, 9) if rank else BOX, 0.9 - rank / 100 - image / 1e5, image=image)
        for image in numbers
        if image not in missing
        for rank in range(per_image)
    ]
    found = advice(dataset([obj(BOX, image=image) for image in numbers], images=images), results)
    assert found in ({}, {"partial-predictions": {"images": "predicted"}})
    return bool(found)


@pytest.mark.parametrize(
    ("images", "missing", "per_image", "warned"),
    [
        (100, {20, 71}, 50, True),
        (100, {20, 71}, 49, False),
        (101, {20, 71}, 50, False),
        (12, {3, 8}, 50, True),
        (11, {3, 8}, 50, False),
        (12, {3}, 50, False),
    ],
)
def test_a_model_that_always_fills_its_quota_leaves_no_image_empty(images, missing, per_image, warned):
    assert looks_partial(images, missing, per_image) == warned


@pytest.mark.parametrize(
    ("images", "missing", "per_image", "warned"),
    [
        (20, {2, 7, 11, 18}, 30, True),
        (20, {2, 7, 11}, 30, False),
        (21, {2, 7, 11, 18}, 30, False),
        # With 7 detections each, chance leaves 20 / e^3 = 1 image empty. The limit is 3 + 1 + three deviations of 1.
        (20, {2, 5, 7, 11, 13, 16, 18}, 7, True),
        (20, {2, 5, 7, 11, 13, 18}, 7, False),
        (20, {2, 5, 7, 11, 13, 16, 18}, 1, False),
    ],
)
def test_more_empty_images_than_the_models_habits_explain(images, missing, per_image, warned):
    assert looks_partial(images, missing, per_image) == warned


@pytest.mark.parametrize(
    ("images", "missing", "warned"),
    [
        (32, range(1, 33, 2), True),
        (30, range(1, 31, 2), False),
        (48, {*range(1, 49, 3), *range(2, 49, 3)}, True),
        (48, range(1, 49, 3), False),
        # The chance of n in a row among 40 is about 40 / C(40, n): e^-9.7 for 5 and e^-11.5 for 6.
        *((40, range(first, first + 6), True) for first in (1, 12, 35)),
        *((40, range(first, first + 5), False) for first in (1, 12, 36)),
    ],
)
def test_a_pattern_of_empty_images_gives_even_a_cautious_model_away(images, missing, warned):
    assert looks_partial(images, missing, 1) == warned


@pytest.mark.parametrize(
    ("repeated", "warned"), [((0, 1, 2), True), ((0, 1), False), ((0,), False), ((1, 2, 2), False)]
)
def test_an_image_is_repeated_only_if_all_its_detections_are(repeated, warned):
    boxes = [(150 * index, 10, 100, 100) for index in range(3)]
    results = [det(box, 0.9 - index / 10) for index, box in enumerate(boxes)]
    found = advice(dataset(map(obj, boxes)), results + [results[index] for index in repeated])
    assert found == ({"repeated-detections": "note"} if warned else {})


def test_a_single_detection_can_be_repeated():
    assert list(advice(dataset([obj(BOX)]), [det(BOX, 0.9)] * 2)) == ["repeated-detections"]


@pytest.mark.parametrize(
    ("right", "cap", "warned"), [(3, 3, True), (2, 3, False), (4, 4, True), (4, 5, False), (1, 1, True)]
)
def test_the_cap_is_warned_of_if_it_cuts_a_correct_detection(right, cap, warned):
    results = [det(BOX if rank == right else (200 + rank, 200, 9, 9), 0.9 - rank / 10) for rank in range(5)]
    found = advice(dataset([obj(BOX)]), results, max_dets=cap)
    assert found == ({"cap-cuts-detections": {"max_dets": 5}} if warned else {})


def test_a_model_that_finds_little_may_leave_images_of_one_object_empty():
    """It gives 9 detections on images of 40 objects, so nothing on an image of one is no surprise."""
    sparse = {2, 5, 7, 11, 13, 16, 18}
    crowded = [image for image in range(1, 21) if image not in sparse]
    boxes = [(15 * index, 10, 12, 12) for index in range(40)]
    objects = [obj(box, image=image) for image in range(1, 21) for box in boxes[: 1 if image in sparse else 40]]
    results = [det(box, 0.9 - rank / 100, image=image) for image in crowded for rank, box in enumerate(boxes[:9])]
    assert advice(dataset(objects, images=20), results) == {}
