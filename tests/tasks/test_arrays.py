"""Unusual values in memory give the metrics of the usual ones, or an error that names the image."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from tests.tasks.files import photos, write

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

POINT, IDS = {"points": [[0.1, 0.1]]}, np.ones((2, 2), int)
TWO_IMAGES = pd.DataFrame({"image": ["a.jpg", "a.png"], "x": [0.1, 0.9], "y": 0.5})


@pytest.mark.parametrize(("dtype", "options"), [(">u2", {}), ("<i4", {"data_range": 65535})])
def test_sixteen_bits_in_another_type(dtype, options):
    truth = np.random.default_rng(0).integers(0, 65000, (16, 16))
    result = cb.evaluate([truth.astype(dtype)], [(truth + 100).astype(dtype)], task="restore", **options)
    assert result.metrics["PSNR"] == pytest.approx(20 * np.log10(65535 / 100))


def test_true_is_white():
    truth = np.random.default_rng(0).random((20, 20)) > 0.5
    wrong_on_the_diagonal = truth ^ np.eye(20, dtype=bool)
    result = cb.evaluate([truth], [wrong_on_the_diagonal], task="restore")
    assert result.metrics["PSNR"] == pytest.approx(10 * np.log10(20))


def test_points_whose_labels_and_scores_are_none():
    assert cb.evaluate([POINT], [POINT | {"labels": None, "scores": None}], task="points").metrics["f1"] == 1


@pytest.mark.parametrize(
    ("task", "truth", "predictions", "message"),
    [
        ("classify", [0], [SimpleNamespace(probs=None)], "image 0 has no class probabilities"),
        ("classify", [0], [[[1, 2], [3]]], "image 0: .* is neither a class nor"),
        ("points", [POINT | {"labels": [{}]}], [POINT], "image 0 is not a dict with"),
        ("points", [POINT | {"orig_size": [np.nan, 9]}], [POINT], "size is unknown"),
        ("points", TWO_IMAGES, TWO_IMAGES, "has the image 'a' twice"),
        ("panoptic", [{"segmentation": (IDS,)}], [(IDS, [])], "segments_info of the given truth, image 0"),
        ("panoptic", [(IDS, [{"id": 2**63, "category_id": 0}])], [(IDS, [])], "image 0 record 1 'id'"),
        ("panoptic", ".", ".", r"\.json: no such file"),
    ],
)
def test_faulty_values_are_named(task, truth, predictions, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cb.InputError, match=message):
        cb.evaluate(truth, predictions, task=task)


def test_a_number_in_a_data_yaml_has_to_be_finite(tmp_path):
    photos(tmp_path / "images", ["a"])
    data = write(tmp_path / "data.yaml", "val: images\nnames: [a, b]\nignore_index: nan\n")
    with pytest.raises(cb.InputError, match="ignore_index is 'nan'"):
        cb.evaluate(data, [IDS], task="semantic")
