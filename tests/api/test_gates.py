"""`--require`, and `--max-drop` against a baseline."""

import numpy as np
import pytest

import cocobridge as cb
from tests import synthetic
from tests.scenes import reference
from tests.support import FIXTURES, SHARED, dataset, det, needs_shared, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

PEOPLE = [(12 * i, 0, 10, 10) for i in range(40)]
CAR = (0, 100, 50, 50)
GT = dataset([*map(obj, PEOPLE), obj(CAR, 2, image=2)], names=("person", "car: red", "tram"), images=2)
GT["images"][1]["time"] = "night"
WITHOUT_CARS = [det(box, 0.9 - box[0] / 9999) for box in PEOPLE]
ALL = [*WITHOUT_CARS, det(CAR, 0.9, 2, image=2)]


@pytest.mark.parametrize(
    ("requirement", "passed"),
    [
        ("AP>=0.5", True),
        ("AP>0.5", False),
        ("recall >= 0.97", True),
        ("F1>=0.99", False),
        ("fn<=1", True),
        ("person:recall>=1", True),
        ("car: red:recall>=0.8", False),
        ("*:AP>=0.5", False),
        ("time=night:recall>=0.5", False),
        ("size=small:AP>=0.9", True),
        ("APl>=0", False),
        ("tram:AP>=0", False),
        ("car: red:precision>=0", False),
    ],
)
def test_a_requirement(requirement, passed):
    assert cb.evaluate(GT, WITHOUT_CARS, require=requirement).passed is passed


@pytest.mark.parametrize("requirement", ["mAP>=0.4", "cra:AP>=0.4", "AP=0.4", "AP", "AP>=40", "tim=night:AP>=0.1"])
def test_an_unknown_name_is_a_usage_error(cli, tmp_path, requirement):
    files = write_json(tmp_path / "gt.json", GT), write_json(tmp_path / "found.json", ALL)
    assert cli("evaluate", *files, "--require", requirement).code == 2


def test_losing_a_class_fails_though_the_overall_figure_hardly_moves(cli, tmp_path):
    gt, good, bad = (write_json(tmp_path / f"{n}.json", each) for n, each in enumerate((GT, ALL, WITHOUT_CARS)))
    for name, found in (("good", good), ("bad", bad)):
        (tmp_path / f"{name}.txt").write_text(cli("evaluate", gt, found, "--json").out)
    gate = ("--max-drop", 0.05, "--gate", "f1")
    failed = cli("evaluate", gt, bad, "--baseline", tmp_path / "good.txt", *gate)
    assert (failed.code, failed.err.count("failed:")) == (5, 1)
    assert "f1 of car: red is 0," in failed.err
    assert cli("evaluate", gt, good, "--baseline", tmp_path / "bad.txt", "--max-drop", 0).code == 0
    assert [
        cli("compare", gt, good, bad, "--resamples", 0, *gate, *more).code for more in (["--no-per-class"], [])
    ] == [0, 5]


def test_a_baseline_has_to_be_comparable(tmp_path):
    saved = tmp_path / "baseline.json"
    saved.write_text(cb.evaluate(GT, ALL).to_json())
    with pytest.raises(cb.InputError, match="other settings"):
        cb.evaluate(GT, ALL, baseline=saved, max_drop=0.1, where="size=small")
    with pytest.raises(cb.OptionError, match="must be given together"):
        cb.evaluate(GT, ALL, baseline=saved)


def test_a_baseline_of_the_first_version_serves():
    shapes, saved = FIXTURES / "shapes", FIXTURES / "stored/result-v1-bbox.json"
    assert cb.evaluate(shapes / "gt.json", shapes / "bbox.json", baseline=saved, max_drop=0).passed
    assert not cb.evaluate(shapes / "gt.json", [], baseline=saved, max_drop=0.1).passed


def with_masks():
    gt, good = synthetic.dataset(3, masks=True)
    empty = [
        each
        | {
            "segmentation": {
                "size": each["segmentation"]["size"],
                "counts": [int(np.prod(each["segmentation"]["size"]))],
            }
        }
        for each in good
    ]
    return gt, good, empty, [{key: value for key, value in each.items() if key != "segmentation"} for each in good]


@pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
def test_max_drop_judges_the_masks_beside_the_boxes(tmp_path):
    gt, good, *broken = with_masks()
    saved = cb.evaluate(gt, good)
    assert saved.other_outputs["segm"].metrics["AP"] == reference(gt, good, "segm").stats[0] > 0.1
    baseline = write_json(tmp_path / "baseline.json", saved.to_dict())
    for run, holds in ((good, True), *((each, False) for each in broken)):
        assert cb.compare(gt, {"old": good, "new": run}, max_drop=0.01, resamples=0).passed == holds
        assert cb.evaluate(gt, run, baseline=baseline, max_drop=0.01).passed == holds
        assert cb.compare(gt, {"old": good, "new": run}, max_drop=0.01, resamples=0, iou_type="bbox").passed
        assert cb.evaluate(gt, run, baseline=baseline, max_drop=0.01, iou_type="bbox").passed
    with pytest.raises(AssertionError, match="masks, overall"):
        cb.assert_matches_baseline(cb.evaluate(gt, broken[0]), baseline)


def test_a_baseline_of_boxes_alone_says_that_the_masks_are_not_judged(tmp_path):
    gt, good, *_ = with_masks()
    baseline = write_json(tmp_path / "baseline.json", cb.evaluate(gt, good, iou_type="bbox").to_dict())
    with pytest.warns(cb.InputWarning, match="output-not-judged"):
        assert cb.evaluate(gt, good, baseline=baseline, max_drop=0).passed


@needs_shared
def test_a_real_export_with_empty_masks_fails(cli):
    folder = SHARED / "models/segment"
    for name, code in (("onnx.json", 0), ("int8_empty_masks.json", 5)):
        assert (
            cli(
                "compare",
                folder / "data.yaml",
                folder / "pytorch.json",
                folder / name,
                "--max-drop",
                0.02,
                "--resamples",
                0,
            ).code
            == code
        )


@pytest.mark.parametrize("has_hash", [True, False])
def test_a_baseline_is_refused_once_its_condition_picks_other_objects(tmp_path, has_hash):
    boxes = [(10 + 70 * n, 10, 50, 50) for n in range(3)]
    found = [det(box, 0.9 - n / 10) for n, box in enumerate(boxes)]

    def result(occluded, **options):
        gt = dataset([obj(box, occluded=each) for box, each in zip(boxes, occluded, strict=True)])
        return cb.evaluate(gt, found, where="occluded=1", **options)

    saved = {key: value for key, value in result((1, 1, 0)).to_dict().items() if has_hash or key != "where_hash"}
    gate = {"baseline": write_json(tmp_path / "baseline.json", saved), "max_drop": 0}
    assert result((1, 1, 0), **gate).passed
    with pytest.raises(cb.InputError, match="selected other objects"):
        result((0, 1, 1) if has_hash else (1, 0, 0), **gate)


def test_an_output_that_cannot_be_scored_is_reported_and_stops_only_a_gate_that_needs_it(tmp_path):
    gt, good, *_ = with_masks()
    cropped = [each | {"segmentation": {"size": [3, 3], "counts": [0, 9]}} for each in good]
    saved = cb.evaluate(gt, cropped)
    assert ([each.code for each in saved.warnings], saved.other_outputs) == (["output-unscored"], {})
    assert cb.evaluate(gt, cropped, baseline=write_json(tmp_path / "a.json", saved.to_dict()), max_drop=0).passed
    with pytest.raises(cb.InputError, match="checks the masks too"):
        cb.evaluate(gt, cropped, baseline=write_json(tmp_path / "b.json", cb.evaluate(gt, good).to_dict()), max_drop=0)


def test_any_metric_of_the_rules_can_be_gated():
    small_lost = [det(CAR, 0.9, 2, image=2), *WITHOUT_CARS[:20]]
    for gate, passed in (("APs", False), ("APm", True), ("fp", True), ("fn", False)):
        assert cb.compare(GT, [ALL, small_lost], max_drop=0.1, gate=gate, resamples=0).passed is passed
    runs = {"all": ALL, "half": small_lost}
    for order, passed in ((["all", "half"], False), (["half", "all"], True)):
        compared = cb.compare(
            GT, {name: runs[name] for name in order}, rules="crowdhuman", max_drop=0.1, gate="MR", resamples=100
        )
        row = compared.differences.set_index("metric").loc["MR"]
        assert (compared.passed, row["delta"] < 0, row["verdict"]) == (passed, passed, "not tested")
