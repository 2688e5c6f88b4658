"""Each slip is made on drawn pixels or plain numbers, and is named as what it is."""

import copy

import numpy as np
import pytest

from tests.checks.advice import evaluate_anyway
from tests.support import dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

SIZE = (200, 120)
BOXES = np.random.default_rng(0).integers([0, 0, 15, 15], [160, 80, 40, 40], (30, 4)).tolist()
TRUTH = dataset([obj(box, image=row // 3 + 1) for row, box in enumerate(BOXES)], images=10, size=SIZE)


def drawn(change):
    def slip(x, y, width, height):
        pixels = np.zeros(SIZE[::-1], dtype=bool)
        pixels[y : y + height, x : x + width] = True
        down, across = np.nonzero(change(pixels))
        return across.min(), down.min(), np.ptp(across) + 1, np.ptp(down) + 1

    return slip


def results(slip):
    return [det(map(float, slip(*box)), 1 - row / 31, image=row // 3 + 1) for row, box in enumerate(BOXES)]


SLIPS = {
    "rotated anticlockwise": drawn(np.rot90),
    "rotated clockwise": drawn(lambda pixels: np.rot90(pixels, -1)),
    "180 degrees": drawn(lambda pixels: np.rot90(pixels, 2)),
    "mirrored": drawn(np.fliplr),
    "from the bottom": drawn(np.flipud),
    "height swapped": lambda x, y, w, h: (x * 120 / 200, y * 200 / 120, w * 120 / 200, h * 200 / 120),
    "padded to a square": lambda x, y, w, h: (x, y * 120 / 200, w, h * 120 / 200),
    "x1 x2 y1 y2": lambda x, y, w, h: (x, x + w, y, y + h),
    "x1 y2 x2 y1": lambda x, y, w, h: (x, y + h, x + w, y),
    "x2 y1 x1 y2": lambda x, y, w, h: (x + w, y, x, y + h),
}


@pytest.mark.parametrize("words", SLIPS)
def test_a_slip_is_named(words):
    (warning,) = evaluate_anyway(TRUTH, results(SLIPS[words])).warnings
    assert warning.code == "misplaced-boxes"
    assert words in warning.message
    assert "they find 30 of the 30 objects" in warning.message


def test_repeats_and_padding_that_rank_last_are_quiet():
    found = results(lambda *box: box)
    repeats = [{**each, "score": each["score"] / 100} for each in results(lambda x, y, w, h: (x + 1, y, w, h))]
    padding = [det([0, 0, 0, 0], 0, image=image) for image in range(1, 11)]
    assert not evaluate_anyway(TRUTH, found + repeats + padding).warnings


def test_only_the_upright_photos_are_turned():
    truth = copy.deepcopy(TRUTH)
    for image in truth["images"][:7]:
        image["width"], image["height"] = SIZE[::-1]
    for each in truth["annotations"][:21]:
        each["bbox"] = list(map(float, SLIPS["rotated clockwise"](*each["bbox"])))
    (warning,) = evaluate_anyway(truth, results(lambda *box: box)).warnings
    assert "portrait photos" in warning.message
    assert "they find 30 of the 30 objects" in warning.message
