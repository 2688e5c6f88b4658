"""A new task is one class and one registration. This one scores whole sequences, as tracking would."""

import pickle

import pandas as pd
import pytest

import cocobridge as cb
from cocobridge._tasks import TASKS
from tests.docs.examples import module_on
from tests.support import write_json

EXAMPLE = module_on("docs/extending.md", "cocobridge/_tasks/follow.py")


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(TASKS, "follow", f"{EXAMPLE.__name__}:Follow")


TRUTH = {f"clip{number:02}": [number] * 10 for number in range(20)}


def losing(frames):
    """Lose the first `frames` of each even sequence, and one more of each odd one."""
    return {name: [-1] * (frames + ids[0] % 2) + ids[frames + ids[0] % 2 :] for name, ids in TRUTH.items()}


def test_it_is_scored_sliced_and_explained():
    cameras = pd.DataFrame({"name": list(TRUTH), "camera": ["even", "odd"] * 10})
    result = cb.evaluate(TRUTH, losing(1), task="follow", attributes=cameras, by="camera", resamples=0)
    assert result.metrics == {"kept": 0.85, "lost": 30, "most_lost": 2}
    assert result.slices[["sequences", "kept"]].to_numpy().tolist() == [[10, 0.9], [10, 0.8]]
    assert (result.to_dict()["sequences"], list(result.tables)) == (20, ["per_sequence", "losses"])
    assert cb.evaluate(TRUTH, losing(1), task="follow", warm_up=1).metrics["lost"] == 10
    steps = cb.diff(TRUTH, losing(1), task="follow", against="lenient").waterfall
    assert steps.set_index("metric").loc["lost", ["cause", "delta"]].tolist() == ["warm-up", -30]
    with pytest.raises(cb.OptionError, match="warm_up is -1; give 0 or more"):
        cb.evaluate(TRUTH, losing(1), task="follow", warm_up=-1)


def test_it_is_compared_and_gated_also_where_a_metric_cannot_be_reweighted():
    compared = cb.compare(TRUTH, [losing(1), losing(3)], task="follow", resamples=100, max_drop=1, gate="most_lost")
    assert compared.differences["verdict"].tolist() == ["worse", "worse", "not tested"]
    assert [each["message"][:30] for each in compared.findings] == ["most_lost of run 2 rose by 2, "]
    baseline = compared.results["run 1"].to_dict()
    gate = {"task": "follow", "baseline": baseline, "max_drop": 0.1, "require": "lost<=50"}
    assert [cb.evaluate(TRUTH, losing(frames), **gate).passed for frames in (0, 2, 3)] == [True, True, False]
    with pytest.raises(AssertionError, match=r"kept 0\.85 -> 0\.65"):
        cb.assert_matches_baseline(compared.results["run 2"], baseline)


def test_it_has_an_evaluator():
    evaluators, found = [cb.Evaluator(task="follow") for _ in range(2)], losing(1)
    for number, name in enumerate(TRUTH):
        evaluators[number % 2].update([found[name]], [TRUTH[name]], image_ids=[name])
    evaluators[0].merge(pickle.loads(pickle.dumps(evaluators[1])))
    assert evaluators[0].compute().metrics == {"kept": 0.85, "lost": 30, "most_lost": 2}
    assert cb.evaluate(evaluators[0], where="file_name=clip01").metrics["kept"] == 0.8


def test_it_has_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    for name, sequences in (("gt", TRUTH), ("runs/a", losing(1)), ("runs/b", losing(3))):
        write_json(tmp_path / f"{name}.json", sequences)
    assert "--warm-up N" in cli("evaluate", "--task", "follow", "--help").out
    for shown, *words in (
        ("Worst sequences", "evaluate", "gt.json", "runs/a.json", "--warm-up", 1),
        ("resamples of the sequences", "compare", "gt.json", "runs/a.json", "runs/b.json", "--resamples", 100),
        ("On 20 sequences", "runs", "runs", "--ground-truth", "gt.json", "--resamples", 100),
        ("warm-up", "diff", "gt.json", "runs/a.json", "--against", "lenient"),
        ("Wrote report.html", "report", "gt.json", "runs/a.json"),
    ):
        assert shown in cli(*words, "--task", "follow").out
    row = cb.runs("runs", task="follow", ground_truth="gt.json", resamples=100).table.iloc[0]
    assert (row["sequences"], row["low"] < row["kept"] == 0.85 < row["high"]) == (20, True)
