"""`--require`, and `--max-drop` against a baseline."""

import pytest

import cocobridge as cb
from tests.support import FIXTURES, dataset, det, obj, write_json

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
    assert [cli("compare", gt, good, bad, *gate, *more).code for more in (["--no-per-class"], [])] == [0, 5]


def test_a_baseline_has_to_be_comparable(tmp_path):
    saved = tmp_path / "baseline.json"
    saved.write_text(cb.evaluate(GT, ALL).to_json())
    with pytest.raises(cb.InputError, match="other settings"):
        cb.evaluate(GT, ALL, baseline=saved, max_drop=0.1, where="size=small")
    with pytest.raises(cb.OptionError, match="need each other"):
        cb.evaluate(GT, ALL, baseline=saved)


def test_a_baseline_of_the_first_version_serves():
    shapes, saved = FIXTURES / "shapes", FIXTURES / "stored/result-v1-bbox.json"
    assert cb.evaluate(shapes / "gt.json", shapes / "bbox.json", baseline=saved, max_drop=0).passed
    assert not cb.evaluate(shapes / "gt.json", [], baseline=saved, max_drop=0.1).passed
