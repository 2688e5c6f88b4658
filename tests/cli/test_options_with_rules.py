"""Conditions, baselines and saved runs, on a part of a data set and under a benchmark's own rules."""

import pytest

import cocobridge as cb
from tests import official_sets as sets
from tests.support import FIXTURES, read_json, write_json
from tests.tasks.files import write

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


@pytest.mark.parametrize("task", ["detect", "classify"])
def test_a_condition_may_name_a_value_that_only_other_images_have(tmp_path, task):
    table = write(tmp_path / "light.csv", "image,light\na.jpg,night\nb.jpg,night\nc.jpg,day\n")
    header, box = ("image,label,xmin,ymin,xmax,ymax", ",5,5,30,30") if task == "detect" else ("image,label", "")
    truth = write(tmp_path / "gt.csv", f"{header}\na.jpg,cat{box}\nb.jpg,dog{box}\nc.jpg,cat{box}\n")
    found = write(tmp_path / "dt.csv", f"{header},score\na.jpg,cat{box},0.9\nb.jpg,dog{box},0.8\n")
    options = {"task": task, "images": "predicted", "attributes": table}
    expected = cb.evaluate(truth, found, **options).metrics
    for where in ("light!=day", "light=day,night"):
        assert cb.evaluate(truth, found, where=where, **options).metrics == expected
    with pytest.raises(cb.InputError, match="'dya'"):
        cb.evaluate(truth, found, where="light!=dya", **options)
    with pytest.raises(cb.InputError, match="No image"):
        cb.evaluate(truth, found, where="light=day", **options)


def test_an_unknown_image_leads_to_the_rules_that_ignore_it(tmp_path):
    truth, found = sets.bdd100k(tmp_path, range(4))
    expected = cb.evaluate(truth, found, rules="bdd100k").metrics
    frames = read_json(found)
    write_json(found, [*frames, frames[0] | {"name": "other.jpg"}])
    with pytest.raises(cb.InputError, match="rules='bdd100k'") as stop:
        cb.evaluate(truth, found)
    assert cb.evaluate(truth, found, **stop.value.fix).metrics == expected


@pytest.mark.parametrize("rules", ["kitti", "crowdpose"])
def test_a_baseline_covers_the_attributes_that_its_rules_read(tmp_path, rules):
    truth, found = getattr(sets, rules)(tmp_path, range(4))
    own, usual = {"rules": rules}, {"rules": "coco", "iou_type": "bbox" if rules == "kitti" else "keypoints"}
    for name, options in (("own", own), ("usual", usual)):
        (tmp_path / name).write_text(cb.evaluate(truth, found, **options).to_json())
    cb.assert_matches_baseline(cb.evaluate(truth, found, **own), tmp_path / "own")
    if rules == "kitti":
        kind, _, *rest = (truth / "000000.txt").read_text().split(" ")
        write(truth / "000000.txt", " ".join([kind, "0.9", *rest]))
    else:
        changed = read_json(truth)
        changed["images"][0]["crowdIndex"] = 0.9
        write_json(truth, changed)
    cb.assert_matches_baseline(cb.evaluate(truth, found, **usual), tmp_path / "usual")
    with pytest.raises(cb.InputError, match="other ground truth"):
        cb.assert_matches_baseline(cb.evaluate(truth, found, **own), tmp_path / "own")


@pytest.mark.parametrize("rules", ["cityscapes", "crowdpose"])
def test_saved_runs_are_scored_on_the_shapes_of_the_rules(tmp_path, rules):
    truth, found = getattr(sets, rules)(tmp_path, range(4))
    cb.convert(truth, found, output=tmp_path / "runs/a.json")
    expected = cb.evaluate(truth, found, rules=rules).metrics
    assert cb.runs(tmp_path / "runs", rules=rules).results["a"].metrics == expected


def test_rules_that_do_not_differ_have_one_row(cli, tmp_path):
    files = FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json"
    report = write_json(tmp_path / "report.json", {"AP": cb.evaluate(*files).metrics["AP"]})
    lines = cli("diff", *files, "--reported", report).out.splitlines()
    assert sum(line.split()[:1] == ["coco"] for line in lines) == 1
