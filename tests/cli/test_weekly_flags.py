"""`@FILE`, `runs --group-by`, `convert --where`, and the box in the table of `audit`."""

from types import SimpleNamespace

import numpy as np
import pytest

import cocobridge as cb
from cocobridge._cli import flag_files
from tests import scenes, synthetic
from tests.support import FIXTURES, dataset, det, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")

FILES = FIXTURES / "shapes/gt.json", FIXTURES / "shapes/bbox.json"
FLAGS = "# Ours.\n--score-threshold 0.3 \\\n  --merge 'circle,star=a #1'  # Both.\n\n--merge diamond=b#2\n"


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_file_holds_flags_as_a_shell_splits_them(cli, tmp_path, encoding, newline):
    (tmp_path / "flags").write_text(FLAGS, encoding=encoding, newline=newline)
    typed = "--score-threshold", "0.3", "--merge", "circle,star=a #1", "--merge", "diamond=b#2"
    assert (
        cli("evaluate", *FILES, "--json", f"@{tmp_path}/flags").json == cli("evaluate", *FILES, "--json", *typed).json
    )


def test_files_of_flags_nest_and_later_flags_win(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inner").write_text("--task classify")
    (tmp_path / "outer").write_text("@inner --task detect --score-threshold 0.3 --json")
    assert cli("evaluate", "@outer", *FILES, "--score-threshold", 0.2).json["fixed"]["score_threshold"] == 0.2


def test_an_at_sign_may_start_a_path_or_a_value(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_json(tmp_path / "@gt.json", dataset([obj((0, 0, 9, 9))], names=["@"]))
    write_json(tmp_path / "dt.json", [det((0, 0, 9, 10), 0.9)])
    assert cli("evaluate", "@gt.json", "dt.json", "--require", "@:recall>=1").code == 0


@pytest.mark.parametrize(("text", "code"), [(None, 3), ("@flags", 2), ("--where 'open", 2)])
def test_a_faulty_file_of_flags_is_named(cli, tmp_path, monkeypatch, text, code):
    monkeypatch.chdir(tmp_path)
    if text:
        (tmp_path / "flags").write_text(text)
    for before in ([], ["--json"]):
        outcome = cli("evaluate", *FILES, *before, "@flags")
        assert (outcome.code, "flags" in outcome.err) == (code, True)


@pytest.fixture
def folds(tmp_path):
    """Two architectures on three folds. Returns pycocotools' APs of each."""
    aps = {}
    for fold in range(3):
        gt = synthetic.ground_truth(fold)
        path = write_json(tmp_path / f"fold{fold}.json", gt)
        for name, quality in (("big", 0.8), ("small", 0.5)):
            found = synthetic.detections(gt, fold, quality=quality)
            cb.convert(
                path, found, output=tmp_path / f"runs/{name}{fold}.json", meta={"architecture": name, "fold": fold}
            )
            aps.setdefault(name, []).append(scenes.reference(gt, found).stats[0])
    return aps


def test_groups_have_the_mean_and_deviation_over_folds(cli, tmp_path, folds):
    words = "runs", tmp_path / "runs", "--group-by", "architecture"
    saved = cli(*words, "--json").json
    for group, (name, aps) in zip(saved["groups"], folds.items(), strict=True):
        assert (group["settings"], group["count"]) == ({"architecture": name}, 3)
        assert [group["mean"]["AP"], group["std"]["AP"]] == pytest.approx([np.mean(aps), np.std(aps, ddof=1)])
    assert not {"different-folds", "different-ground-truth"} & {each["code"] for each in saved["warnings"]}
    assert f"{np.mean(folds['big']):.3f} ± {np.std(folds['big'], ddof=1):.3f}" in cli(*words).out
    assert "AP\\_std" in cli(*words, "--markdown").out
    assert cb.runs(tmp_path / "runs", group_by=["architecture", "fold"]).groups["AP_std"].isna().all()
    outcome = cli(*words[:3], "arch")
    assert (outcome.code, "'arch'" in outcome.err) == (2, True)


def test_groups_on_other_folds_get_a_warning(tmp_path, folds):
    for path in (tmp_path / "runs").glob("small2.*"):
        path.unlink()
    (warning,) = [
        each for each in cb.runs(tmp_path / "runs", group_by="architecture").warnings if each.code == "different-folds"
    ]
    assert "small has 2 runs" in warning.message


def test_convert_keeps_what_meets_the_conditions(tmp_path):
    gt = dataset([obj((0, 0, 9, 9), 1), obj((20, 0, 9, 9), 2), obj((0, 0, 9, 9), 1, 2)], images=2)
    gt["images"][0]["time"], gt["images"][1]["time"] = "night", "day"
    path = write_json(tmp_path / "gt.json", gt)
    saved = read_json(cb.convert(path, output=tmp_path / "part.json", where=["time=night", "class=dog"]).output)
    assert ([each["id"] for each in saved["images"]], [each["bbox"] for each in saved["annotations"]]) == (
        [1],
        [[20, 0, 9, 9]],
    )
    found = [det((0, 0, 9, 10), 0.9), det((0, 0, 9, 10), 0.8, 1, 2)]
    done = cb.convert(path, found, output=tmp_path / "runs/day.json", where="time=day")
    assert (read_json(done.output), read_json(done.sidecar)["image_ids"]) == (found[1:], [2])
    assert cb.runs(tmp_path / "runs").results["day"].fixed.micro.recall == 1
    with pytest.raises(cb.OptionError, match="selects objects"):
        cb.convert(path, found, output=tmp_path / "dogs.json", where="class=dog")


def test_audit_shows_the_box(cli, tmp_path):
    gt = write_json(tmp_path / "gt.json", dataset([obj((10.2, 20, 30, 40))] * 2))
    assert "10,20,30,40" in cli("audit", gt).out


def test_on_windows_a_file_of_flags_keeps_the_backslashes_of_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(flag_files, "sys", SimpleNamespace(platform="win32"))
    (tmp_path / "flags").write_text('--names C:\\data\\names.txt \\\n  --image-dir "D:\\my photos"  # A comment.')
    words = ["--names", r"C:\data\names.txt", "--image-dir", r"D:\my photos"]
    assert list(flag_files.expanded([f"@{tmp_path}/flags"])) == words
