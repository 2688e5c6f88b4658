"""`diff` accounts for the masks and keypoints of a report, and gives a range for what was scored and not saved."""

import pytest

import cocobridge as cb
from tests.support import SHARED, dataset, det, needs_shared, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
PERFECT = 0.995
"""What Ultralytics gives a class without a fault."""


def reported(letter, ap):
    boxes = {"metrics/mAP50(B)": PERFECT, "metrics/mAP50-95(B)": PERFECT}
    return boxes | {f"metrics/mAP50-95({letter})": ap}


def pose(x):
    """One of two keypoints lies at the left edge, and is predicted at `x`."""
    box, points = [0, 10, 40, 40], [[0, 20, 2], [30, 40, 2]]
    gt = dataset([obj(box, keypoints=[*points[0], *points[1]], num_keypoints=2)])
    return gt, [det(box, 0.9, keypoints=[x, 20, 1, 30, 40, 1])]


def square(side=80):
    polygon = [[10, 10, 10 + side, 10, 10 + side, 10 + side, 10, 10 + side]]
    box = [10, 10, side, side]
    return dataset([obj(box, segmentation=polygon)]), [det(box, 0.9, segmentation=polygon)]


def test_a_skeleton_without_sigmas_gets_one_over_its_size():
    """With 1/2, 16 pixels give (exp(-256 / (2 * 0.53 * 1600)) + 1) / 2 = 0.93, which fails only the last threshold."""
    result = cb.evaluate(*pose(16), iou_type="keypoints", rules="ultralytics")
    assert result.metrics["AP"] == pytest.approx(0.9 * PERFECT)
    assert "default-sigmas" in [each.code for each in result.notes]
    alone = cb.diff(*pose(16), iou_type="keypoints", reported=reported("P", 0.8955))
    assert alone.passed
    with pytest.raises(cb.InputError, match="sigmas"):
        cb.evaluate(*pose(16), iou_type="keypoints")


def test_keypoints_that_do_not_fit_fail_a_report_whose_boxes_do(cli, tmp_path):
    files = [write_json(tmp_path / f"{n}.json", each) for n, each in enumerate((*pose(16), reported("P", 0.5)))]
    outcome = cli("diff", *files[:2], "--reported", files[2])
    words = " ".join(outcome.out.split())
    assert outcome.code == 5
    assert f"For boxes, the report ({files[2]}) is explained in full" in words
    assert f"For keypoints, the report ({files[2]}) is not explained" in words
    assert cli("diff", *files[:2], "--reported", files[2], "--iou-type", "bbox").code == 0


@pytest.mark.parametrize(("ap", "passed"), [(0.6, True), (0.1, True), (0.05, False)])
def test_a_clipped_keypoint_may_have_been_anywhere_outside(ap, passed):
    """Far outside, the similarity is 1/2, which passes only the first of ten thresholds."""
    result = cb.diff(*pose(0), reported=reported("P", ap))
    (cause,) = result.to_dict()["other_outputs"]["keypoints"]["metrics"]["AP"]["bounded_causes"]
    assert (cause["id"], cause["low"], cause["high"]) == ("keypoints-clipped", pytest.approx(-0.9 * PERFECT), 0)
    assert result.passed is passed
    assert not cb.diff(*pose(0), reported=reported("P", ap), tolerance=0.01).passed


@pytest.mark.parametrize(("ap", "passed"), [(0.9, True), (0.8, False)])
def test_redrawn_masks_have_a_range(ap, passed):
    """A band of 1.5 pixels around a square of 80 is 0.075 of it, so the IoU may fall below the last threshold."""
    result = cb.diff(*square(), reported=reported("M", ap))
    (cause,) = result.other_outputs["segm"].metrics["AP"]["bounded_causes"]
    assert (cause["id"], cause["low"]) == ("masks-redrawn", pytest.approx(-0.1 * PERFECT))
    assert result.passed is passed


def test_an_output_that_the_predictions_lack_is_named():
    gt, found = square()
    result = cb.diff(gt, [det(found[0]["bbox"], 0.9)], reported=reported("M", 0.9))
    assert ([each.code for each in result.warnings], result.other_outputs) == (["output-not-compared"], {})


def test_metrics_that_name_no_output_are_the_boxes():
    assert cb.diff(*square(), reported={"AP": 1.0}).other_outputs == {}


@needs_shared
@pytest.mark.parametrize(
    ("model", "predictions", "report", "causes"),
    [
        ("segment", "pytorch.json", "pytorch.log", ["masks-redrawn"]),
        ("pose", "predictions.json", "reported.json", ["keypoints-clipped"]),
        ("pose", "unclipped.json", "reported.json", []),
    ],
)
def test_real_models(model, predictions, report, causes):
    folder = SHARED / "models" / model
    result = cb.diff(folder / "data.yaml", folder / predictions, reported=folder / report)
    (other,) = result.other_outputs.values()
    assert (result.passed, [each["id"] for each in other.metrics["AP"]["bounded_causes"]]) == (True, causes)


@pytest.mark.parametrize(
    "report",
    [
        '{"dota/mAP": 0.5454545, "dota/AP50": 0.545}',
        "Epoch(val) [1][2/2]    dota/mAP: 0.5455  dota/AP50: 0.5450  time: 0.1",
    ],
)
def test_mmrotates_map_is_ap50_at_eleven_recalls(report, tmp_path):
    """One of two ships is found, and the other is difficult, which MMRotate counts. So 6 of 11 recalls are reached."""
    for name, text in {
        "labelTxt/a.txt": "10 0 20 10 10 20 0 10 ship 0\n60 50 70 60 60 70 50 60 ship 1\n",
        "results/Task1_ship.txt": "a 0.9 10 0 20 10 10 20 0 10\n",
        "report.log": report,
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    result = cb.diff(tmp_path / "labelTxt", tmp_path / "results", reported=tmp_path / "report.log")
    assert (result.against, result.passed) == ("mmrotate", True)
    assert result.metrics["AP50"]["framework"] == pytest.approx(6 / 11)
