"""`cocobridge.integrations` without the frameworks. `tests/live` has the tests with them."""

import importlib
import math
import subprocess
import sys

import numpy as np
import pytest

import cocobridge as cb
from cocobridge.integrations._common import Scorer
from tests.official_sets import city_image, rectangle, write_city_truth
from tests.support import dataset, obj

FRAMEWORKS = ("torch", "torchmetrics", "detectron2", "mmengine", "ultralytics")


def test_the_package_imports_no_framework():
    code = f"import sys; sys.modules.update(dict.fromkeys({FRAMEWORKS})); import cocobridge.integrations"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", FRAMEWORKS[1:])
def test_a_missing_framework_says_what_to_install(name, monkeypatch):
    for framework in FRAMEWORKS:
        monkeypatch.setitem(sys.modules, framework, None)
    with pytest.raises(ModuleNotFoundError, match=rf"integrations\.{name} needs the package .* install .*{name}"):
        importlib.import_module(f"cocobridge.integrations.{name}")


def test_a_validation_that_fails_is_nan_and_the_next_is_scored():
    gt = dataset([obj((0, 0, 10, 10)), obj((20, 0, 10, 10))])
    scorer, metrics = Scorer(gt, None, {"score_threshold": 0.4}), []

    def validate(score):
        found = {"boxes": [[0, 0, 10, 10]], "scores": [score], "labels": [gt["categories"][0]["id"]]}
        scorer.update(lambda _: {"predictions": [found], "image_ids": np.array(gt["images"][0]["id"])})
        metrics.append(scorer.finish(scale=100)["bbox"])

    with pytest.warns(cb.InputWarning, match="not-scored.*must be finite"):
        validate(math.nan)
    validate(0.45)
    failed, sound = metrics
    assert list(failed) == list(sound)
    assert all(map(math.isnan, failed.values()))
    assert [sound[name] for name in ("AP", "recall", "tp", "fn")] == pytest.approx([5100 / 101, 50, 1, 1])


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
def test_boxes_are_scored_as_boxes_where_the_benchmark_scores_masks(tmp_path):
    """The box is the car's, and the mask has an IoU of 0.625 with it, which passes three of the ten thresholds."""
    scorer = Scorer(write_city_truth(tmp_path, 0, np.where(rectangle(8, 8, 32, 20), 26000, 7)), None, {})
    found = {"boxes": [[8, 8, 40, 28]], "masks": [rectangle(8, 8, 20, 20)], "scores": [0.9], "labels": ["car"]}
    scorer.update(lambda _: {"predictions": [found], "image_ids": [f"{city_image(0)}_leftImg8bit"]}, ["segm"])
    assert {name: each["AP"] for name, each in scorer.finish().items()} == pytest.approx({"bbox": 1, "segm": 0.3})


@pytest.mark.filterwarnings("error:.*option-unused")
def test_sigmas_reach_only_the_keypoints():
    """The keypoint is 2 pixels off, so its OKS is exp(-4 / (2 * 100 * (2 * 0.1) ** 2)), or 0.61."""
    gt = dataset([obj((0, 0, 10, 10), keypoints=[5, 5, 2], num_keypoints=1)])
    scorer = Scorer(gt, None, {"sigmas": [0.1]})
    found = {"boxes": [[0, 0, 10, 10]], "keypoints": [[[7, 5, 1]]], "scores": [0.9], "labels": ["cat"]}
    scorer.update(lambda _: {"predictions": [found], "image_ids": [gt["images"][0]["id"]]}, ["keypoints"])
    assert {name: each["AP"] for name, each in scorer.finish().items()} == pytest.approx({"bbox": 1, "keypoints": 0.3})
