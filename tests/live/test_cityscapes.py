"""Cityscapes against cityscapesScripts, on seeded data sets."""

import json
from pathlib import Path

import numpy as np
import pytest
from cityscapesscripts.evaluation import evalInstanceLevelSemanticLabeling as of_instances
from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as of_pixels

import cocobridge as cb
from tests import official_sets

pytestmark = [pytest.mark.filterwarnings("ignore::cocobridge.InputWarning"), pytest.mark.parametrize("seed", range(20))]


@pytest.fixture(autouse=True)
def old_numpy(monkeypatch):
    """The scripts still use this function."""
    monkeypatch.setattr(np, "in1d", lambda *arrays, **options: np.isin(*arrays, **options).ravel(), raising=False)


def configured(script, monkeypatch, folder, **settings):
    settings |= {"exportFile": str(folder / "official.json"), "colorized": False}
    for name, value in settings.items():
        monkeypatch.setattr(script.args, name, value)
    return script.args


def listed(folder, pattern):
    return sorted(map(str, folder.rglob(pattern)))


def defined(values):
    return pytest.approx({key: None if np.isnan(value) else value for key, value in values.items()}, abs=1e-12)


def test_instances(seed, tmp_path, monkeypatch, capsys):
    truth, found = official_sets.cityscapes(tmp_path, range(8 * seed, 8 * seed + 8), noise=1 + seed % 4)
    settings = {"gtInstancesFile": str(tmp_path / "cache.json"), "predictionPath": str(found)}
    arguments = configured(of_instances, monkeypatch, tmp_path, **settings)
    # The script's own writer fails on NumPy's integers, and saves a file in the working folder.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        of_instances, "writeDict2JSON", lambda value, path: Path(path).write_text(json.dumps(value, default=int))
    )
    files = listed(found, "*.txt"), listed(truth, "*_instanceIds.png")
    theirs = of_instances.evaluateImgLists(*files, arguments)["averages"]
    (tmp_path / "log.txt").write_text(capsys.readouterr().out)
    ours = cb.evaluate(truth, found).to_dict()
    for name, key, overall in (("AP", "ap", "allAp"), ("AP50", "ap50%", "allAp50%")):
        assert ours["metrics"][name] == pytest.approx(theirs[overall], abs=1e-12)
        by_class = {label: values[key] for label, values in theirs["classes"].items()}
        assert {row["name"]: row[name] for row in ours["per_class"]} == defined(by_class)
    for report in ("official.json", "log.txt"):
        assert cb.diff(truth, found, reported=tmp_path / report).reported["fits"] == ["cityscapes"]


def test_semantic(seed, tmp_path, monkeypatch):
    truth, found = official_sets.cityscapes_semantic(tmp_path, range(6 * seed, 6 * seed + 6), noise=1 + seed % 4)
    arguments = configured(of_pixels, monkeypatch, tmp_path, quiet=True)
    of_pixels.evaluateImgLists(listed(found, "*.png"), listed(truth, "*_labelIds.png"), arguments)
    theirs = json.loads((tmp_path / "official.json").read_text())
    ours = cb.evaluate(truth, found, task="semantic").to_dict()
    names = {"mIoU": "Classes", "iIoU": "InstClasses", "mIoU_category": "Categories", "iIoU_category": "InstCategories"}
    means = {name: theirs[f"averageScore{key}"] for name, key in names.items()}
    assert {name: ours["metrics"][name] for name in names} == defined(means)
    assert cb.diff(truth, found, task="semantic", reported=tmp_path / "official.json").passed
    for table in ("class", "category"):
        for name, key in (("IoU", "Scores"), ("iIoU", "InstScores")):
            values = {row["name"]: row[name] for row in ours[f"per_{table}"]}
            assert values == defined({each: theirs[table + key][each] for each in values})
