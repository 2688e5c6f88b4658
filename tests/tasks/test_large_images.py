"""One large image costs memory in proportion, and gives the same metrics as the plain method."""

import tracemalloc

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import cocobridge as cb
from cocobridge._tasks import point_matching, restore_images

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def most_memory(*inputs, **options):
    tracemalloc.start()
    try:
        cb.evaluate(*inputs, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("seed", range(40))
def test_the_near_pairs_alone_give_the_assignment_of_all_pairs(seed, monkeypatch):
    monkeypatch.setattr(point_matching, "MOST_DENSE_PAIRS", 0)
    random = np.random.default_rng(seed)
    xy, true_xy = (random.random((count, 2)) for count in random.integers(1, 60, 2))
    scores, limit = random.random(len(xy)).round(1 + seed % 3), random.choice([0.03, 0.08, 0.15, 0.4])
    apart = cdist(xy, true_xy)
    pairs = zip(*linear_sum_assignment(np.where(apart <= limit, apart, 1e6) - 10 * scores[:, None]), strict=True)
    found = zip(*point_matching.assign(xy, true_xy, limit, scores), strict=True)
    assert set(found) == {pair for pair in pairs if apart[pair] <= limit}


def test_a_crowd_is_matched_without_a_table_of_all_distances():
    xy = np.random.default_rng(0).random((6000, 2))
    truth, found = [{"points": xy}], [{"points": xy + 1e-4, "scores": np.ones(len(xy))}]
    assert most_memory(truth, found, task="points", distances=[0.01]) < 2 * len(xy) ** 2


@pytest.mark.parametrize("rules", ["basicsr", "scikit-image", "torchmetrics", "libreyolo"])
@pytest.mark.parametrize("height", [65, 70, 100])
def test_bands_of_rows_give_the_metrics_of_the_whole_image(rules, height, monkeypatch):
    random = np.random.default_rng(height)
    truth = random.integers(0, 256, (height, 40, 3), np.uint8)
    inputs = [truth], [truth + random.normal(0, 20, truth.shape)]
    whole = cb.evaluate(*inputs, task="restore", rules=rules, luma=height == 70).to_dict()
    monkeypatch.setattr(restore_images, "BAND_PIXELS", 0)
    banded = cb.evaluate(*inputs, task="restore", rules=rules, luma=height == 70).to_dict()
    assert banded["metrics"] == pytest.approx(whole["metrics"], rel=1e-12)
    assert banded["ground_truth_hash"] == whole["ground_truth_hash"]


def test_a_large_photo_is_never_held_as_floats(monkeypatch):
    monkeypatch.setattr(restore_images, "BAND_PIXELS", 0)
    truth = np.random.default_rng(0).integers(0, 255, (4000, 500, 3), np.uint8)
    assert most_memory([truth], [truth + 1], task="restore") < 4 * truth.size
