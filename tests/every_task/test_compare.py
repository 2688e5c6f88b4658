"""`compare` and `runs`, for every task."""

import pickle
from functools import partial

import pandas as pd
import pytest

import cocobridge as cb
from tests.every_task.cases import (
    HEADLINE,
    OTHER_RULES,
    TASKS,
    UNITS,
    every_task,
    fed,
    inputs,
    options,
    quiet,
    samples,
    scored,
    two_runs,
    write_run,
    write_truth,
)
from tests.tasks.files import codes, noted

pytestmark = quiet


@every_task
def test_a_worse_run_is_called_worse(task):
    compared, name = cb.compare(*two_runs(task), **options(task), resamples=100), HEADLINE[task]
    row = compared.differences.set_index("metric").loc[name]
    assert [row["baseline"], row["value"]] == [scored(task, harm, 20).metrics[name] for harm in (0.05, 0.6)]
    assert (row["verdict"], row["low"] < row["delta"] < row["high"]) == ("worse", True)
    assert list(compared.runs[name]) == [row["baseline"], row["value"]]
    assert pickle.loads(pickle.dumps(compared)).to_json() == compared.to_json()
    assert "<table" in compared._repr_html_()


@every_task
def test_no_verdict_rests_on_a_few_images_or_on_no_resamples(task):
    truth, runs = two_runs(task, 6)

    def verdicts(resamples):
        compared = cb.compare(truth, runs | {"again": runs["good"]}, **options(task), resamples=resamples)
        return compared.differences.set_index("metric")["verdict"][HEADLINE[task]].tolist()

    assert (verdicts(100), verdicts(0)) == (["too few images", "same"], ["not tested", "not tested"])


def test_the_terminal_names_the_unit_and_prints_counts_as_whole_numbers(cli, tmp_path):
    each = [samples("track", harm, 6) for harm in (0.05, 0.6)]
    truth = write_truth("track", tmp_path / "truth", each[0])
    runs = [write_run("track", tmp_path / name, run, truth) for name, run in zip(("good", "bad"), each, strict=True)]
    out = cli("compare", truth, *runs, "--task", "track", "--resamples", 100).out
    before, after = (scored("track", harm, 6).metrics["IDSW"] for harm in (0.05, 0.6))
    row = next(line for line in out.splitlines() if line.startswith("IDSW")).split()
    assert row[1:4] == [f"{before:d}", f"{after:d}", f"{after - before:+d}"]
    assert ("too few sequences" in out, "too few images" in out) == (True, False)


@every_task
def test_runs_are_compared_on_the_images_that_all_cover(task):
    each = samples(task, images=40)
    runs = {"first": inputs(task, each[:26])[1], "last": inputs(task, each[14:])[1]}
    compared = cb.compare(inputs(task, each)[0], runs, **options(task), images="predicted", resamples=0)
    alone = cb.evaluate(*inputs(task, each[14:26]), **options(task)).metrics
    assert [result.metrics for result in compared.results.values()] == [alone, alone]
    assert noted(compared) == ["common-images"]


@every_task
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"resamples": 5}, "give 100 to"),
        ({"seed": -1}, "give 0 or more"),
        ({"run_options": {"bad": {"split": "test"}}}, "split cannot differ between runs"),
        ({"predictions": ["one"]}, "two runs or more"),
    ],
)
def test_a_comparison_that_cannot_work_is_refused(task, mistake, message):
    truth, runs = two_runs(task, 2)
    with pytest.raises(cb.OptionError, match=message):
        cb.compare(truth, **{"predictions": runs} | mistake, **options(task))


@every_task
def test_an_error_names_its_run(task, tmp_path):
    truth, runs = two_runs(task, 2)
    with pytest.raises(FileNotFoundError, match=r"^bad: .*absent"):
        cb.compare(truth, runs | {"bad": tmp_path / "absent"}, **options(task))


@pytest.fixture
def folder(task, tmp_path):
    """Two saved runs on 20 images, and a third whose predictions are gone."""
    truth = write_truth(task, tmp_path / "gt", samples(task, images=20))
    for name, harm in (("good", 0.05), ("bad", 0.3), ("gone", 0.6)):
        saved = write_run(task, tmp_path / "runs" / name, samples(task, harm, 20), truth, x_harm=harm)
    saved.rename(tmp_path / "elsewhere")
    return tmp_path / "runs"


@every_task
def test_saved_runs_are_scored_as_their_sidecars_say_with_intervals_and_a_check_for_leaks(task, folder, cli, tmp_path):
    train = write_truth(task, tmp_path / "train", samples(task, images=25)[17:])
    found, name = cb.runs(folder, task=task, train_annotations=train, resamples=100), HEADLINE[task]
    table = found.table.set_index("name")
    low, value, high = table.loc["bad", ["low", name, "high"]]
    assert (value, low < value < high) == (pytest.approx(scored(task, 0.3, 20).metrics[name]), True)
    assert table["x_harm"].to_dict() == {"bad": 0.3, "gone": 0.6, "good": 0.05}
    assert [each[:3] for each in found.to_dict()["runs"][0]["trained_on"]] == ["017", "018", "019"]
    assert (list(found.results), {"not-scored", "trained-on-test-images"} - {*codes(found)}) == (["bad", "good"], set())
    assert pickle.loads(pickle.dumps(found)).to_json() == found.to_json()
    assert "x_harm" in cli("runs", folder, "--task", task, "--resamples", 0).out
    assert task == "detect" or f"--task {task}" in cli("runs", folder).err


@every_task
def test_evaluators_stand_in_for_their_input(task):
    good, bad = (fed(task, samples(task, harm, 6)) for harm in (0.05, 0.6))
    expected = cb.compare(*two_runs(task, 6), **options(task), resamples=0).differences
    compared = cb.compare(good, {"good": good, "bad": bad}, resamples=0).differences
    pd.testing.assert_frame_equal(compared, expected)
    result = cb.evaluate(bad, baseline=good.compute().to_dict(), max_drop=0.01)
    assert (result.task, result.metrics, result.passed) == (task, bad.compute().metrics, False)
    with pytest.raises(cb.OptionError, match="cannot be scored as the task"):
        cb.evaluate(good, task="depth" if task == "detect" else "detect")


@pytest.mark.parametrize("task", TASKS[1:])
def test_an_evaluator_that_keeps_no_predictions_is_refused_where_that_matters(task, tmp_path):
    each = samples(task, images=4)
    evaluator, truth = fed(task, each), inputs(task, each)[0]
    for call, message in (
        (partial(cb.diff, evaluator, against=OTHER_RULES[task]), "keeps no predictions"),
        (partial(cb.explore, evaluator, None, browser=False), "keeps no predictions"),
        (partial(cb.evaluate, evaluator, rules=OTHER_RULES[task]), "has scored its batches already"),
        (partial(cb.evaluate, truth, evaluator), "not known whether they were scored against this ground truth"),
        (partial(cb.errors, evaluator), "cannot be scored as the task detect"),
    ):
        with pytest.raises(cb.OptionError, match=message):
            call()
    with pytest.raises(cb.InputError, match=f"differ in their {UNITS[task]}"):
        cb.compare(evaluator, [evaluator, fed(task, each[:3])])
    others = [one._replace(id=other.id) for one, other in zip(samples(task, images=8)[4:], each, strict=True)]
    with pytest.raises(cb.InputError, match="against this ground truth"):
        cb.compare(evaluator, [evaluator, fed(task, others)])
    assert HEADLINE[task] in cb.report(evaluator, output=tmp_path / "page.html").output.read_text()
