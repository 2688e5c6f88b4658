"""What holds for every public function and result alike."""

import doctest
import inspect
import pickle
import shutil
import typing

import pytest

import cocobridge as cb
from tests.support import FIXTURES, dataset, det, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

GT, FOUND = FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json"
FUNCTIONS = [name for name in cb.__all__ if inspect.isfunction(getattr(cb, name))]
WITH_OPTIONS = [
    name for name in (*FUNCTIONS, "Evaluator") if "options" in inspect.signature(getattr(cb, name)).parameters
]


def saved_runs(folder, **options):
    cb.convert(GT, FOUND, output=folder / "runs/a.json")
    return cb.runs(folder / "runs", **options)


CALLS = {
    "Result": lambda _, **options: cb.evaluate(GT, FOUND, **options),
    "Comparison": lambda _, **options: cb.compare(GT, {"a": FOUND, "<b>": FOUND}, resamples=100, **options),
    "Errors": lambda _, **options: cb.errors(GT, FOUND, **options),
    "Tuning": lambda _, **options: cb.tune(GT, FOUND, **options),
    "Runs": saved_runs,
    "Report": lambda folder, **options: cb.report(GT, FOUND, output=folder / "r.html", **options),
    "Calibration": lambda _: cb.calibrate(GT, FOUND),
    "Audit": lambda _: cb.audit(GT, FOUND),
    "Diff": lambda _: cb.diff(GT, FOUND, against="ultralytics"),
    "Conversion": lambda folder: cb.convert(GT, FOUND, output=folder / "a.json"),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_result_pickles_and_shows_as_a_table(name, tmp_path):
    result = CALLS[name](tmp_path)
    copy = pickle.loads(pickle.dumps(result))
    assert type(copy) is getattr(cb, name)
    assert copy.to_json() == result.to_json()
    assert "<table" in copy._repr_html_()
    assert "<b>" not in copy._repr_html_()


@pytest.mark.parametrize("rules", ["voc07", "voc12", "ultralytics@8.4.36", "mmdet"])
def test_every_command_follows_the_rules(rules, tmp_path):
    expected = cb.evaluate(GT, FOUND, rules=rules)
    for name in ("Comparison", "Runs", *(["Report"] if rules == "voc07" else [])):
        assert next(iter(CALLS[name](tmp_path, rules=rules).results.values())).metrics == expected.metrics
    found = cb.errors(GT, FOUND, rules=rules)
    assert found.to_dict()["AP_at_iou_threshold"] == pytest.approx(expected.metrics["AP50"], abs=1e-12)
    assert found.fixed == expected.fixed
    tuned = cb.tune(GT, FOUND, rules=rules)
    assert tuned.validation == cb.evaluate(GT, FOUND, rules=rules, score_threshold=tuned.score_threshold).fixed


def test_the_gate_judges_the_figure_that_the_rules_call_map():
    gt = dataset([obj((0, 0, 50, 50)), obj((100, 0, 50, 50))])
    good = [det((0, 0, 50, 50), 0.9), det((100, 0, 50, 50), 0.1)]
    assert cb.compare(gt, [good, good], rules="voc07", max_drop=0, resamples=0).passed
    (finding,) = cb.compare(gt, [good, good[:1]], rules="voc07", max_drop=0, per_class=False, resamples=0).findings
    assert finding["metric"] == "AP50"


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_a_misspelt_option_names_the_function_and_the_nearest(name):
    function = getattr(cb, name)
    parameters = inspect.signature(function).parameters.values()
    needed = {each.name: "x" for each in parameters if each.default is each.empty and each.name != "options"}
    with pytest.raises(cb.OptionError, match=f"^{name} has no option 'imagedir'. The nearest is 'image_dir'") as error:
        function(**needed, imagedir="x")
    assert isinstance(error.value, TypeError)
    hints = typing.get_type_hints(function.__init__ if inspect.isclass(function) else function)
    assert "image_dir" in typing.get_args(hints["options"])[0].__annotations__


@pytest.mark.parametrize(("given", "cap"), [(1e3, 1000), (float("inf"), None)])
def test_a_cap_is_any_whole_number_or_infinity(given, cap):
    boxes = [(3 * i, 0, 2, 2) for i in range(150)]
    result = cb.evaluate(dataset(map(obj, boxes)), [det(box, 1 - box[0] / 999) for box in boxes], max_dets=given)
    assert (result.max_dets, result.metrics["AP"]) == (cap, pytest.approx(1))


@pytest.mark.parametrize("given", [0, 2.5, float("nan"), True, "100"])
def test_another_cap_is_refused(given):
    with pytest.raises(cb.OptionError, match="whole number"):
        cb.evaluate(GT, FOUND, max_dets=given)


def test_a_warning_points_at_the_caller(tmp_path):
    with pytest.warns(cb.InputWarning) as caught:
        cb.convert(dataset([obj((0, 0, 9, 9))]), [det((0, 0, 9, 9), 900)], output=tmp_path / "a.json")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", sorted({*FUNCTIONS, "Evaluator"}))
def test_the_example_in_a_docstring_runs(name, tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "shapes", tmp_path / "fixtures/shapes")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(getattr(cb, name)), {"cb": cb}, name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert (failed, tried > 0) == (0, True)
