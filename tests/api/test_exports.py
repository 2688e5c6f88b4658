"""Results for loggers, for Markdown and for LaTeX."""

import re

import pytest

import cocobridge as cb
from tests import synthetic
from tests.support import dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

NAMES = ("a|b_c", "[50%] <x> & $y", "a&b_c", "..")
GT = dataset([obj((0, 0, 9, 9), category) for category in range(1, 5)], names=NAMES)
FOUND = [det((0, 0, 9, 9), 0.9)]


def test_flat_holds_plain_numbers_under_names_that_loggers_take():
    flat = cb.evaluate(GT, FOUND, by="size", resamples=0).flat(per_class=True)
    assert {type(value) for value in flat.values()} == {int, float}
    assert all(re.fullmatch(r"[\w ./-]+", name) and ".." not in name for name in flat)
    assert (flat["AP"], flat["tp"], flat["size/small/recall"], "APl" in flat) == (pytest.approx(0.25), 1, 0.25, False)
    assert sorted(value for name, value in flat.items() if re.fullmatch("class/.*/recall_*", name)) == [0, 0, 0, 1]


def test_names_stay_text_in_typeset_tables():
    result = cb.evaluate(GT, FOUND)
    assert "| 1 | a\\|b\\_c | 1.000 |" in result.to_markdown()
    assert r"2 & {[}50\%{]} \textless{}x\textgreater{} \& \$y & 0.000 &" in result.to_latex()


@pytest.mark.parametrize(("flag", "start"), [("--markdown", "| "), ("--latex", r"\begin{tabular}")])
def test_the_commands_typeset_their_tables(cli, tmp_path, flag, start):
    gt, found = write_json(tmp_path / "gt.json", GT), write_json(tmp_path / "my_run.json", FOUND)
    cb.convert(gt, found, output=tmp_path / "runs/my_run.json")
    for words in (
        ("evaluate", gt, found),
        ("compare", gt, found, found, "--resamples", 0),
        ("runs", tmp_path / "runs"),
    ):
        out = cli(*words, flag).out
        assert out.startswith(start)
        assert words[0] == "evaluate" or r"my\_run" in out


def test_runs_are_named_after_their_files_unless_a_framework_named_those(tmp_path):
    def names(*paths, **options):
        for path in paths:
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        return list(
            cb.compare(GT, [write_json(tmp_path / path, FOUND) for path in paths], resamples=0, **options).results
        )

    assert names("tmp/yolo.json", "work/detr.json") == ["yolo.json", "detr.json"]
    assert names("tmp/yolo.json", "work/detr.json", run_options={"work": {"score_threshold": 0.1}})[1] == "detr.json"
    assert names("rcnn/test/predictions.json", "tmp/yolo.json") == ["rcnn", "yolo.json"]
    assert names("yolo/predictions.json", "rcnn/coco_instances_results.json") == ["yolo", "rcnn"]


def test_an_evaluator_stands_for_its_ground_truth_and_predictions(tmp_path):
    gt, results = synthetic.dataset(2, images=6, masks=True)
    settings = {"iou_type": "segm", "score_threshold": 0.3}
    evaluator = cb.Evaluator(gt, **settings)
    evaluator.update(results)
    expected = cb.evaluate(gt, results, **settings)
    assert cb.evaluate(evaluator).metrics == cb.evaluate(gt, evaluator).metrics == expected.metrics
    assert cb.errors(evaluator).fixed == cb.errors(evaluator, evaluator).fixed == expected.fixed
    assert cb.evaluate(evaluator, score_threshold=0.5).fixed.score_threshold == 0.5
    assert cb.diff(evaluator, against="mmdet").metrics["AP"]["standard"] == expected.metrics["AP"]
    assert cb.tune(evaluator, apply=evaluator).test == cb.tune(gt, results, iou_type="segm").validation
    assert cb.calibrate(evaluator).metrics == cb.calibrate(gt, results, iou_type="segm").metrics
    assert cb.audit(evaluator).suspects.equals(cb.audit(gt, results, iou_type="segm").suspects)
    assert cb.compare(evaluator, [evaluator, results], resamples=0).results["run 1"].fixed == expected.fixed
    assert cb.report(evaluator, output=tmp_path / "page.html").results["run"].fixed == expected.fixed
    assert cb.convert(evaluator, evaluator, output=tmp_path / "run.json").records == len(results)
    with pytest.raises(cb.OptionError, match="Give the predictions"):
        cb.evaluate(gt)


def test_a_typeset_result_shows_failed_gates_and_masks():
    square = [[0, 0, 10, 0, 10, 10, 0, 10]]
    gt = dataset([obj((0, 0, 10, 10), segmentation=square)])
    found = [det((0, 0, 10, 10), 0.9, segmentation=[[0, 0, 10, 0, 10, 2, 0, 2]])]
    text = cb.evaluate(gt, found, require="fp>=1").to_markdown()
    assert text.startswith("| failed |\n| --- |\n| fp is 0, but it must be")
    assert ("| bbox | 1.000 |" in text, "| segm | 0.000 |" in text) == (True, True)
