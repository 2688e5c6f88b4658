"""A gate fails when it should, and one that cannot fail is refused."""

import math

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from tests.tasks.files import codes, noted
from tests.tasks.scenes import scene

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

GREY = np.full((12, 12), 100, np.uint8)
BLACK = GREY * 0


def psnr(error):
    return 20 * math.log10(255 / error)


def test_an_exact_image_is_left_out_of_the_mean_psnr():
    truth, found = [BLACK, GREY, GREY], [BLACK, GREY + 10, GREY + 20]
    result = cb.evaluate(truth, found, task="restore", require="PSNR>=30")
    assert (result.metrics["PSNR"], codes(result)) == (pytest.approx((psnr(10) + psnr(20)) / 2), ["infinite-psnr"])
    assert (result.passed, cb.evaluate(truth, found, task="restore", require="PSNR>=25").passed) == (False, True)


@pytest.mark.parametrize(("found", "options"), [([BLACK, GREY], {}), ([BLACK, GREY + 50], {"rules": "basicsr"})])
def test_an_infinite_psnr_passes_no_gate(found, options):
    truth, good, options = [BLACK, GREY], [BLACK + 1, GREY + 1], options | {"task": "restore"}
    result = cb.evaluate(truth, found, require="PSNR>=30", **options)
    assert (result.metrics["PSNR"], result.passed) == (math.inf, False)
    baseline = cb.evaluate(truth, good, **options).to_dict()
    assert not cb.evaluate(truth, found, baseline=baseline, max_drop=1, **options).passed
    assert not cb.compare(truth, {"a": good, "b": found}, max_drop=1, resamples=100, **options).passed


def test_an_image_that_only_the_baseline_restores_exactly_hides_no_loss():
    truth, old, new = [BLACK, GREY], [BLACK, GREY + 10], [BLACK + 1, GREY + 20]
    baseline = cb.evaluate(truth, old, task="restore")
    result = cb.evaluate(truth, new, task="restore", baseline=baseline.to_dict(), max_drop=1)
    assert result.metrics["PSNR"] > baseline.metrics["PSNR"]
    assert [each["value"] for each in result.gates if not each["passed"]] == [pytest.approx(psnr(20))]
    (finding,) = cb.compare(truth, {"old": old, "new": new}, task="restore", max_drop=1, resamples=0).findings
    assert "fell by 6.021" in finding["message"]


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("semantic", {"max_drop": 5}),
        ("classify", {"max_drop": 1}),
        ("depth", {"max_drop": 2, "gate": "rmse,delta1"}),
        ("restore", {"max_drop": 2, "gate": ["SSIM"]}),
        ("restore", {"max_drop": math.inf}),
        ("points", {"max_drop": 0.5, "gate": ["MLE"]}),
        ("semantic", {"require": "mIoU>=0"}),
        ("semantic", {"require": "*:IoU<=1"}),
        ("panoptic", {"require": "*:tp>=0"}),
        ("depth", {"require": "abs_rel>=0"}),
        ("points", {"require": "MLE<=5"}),
    ],
)
def test_a_gate_that_can_never_fail_is_refused(task, options):
    truth, found = scene(task, images=2)
    baseline = {"baseline": "unread.json"} if "max_drop" in options else {}
    with pytest.raises(cb.OptionError, match="can never fail"):
        cb.evaluate(truth, found, task=task, **options, **baseline)
    if baseline:
        with pytest.raises(cb.OptionError, match="can never fail"):
            cb.compare(truth, [found, found], task=task, **options)


def test_a_limit_in_another_unit_is_taken():
    assert cb.compare([GREY], [[GREY + 10], [GREY + 15]], task="restore", max_drop=5, resamples=0).passed
    truth, found = scene("points")
    assert cb.compare(truth, [found, found], task="points", max_drop=5, gate="MAE", resamples=0).passed


def test_a_class_at_0_or_undefined_in_the_baseline_cannot_fall():
    truth, old, new = [0, 0, 1], [0, 0, 2], [0, 0, 3]
    assert cb.compare(truth, [old, new], task="classify", max_drop=0, resamples=0).passed
    baseline = cb.evaluate(truth, old, task="classify").to_dict()
    assert cb.evaluate(truth, new, task="classify", baseline=baseline, max_drop=0).passed


def test_points_without_a_hit_have_no_distance_to_pass_on():
    inputs = [[(0.2, 0.2)]], [{"points": [(0.8, 0.8)], "scores": [1]}]
    result = cb.evaluate(*inputs, task="points", require="MLE<=0.005")
    assert (result.metrics["MLE"], result.passed) == (None, False)
    assert cb.evaluate(*inputs, task="points", rules="libreyolo").metrics["MLE"] == 0


@pytest.mark.parametrize(("rows", "recall", "notes"), [(195, 39 / 40, []), (100, 1, ["common-images"])])
def test_an_image_without_points_is_covered_unless_the_table_lacks_too_many(rows, recall, notes):
    xy = np.random.default_rng(0).random((200, 2))
    truth = pd.DataFrame(xy, columns=["x", "y"]).assign(image=np.repeat(range(40), 5), score=1)
    compared = cb.compare(truth, {"all": truth, "some": truth[:rows]}, task="points", images="predicted", resamples=0)
    assert (list(compared.runs["recall"]), noted(compared)) == ([1, recall], notes)
