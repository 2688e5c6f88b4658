"""The errors of counting: in a result, in gates and verdicts, and as the goal of `tune`."""

from collections import Counter

import numpy as np
import pytest

import cocobridge as cb
from tests import scenes, synthetic
from tests.support import FIXTURES, dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def by_loops(gt, found, threshold, category=None):
    """Without crowds, the error of an image is its detections less its objects, however they match."""
    errors = Counter({image["id"]: 0 for image in gt["images"]})
    errors.update(
        each["image_id"] for each in found if each["score"] >= threshold and category in (None, each["category_id"])
    )
    errors.subtract(each["image_id"] for each in gt["annotations"] if category in (None, each["category_id"]))
    values = np.array(list(errors.values()))
    return {"MAE": np.abs(values).mean(), "RMSE": np.sqrt(np.mean(values**2)), "bias": values.mean()}


def without_crowds(seed):
    gt = synthetic.ground_truth(seed, crowds=0)
    return gt, synthetic.detections(gt, seed)


@pytest.mark.parametrize("seed", range(3))
def test_the_errors_are_those_of_a_plain_loop(seed):
    gt, found = without_crowds(seed)
    result = cb.evaluate(gt, found, score_threshold=0.3)
    assert result.to_dict()["counting"] == result.counting == pytest.approx(by_loops(gt, found, 0.3))
    for row in result.to_dict()["per_class"]:
        assert {name: row[name] for name in result.counting} == pytest.approx(by_loops(gt, found, 0.3, row["id"]))
    assert result.counts["true"].tolist() == [
        sum(each["image_id"] == image["id"] for each in gt["annotations"]) for image in gt["images"]
    ]


def test_crowds_and_what_lies_on_them_are_not_counted():
    gt = dataset([obj((0, 0, 100, 100), iscrowd=1), obj((200, 0, 10, 10)), obj((0, 0, 10, 10), 2, 2)], images=4)
    found = [det((5, 5, 10, 10), 0.9), det((200, 0, 10, 10), 0.9), *(det((x, 200, 9, 9), 0.8) for x in (0, 20, 40))]
    expected = {"MAE": 1, "RMSE": (10 / 4) ** 0.5, "bias": 0.5}  # The images are off by 3, -1, 0 and 0.
    assert cb.evaluate(gt, found).counting == pytest.approx(expected)
    evaluator = cb.COCOeval(*scenes.reference_pair(gt, found), "bbox")
    scenes.run(evaluator)
    assert evaluator.result.counting == pytest.approx(expected)
    assert evaluator.result.counts["predicted"].tolist() == [4, 0, 0, 0]


GT = dataset([obj((20 * n, 0, 10, 10), 1, image) for image in range(1, 31) for n in range(4)], names=["egg"], images=30)


def biased(by):
    return [det((20 * n, 0, 10, 10), 0.9 - n / 99, 1, image) for image in range(1, 31) for n in range(4 + by)]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (-2, -1, "better"),
        (2, 1, "better"),
        (-2, 1, "better"),
        (0, -1, "worse"),
        (1, -2, "worse"),
        (-1, 1, "no clear difference"),
        (1, 1, "same"),
    ],
)
def test_a_bias_is_better_nearer_to_zero(old, new, verdict, tmp_path):
    comparison = cb.compare(GT, [biased(old), biased(new)], resamples=100, max_drop=0.5, gate=["bias"])
    for table in (comparison.differences, comparison.per_class):
        row = table.set_index("metric").loc["bias"]
        assert (row["delta"], row["low"], row["high"], row["verdict"]) == (*[new - old] * 3, verdict)
    baseline = write_json(tmp_path / "old.json", cb.evaluate(GT, biased(old)).to_dict())
    gated = cb.evaluate(GT, biased(new), baseline=baseline, max_drop=0.5, gate=["bias"])
    assert comparison.passed == gated.passed == (verdict != "worse")


def test_a_resample_weights_the_images():
    gt, found = without_crowds(4)
    errors = (lambda table: table["predicted"] - table["true"])(cb.evaluate(gt, found).counts).to_numpy()
    rng = np.random.default_rng(0)
    drawn = np.array([np.abs(errors[rng.integers(12, size=12)]).mean() for _ in range(100)])
    perfect = [each | {"score": 0.9} for each in gt["annotations"]]
    row = (
        cb.compare(gt, [perfect, found], resamples=100, allow=["copied-labels"])
        .differences.set_index("metric")
        .loc["MAE"]
    )
    assert (
        drawn.min() <= row["low"] <= np.quantile(drawn, 0.025) < np.quantile(drawn, 0.975) <= row["high"] <= drawn.max()
    )


@pytest.mark.parametrize(
    ("require", "passed"),
    [
        ("MAE<=2", True),
        ("egg:rmse<2", False),
        ("bias<=1", True),
        ("bias>=-1", False),
        ("|bias|<=1", False),
        ("*:|bias|<=2", True),
    ],
)
def test_requirements(require, passed):
    assert cb.evaluate(GT, biased(-2), require=require).passed == passed


def test_what_cannot_be_judged_is_refused():
    with pytest.raises(cb.OptionError, match="never fail"):
        cb.evaluate(GT, biased(0), require="|bias|>=0")
    files, baseline = (
        (FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json"),
        FIXTURES / "stored/result-v1-bbox.json",
    )
    assert cb.evaluate(*files, baseline=baseline, max_drop=0).passed
    with pytest.raises(cb.InputError, match="saved without MAE"):
        cb.evaluate(*files, baseline=baseline, max_drop=0, gate=["MAE"])


@pytest.mark.parametrize("seed", range(3))
def test_tune_finds_the_least_mae(seed):
    gt, found = without_crowds(seed)
    found = [each | {"score": round(each["score"], 2)} for each in found]

    def best(category=None):
        scores = sorted({each["score"] for each in found if category in (None, each["category_id"])}, reverse=True)
        return min(scores, key=lambda score: by_loops(gt, found, score, category)["MAE"])

    tuned = cb.tune(gt, found, objective="count", apply=(gt, found))
    assert tuned.score_threshold == best()
    assert tuned.counting["test"] == pytest.approx(by_loops(gt, found, best()))
    assert tuned.sweep["MAE"].tolist() == pytest.approx(
        [by_loops(gt, found, score)["MAE"] for score in tuned.sweep["score"]]
    )
    by_class = cb.tune(gt, found, objective="count", per_class=True).score_threshold
    assert by_class == {name: best(key) for key, name in synthetic.SHAPES.items() if name != "hexagon"} | {"*": best()}


def test_the_best_f1_may_count_far_too_many(cli, tmp_path):
    gt = dataset([obj((20 * n, 0, 10, 10)) for n in range(2)], names=["egg"])
    found = [det((0, 0, 10, 10), 0.9), det((0, 50, 10, 10), 0.8), det((20, 0, 10, 10), 0.7)]
    files = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "dt.json", found)
    assert [cli("tune", *files, "--for", goal, "--json").json["score_threshold"] for goal in ("f1", "count")] == [
        0.7,
        0.8,
    ]
    assert cli("tune", *files, "--for", "count", "--lrp").code == 2
