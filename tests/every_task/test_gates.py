"""`--require`, `--max-drop` and saved baselines, for every task."""

import numpy as np
import pytest

import cocobridge as cb
from tests.every_task.cases import HEADLINE, OTHER_RULES, every_task, options, quiet, scored, two_runs
from tests.support import FIXTURES, write_json
from tests.tasks.scenes import MAKERS

pytestmark = quiet


@every_task
def test_a_requirement_holds_on_its_side_of_the_value(task):
    name = HEADLINE[task]
    value = scored(task).metrics[name]
    result = scored(task, require=[f"{name.lower()}>={value - 0.01}", f"{name}<{value - 0.01}"])
    assert [(each["metric"], each["value"], each["passed"]) for each in result.gates] == [
        (name, value, True),
        (name, value, False),
    ]
    assert (result.passed, result.to_dict()["gates"]) == (False, result.gates)


@every_task
def test_only_a_change_for_the_worse_fails_against_a_baseline(task, tmp_path):
    baseline = write_json(tmp_path / "baseline.json", scored(task).to_dict())
    results = [scored(task, harm, baseline=baseline, max_drop=0.01) for harm in (0.3, 0.05, 0.6)]
    assert [each.passed for each in results] == [True, True, False]
    assert (results[2].gates[0]["metric"], results[2].gates[0]["passed"]) == (HEADLINE[task], False)


@every_task
@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ({"require": "nothing>=0.5"}, "'nothing'"),
        ({"require": "{}>=0"}, "can never fail"),
        ({"require": "unicorn:{}>=0.5"}, "class 'unicorn', but .* has no such class"),
        ({"require": "{}=0.5"}, "is not a valid requirement"),
        ({"gate": "{}"}, "nothing can fail"),
        ({"baseline": "unread.json"}, "must be given together"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(task, gate, message):
    with pytest.raises(cb.OptionError, match=message):
        scored(task, images=3, **{key: text.format(HEADLINE[task]) for key, text in gate.items()})


@every_task
def test_compare_gates_as_evaluate_does(task):
    truth, runs = two_runs(task)
    for order, passed in ((["good", "bad"], False), (["bad", "good"], True)):
        compared = cb.compare(truth, {name: runs[name] for name in order}, **options(task), resamples=0, max_drop=0.01)
        failed = [each["metric"] for each in compared.findings if each["code"] == "regression"]
        assert (compared.passed, failed[:1]) == (passed, [] if passed else [HEADLINE[task]])


@every_task
def test_a_baseline_tells_what_changed_and_has_to_be_comparable(task, tmp_path):
    saved = write_json(tmp_path / "baseline.json", scored(task).to_dict())
    cb.assert_matches_baseline(scored(task), saved)
    with pytest.raises(AssertionError, match=rf"overall: .*{HEADLINE[task]} \S+ -> "):
        cb.assert_matches_baseline(scored(task, 0.1), saved)
    with pytest.raises(cb.InputError, match="other settings"):
        cb.assert_matches_baseline(scored(task, rules=OTHER_RULES[task]), saved)
    with pytest.raises(cb.InputError, match="other ground truth"):
        cb.assert_matches_baseline(scored(task, images=3), saved)
    with pytest.raises(cb.InputError, match=f"another task, {task}"):
        cb.assert_matches_baseline(scored("depth" if task == "detect" else "detect"), saved)
    with pytest.raises(cb.InputError, match="not a saved result"):
        cb.assert_matches_baseline(scored(task), write_json(tmp_path / "other.json", []))


@pytest.mark.parametrize("task", MAKERS)
def test_a_baseline_of_the_first_release_still_holds(task):
    stored = FIXTURES / f"stored/result-v1-{task}.json"
    cb.assert_matches_baseline(scored(task), stored, tolerance=1e-6)
    assert scored(task, baseline=stored, max_drop=1e-6).passed


@every_task
def test_every_metric_can_be_gated_and_lies_within_its_bounds(task):
    truth, runs = two_runs(task, 4)
    first = cb.evaluate(truth, runs["good"], **options(task))
    names = [name for name, value in first.metrics.items() if value is not None and name != "PT"]
    compared = cb.compare(truth, runs, **options(task), resamples=0, max_drop=0, gate=names, per_class=False)
    rows = compared.differences.set_index("metric").loc[names]
    errors = ["MLE", "MAE", "RMSE", "abs_rel", "rmse", "sq_rel", "rmse_log", "log10", "silog"]
    lower_is_better = rows.index.isin([*errors, "IDSW", "Frag", "ML", "FP", "FN", "IDFP", "IDFN"])
    worse = rows.index[np.where(lower_is_better, rows["delta"], -rows["delta"]) > 1e-12]
    assert [each["metric"] for each in compared.findings if each["code"] == "regression"] == list(worse)
    for name, value in (first.metrics | first.per_class.select_dtypes(float).mean().dropna().to_dict()).items():
        low, high = (0, np.inf) if name == "PT" else first._metric_set.named(name).bounds
        assert value is None or low <= value <= high


@every_task
def test_an_unknown_metric_is_refused_with_those_that_there_are(task):
    with pytest.raises(cb.OptionError, match=f"no metric 'nothing'.*{HEADLINE[task]}"):
        cb.compare(*two_runs(task, 2), **options(task), max_drop=0.01, gate="nothing")
