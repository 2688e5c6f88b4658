"""When images without detections, repeats and the cap are warned of: scenes just on either side of a warning."""

import pytest

import cocobridge as cb
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

BOX = (10, 10, 100, 100)


def advice(gt, results, **options):
    return {warning.code: warning.fix for warning in cb.evaluate(gt, results, **options).warnings}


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
