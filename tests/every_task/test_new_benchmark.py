"""A new benchmark is one class and one registration, whatever its metrics are called."""

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._tasks.detection import benchmarks
from cocobridge._tasks.detection.benchmarks.benchmark import OwnComputation
from tests.docs.examples import module_on
from tests.every_task.cases import fed, quiet, samples, two_runs
from tests.scenes import reference
from tests.support import write_json

pytestmark = quiet
Tight = module_on("docs/extending.md", "cocobridge/_tasks/detection/benchmarks/tight.py").Tight


class Halved(Tight):
    """Its headline is not what the shared curves give, and it has no resampler for that."""

    name, own_computation = "halved", OwnComputation("halving", "AP is halved.")

    def averages(self, curves):
        summary = self.read_off(curves)
        summary.overall["AP70"] /= 2
        return summary


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(benchmarks, "BENCHMARKS", (*benchmarks.BENCHMARKS, Tight, Halved))


TRUTH, RUNS = two_runs("detect")


def expected(run):
    scored = reference(TRUTH, RUNS[run], "bbox", iouThrs=np.array([0.7])).eval
    return {"AP70": scored["precision"][..., 0, -1].mean(), "unfound": 1 - scored["recall"][..., 0, -1].mean()}


def own(result):
    return {name: result.metrics[name] for name in Tight.computed}


def test_it_is_scored_from_files_batches_and_saved_runs(tmp_path):
    assert own(cb.evaluate(TRUTH, RUNS["bad"], rules="tight")) == pytest.approx(expected("bad"))
    assert own(fed("detect", samples("detect", 0.6, 20), rules="tight").compute()) == pytest.approx(expected("bad"))
    cb.convert(write_json(tmp_path / "gt.json", TRUTH), RUNS["bad"], output=tmp_path / "runs/bad.json")
    row = cb.runs(tmp_path / "runs", rules="tight", resamples=100).table.iloc[0]
    assert row["low"] < row["AP70"] == pytest.approx(expected("bad")["AP70"])
    assert row["AP70"] < row["high"]


def test_its_headline_has_an_interval_and_its_other_metric_is_compared_without():
    compared = cb.compare(TRUTH, RUNS, rules="tight", resamples=100, max_drop=0.01)
    rows = compared.differences.set_index("metric").loc[["AP70", "unfound"]]
    assert rows["value"].to_dict() == pytest.approx(expected("bad"))
    assert (rows["verdict"].tolist(), compared.findings[0]["metric"]) == (["worse", "not tested"], "AP70")


def test_a_protocol_of_its_own_is_a_cause_and_gets_no_interval_from_the_shared_curves():
    half = expected("bad")["AP70"] / 2
    rows = cb.compare(TRUTH, RUNS, rules="halved", resamples=100).differences.set_index("metric")
    assert (rows.loc["AP70", "value"], rows.loc["AP70", "verdict"]) == (pytest.approx(half), "not tested")
    [cause] = cb.diff(TRUTH, RUNS["bad"], against="halved").metrics["AP70"]["causes"]
    assert (cause["id"], cause["delta"]) == ("halving", pytest.approx(-half))


def test_a_gate_knows_that_lower_is_better():
    saved = {name: cb.evaluate(TRUTH, found, rules="tight").to_dict() for name, found in RUNS.items()}
    gate = {"rules": "tight", "max_drop": 0.01, "gate": "unfound"}
    failed = cb.evaluate(TRUTH, RUNS["bad"], baseline=saved["good"], **gate)
    assert [(each["subject"], each["passed"]) for each in failed.gates] == [
        (None, False),
        ("ant", False),
        ("bee", False),
    ]
    assert cb.evaluate(TRUTH, RUNS["good"], baseline=saved["bad"], require="*:unfound<=0.1", **gate).passed
    with pytest.raises(AssertionError, match=r"overall: AP70 .* -> .*, unfound 0 -> "):
        cb.assert_matches_baseline(failed, saved["good"])


def test_every_command_shows_it(cli, tmp_path):
    truth, good, bad = (write_json(tmp_path / f"{name}.json", each) for name, each in ({"gt": TRUTH} | RUNS).items())
    value, page = expected("bad")["AP70"], tmp_path / "page.html"
    for words in (
        ("evaluate", truth, bad, "--by", "size", "--resamples", 0),
        ("compare", truth, good, bad, "--resamples", 0),
        ("report", truth, good, bad, "--resamples", 0, "-o", page),
    ):
        printed = cli(*words, "--rules", "tight")
        assert (printed.code, "AP70" in printed.out, f"{value:.3f}" in printed.out) == (0, True, True)
    assert "<dt>AP70</dt>" in page.read_text()
    assert f"{value:.4f}" in cli("diff", truth, bad, "--against", "tight").out
    for command in ("errors", "tune", "audit"):
        assert cli(command, truth, bad, "--rules", "tight").code == 0
    with cb.explore(truth, bad, rules="tight", browser=False) as explorer:
        assert explorer.url
