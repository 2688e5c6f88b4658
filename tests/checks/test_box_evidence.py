"""How much evidence another reading of the boxes needs: scenes just on either side of a warning."""

import numpy as np
import pytest

import cocobridge as cb
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def advice(gt, results, **options):
    return {warning.code: warning.fix for warning in cb.evaluate(gt, results, **options).warnings}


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
