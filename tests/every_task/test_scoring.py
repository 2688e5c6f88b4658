"""Every task gives one result for one input, however that arrives, and refuses bad input in the same way."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import cocobridge as cb
from tests.every_task.cases import (
    HEADLINE,
    OTHER_RULES,
    every_task,
    fed,
    inputs,
    options,
    quiet,
    samples,
    scored,
    write_run,
    write_truth,
)
from tests.tasks.files import noted

pytestmark = quiet


def numbers(result):
    return {key: value for key, value in result.to_dict().items() if key not in ("input", "notes", "warnings")}


@every_task
def test_the_order_of_the_images_and_the_workers_change_nothing(task):
    with ThreadPoolExecutor(3) as pool:
        shared = cb.evaluate(*inputs(task, samples(task)[::-1]), **options(task), executor=pool)
    assert numbers(shared) == numbers(scored(task, workers=1))


@every_task
def test_files_give_what_memory_gives_in_python_and_on_the_command_line(task, cli, tmp_path):
    truth = write_truth(task, tmp_path / "gt", samples(task))
    found = write_run(task, tmp_path / "runs/a", samples(task), truth)
    result = cb.evaluate(truth, found, task=task)
    assert result.metrics == pytest.approx(scored(task).metrics)
    assert cli("evaluate", truth, found, "--task", task, "--json").json == result.to_dict()
    printed = cli("evaluate", truth, found, "--task", task, "--csv", tmp_path / "table.csv").out
    assert all(name in printed for name in result.metrics)
    assert len((tmp_path / "table.csv").read_text().splitlines()) > 2


@every_task
@pytest.mark.parametrize("truth_given", ["once", "with each batch"])
def test_evaluators_merge_and_count_a_repeated_image_once(task, truth_given):
    each = samples(task)
    truth = inputs(task, each)[0] if truth_given == "once" else None
    first, second = fed(task, each[5:], each[:1], truth=truth), fed(task, each[1:5], each[:2], truth=truth)
    first.merge([pickle.loads(pickle.dumps(second))])
    result = first.compute()
    assert (result.metrics, noted(result)) == (pytest.approx(scored(task).metrics), ["repeated-detections"])
    first.reset()
    with pytest.raises(cb.InputError, match="nothing to score"):
        first.compute()


@every_task
def test_an_evaluator_names_its_misuse(task):
    evaluator, (first, *_) = fed(task, samples(task)), samples(task)
    with pytest.raises(cb.OptionError, match="either once"):
        evaluator.update([first.prediction])
    with pytest.raises(cb.OptionError, match="differ in their task"):
        evaluator.merge(cb.Evaluator(task="depth" if task == "detect" else "detect"))
    with pytest.raises(cb.OptionError, match="merge takes evaluators"):
        evaluator.merge([evaluator.compute()])


@every_task
def test_a_result_pickles_and_is_ready_for_loggers_and_notebooks(task):
    result = pickle.loads(pickle.dumps(scored(task)))
    assert result.to_json() == scored(task).to_json()
    assert result.flat()[HEADLINE[task]] == result.metrics[HEADLINE[task]]
    assert HEADLINE[task] in result._repr_html_()


@every_task
def test_the_causes_lead_from_our_metrics_to_those_of_other_rules(task):
    diff = cb.diff(*inputs(task, samples(task)), **options(task), against=OTHER_RULES[task])
    ours, theirs, steps = scored(task).metrics, scored(task, rules=OTHER_RULES[task]).metrics, diff.waterfall
    for name in (name for name in ours if theirs[name] is not None):
        assert ours[name] + steps["delta"][steps["metric"] == name].sum() == pytest.approx(theirs[name])
    assert pickle.loads(pickle.dumps(diff)).to_json() == diff.to_json()


@every_task
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"imagedir": "x"}, "nearest is 'image_dir'"),
        ({"images": "some"}, "Choose from all, predicted"),
        ({"rules": "nobody"}, "no rules called 'nobody'"),
        ({"allow": "no-such-code"}, "'no-such-code' .* no such code"),
        ({"workers": -1}, "give a whole number"),
    ],
)
def test_a_wrong_option_is_named(task, mistake, message):
    with pytest.raises(cb.OptionError, match=message):
        cb.evaluate(*inputs(task, samples(task, images=2)), **options(task), **mistake)


@every_task
def test_a_missing_file_is_not_found(task, cli, tmp_path):
    truth = write_truth(task, tmp_path / "gt", samples(task, images=2))
    assert cli("evaluate", truth, tmp_path / "absent", "--task", task).code == 3
    with pytest.raises(FileNotFoundError):
        cb.evaluate(tmp_path / "absent", truth, task=task)
