"""Calibration errors and optimal LRP: worked examples, and the published code's figures on public data."""

import gzip
import json

import numpy as np
import pytest

import cocobridge as cb
from tests.support import FIXTURES, SHARED, dataset, det, needs_shared, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

GT = dataset([obj((0, 0, 10, 10)), obj((100, 0, 10, 10)), obj((200, 0, 10, 10)), obj((0, 100, 10, 10), 2)], "abc")
FOUND = [
    det((0, 0, 10, 9), 0.95),
    det((300, 300, 10, 10), 0.93),
    det((100, 0, 10, 6), 0.7),
    det((400, 300, 10, 10), 0.65),
    det((400, 300, 10, 10), 0.5, 3),
]


def test_calibration_errors_of_a_worked_example():
    """Class c has no objects, and so is left out. A score of 0.7 is in the bin that ends there."""
    metrics = cb.calibrate(GT, FOUND).metrics
    assert metrics["D-ECE"] == pytest.approx((abs(1 - 0.95 - 0.93) + abs(1 - 0.7 - 0.65)) / 4)
    assert metrics["LaECE"] == pytest.approx((abs(0.9 - 0.95 - 0.93) + abs(0.6 - 0.7) + 0.65) / 4)
    assert cb.calibrate(GT, FOUND, min_score=0.7).metrics["D-ECE"] == pytest.approx((0.88 + 0.3) / 3)


def test_optimal_lrp_of_a_worked_example():
    """After each detection of class a, the error is 2.2 / 3, 3.2 / 4, 3 / 4 and 4 / 5. Class b has no hit."""
    tuning = cb.tune(GT, FOUND, lrp=True)
    assert tuning.score_threshold["a"] == 0.95
    parts = {"oLRP": (2.2 / 3 + 1) / 2, "oLRP_Localisation": 0.1, "oLRP_false_positive": 0}
    parts |= {
        "oLRP_false_negative": (2 / 3 + 1) / 2,
        "oLRP_small": parts["oLRP"],
        "oLRP_medium": None,
        "oLRP_large": None,
    }
    assert tuning.metrics == pytest.approx(parts)
    assert cb.evaluate(GT, FOUND, score_threshold=tuning.score_threshold).fixed == tuning.validation


@needs_shared
@pytest.mark.parametrize("folder", ["coco_extra", "coco_extra_synthetic"])
def test_the_published_code_gives_the_same(folder):
    folder = SHARED / "benchmarks" / folder
    cases = [each for each in read_json(folder / "expected.json") if each["protocol"] in ("olrp", "calibration")]
    assert len(cases) >= 3
    for case in cases:
        files = [json.loads(gzip.decompress((folder / case[key]).read_bytes())) for key in ("gt", "predictions")]
        if case["protocol"] == "calibration":
            result = cb.calibrate(*files, min_score=case["min_score"])
        else:
            result = cb.tune(*files, lrp=True, iou_type=case["iou_type"])
            rows = {str(row["id"]): row for row in result.to_dict()["per_class"]}
            for key, expected in case["per_class"].items():
                assert {"oLRP": rows[key]["oLRP"], "threshold": rows[key]["oLRP_threshold"]} == pytest.approx(expected)
        assert result.metrics == pytest.approx(case["metrics"], abs=1e-6)


def overconfident(seed, count=3000):
    """Each detection is right with the probability of its score cubed."""
    rng = np.random.default_rng(seed)
    scores = rng.random(count)
    right = rng.random(count) < scores**3
    gt = dataset([obj((0, 0, 50, 50), image=i + 1) for i in range(count)], images=count)
    for image in gt["images"]:
        image["file_name"] = f"{seed}_{image['id']}.jpg"
    return gt, [det((0 if right[i] else 200, 0, 50, 50), scores[i], image=i + 1) for i in range(count)]


def test_a_map_fitted_on_validation_holds_on_test_and_keeps_ap(tmp_path):
    validation, test = overconfident(0), overconfident(1)
    found = cb.calibrate(*validation, apply=test, output=tmp_path / "out.json", save_map=tmp_path / "map.json")
    assert found.test["metrics"]["D-ECE"] == pytest.approx(0.25, abs=0.02)
    assert found.test["calibrated"]["D-ECE"] < 0.03
    assert found.apply([0.2, 0.5, 0.8]) == pytest.approx([0.008, 0.125, 0.512], abs=0.07)
    assert cb.evaluate(test[0], tmp_path / "out.json").metrics == cb.evaluate(*test).metrics
    assert cb.calibrate(test[0], tmp_path / "out.json").metrics == pytest.approx(found.test["calibrated"])
    assert cb.calibrate(*test, map=tmp_path / "map.json").calibrated == found.test["calibrated"]


def test_a_map_of_the_first_version_opens():
    saved = read_json(FIXTURES / "stored/calibration-v1.json")
    found = cb.calibrate(GT, FOUND, map=FIXTURES / "stored/calibration-v1.json")
    assert found.to_dict()["map"] == saved
    assert found.apply(saved["scores"]).tolist() == saved["calibrated"]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"calibration_version": 2}, "newer"), ({"calibrated": [1, 0]}, "rise"), ({"scores": None}, "no map")],
)
def test_a_faulty_map_is_refused(change, message):
    with pytest.raises(cb.InputError, match=message):
        cb.calibrate(GT, FOUND, map={"scores": [0, 1], "calibrated": [0, 1]} | change)


def test_the_command(cli, tmp_path):
    gt, found = write_json(tmp_path / "gt.json", GT), write_json(tmp_path / "found.json", FOUND)
    outcome = cli("calibrate", gt, found, "--plot", tmp_path / "plot.png")
    assert (outcome.code, "D-ECE" in outcome.out, "few-detections" in outcome.err) == (0, True, True)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert cli("calibrate", gt, found, "-o", found).code == 2
    assert read_json(found) == FOUND
    assert "percent-scores" in cli("calibrate", gt, write_json(found, [det((0, 0, 9, 9), 90)])).err
    assert "oLRP" in cli("tune", gt, found, "--lrp").out
