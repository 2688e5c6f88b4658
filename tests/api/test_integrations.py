"""`cocobridge.integrations` without the frameworks. `tests/live` has the tests with them."""

import importlib
import math
import subprocess
import sys

import pytest

import cocobridge as cb
from cocobridge.integrations._common import Scorer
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
        scorer.update(lambda _: {"predictions": [found], "image_ids": [gt["images"][0]["id"]]})
        metrics.append(scorer.finish(scale=100)["bbox"])

    with pytest.warns(cb.InputWarning, match="not-scored.*must be finite"):
        validate(math.nan)
    validate(0.45)
    failed, sound = metrics
    assert list(failed) == list(sound)
    assert all(map(math.isnan, failed.values()))
    assert [sound[name] for name in ("AP", "recall", "tp", "fn")] == pytest.approx([5100 / 101, 50, 1, 1])
