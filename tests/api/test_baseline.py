"""The assertion helper, and the frozen results that every later release has to open."""

import pytest

import cocobridge as cb
from tests.scenes import run
from tests.support import FIXTURES, read_json, write_json

STORED = FIXTURES / "stored"
BASELINE = STORED / "result-v1-bbox.json"
GT, RESULTS = (read_json(FIXTURES / "shapes" / name) for name in ("gt.json", "bbox.json"))


@pytest.mark.parametrize(("folder", "iou_type"), [("shapes", "bbox"), ("shapes", "segm"), ("poses", "keypoints")])
def test_the_fixtures_match_their_frozen_results(folder, iou_type):
    files, baseline = (
        (FIXTURES / folder / "gt.json", FIXTURES / folder / f"{iou_type}.json"),
        STORED / f"result-v1-{iou_type}.json",
    )
    saved = [-1 if value is None else value for value in read_json(baseline)["metrics"].values()]
    assert saved == pytest.approx(read_json(FIXTURES / folder / "expected.json")["stats"][iou_type], abs=1e-15)
    cb.assert_matches_baseline(cb.evaluate(*files, iou_type=iou_type), baseline)
    gt = cb.COCO(files[0])
    evaluator = cb.COCOeval(gt, gt.loadRes(files[1]), iou_type)
    run(evaluator)
    cb.assert_matches_baseline(evaluator.result, baseline)


def test_a_difference_is_shown_by_class():
    worse = cb.evaluate(GT, [record for record in RESULTS if record["category_id"] != 12])
    with pytest.raises(AssertionError) as failure:
        cb.assert_matches_baseline(worse, BASELINE)
    lines = str(failure.value).splitlines()
    assert [line.split(":")[0].strip() for line in lines[1:]] == ["overall", "micro", "macro", "class 'star'"]
    assert " -> 0, AP50 " in lines[-1]
    cb.assert_matches_baseline(worse, BASELINE, tolerance=1)


@pytest.mark.parametrize(
    "setting", [{"score_threshold": 0.4}, {"iou_threshold": 0.6}, {"max_dets": 50}, {"rules": "mmdet"}]
)
def test_other_settings_are_refused(setting):
    with pytest.raises(cb.InputError, match=f"other settings .*{next(iter(setting))}"):
        cb.assert_matches_baseline(cb.evaluate(GT, RESULTS, **setting), BASELINE)


@pytest.mark.parametrize("change", [{"bbox": [1, 2, 30, 40]}, {"area": 999}, {"iscrowd": 1}])
def test_other_ground_truth_is_refused(change):
    gt = {**GT, "annotations": [GT["annotations"][0] | change, *GT["annotations"][1:]]}
    with pytest.raises(cb.InputError, match="other ground truth"):
        cb.assert_matches_baseline(cb.evaluate(gt, RESULTS), BASELINE)


@pytest.mark.parametrize(("content", "cause"), [([], "not a saved result"), ({"schema_version": 99}, "newer")])
def test_other_files_are_refused(tmp_path, content, cause):
    with pytest.raises(cb.InputError, match=cause):
        cb.assert_matches_baseline(cb.evaluate(GT, RESULTS), write_json(tmp_path / "other.json", content))
